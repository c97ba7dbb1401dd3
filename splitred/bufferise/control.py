"""`scf.for`, `scf.while` and `scf.if` on tensors: each that they carry gets a buffer of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from splitred.affine import Dim
from splitred.bufferise.bufferiser import Bufferiser, Held
from splitred.bufferise.conditions import UnknownSize
from splitred.bufferise.nest import Nest, Slot
from splitred.bufferise.ops import Buffer
from splitred.bufferise.views import View
from splitred.bufferise.workers import Workers
from splitred.errors import Trap, Unsupported
from splitred.ir import I1, Assert, Block, Builder, For, If, ScalarType, Value, While
from splitred.ir.arithmetic import wrap
from splitred.ir.types import static_shape
from splitred.limits import MAX_UNROLLED_TRIPS
from splitred.reference.scalars import loop_bounds


def lower_for(state: Bufferiser, b: Builder, op: For) -> Sequence[Held]:
    carried = [state[value] for value in op.inits]
    known = [state.scalars.known.get(state.scalars[value].name) for value in op.operands[:3]]
    constants = [value for value in known if value is not None]
    if len(constants) < 3 or constants[2] <= 0:
        return _loop(state, b, op, state.scalars.bounds(b, op), carried)
    trips = range(*map(int, loop_bounds(op, constants)))

    def counter(inner: Builder, count: int) -> Value:
        type_ = op.operands[0].type.element
        return state.scalars.constant(
            inner, wrap(np.array(count % (1 << 64), np.uint64), type_), type_
        )

    for peeled in (0, 1, len(trips)):
        if peeled > MAX_UNROLLED_TRIPS:
            raise Unsupported(
                f"cannot compile a loop of more than {MAX_UNROLLED_TRIPS} trips whose sizes change"
            )
        looped, attempt = trips[: len(trips) - peeled], Builder(b.names, b.place)
        try:
            held: Sequence[Held] = carried
            if looped:
                stop = trips[len(looped)] if peeled else trips.stop
                bounds = [counter(attempt, count) for count in (looped.start, stop, looped.step)]
                held = _loop(state, attempt, op, bounds, held, (looped[0], looped[-1]))
            for count in trips[len(looped) :]:
                held = state.block(attempt, op.body, [counter(attempt, count), *held])
        except UnknownSize:
            if not looped:
                raise
        else:
            break
    b.ops += attempt.ops
    return held


def _loop(
    state: Bufferiser,
    b: Builder,
    op: For,
    bounds: Sequence[Value],
    inits: Sequence[Held],
    span: tuple[int, int] | None = None,
) -> list[Held]:
    homes = [_home(state, b, init) for init in inits]
    scalars = _deliver(state, b, inits, homes)

    def build(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        if span and not op.is_unsigned:
            state.ranges[args[0].name] = span
        carried, owned = _mix(homes, args[1:]), _buffers(homes)
        return _deliver(
            state,
            inner,
            _reached(state, inner, op.body, [args[0], *carried], carried, owned),
            homes,
        )

    body = b.block([op.body.args[0], *scalars], build)
    results = b.values("last", [value.type for value in scalars]) if scalars else ()
    b.ops.append(replace(op, operands=(*bounds, *scalars), results=results, regions=(body,)))
    return _mix(homes, results)


def lower_while(state: Bufferiser, b: Builder, op: While) -> Sequence[Held]:
    """A tensor that the first region passes on whole stays where it is."""
    (before, after), inits = op.regions, [state[value] for value in op.operands]
    homes = [_home(state, b, init) for init in inits]
    scalars, passed = _deliver(state, b, inits, homes), list[View | None]()

    def test(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        held = state.block(inner, before, _mix(homes, args), _buffers(homes))
        for value in held:
            stays = isinstance(value, View) and value in homes and value not in passed
            passed.append(value if stays else _home(state, inner, value))  # type: ignore[arg-type]
        return _deliver(state, inner, held, passed)

    def step(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        held = _reached(state, inner, after, _mix(passed[1:], args), inits, _buffers(passed))
        return _deliver(state, inner, held, homes)

    first = b.block(scalars, test)
    second = b.block(first.yields[1:], step)
    results = b.values("last", [value.type for value in second.args])
    b.ops.append(replace(op, operands=tuple(scalars), results=results, regions=(first, second)))
    return _mix(passed[1:], results)


def lower_if(state: Bufferiser, b: Builder, op: If) -> Sequence[Held]:
    condition = state.scalars[op.operands[0]]
    if condition.name in state.scalars.known:
        return state.block(b, op.regions[0 if state.scalars.known[condition.name] else 1], ())
    homes: list[View | None] = []

    def branch(block: Block) -> Block:
        def build(inner: Builder, _: tuple[Value, ...]) -> list[Value]:
            held = _reached(state, inner, block, (), _placeholders(inner, op.results))
            homes[:] = homes or [_home(state, b, value) for value in held]
            return _deliver(state, inner, held, homes)

        return b.block([], build)

    regions = tuple(map(branch, op.regions))
    types = [value.type for value in regions[0].yields]
    results = b.values("chosen", types) if types else ()
    b.ops.append(replace(op, operands=(condition,), results=results, regions=regions))
    return _mix(homes, results)


def lower_workers(state: Bufferiser, b: Builder, op: Workers) -> Sequence[Held]:
    """A nest of one loop. It needs an output, so each worker reports that it is done."""
    (count,), (number, *tensors) = state.sizes(op.operands[:1]), op.body.args
    views = [state.writable(b, state.views[value.name]) for value in op.operands[1:]]
    state.bind(tensors, views)

    def build(inner: Builder, _: object) -> Sequence[Value]:
        state.bind([number], [inner.loop_index(0)])
        return state.scalars.inline(inner, replace(op.body, args=()), ())

    body = b.block([("done", I1)], build)
    done = state.fresh(b, (count,), I1, "done").buffer
    assert done
    state.emit(b, Nest((count,), (0,), (), (b.constant(0, I1),), (Slot(done, Dim(0)),), body))
    return views


def _reached(
    state: Bufferiser,
    b: Builder,
    block: Block,
    args: Sequence[Held],
    instead: Sequence[Held] | None,
    owned: Sequence[Buffer] = (),
) -> Sequence[Held]:
    """A block that may never run. If it must fail, that is reported only when it does run."""
    try:
        return state.block(b, block, args, owned)
    except Trap as trap:
        if instead is None:
            raise
        b.ops.append(Assert((b.constant(0, I1),), (), trap.message, place=trap.place))
        return instead


def _placeholders(b: Builder, values: Sequence[Value]) -> list[Held] | None:
    shapes = [shape for value in values if (shape := static_shape(value.type)) is not None]
    held: list[Held] = [
        b.constant(0, type_) if isinstance(type_, ScalarType) else View(shape, type_.element)
        for (_, type_), shape in zip(values, shapes)
    ]
    return held if len(shapes) == len(values) else None


def _home(state: Bufferiser, b: Builder, held: Held) -> View | None:
    return state.fresh(b, held.shape, held.element, "carried") if isinstance(held, View) else None


def _buffers(homes: Sequence[View | None]) -> list[Buffer]:
    return [home.buffer for home in homes if home and home.buffer]


def _mix(homes: Sequence[View | None], scalars: Sequence[Value]) -> list[Held]:
    rest = iter(scalars)
    return [home or next(rest) for home in homes]


def _deliver(
    state: Bufferiser, b: Builder, held: Sequence[Held], homes: Sequence[View | None]
) -> list[Value]:
    """Move the yielded tensors home, and return the yielded scalars."""
    moves = []
    for view, home in zip(held, homes):
        if isinstance(view, View) and home:
            if not state.conditions.same(view.shape, home.shape):
                raise UnknownSize("cannot compile a tensor whose shape depends on the path taken")
            if view.is_whole and view.buffer is home.buffer:
                continue
            if any(
                other and other.buffer is view.buffer for other in homes
            ):  # about to be overwritten
                state.copy(b, view, view := state.fresh(b, view.shape, view.element))
            moves.append((view, home))
    for view, home in moves:
        state.copy(b, view, home)
    return [value for value in held if isinstance(value, Value)]
