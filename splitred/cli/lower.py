"""`splitred lower`."""

from __future__ import annotations

from typing import Any

import click

import splitred as sr
from splitred.cli import options
from splitred.cli.files import read_program, write_text


@click.command("lower")
@options.file
@click.option(
    "--to",
    type=click.Choice(["plan", "affine", "llvm", "asm", "ptx"]),
    required=True,
    help="The planned program, its loops, LLVM IR, assembly, or a GPU's assembly.",
)
@click.option(
    "--target",
    type=click.Choice(["cpu", "cuda"]),
    default="cpu",
    help="What to compile for. No GPU is needed.",
)
@options.no_plan
@options.entry
def command(file: str, to: Any, target: Any, no_plan: bool, entry: str | None) -> None:
    """Print a stage of the way to native code."""
    write_text(sr.lower(read_program(file, entry), to=to, target=target, plan=not no_plan))
