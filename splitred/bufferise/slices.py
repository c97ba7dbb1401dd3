"""`tensor.extract_slice` and `tensor.insert_slice` as views that never leave their buffers."""

from __future__ import annotations

from dataclasses import replace

from splitred.affine import Const, Expr
from splitred.bufferise.bufferiser import Bufferiser
from splitred.bufferise.conditions import UnknownSize
from splitred.bufferise.forwarding import redirect
from splitred.bufferise.scalars import check
from splitred.bufferise.views import View
from splitred.errors import Trap
from splitred.ir import Builder, ExtractSlice, InsertSlice, Size, Value
from splitred.ir.tensor_ops import SliceOp, slice_fits
from splitred.ir.tracing import Traced, where
from splitred.sizes import Dynamic, Extent


def _window(state: Bufferiser, b: Builder, op: SliceOp, whole: View, part: Value) -> View:
    offsets, lengths, strides = op.window
    sizes = state.sizes(lengths)
    pairs = [_axis(state, b, *axis) for axis in zip(whole.shape, offsets, sizes, strides)]
    dynamic = iter(size for size, static in zip(sizes, op.sizes) if static is None)
    shape = tuple(next(dynamic) if n is None else n for n in part.type.shape)
    starts, steps = [start for start, _ in pairs], [step for _, step in pairs]
    window = whole.sliced(state.indexing, starts, sizes, steps).reshaped(state.indexing, shape)
    assert window, "only unit axes are dropped"
    return window


def _axis(
    state: Bufferiser, b: Builder, extent: Extent, offset: Size, size: Extent, stride: Size
) -> tuple[Expr, Expr]:
    """A slice's offset and stride, replaced by safe ones if it leaves the axis."""
    message = f"a slice of {size} does not fit an axis whose extent is {extent}"
    start, step = map(state.size, (offset, stride))
    if (
        isinstance(extent, Dynamic)
        or isinstance(size, Dynamic)
        or isinstance(start, Dynamic)
        or isinstance(step, Dynamic)
    ):
        return _dynamic_axis(state, b, extent, offset, size, step, message)
    if not slice_fits(extent, start, size, step) or size > extent or (step == 0 and size > 1):
        raise Trap(message)
    if size == 0 and isinstance(offset, Value) and start is None:
        check(b, Traced(b, state.scalars[offset]) >= 0, message)
    if size == 0 or (start is not None and step is not None):
        return Const(start or 0), Const(step or 0)
    first, by = (
        Traced(b, b.index(x if isinstance(x, int) else state.scalars[x])) for x in (offset, stride)
    )
    last = first + by * (size - 1)
    fits = first.op("arith.cmpi:ult", extent) & last.op("arith.cmpi:ult", extent)
    if size > 1:
        fits &= (by < extent) & (by > -extent)  # or the product could have wrapped
        fits &= by != 0
    check(b, fits, message)
    symbol = state.scalars.indexing.symbol
    if step is not None and abs(step) * (size - 1) < extent:
        return symbol(where(fits, first, max(0, -step * (size - 1))).value), Const(step)
    return symbol(where(fits, first, 0).value), symbol(where(fits, by, 0).value)


def _dynamic_axis(
    state: Bufferiser,
    b: Builder,
    extent: Extent,
    offset: Size,
    size: Extent,
    step: Extent | None,
    message: str,
) -> tuple[Expr, Expr]:
    """Sizes become conditions. An offset that they do not decide is checked as it runs."""
    start = state.size(offset)
    if not isinstance(step, int) or step < 1:
        raise UnknownSize("cannot bound this slice for every shape")
    room = extent - ((size - 1) * step + 1)  # the greatest offset that fits
    if not all(map(state.conditions.at_most, (0, start or 0), (start or 0, room))):
        raise UnknownSize(message)
    if start is not None:
        return state.indexing.expr(start), Const(step)
    assert isinstance(offset, Value)
    first, most, length = (
        Traced(b, x)
        for x in (
            state.scalars[offset],
            *(state.indexing.operand(b, n) for n in (room, size)),
        )
    )
    fits = first.op("arith.cmpi:ule", most)
    check(b, fits | ((length == 0) & (first >= 0)), message)
    return state.indexing.symbol(where(fits, first, 0).value), Const(step)


def lower_extract_slice(state: Bufferiser, b: Builder, op: ExtractSlice) -> list[View]:
    return [_window(state, b, op, state.views[op.operands[0].name], op.result)]


def lower_insert_slice(state: Bufferiser, b: Builder, op: InsertSlice) -> list[View]:
    part, whole = (state.views[value.name] for value in op.operands[:2])
    if _is_padding(state, op, part, whole):
        return [replace(part, shape=whole.shape, held=part.shape)]
    result = state.writable(b, whole)
    window = _window(state, b, op, result, op.operands[0])
    if not state.conditions.same(window.shape, part.shape):
        raise Trap(f"a tensor of shape {part.shape} does not fill a slice of shape {window.shape}")
    if part.buffer not in state.spare or not redirect(state.indexing, b.ops, part, window):
        state.copy(b, part, window)
    return [result]


def _is_padding(state: Bufferiser, op: InsertSlice, part: View, whole: View) -> bool:
    """Whether it only adds junk at the ends of a tensor, for Linalg ops to read."""
    is_junk = not whole.buffer and not whole.splat
    is_corner = not any(n != 0 for n in op.offsets) and set(op.strides) == {1}
    return (
        is_junk
        and is_corner
        and bool(part.buffer)
        and op.result.name not in state.not_just_inputs
        and state.sizes(op.window[1]) == part.shape
        and all(map(state.conditions.at_most, part.shape, whole.shape))
    )
