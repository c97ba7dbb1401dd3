"""`splitred lower`."""

from __future__ import annotations

import click

import splitred as sr
from splitred.cli import options
from splitred.cli.files import read_program, write_text
from splitred.dispatch import STAGES
from splitred.targets import TARGETS


@click.command("lower")
@options.file
@click.option(
    "--to",
    type=click.Choice(STAGES),
    required=True,
    help="The planned program, its loops, LLVM IR, assembly, or a GPU's assembly.",
)
@click.option(
    "--target",
    type=click.Choice(list(TARGETS)),
    default="cpu",
    help="What to compile for. No GPU is needed.",
)
@options.no_plan
@options.batch_invariant
@options.exact
@options.entry
def command(
    file: str,
    to: str,
    target: str,
    no_plan: bool,
    batch_invariant: bool,
    exact: bool,
    entry: str | None,
) -> None:
    """Print a stage of the way to native code."""
    program = read_program(file, entry)
    order = {"plan": not no_plan, "batch_invariant": batch_invariant, "exact": exact}
    write_text(sr.lower(program, to=to, target=target, **order))
