"""`splitred split`."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import click

import splitred as sr
from splitred.cli import options
from splitred.cli.files import read_program, shown, write_text
from splitred.cli.reporting import VERDICT_STATUS, Status, fail, say
from splitred.errors import Unsupported
from splitred.ir import Program
from splitred.plan.choice import split_by_plan
from splitred.split.transform import Split, for_op, split_where_possible
from splitred.split.unmodelled import unmodelled_warnings


@click.command("split")
@options.file
@click.option(
    "--ratio", type=int, metavar="N", help="Contiguous form: N partials of consecutive elements."
)
@click.option(
    "--inner-parallel",
    is_flag=True,
    help="Strided form, with --ratio: each partial takes every Nth element.",
)
@click.option(
    "--chunk", type=int, metavar="N", help="Scaling form: partials of N consecutive elements."
)
@click.option(
    "--index",
    type=int,
    metavar="I",
    help="The position of the new axis in the tensor of partials [default: 0].",
)
@options.op
@click.option(
    "--dim",
    type=int,
    metavar="D",
    help="The loop to split [default: the longest reduction loop; with --chunk, the first].",
)
@click.option(
    "--partial-type",
    metavar="T",
    help="Accumulate in a wider type, such as f32; or `exact`, to round each sum only once.",
)
@click.option("--verify", is_flag=True, help="Check that only rounding has changed.")
@options.entry
@options.output
def command(
    file: str, op: int | None, verify: bool, entry: str | None, output: str, **how: Any
) -> None:
    """Split reductions into partial reductions and a merge.

    Prints the new program. With neither --ratio nor --chunk, each op gets the splits that
    `splitred run` would choose.
    """
    split = _requested({name: value for name, value in how.items() if value is not None})
    before = read_program(file, entry)
    for message in (skipped := unmodelled_warnings(before)):
        say("warning", message)
    if split:
        after, refusals = split_where_possible(before, for_op(before, op, split))
    else:
        after, refusals, choices = split_by_plan(before, op, how["partial_type"])
        for choice in choices:
            say("note", choice)
    for refusal in refusals:
        say("warning", refusal)
    if not before.reductions and not skipped:
        fail(Status.NOTHING_SPLIT, f"{shown(file)} has no Linalg reduction")
    if len(refusals) == (len(before.reductions) if op is None else 1):
        fail(Status.NOTHING_SPLIT, "nothing could be split")
    status = _verified(before, after) if verify else Status.DONE
    if status is not Status.DIFFERS:
        write_text(after, output)
    sys.exit(status.value)


def _requested(how: dict[str, Any]) -> Split | None:
    """None if the choice is the planner's."""
    if "ratio" in how and "chunk" in how:
        raise click.UsageError("Give either --ratio N or --chunk N, not both.")
    if how["inner_parallel"] and "ratio" not in how:
        raise click.UsageError("--inner-parallel goes with --ratio.")
    if "ratio" in how or "chunk" in how:
        return Split(**how)
    for name in ("index", "dim"):
        if name in how:
            raise click.UsageError(f"--{name} goes with --ratio or --chunk.")
    return None


def _verified(before: Program, after: Program) -> Status:
    entries, statuses = _entries_to_check(before, after), set[Status]()
    for entry in entries:
        verdict = sr.verify(replace(before, entry=entry), replace(after, entry=entry))
        click.echo(f"@{entry}: {verdict}" if entries[1:] else verdict, err=True)
        statuses.add(VERDICT_STATUS[verdict.status])
    return Status.DIFFERS if Status.DIFFERS in statuses else max(statuses)


def _entries_to_check(before: Program, after: Program) -> list[str]:
    """Functions that between them reach every op that was split. Public ones come first."""
    kept = set(map(id, after.reductions))
    unchecked = {id(op): op for op in before.reductions if id(op) not in kept}
    names = sorted(before.functions, key=lambda name: not before.functions[name].is_public)
    entries = []
    for name in [before.entry] if before.entry else names:
        reached = set(map(id, replace(before, entry=name).reductions))
        if reached & unchecked.keys():
            entries.append(name)
            unchecked = {key: op for key, op in unchecked.items() if key not in reached}
    if unchecked:
        place = next(iter(unchecked.values())).place
        raise Unsupported("cannot verify this op's split, since only func.func can run", place)
    return entries
