"""`splitred verify`."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import click

from splitred.cli import options
from splitred.cli.arrays import load_arguments, save_arrays
from splitred.cli.files import STANDARD_STREAM, read_program, read_source, shown, write_text
from splitred.cli.reporting import VERDICT_STATUS
from splitred.errors import Error
from splitred.ir import Program
from splitred.parser import parse_text
from splitred.parser.dumps import read_dumps
from splitred.verify import Verdict, verify
from splitred.verify.logs import Step, conclude, follow
from splitred.verify.signatures import on_tensors
from splitred.verify.sparsity import described


@click.command("verify")
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH, required=False)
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
    after: str | None,
    inputs: tuple[str, ...],
    signed_zeros: bool,
    seed: int,
    counterexample: str | None,
    as_json: bool,
    entry: str | None,
) -> None:
    """Test that two programs agree, apart from rounding.

    Runs both on many inputs. The verdict is `equal`, `differs` or `inconclusive`. Equal programs
    may still round differently, so their results need not be bit-identical.

    Given a log of IR dumps, alone or as AFTER, it names the first pass that changes the results.
    """
    if counterexample == STANDARD_STREAM:
        raise click.UsageError("--counterexample needs a file; the verdict takes standard output.")
    original = None if after is None else read_program(before, entry)
    path = before if after is None else after
    text = read_source(path)
    given: list[list[Any]] = []

    def check(original: Program, changed: Program) -> Verdict:
        if inputs and not given:
            given.append(load_arguments(on_tensors(original).function, inputs))
        arguments = given[0] if given else None
        return verify(original, changed, inputs=arguments, signed_zeros=signed_zeros, seed=seed)

    def read(source: str) -> Program:
        program = parse_text(source, file=shown(path))
        is_lowered = not program.functions  # an llvm.func is found by its name
        return program if is_lowered else replace(program, entry=entry and entry.removeprefix("@"))

    dumps, steps = read_dumps(text), None
    if original and not any(dump.content != dumps[0].content for dump in dumps):
        verdict = check(original, read(text))
    elif dumps:
        steps = list(_reported(follow(original, dumps, lambda dump: read(dump.text), check)))
        verdict = conclude(steps)
    else:
        raise click.UsageError(
            f"{shown(path)} has no IR dump. Give two programs, or the log of"
            " `mlir-opt --mlir-print-ir-after-all`."
        )
    write_text(json.dumps(_fields(verdict, steps), indent=2) if as_json else verdict)
    if counterexample is not None and verdict.counterexample is not None:
        save_arrays(verdict.counterexample, counterexample, "in")
    sys.exit(VERDICT_STATUS[verdict.status].value)


def _reported(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        cause = f": {step.outcome}".partition("\n")[0] if isinstance(step.outcome, Error) else ""
        click.echo(f"{step.name}: {step.status}{cause}", err=True)
        yield step


def _fields(verdict: Verdict, steps: Sequence[Step] | None) -> dict[str, object]:
    arguments, accuracy = verdict.counterexample, verdict.accuracy
    passes = [
        {"pass": s.dump.producer, "line": s.dump.line, "status": s.status} for s in steps or ()
    ]
    return (
        vars(verdict)
        | ({"passes": passes} if steps else {})
        | {
            "counterexample": None if arguments is None else list(map(described, arguments)),
            # JSON has no infinity, which is the error of a result that overflowed.
            "accuracy": accuracy
            and {
                key: "inf" if value == math.inf else value for key, value in vars(accuracy).items()
            },
        }
    )
