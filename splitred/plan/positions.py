"""An argmax or an argmin finds its winner by the cheapest steps, and runs its own body just once.

Along one long row it finds each block's best key first, and a place only in the block that wins.
No bit of a result changes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from splitred.affine import AffineMap, Dim
from splitred.combiners.first_best import FirstBest, first_best
from splitred.combiners.rule import choose
from splitred.combiners.update import Reach, Update, cut
from splitred.ir import I32, INDEX, Block, Builder, GenericOp, LoopIndex, ScalarOp, Size, Value
from splitred.ir.draft import Draft, Indices, Operand, is_compound_in
from splitred.ir.generic import indexed_loops
from splitred.ir.simplification import is_total, tidy
from splitred.ir.tracing import Traced, traced
from splitred.ir.traversal import needed_for
from splitred.ir.types import position_type
from splitred.split.loop_split import Merging, Results, filled
from splitred.split.states import Reduce
from splitred.split.tree import BLOCKS, Tree, block_results


@dataclass(frozen=True)
class Search:
    order: FirstBest
    update: Update
    place: int  # which of its two terms is the loop's index
    key: Block  # computes the other from the inputs' elements

    @staticmethod
    def of(op: GenericOp, wanted: tuple[bool, ...], *, is_small: bool) -> Search | None:
        """`wanted` are the results that are used. If `is_small`, an i32 holds any index."""
        if len(op.results) != 2 or len(op.reduction_dims) != 1 or len(set(op.output_maps)) > 1:
            return None
        (dim,), body = op.reduction_dims, tidy(op.body)
        if dim not in indexed_loops(body) or dim in op.output_maps[0].used_dims:
            return None
        if not all(is_total(inner) and not inner.regions for inner in body.ops):
            return None
        bits = 32 if is_small else position_type([op.extents[dim]]).bits
        for reach in Reach:
            piece = cut(body, body.args[op.num_inputs :], (0, 1), reach)
            places = [_is_index(body, x, dim) and x.type.element.bits >= bits for x in piece.terms]
            if sorted(places) != [False, True]:
                continue
            place, key = places.index(True), piece.terms[places.index(False)]
            if key.type.element.bits < (8 if key.type.element.is_integer else 16):
                return None  # such a type may have no worst value, or no NaN
            if order := first_best(piece.update, place, wanted):
                ops = tuple(needed_for(body.ops, [key]))
                return Search(
                    order, piece.update, place, Block(body.args[: op.num_inputs], ops, (key,))
                )
        return None

    @property
    def merging(self) -> Merging:
        place = self.update.term_types[self.place]
        neutral = self.order.empty(self.key.yields[0].type.element, place)
        return Merging(neutral, self.order.merge, steps_in_order=True, is_exact=True)

    def emit(
        self, b: Builder, op: Draft, reduce: Reduce, in_blocks: Callable[[Draft], Tree | None]
    ) -> Results:
        (dim,), keys = op.dims("reduction"), self._keys(b, op)
        records = self._records(b, op, dim, self._key)
        if (tree := in_blocks(keys)) and not any(
            is_compound_in(x, dim) for y in op.inputs for x in y.map.results
        ):
            records = records.restricted(b, dim, *self._best_block(b, keys, tree, dim))
        found = [Operand(x, op.outputs[0].map) for x in reduce(records, self.merging)]
        extent = op.extents[dim]

        def once(
            inner: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
        ) -> list[Value]:
            record, inits = traced(inner, ins), traced(inner, accs)
            results = self.update(record if self.place else record[::-1], inits)
            if isinstance(extent, Value):
                results = choose(Traced(inner, extent) == 0, inits, results)
            return [x.value for x in results]

        return op.over_outputs(found, op.outputs, once).emit(b)

    def _key(self, b: Builder, ins: Sequence[Value], at: Indices) -> Traced:
        return Traced(b, b.inline(self.key, ins, at)[0])

    def _keys(self, b: Builder, op: Draft) -> Draft:
        """The best key alone."""
        merge, (init, indexing) = self.order.best_key, op.outputs[0]

        def step(
            inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
        ) -> list[Value]:
            return [merge(traced(inner, accs), (self._key(inner, ins, at),))[0].value]

        start = Operand(filled(b, b.sizes(init), self.merging.neutral[0]), indexing)
        return replace(op, outputs=(start,), body=step)

    def _records(
        self,
        b: Builder,
        op: Draft,
        dim: int,
        key: Callable[[Builder, Sequence[Value], Indices], Traced],
    ) -> Draft:
        neutral, (init, indexing) = self.merging.neutral, op.outputs[0]

        def step(
            inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
        ) -> list[Value]:
            later = key(inner, ins, at), Traced(inner, at(dim)).astype(neutral[1].type)
            return [x.value for x in self.order.step(traced(inner, accs), later)]

        starts = tuple(Operand(filled(b, b.sizes(init), x), indexing) for x in neutral)
        return replace(op, outputs=starts, body=step)

    def _best_block(self, b: Builder, keys: Draft, tree: Tree, dim: int) -> tuple[Size, Size]:
        """Its start and its length. The last block reaches back, to be as long as the others."""
        (stride,) = (digit.stride for digit in tree.digits if digit.level == BLOCKS)
        best = Merging(self.merging.neutral[:1], self.order.best_key, False, is_exact=True)
        (bests,) = block_results(b, keys, best, tree)
        flat = b.collapse(bests, (tuple(range(len(bests.type.shape))),))
        nothing = Operand(b.empty((), I32), AffineMap.of(1))
        inputs = (Operand(flat, AffineMap.of(1, Dim(0))),)
        among = Draft(inputs, (nothing,), ("reduction",), b.sizes(flat), keys.body)
        _, winner = self._records(b, among, 0, lambda inner, ins, _: Traced(inner, ins[0])).emit(
            b, "block"
        )
        length = b.extreme("min", lambda n: (n, stride), keys.extents[dim])
        last = b.index(b.affine(lambda n, size: n - size, keys.extents[dim], length))
        start = Traced(b, b.extract(winner, ())).astype(INDEX) * stride
        return start.op("arith.minsi", Traced(b, last)).value, length


def _is_index(body: Block, value: Value, dim: int) -> bool:
    """Whether it is a loop's index, or that cast to an integer."""
    match needed_for(body.ops, [value]):
        case [LoopIndex() as index] | [LoopIndex() as index, ScalarOp(name="arith.index_cast")]:
            return index.dim == dim
    return False
