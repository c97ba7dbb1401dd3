"""What a verification found, and how it reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from splitred.ir import Array
from splitred.reference.tensors import DEFAULT_JUNK
from splitred.verify.probes import Probe
from splitred.verify.sparsity import described

Status = Literal["equal", "differs", "inconclusive"]


@dataclass(frozen=True)
class Difference:
    """An input on which the programs differ at their real precision, and how."""

    probe: Probe
    description: str

    def verdict(self, tried: Mapping[str, int]) -> Verdict:
        notes = [f"first seen on {self.probe.label}"]
        if self.probe.junk != DEFAULT_JUNK:
            notes.append(f"each byte of an empty tensor was {self.probe.junk:#04x} in this run")
        arguments = tuple(np.array(array) for array in self.probe.arguments)
        return Verdict("differs", self.description, arguments, dict(tried), notes=tuple(notes))


@dataclass(frozen=True)
class Accuracy:
    """Each side's worst error in ulps; `None` if no result is a float narrower than f64."""

    before: float | None
    after: float | None
    bit_identical: bool

    @staticmethod
    def worst(parts: Sequence[Accuracy]) -> Accuracy:
        before = max((own.before for own in parts if own.before is not None), default=None)
        after = max((own.after for own in parts if own.after is not None), default=None)
        return Accuracy(before, after, all(own.bit_identical for own in parts))

    def __str__(self) -> str:
        bits = f"the results are {'' if self.bit_identical else 'not '}bit-identical"
        if self.before is None or self.after is None:
            return bits
        return f"worst error {self.before:.3g} ulps before, {self.after:.3g} after; {bits}"


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """The result of `verify`. It is true only if `status` is "equal"; `str` gives the report.

    `status` is "equal" (apart from rounding), "differs" or "inconclusive". `counterexample` holds
    arguments on which the programs differ, or `None`. `tried` counts the inputs of each kind that
    both programs ran on. `error_bounds` holds, for each program, the largest `error_bound` that
    `explain` gives its float sums, or `None`. `error_bounds`, `accuracy`, `notes` and `warnings`
    do not affect the status.
    """

    status: Status
    reason: str
    counterexample: tuple[Array, ...] | None = None
    tried: Mapping[str, int] = field(default_factory=dict)
    accuracy: Accuracy | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    error_bounds: tuple[float | None, float | None] = (None, None)

    def __bool__(self) -> bool:
        return self.status == "equal"

    def __str__(self) -> str:
        return "\n  ".join(map(": ".join, [(self.status, self.reason), *self._details()]))

    __repr__ = __str__

    def _details(self) -> Iterator[tuple[str, str]]:
        for n, array in enumerate(self.counterexample or ()):
            yield f"in{n}", described(array)
        if self.tried and self.status != "differs":
            yield "tried", ", ".join(f"{stage} ({count})" for stage, count in self.tried.items())
        if self.accuracy:
            yield "rounding", str(self.accuracy)
        sides = zip(self.error_bounds, ("before", "after"))
        bounds = [f"{bound:.1e} {side}" for bound, side in sides if bound is not None]
        if bounds and self.status != "differs":
            yield (
                "error bound",
                f"{', '.join(bounds)}, relative to the sum of the terms' magnitudes",
            )
        yield from (("note", note) for note in self.notes)
        yield from (("warning", warning) for warning in self.warnings)
