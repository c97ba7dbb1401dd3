"""Exact sums on chunks. A chunk's state is a row of limbs for each output element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

from splitred.affine import AffineMap, Dim
from splitred.combiners.rule import Literal
from splitred.distributed.pieces import Chunkwise, Extents, as_text, measured, ruler_types
from splitred.ir import F32, F64, I64, Builder, GenericOp, Size, TensorType, Value
from splitred.ir.draft import Draft, Operand
from splitred.ir.float_code import fma
from splitred.ir.generic import PARALLEL
from splitred.ir.traced_control import State
from splitred.ir.tracing import traced
from splitred.plan.policy import Policy
from splitred.schedule.exact.certified import certified
from splitred.split.exact.meaning import ADDING, from_rows, limbs_of, rows_of_init
from splitred.split.exact.sums import FloatSum, Term
from splitred.split.loop_split import Merging

_ROW_COPIES = 4  # of an output chunk's limbs that are alive at once


@dataclass(frozen=True)
class Whole:
    """How a worker computes a sum whose reduction loops are all in one chunk."""

    divisor: Size | None

    def __call__(self, policy: Policy, b: Builder, total: FloatSum) -> Value:
        return certified(policy, b, replace(total, divisor=self.divisor))


def as_op(b: Builder, total: FloatSum) -> Value:
    """A plain op in which a worker finds the same terms."""
    wide = F32 if total.is_narrow else F64

    def added(state: State, term: Term) -> State:
        running = state[0].astype(wide)
        if term[1:]:
            return (fma(term[0].astype(wide), term[1].astype(wide), running).astype(total.type),)
        # If the term is a rounded product, adding it would ask for the unrounded one.
        return ((running - (-term[0]).astype(wide)).astype(total.type),)

    return total.folding([total.init.value], added).emit(b, "sum")[0]


def is_better_whole(
    op: GenericOp, total: FloatSum, shapes: Sequence[tuple[int, ...]], edges: Sequence[list[int]]
) -> bool:
    """Whether joining the chunks along the reduction takes less memory than limbs would."""
    sizes = [
        own[-1] if dim in op.reduction_dims else max(b - a for a, b in pairwise(own))
        for dim, own in enumerate(edges)
    ]
    *inputs, outputs = (
        math.prod(sizes[r.position] if isinstance(r, Dim) else n for r, n in zip(m.results, shape))
        for m, shape in zip(op.indexing_maps, shapes)
    )
    joined = sum(n * x.type.element.dtype.itemsize for n, x in zip(inputs, op.inputs))
    return joined <= _ROW_COPIES * outputs * limbs_of(total).length * I64.dtype.itemsize


def divided(init: Any, divisor: Size | None) -> Any:
    """The result where there are no terms."""
    return init if divisor is None else (init.astype("f8") / divisor).astype(init.dtype)


def starting(total: FloatSum) -> Merging:
    """A merge whose neutral element has the sum's type. Each chunk's program takes an init."""
    return replace(ADDING, neutral=(Literal.of(-0.0, total.type),))


@dataclass(frozen=True)
class InRows(Chunkwise):
    total: FloatSum

    def merge_program(
        self, extents: Extents, merging: Merging, count: int, *, from_init: bool
    ) -> str:
        op, limbs, n = self.op, limbs_of(self.total), self.op.num_inputs
        rows = TensorType((*self.chunk_type(n, extents).shape, limbs.length), I64)
        each = AffineMap.identity(len(rows.shape))

        def added(b: Builder, first: Value, others: Sequence[Value]) -> Value:
            return Draft(
                tuple(Operand(x, each) for x in others),
                (Operand(first, each),),
                (PARALLEL,) * len(rows.shape),
                b.sizes(first),
                lambda inner, ins, accs, _: [reduce(add, traced(inner, [*ins, *accs])).value],
            ).emit(b)[0]

        def build(b: Builder, args: tuple[Value, ...]) -> list[Value]:
            if not from_init:
                return [added(b, args[0], args[1 : count + 1])]
            sizes = measured(b, extents, args)
            outputs = (self.init(b, n, sizes, args[0]),)
            loops = Draft((), outputs, op.iterator_types, sizes, lambda *_: ())
            total = replace(self.total, loops=loops)
            first = b.cast(rows_of_init(b, total, limbs).value, rows.shape)
            return [from_rows(b, total, limbs, added(b, first, args[1 : count + 1]))]

        types = [self.argument_type(n, extents) if from_init else rows, *[rows] * count]
        return as_text(Builder().block([("state", t) for t in types + ruler_types(extents)], build))
