"""Running traced code on arrays without building IR, since a proof tries many candidate rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from splitred.ir import Array, Block, Builder, Constant, ScalarOp, ScalarType, Value
from splitred.ir.arithmetic import Function
from splitred.ir.scalar_ops import scalar_function
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.ir.tracing import Traced


class _CallRecorder(Builder):
    """Notes each distinct scalar op as one NumPy call. Only constants become ops."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[tuple[Function, tuple[Value, ...]], Value] = {}

    def scalar(
        self,
        name: str,
        *operands: Value,
        to: ScalarType | None = None,
        predicate: str | None = None,
        flags: frozenset[str] = frozenset(),
    ) -> Value:
        types, infer = [value.type for value in operands], SCALAR_OPS[name].signature.result
        type_ = to or (infer and infer(*types))
        assert type_, f"{name} needs a result type"
        call = scalar_function(name, (*types, type_), predicate), operands
        return self.calls.setdefault(call, Value(f"#{len(self.calls)}", type_))

    def inline(self, block: Block, args: Sequence[Value], *_: object) -> tuple[Value, ...]:
        new = dict(zip(block.args, args, strict=True))
        for op in block.ops:
            if isinstance(op, ScalarOp):
                operands = tuple([new[value] for value in op.operands])
                fresh = Value(f"#{len(self.calls)}", op.result.type)
                new[op.result] = self.calls.setdefault((op.function, operands), fresh)
            else:
                assert isinstance(op, Constant) and op.data
                new[op.result] = self.constant(op.data, op.result.type.element)
        return tuple(new[value] for value in block.yields)


def on_arrays(
    function: Callable[..., Sequence[Traced]], *groups: Sequence[ScalarType]
) -> Callable[[Sequence[Array]], list[Array]]:
    """As `trace`, but gives a function of one array for each type of each group."""
    recorder = _CallRecorder()
    args = [
        tuple(Traced(recorder, recorder.value("x", type_)) for type_ in group) for group in groups
    ]
    results = [x.value for x in function(*args)]
    live, calls = set(results), []
    for (compute, operands), result in reversed(recorder.calls.items()):
        if result in live:
            live.update(operands)
            calls.append((result, compute, operands))
    constants = {op.result: op.array for op in recorder.ops if isinstance(op, Constant)}
    inputs = [x.value for group in args for x in group]

    def run(arrays: Sequence[Array]) -> list[Array]:
        env = constants | dict(zip(inputs, arrays, strict=True))
        with np.errstate(all="ignore"):
            for result, compute, operands in reversed(calls):
                env[result] = compute(*[env[value] for value in operands])
        return [env[value] for value in results]

    return run
