"""An exact sum, by up to three methods. Each runs only if the one before left it work to do.

1. A quick estimate of every output element, which decides all but about one in a thousand.
2. A thorough estimate, if many are undecided, as with the ties and zeros of whole numbers.
3. Limbs, for each element that is still undecided.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from splitred.affine import AffineMap, Dim
from splitred.ir import I1, I64, Block, Builder, If, IteratorType, Value
from splitred.ir.draft import Draft, Operand
from splitred.ir.traced_control import State, as_index
from splitred.ir.tracing import Traced, traced
from splitred.plan.coalescing import coalesced
from splitred.plan.policy import Policy
from splitred.plan.splitting import Splitter
from splitred.schedule.exact import norms
from splitred.schedule.exact.cascades import Cascade, Estimate
from splitred.schedule.exact.certificate import decided
from splitred.schedule.exact.recomputing import recomputed
from splitred.split.exact.meaning import ADDING
from splitred.split.exact.sums import FloatSum
from splitred.split.loop_split import Merging, Results, as_body, filled
from splitred.split.tree import Tree, split_as_tree

_MANY = 16  # limbs cost about this many times as much as a thorough estimate


def certified(policy: Policy, b: Builder, total: FloatSum) -> Value:
    estimator = Estimator.of(b, total, policy)
    results, sure = estimator.quick()
    undecided, outputs = estimator.undecided(sure), total.outputs(b)
    are_many = undecided * _MANY > as_index(b, outputs).astype(I64)
    regions = (
        b.nested((), lambda: estimator.by_cascade(is_quick=False)),
        Block((), (), (results, sure)),
    )
    results, sure = chosen = b.values("estimate", [results.type, sure.type])
    b.ops.append(If((are_many.value,), chosen, regions=regions, place=b.place))
    return recomputed(b, estimator.total, results, sure, undecided > 0)


@dataclass(frozen=True)
class Estimator:
    """An estimate gives the results, and a tensor that says which of them are certain."""

    b: Builder
    total: FloatSum
    policy: Policy

    @staticmethod
    def of(b: Builder, total: FloatSum, policy: Policy) -> Estimator:
        loops = coalesced(b, total.loops) if policy.hints.joins_loops else total.loops
        return Estimator(b, replace(total, loops=loops), policy)

    def reduce(self, op: Draft, merging: Merging) -> Results:
        if 0 in op.extents:
            return tuple(value for value, _ in op.outputs)
        return Splitter(self.policy).reduce(self.b, op, merging, self.policy.split)

    def quick(self) -> Results:
        b, total = self.b, self.total
        if 0 in total.loops.extents or not norms.is_matrix_product(total):
            return self.by_cascade(is_quick=True)
        products = self._folding(norms.SUMMING, norms.multiply_add)
        if isinstance(split := self.policy.split(products), Tree):  # too thin for register tiles
            return self.by_cascade(is_quick=True)
        tree = norms.in_chains(products, split)
        roundings, (sums,) = (
            norms.height(b, total, tree),
            split_as_tree(b, products, norms.SUMMING, tree),
        )
        values = [Operand(sums, total.init.map), *norms.squared_norms(b, total, self.reduce)]
        return self._decided(values, lambda init, own: norms.by_norms(init, own, roundings))

    def by_cascade(self, *, is_quick: bool) -> Results:
        cascade = Cascade.of(self.total, is_quick=is_quick)
        return self._decided(
            self.states(cascade),
            lambda init, state: cascade.estimate(cascade.add(state, (init,))),
        )

    def states(self, cascade: Cascade) -> list[Operand]:
        """What the cascade holds after all the terms but the init."""
        merging = Merging(cascade.neutral, cascade.merge, False)
        states = self.reduce(self._folding(merging, cascade.add), merging)
        return [Operand(value, self.total.init.map) for value in states]

    def undecided(self, sure: Value) -> Traced:
        b, rank = self.b, len(sure.type.shape)
        loops: list[IteratorType] = ["reduction"] * rank
        counting = Draft(
            (Operand(sure, AffineMap.identity(rank)),),
            (Operand(filled(b, (), ADDING.neutral[0]), AffineMap.of(rank)),),
            tuple(loops),
            b.sizes(sure),
            as_body(lambda count, flag: (count[0] + (~flag[0]).astype(I64),)),
        )
        return Traced(b, b.extract(self.reduce(coalesced(b, counting), ADDING)[0], ()))

    def _folding(self, merging: Merging, add: Callable[..., State]) -> Draft:
        sizes = self.b.sizes(self.total.init.value)
        return self.total.folding([filled(self.b, sizes, x) for x in merging.neutral], add)

    def _decided(
        self, values: Sequence[Operand], estimate: Callable[[Traced, State], Estimate]
    ) -> Results:
        total, op = self.total, self.total.loops

        def body(b: Builder, ins: Sequence[Value], accs: Sequence[Value], _: object) -> list[Value]:
            found = estimate(Traced(b, accs[0]), traced(b, ins))
            return [x.value for x in decided(found, total.type, total.divisor)]

        dims = op.dims("parallel")
        blank = self.b.empty([op.extents[dim] for dim in dims], I1)
        sure = Operand(blank, AffineMap.of(len(op.extents), *map(Dim, dims)))
        return op.over_outputs(values, [total.init, sure], body).emit(self.b, "estimate")
