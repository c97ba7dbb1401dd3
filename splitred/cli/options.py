"""The arguments and options that several commands share."""

from __future__ import annotations

import click

from splitred.cli.files import STANDARD_STREAM

# Files are checked where they are opened; this type only gives shells their completion.
PATH = click.Path(readable=False, allow_dash=True)

file = click.argument("file", type=PATH)
entry = click.option(
    "--entry", metavar="NAME", help="Work on this function, and those that it calls."
)
inputs = click.option(
    "--inputs",
    type=PATH,
    multiple=True,
    help="The arguments: one .npz with keys in0, in1, ..., or a .npy or Zarr store for each.",
)
output = click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="OUT",
    default=STANDARD_STREAM,
    help="Write the program here, not to standard output.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
no_plan = click.option(
    "--no-plan", is_flag=True, help="Add no splits: keep the program's own order of arithmetic."
)
batch_invariant = click.option(
    "--batch-invariant",
    is_flag=True,
    help="Make each result's bits independent of how many others are computed with it.",
)
exact = click.option(
    "--exact", is_flag=True, help="Compute each float sum and mean exactly, and round it once."
)
op = click.option(
    "--op", type=int, metavar="K", help="Split only the op that `splitred explain` numbers K."
)
threads = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="Use at most N threads."
)
