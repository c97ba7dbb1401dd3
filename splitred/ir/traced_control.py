"""`scf.for` and `scf.if` in traced code. Their bodies may use any traced value from outside."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from splitred.ir import INDEX, Builder, For, If, Size, Value
from splitred.ir.tracing import Traced, traced

State = tuple[Traced, ...]


def as_index(b: Builder, size: Size) -> Traced:
    return Traced(b, b.index(size))


def loop(
    start: Traced | int,
    stop: Traced,
    step: Callable[..., Sequence[Traced] | None],
    *state: Traced,
) -> State:
    """The last state. `step` takes the counter and the state, and gives the next state."""
    b = stop.builder
    operands = stop.like(start).value, stop.value, b.index(1), *_values(state)
    args = [("i", INDEX), *(("carried", x.type) for x in state)]
    body = b.nested(args, lambda *values: _values(step(*traced(b, values))))
    results = b.values("last", [x.type for x in state])
    b.ops.append(For(operands, results, regions=(body,), place=b.place))
    return traced(b, results)


def when(condition: Traced, then: Callable[[], Sequence[Traced] | None]) -> None:
    """For its effects."""
    b = condition.builder
    regions = b.nested((), lambda: _values(then())), b.nested((), tuple)
    b.ops.append(If((condition.value,), (), regions=regions, place=b.place))


def _values(state: Sequence[Traced] | None) -> list[Value]:
    return [x.value for x in state or ()]
