"""A stack of computed tensors is one elementwise op, which can then be fused into its user."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from splitred.affine import AffineMap, Const
from splitred.affine.row_major import loop_dims
from splitred.ir import Builder, InsertSlice, Value
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.generic import PARALLEL
from splitred.ir.tracing import Traced, traced, where
from splitred.ir.types import static_shape

_MOST_LAYERS = 8  # each element computes all of them, unless their loop is unrolled


def stacked(b: Builder, last: InsertSlice, inserts: Mapping[Value, InsertSlice]) -> Draft | None:
    """If `last` and the inserts before it each give one index of the innermost axis, and all do."""
    shape = static_shape(last.result.type)
    if not shape or not all(shape) or not 2 <= shape[-1] <= _MOST_LAYERS:
        return None
    layers, op = dict[int | None, Value](), last
    while op is not None and op.operands[0].type.shape == (*shape[:-1], 1) == op.sizes:
        if op.operands[2:] or any(op.offsets[:-1]) or set(op.strides) != {1}:
            break
        layers.setdefault(op.offsets[-1], op.operands[0])
        if (earlier := inserts.get(op.operands[1])) is None:
            break
        op = earlier
    if layers.keys() != set(range(shape[-1])):
        return None
    rank = len(shape)

    def body(inner: Builder, ins: Sequence[Value], _: object, at: Indices) -> list[Value]:
        chosen, *others = traced(inner, ins)
        for n, other in enumerate(others, 1):
            chosen = where(Traced(inner, at(rank - 1)) == n, other, chosen)
        return [chosen.value]

    layer = AffineMap.of(rank, *loop_dims(rank)[:-1], Const(0))
    inputs = tuple(Operand(layers[n], layer) for n in range(shape[-1]))
    output = Operand(b.empty(shape, last.result.type.element), AffineMap.identity(rank))
    return Draft(inputs, (output,), (PARALLEL,) * rank, shape, body)
