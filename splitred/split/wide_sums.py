"""Merging the partials of float sums with so many more digits that their number does not matter.

A type narrower than f64 is merged in f64. An f64 is merged as a pair: the sum, and what rounding
has taken from it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from splitred.combiners.rule import Literal
from splitred.combiners.update import State
from splitred.ir import F64, Builder, ScalarType, scalar_type
from splitred.ir.draft import Body, Draft, Operand
from splitred.ir.float_code import two_sum
from splitred.ir.tracing import Traced, apply, by_parts, where
from splitred.split.loop_split import Merging, Results, as_body, filled


@dataclass(frozen=True)
class WideSums:
    """A wide state has the parts of `merging`'s, and then the rounding error of each f64 sum."""

    merging: Merging

    @property
    def paired(self) -> list[int]:
        return [n for n in sorted(self.merging.sums) if self.merging.neutral[n].type.part is F64]

    @property
    def owners(self) -> list[int]:
        """For each part of a wide state, the part of a plain one that it belongs to."""
        return [*range(len(self.merging.neutral)), *self.paired]

    @property
    def neutral(self) -> tuple[Literal, ...]:
        plain, sums = self.merging.neutral, self.merging.sums
        return tuple(
            Literal.of(
                plain[n].array.astype(_wide(plain[n].type).dtype).item(), _wide(plain[n].type)
            )
            if n in sums
            else plain[n]
            for n in self.owners
        )

    def merge(self, earlier: State, later: State) -> State:
        """`later` may be a plain state."""
        count, sums = len(self.merging.neutral), self.merging.sums
        merged = list(self.merging.merge(self._others(earlier), self._others(later)))
        for n in (n for n in sums if n not in self.paired):
            merged[n] = earlier[n] + later[n].astype(earlier[n].type)
        for at, n in enumerate(self.paired, count):
            merged[n], lost = two_sum(earlier[n], later[n])
            merged.append(earlier[at] + (lost + later[at] if later[at:] else lost))
        return tuple(merged)

    def narrowed(self, state: State) -> State:
        plain = list(state[: len(self.merging.neutral)])
        for n, lost in zip(self.paired, state[len(plain) :]):
            plain[n] = by_parts(_corrected, plain[n], lost)
        return tuple(x.astype(own.type) for x, own in zip(plain, self.merging.neutral))

    def emit(self, b: Builder, op: Draft, reduce: Callable[[Draft, Merging], Results]) -> Results:
        """The results of `op`, which merges partials. `reduce` does that on wide states."""
        wide, owners = (
            Merging(self.neutral, self.merge, False),
            [op.outputs[n] for n in self.owners],
        )
        starts = tuple(
            Operand(filled(b, b.sizes(x.value), start), x.map)
            for x, start in zip(owners, self.neutral)
        )
        totals = reduce(replace(op, outputs=starts, body=wide.body), wide)
        inputs = [Operand(total, x.map) for total, x in zip(totals, owners)]
        return op.over_outputs(inputs, op.outputs, self.finish).emit(b, "merged")

    @property
    def finish(self) -> Body:
        """Rounds a wide state, and merges it into a plain one."""
        return as_body(lambda init, state: self.merging.merge(init, self.narrowed(state)))

    def _others(self, state: State) -> State:
        pairs = enumerate(zip(state, self.merging.neutral))
        return tuple(own.beside(x) if n in self.merging.sums else x for n, (x, own) in pairs)


def _wide(type_: ScalarType) -> ScalarType:
    return scalar_type("complex<f64>") if type_.kind == "complex" else F64


def _corrected(total: Traced, lost: Traced) -> Traced:
    """An infinite sum makes its error NaN, and adding 0.0 would change a sum of -0.0."""
    return where(apply("isfinite", lost) & (lost != 0), total + lost, total)
