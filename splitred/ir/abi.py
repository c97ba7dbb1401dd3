"""Taking off IREE's wrapper: buffer views become their tensors, and fences go.

A function is executed in order, so nothing has to wait for a fence.
"""

from __future__ import annotations

from collections.abc import Sequence

from splitred.errors import Unsupported
from splitred.ir.builder import Builder
from splitred.ir.control_ops import Opaque, ViewOp
from splitred.ir.copier import Copier
from splitred.ir.core import Block, Op
from splitred.ir.tensor_ops import Cast, Extent
from splitred.ir.traversal import walk
from splitred.ir.types import I32, TensorType, Type, Value, scalar_type, shapes_agree

IMPORT, EXPORT, DIM = "hal.tensor.import", "hal.tensor.export", "hal.buffer_view.dim"
BUFFER_VIEW, _FENCE = map(scalar_type, ("!hal.buffer_view", "!hal.fence"))
_AWAIT = "hal.fence.await"
_ON_FENCES = frozenset(
    [
        _AWAIT,
        "hal.fence.create",
        "hal.fence.join",
        "hal.fence.signal",
        "hal.devices.get",
        "util.null",
    ]
)
# Their results are their first operands.
_MARKERS = frozenset(
    [
        "hal.tensor.barrier",
        "flow.tensor.tie_shape",
        "util.assume.int",
        "iree_tensor_ext.compute_barrier.start",
        "iree_tensor_ext.compute_barrier.end",
    ]
)


def is_handle(type_: Type) -> bool:
    return type_ in (BUFFER_VIEW, _FENCE)


def is_wrapping(op: Opaque) -> bool:
    if op.name in _MARKERS:
        return len(op.results) <= len(op.operands) and not op.regions
    return isinstance(op, ViewOp) or (op.name in _ON_FENCES and not op.regions)


def without_waiting(b: Builder, op: Opaque, operands: Sequence[Value]) -> Sequence[Value]:
    """The results of a marker, or of an op on fences. A wait succeeds."""
    if op.name in _MARKERS:
        return operands[: len(op.results)]
    return [
        b.constant(0, I32) if op.name == _AWAIT else b.value("fence", _FENCE) for _ in op.results
    ]


def on_tensors(body: Block, declared: Sequence[Type]) -> Block:
    """Of a body without calls. An argument's type is that of its first import, else as declared."""
    views = [op for op in walk(body.ops) if isinstance(op, ViewOp)]
    if not views and not any(is_handle(value.type) for value in body.args + body.yields):
        return body
    taken = [arg for arg in body.args if arg.type is BUFFER_VIEW]
    imported = dict(zip(taken, declared)) if len(taken) == len(declared) else {}
    imported |= {op.operands[0]: op.result.type for op in reversed(views) if op.name == IMPORT}
    args, yields = (
        tuple(value for value in values if value.type is not _FENCE)
        for values in (body.args, body.yields)
    )
    kept = Block(args, body.ops, yields)
    typed = [(arg.name, imported.get(arg, arg.type)) for arg in args]
    return Builder().block(typed, lambda b, values: _Unwrapper().inline(b, kept, values))


class _Unwrapper(Copier):
    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        if not isinstance(op, ViewOp):
            return super().rewrite(b, op)
        tensor, b.place, type_ = self[op.operands[0]], op.place, op.result.type
        if not isinstance(tensor.type, TensorType):
            raise Unsupported(f"cannot tell which tensor this {op.name} reads", op.place)
        if op.name == DIM:
            return [b.add(Extent((tensor, self[op.operands[1]]), b.values("dim", [type_])))]
        if op.name == EXPORT or tensor.type == type_:
            return [tensor]
        if tensor.type.element is not type_.element or not shapes_agree(
            tensor.type.shape, type_.shape
        ):
            raise Unsupported(f"cannot import a {tensor.type} as a {type_}", op.place)
        return [b.add(Cast((tensor,), b.values("cast", [type_])))]
