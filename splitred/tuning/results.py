"""`tune`, and what it returns. LLVM and the progress bar are imported only when it is called."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from splitred.ir import Program
from splitred.split.explain import table

if TYPE_CHECKING:
    from splitred.runtime.kernel import Kernel

COLUMNS = ("form", "factor", "time", "speedup", "error (ulps)", "workspace", "bits", "")


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to split, as measured. `kernel` keeps the order of arithmetic of `program`."""

    program: Program = field(repr=False)
    kernel: Kernel = field(repr=False)
    form: str  # "unsplit", "contiguous", "inner_parallel", "scaling" or "exact"
    factor: int | None  # the ratio or, for scaling, the chunk
    time: float  # seconds for one call, a median
    error: float | None  # ulps against a run in f64, or exact sums; None if neither is more precise
    workspace: int  # bytes
    changes_bits: bool  # whether its results on these inputs differ from the unsplit program's


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The result of `tune`: the candidates, with the unsplit one first. It prints as a table."""

    candidates: tuple[Candidate, ...]
    notes: tuple[str, ...] = ()  # which ops stayed unsplit and why, and what shapes were assumed

    @property
    def best(self) -> Candidate:
        """The fastest candidate, whatever its error."""
        return min(self.candidates, key=lambda candidate: candidate.time)

    def __repr__(self) -> str:
        lines = table([COLUMNS, *map(self._cells, self.candidates)])
        return "\n".join([*lines, *([""] if self.notes else []), *self.notes])

    def _cells(self, candidate: Candidate) -> tuple[str, ...]:
        kind = "chunk" if candidate.form == "scaling" else "ratio"
        return (
            form_name(candidate.form),
            "-" if candidate.factor is None else f"{kind} {candidate.factor}",
            _in_units(candidate.time * 1e6, 1000, ("us", "ms", "s")),
            f"{_rounded(self.candidates[0].time / candidate.time)}x",
            "-" if candidate.error is None else _rounded(candidate.error),
            _in_units(candidate.workspace, 1024, ("B", "KiB", "MiB", "GiB")),
            "change" if candidate.changes_bits else "same",
            "<- best" if candidate is self.best else "",
        )


def form_name(form: str) -> str:
    """What a reader sees for a candidate's `form`, which is spelt like the argument."""
    return "strided" if form == "inner_parallel" else form


def _rounded(number: float) -> str:
    return f"{number:.0f}" if 100 <= number < 1e6 else f"{number:.3g}"


def _in_units(number: float, base: int, units: Sequence[str]) -> str:
    power = min(len(units) - 1, int(math.log(max(number, 1), base)))
    return f"{_rounded(number / base**power)} {units[power]}"


def tune(
    program: Program,
    *,
    inputs: Sequence[Any] | None = None,
    op: int | None = None,
    threads: int | None = None,
) -> Tuning:
    """Measure the time and the rounding error of several splits of a program.

    The candidates are the unsplit program, the contiguous, strided and scaling forms at several
    ratios or chunks, and exact sums. The result prints as a table, and has `candidates` and `best`,
    the fastest. A candidate has `program`, `kernel`, `form`, `factor`, `time`, `error`, `workspace`
    and `changes_bits`. The `form` of a strided split is "inner_parallel", after its option.

    - `inputs`: an array for each argument. By default they are random, the same on every run.
    - `op`: which op to split, as a position in `program.reductions`. By default, all that can be.
    - `threads`: as in `compile`.
    """
    from splitred.tuning.measurement import measured

    return measured(program, inputs, op, threads)
