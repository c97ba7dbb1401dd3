"""What the probes on which the programs agreed have shown, and whether it amounts to anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from splitred.errors import Trap
from splitred.ir import Array
from splitred.verify.comparison import distance, opposite_zeros, significant
from splitred.verify.facts import Facts
from splitred.verify.pair import Trial
from splitred.verify.sparsity import number
from splitred.verify.verdict import Accuracy, Status, Verdict

_OPPOSITE_ZEROS = "the sign of a zero result can differ; --signed-zeros makes that a difference"


class Evidence:
    """A result that never changed from one probe to the next could not have shown a lost term."""

    def __init__(self, original: Facts) -> None:
        self.original = original
        self.tried = Counter[str]()
        self.accuracy: Accuracy | None = None
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._has_opposite_zeros = False
        self._first: dict[int, Array] = {}  # each result's first numbers
        self._responsive: set[int] = set()
        self._filled: set[int] = set()  # the arguments that had elements
        self._shown: set[int] = set()  # and the results
        self._undefined: list[int] = []
        self._blurred: set[int] = set()

    def record(self, trial: Trial, blurred: Sequence[Array] = ()) -> None:
        """`blurred` marks, for each result, the elements on which almost anything would pass."""
        self.tried[trial.probe.stage] += 1
        self._filled.update(n for n, array in enumerate(trial.probe.arguments) if array.size)
        for n, result in enumerate(trial.before):
            if result.size:
                self._shown.add(n)
                if blurred and blurred[n].any():
                    self._blurred.add(n)
                    result = np.where(blurred[n], np.nan, result)
                self._watch(n, result)
        if not isinstance(trial.after, Trap) and not self._has_opposite_zeros:
            pairs = [(a, b) for a, b in zip(trial.before, trial.after) if a.shape == b.shape]
            self._has_opposite_zeros = any(opposite_zeros(a, b).any() for a, b in pairs)

    def record_rerun(self, first: Trial, again: Trial) -> None:
        """Two trials that differ only in their junk."""
        pairs = enumerate(zip(first.before, again.before))
        self._undefined += [n for n, (a, b) in pairs if a.shape != b.shape or distance(a, b).any()]

    def _watch(self, n: int, result: Array) -> None:
        if n in self._responsive or np.isnan(result).all():
            return
        first = self._first.setdefault(n, result)
        if first.shape != result.shape:
            first, result = np.asarray(first.flat[0]), np.asarray(result.flat[0])
        first, result = (
            x.astype(np.result_type(first, result), copy=False) for x in (first, result)
        )
        changed = significant(first, result, signed_zeros=False) > 0
        if (changed & ~np.isnan(first) & ~np.isnan(result)).any():
            self._responsive.add(n)
        elif result.ndim:
            self._first[n] = np.where(np.isnan(first), result, first)

    def note_slowness(self) -> None:
        self.notes.append("the programs are slow to run, so the later probes were left out")

    def verdict(
        self, doubts: Sequence[str], failure: Trap | None, race: object, *, signed_zeros: bool
    ) -> Verdict:
        """Where no difference was found. The original may have had a `failure` or a `race`."""
        doubts, notes = [*doubts, *self._blind_spots()], self.notes
        if not self.tried:
            cause = failure or "each made it trap or break a promise"
            doubts = [f"the original accepted none of the probes ({cause}); give it inputs"]
        if race:
            doubts = [f"the original's result is undefined: {race}"]
        if self._has_opposite_zeros and not signed_zeros:
            notes = [_OPPOSITE_ZEROS, *notes]
        status: Status = "inconclusive" if doubts else "equal"
        reason = doubts[0] if doubts else f"no difference on {self.tried.total()} inputs"
        found = dict(self.tried), self.accuracy, tuple(notes), tuple(self.warnings)
        return Verdict(status, reason, None, *found)

    def _blind_spots(self) -> Iterator[str]:
        """A result that no argument reaches is excused, unless that leaves nothing to go by."""
        for n in self._undefined:
            yield f"the original's out{n} depends on the junk in a tensor.empty"
        for n in sorted(self._shown - self._responsive):
            reached = self.original.arguments_behind([self.original.body.yields[n]])
            if reached & self._filled or (self._filled and not self._responsive):
                yield (
                    f"the original's out{n} was {self._sameness(n)} on every probe,"
                    " so none could have shown a lost term"
                )

    def _sameness(self, n: int) -> str:
        if n not in self._first:
            return "NaN, or lost in rounding," if n in self._blurred else "NaN"
        flat = self._first[n].reshape(-1)
        is_uniform = not distance(flat, np.full_like(flat, flat[0])).any()
        return f"constant ({number(flat[0])})" if is_uniform else "constant"
