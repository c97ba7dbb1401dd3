"""Computing a tensor straight into the slice that it would be copied to."""

from __future__ import annotations

from dataclasses import replace

from splitred.affine.row_major import unflatten
from splitred.bufferise.indexing import Indexing
from splitred.bufferise.nest import NestOp, Slot
from splitred.bufferise.ops import Access, Buffer
from splitred.bufferise.views import View, known, within
from splitred.ir import Op
from splitred.ir.footprint import IRREGULAR, Walk
from splitred.ir.traversal import walk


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
    if (shape := known(part.shape)) is None:
        return False
    offset = within(window.offset(indexing, unflatten(written[0].offset, shape)), nest.extents)
    if IRREGULAR in Walk.of(None, 1, offset).strides.values():
        return False
    outputs = tuple(Slot(window.buffer, offset) if x in written else x for x in nest.outputs)
    del ops[at]
    ops.append(NestOp((), (), replace(nest, outputs=outputs)))
    return True


def _touched(op: Op) -> frozenset[Buffer]:
    nested = list(walk([op]))
    accessed = frozenset(own.buffer for own in nested if isinstance(own, Access))
    return accessed.union(*(own.nest.touched for own in nested if isinstance(own, NestOp)))
