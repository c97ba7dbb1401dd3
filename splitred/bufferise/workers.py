"""Scalar code that threads run side by side, and that stores where its data says.

No Linalg op can say that, so these ops are internal. Only a schedule makes them, after the bits
are fixed, and it answers for their indices: nothing checks them at run time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from splitred.ir import I1, INDEX, Builder, Op, Size, Value
from splitred.ir.traced_control import when
from splitred.ir.tracing import Traced


@dataclass(frozen=True, slots=True)
class Workers(Op):
    """The operands are a count, and tensors, which the results are after all workers have run.

    The body takes a worker's number and those tensors. No worker touches what another writes.
    """


@dataclass(frozen=True, slots=True)
class Read(Op):
    """The operands are a tensor and indices."""


@dataclass(frozen=True, slots=True)
class Write(Op):
    """The operands are a scalar, one of the workers' tensors, and indices."""


def by_workers(
    count: Size, tensors: Sequence[Value], condition: Traced, work: Callable[..., None]
) -> tuple[Value, ...]:
    """Where `condition` holds, `work` is called with a worker's number and the tensors."""
    b = condition.builder

    def build(number: Value, *own: Value) -> list[Value]:
        when(condition, lambda: work(Traced(b, number), *own))
        return [b.constant(True, I1)]

    body = b.nested([("worker", INDEX), *(("shared", x.type) for x in tensors)], build)
    results = b.values("written", [x.type for x in tensors])
    b.ops.append(Workers((b.index(count), *tensors), results, regions=(body,), place=b.place))
    return results


def read(b: Builder, tensor: Value, indices: Sequence[Size]) -> Traced:
    result = b.value("element", tensor.type.element)
    return Traced(b, b.add(Read((tensor, *map(b.index, indices)), (result,))))


def write(x: Traced, tensor: Value, indices: Sequence[Size]) -> None:
    x.builder.ops.append(Write((x.value, tensor, *map(x.builder.index, indices)), ()))
