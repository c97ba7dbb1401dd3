"""`splitred verify`."""

from __future__ import annotations

import json
import math
import sys

import click

from splitred.cli import options
from splitred.cli.arrays import load_arguments, save_arrays
from splitred.cli.files import STANDARD_STREAM, read_program, write_text
from splitred.cli.reporting import VERDICT_STATUS
from splitred.verify import Verdict, verify
from splitred.verify.sparsity import described


@click.command("verify")
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH)
@options.inputs
@click.option("--signed-zeros", is_flag=True, help="Count +0.0 against -0.0 as a difference.")
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Seed the generated data."
)
@click.option(
    "--counterexample",
    type=options.PATH,
    metavar="OUT.npz",
    help="If the programs differ, save the arguments that show it, for `splitred run --inputs`.",
)
@options.as_json
@options.entry
def command(
    before: str,
    after: str,
    inputs: tuple[str, ...],
    signed_zeros: bool,
    seed: int,
    counterexample: str | None,
    as_json: bool,
    entry: str | None,
) -> None:
    """Check that two programs compute the same, but for rounding."""
    if counterexample == STANDARD_STREAM:
        raise click.UsageError("--counterexample needs a file; the verdict takes standard output.")
    original, changed = read_program(before, entry), read_program(after, entry)
    given = load_arguments(original.function, inputs) if inputs else None
    verdict = verify(original, changed, inputs=given, signed_zeros=signed_zeros, seed=seed)
    write_text(json.dumps(_fields(verdict), indent=2) if as_json else verdict)
    if counterexample is not None and verdict.counterexample is not None:
        save_arrays(verdict.counterexample, counterexample, "in")
    sys.exit(VERDICT_STATUS[verdict.status].value)


def _fields(verdict: Verdict) -> dict[str, object]:
    arguments, accuracy = verdict.counterexample, verdict.accuracy
    return vars(verdict) | {
        "counterexample": None if arguments is None else list(map(described, arguments)),
        # JSON has no infinity, which is the error of a result that overflowed.
        "accuracy": accuracy
        and {key: "inf" if value == math.inf else value for key, value in vars(accuracy).items()},
    }
