"""Following a pipeline through a log of IR dumps, to the first pass that changes the results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from splitred.errors import BadArgument, Error
from splitred.ir import Program
from splitred.parser.dumps import Dump
from splitred.reference.work import Meter
from splitred.verify.black_box.stages import CompiledStage
from splitred.verify.signatures import is_executable, on_tensors
from splitred.verify.verdict import Verdict


@dataclass(frozen=True)
class Step:
    """`outcome` is `None` for a dump that is like the one before it, or has none before it."""

    dump: Dump
    outcome: Verdict | Error | None
    is_original: bool = False

    @property
    def name(self) -> str:
        return f"{self.dump.producer or 'the input'} at line {self.dump.line}"

    @property
    def status(self) -> str:
        if isinstance(self.outcome, Error):
            return "not checked"
        if self.is_original:
            return "original"
        return "unchanged" if self.outcome is None else self.outcome.status


def follow(
    original: Program | None,
    dumps: Sequence[Dump],
    read: Callable[[Dump], Program],
    verify: Callable[[Program, Program], Verdict],
) -> Iterator[Step]:
    """Until one differs. Without an `original`, the first dump that can be executed is that.

    Each dump is held against the original, and not against the one before it: they were found
    equal, and the reference can tell rounding from a fault best in the earliest.
    """
    last: Step | None = None
    for dump in dumps:
        if last and dump.content == last.dump.content:
            yield Step(dump, last.outcome if isinstance(last.outcome, Error) else None)
            continue
        try:
            program = read(dump)
            if original is None:
                original, last = _runnable(program), Step(dump, None, is_original=True)
            else:
                last = Step(dump, verify(original, program))
            if last.outcome and not is_executable(original) and is_executable(program):
                original = program
        except Error as error:
            last = Step(dump, error)
        yield last
        if last.status == "differs":
            return


def _runnable(program: Program) -> Program:
    if not is_executable(program):
        on_tensors(program)
        with CompiledStage(program, program, Meter()):
            pass
    return program


def conclude(steps: Sequence[Step]) -> Verdict:
    """Raises if no dump could be compared with another."""
    verdicts = [(step, step.outcome) for step in steps if isinstance(step.outcome, Verdict)]
    errors = [step.outcome for step in steps if isinstance(step.outcome, Error)]
    if errors and not verdicts:
        raise errors[0]
    if all(step.is_original for step in steps):
        raise BadArgument("the log has no two IR dumps to compare; give the program before it too")
    doubts: list[Step] = []  # since the last dump that was equal
    for step in steps:
        if step.status in ("not checked", "inconclusive"):
            doubts.append(step)
        elif step.status in ("equal", "original"):
            doubts = []
    if steps[-1].status == "differs":
        culprit, verdict = verdicts[-1]
        unsure = (
            f", or by one from {doubts[0].name} on, which could not be judged" if doubts else ""
        )
        reason = f"the results are first changed by {culprit.name}{unsure}: {verdict.reason}"
        return replace(verdict, reason=reason)
    if doubts:
        first = doubts[0].outcome
        cause = first.reason if isinstance(first, Verdict) else str(first).partition("\n")[0]
        reason = f"the passes from {doubts[0].name} on could not be judged: {cause}"
        return Verdict("inconclusive", reason)
    warnings = (f"after {step.name}, {w}" for step, v in verdicts[-1:] for w in v.warnings)
    start = next((step for step in steps if step.is_original and step.dump.producer), None)
    reason = f"no pass {f'after {start.name} ' if start else ''}changes the results"
    return Verdict("equal", reason, warnings=tuple(warnings))
