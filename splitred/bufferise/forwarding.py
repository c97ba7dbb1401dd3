"""Computing a tensor straight into the slice that it would be copied to."""

from __future__ import annotations

from dataclasses import replace

from splitred.affine import linear_form, simplify_within
from splitred.affine.row_major import unflatten
from splitred.bufferise.nest import NestOp, Slot
from splitred.bufferise.ops import Access
from splitred.bufferise.views import View
from splitred.ir import Op
from splitred.ir.traversal import walk


def redirect(ops: list[Op], part: View, window: View) -> bool:
    """Make the one nest that touches `part` write to `window` instead, if that can be done."""
    users = [
        op
        for op in walk(ops)
        if (isinstance(op, NestOp) and part.buffer in op.nest.touched)
        or (isinstance(op, Access) and op.buffer is part.buffer)
    ]
    at = [n for n, op in enumerate(ops) if users and op is users[0]]
    if len(users) != 1 or not at or not isinstance(users[0], NestOp) or not part.is_whole:
        return False
    nest = users[0].nest
    written = [slot for slot in nest.outputs if slot.buffer is part.buffer]
    if not written or nest.is_in_place or window.buffer is None:
        return False
    offset = simplify_within(
        window.offset(unflatten(written[0].offset, part.shape)), [(0, n - 1) for n in nest.extents]
    )
    if offset.used_symbols or linear_form(offset) is None:
        return False
    outputs = tuple(Slot(window.buffer, offset) if x in written else x for x in nest.outputs)
    ops[at[0]] = NestOp((), (), replace(nest, outputs=outputs))
    return True
