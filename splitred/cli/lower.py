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
    help="The program with its chosen splits, its loops, LLVM IR, assembly, or GPU assembly.",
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
    """Print one stage of a program's compilation."""
    program = read_program(file, entry)
    order = {"plan": not no_plan, "batch_invariant": batch_invariant, "exact": exact}
    write_text(sr.lower(program, to=to, target=target, **order))
