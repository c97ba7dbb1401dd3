"""Which `scf.for` loops can run on the host, with launches inside them."""

from __future__ import annotations

from splitred.ir import Block, Constant, For, Op
from splitred.ir.traversal import walk
from splitred.reference.scalars import loop_bounds


class HostLoops:
    """The host can count a loop whose bounds are constants, if it carries no scalar."""

    def __init__(self, body: Block) -> None:
        self._constants = {op.result: op for op in walk(body.ops) if isinstance(op, Constant)}

    def trips(self, op: Op) -> range | None:
        if not isinstance(op, For) or op.results or set(op.operands) - self._constants.keys():
            return None
        bounds = [self._constants[value].array for value in op.operands]
        return range(*map(int, loop_bounds(op, bounds))) if bounds[2] > 0 else None
