"""Computing a tensor straight into the slice that it would be copied to."""

from __future__ import annotations

from dataclasses import replace

from splitred.affine import Dim, Expr, as_expr
from splitred.affine.row_major import unflatten
from splitred.bufferise.indexing import Indexing, Strides, strides_of
from splitred.bufferise.nest import NestOp, Slot
from splitred.bufferise.ops import Access, Buffer
from splitred.bufferise.views import Extents, View, dense_strides, known, within
from splitred.ir import Op
from splitred.ir.footprint import IRREGULAR, Walk
from splitred.ir.traversal import walk
from splitred.sizes import maximum, ratio


def redirect(indexing: Indexing, ops: list[Op], part: View, window: View) -> bool:
    """Make the nest that writes `part` write `window` instead, if that can be done.

    The nest moves to the end, where the window's offset is known. So no later op may touch
    anything that it does.
    """
    at = next((n for n, op in enumerate(ops) if part.buffer in _touched(op)), None)
    if at is None or not isinstance(op := ops[at], NestOp) or not part.is_whole:
        return False
    nest, later = op.nest, frozenset().union(*map(_touched, ops[at + 1 :]))
    written = [slot for slot in nest.outputs if slot.buffer is part.buffer]
    if not written or nest.is_in_place or nest.touched & later:
        return False
    if window.buffer is None or window.buffer in nest.touched:
        return False
    if (offset := _moved(indexing, written[0].offset, nest.extents, part, window)) is None:
        return False
    outputs = tuple(Slot(window.buffer, offset) if x in written else x for x in nest.outputs)
    del ops[at]
    ops.append(NestOp((), (), replace(nest, outputs=outputs)))
    return True


def _moved(
    indexing: Indexing, offset: Expr, extents: Extents, part: View, window: View
) -> Expr | None:
    """The offset in `window` of the element at `offset` in `part`, if it is linear."""
    if (shape := known(part.shape)) is not None:
        moved = within(window.offset(indexing, unflatten(offset, shape)), extents)
        return None if IRREGULAR in Walk.of(None, 1, moved).strides.values() else moved
    if (form := strides_of(offset, indexing.sizes)) is None or form.start != 0:
        return None
    # Each loop goes to the axis whose stride it takes a constant number of.
    indices, left = list[Expr](), dict(form.strides)
    for size, unit in zip(part.shape, dense_strides(part.shape)):
        rates = {dim: ratio(stride, unit) for dim, stride in left.items()}
        steps = {dim: int(n) for dim, n in rates.items() if n and n > 0 and n.denominator == 1}
        if Strides(steps, 0).reach(extents, maximum) != size - 1:
            return None
        indices.append(as_expr(sum(Dim(dim) * step for dim, step in steps.items())))
        left = {dim: stride for dim, stride in left.items() if dim not in steps}
    return None if left else within(window.offset(indexing, indices), extents)


def _touched(op: Op) -> frozenset[Buffer]:
    nested = list(walk([op]))
    accessed = frozenset(own.buffer for own in nested if isinstance(own, Access))
    return accessed.union(*(own.nest.touched for own in nested if isinstance(own, NestOp)))
