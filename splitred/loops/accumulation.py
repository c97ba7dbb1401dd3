"""One point of a nest's independent loops, taken through the ordered ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from splitred.affine import Const, Expr, as_expr
from splitred.bufferise.nest import Nest, Slot
from splitred.bufferise.ops import Buffer
from splitred.ir import Block, Builder, Op, Value
from splitred.ir.simplification import is_total
from splitred.ir.tracing import Traced, where
from splitred.ir.traversal import depending_on, uses
from splitred.loops.builder import LoopBody, LoopBuilder
from splitred.schedule.cpu.prefetch import Prefetching
from splitred.sizes import Extent, least

Point = Mapping[int, Expr]  # the index of each loop that has one so far; the others are at 0
Spans = Mapping[int, tuple[Expr, Extent]]  # of a loop that runs in part: its start and most trips
State = Sequence[Value]
# For a buffer of which a task holds only its own part: that part, and its start in the whole.
Windows = Mapping[Buffer, tuple[Buffer, Expr]]


@dataclass(frozen=True)
class Accesses:
    """A nest's loads and stores, as one task makes them."""

    loops: LoopBuilder
    nest: Nest
    windows: Windows = field(default_factory=dict)
    prefetches: Sequence[Prefetching] = ()  # in each step

    def extent(self, dim: int) -> Expr:
        return self.loops.expr(self.nest.extents[dim])

    def at(self, expr: Expr, point: Point) -> Expr:
        return expr.substitute([point.get(dim, 0) for dim in range(len(self.nest.extents))])

    def address(self, slot: Slot, point: Point) -> tuple[Buffer, Expr]:
        buffer, start = self.windows.get(slot.buffer, (slot.buffer, Const(0)))
        return buffer, self.at(slot.offset, point) - start

    def read(self, b: Builder, source: Slot | Value, point: Point) -> Value:
        return (
            self.loops.load(b, *self.address(source, point)) if isinstance(source, Slot) else source
        )

    def prefetch(self, b: Builder, point: Point) -> None:
        for slot, distance, locality in self.prefetches:
            buffer, offset = self.address(slot, point)
            self.loops.prefetch(b, buffer, offset + self.loops.expr(distance), locality)


class _Pending(NamedTuple):
    """A limit that some iterations may break. It is split on once, at its outermost loop."""

    limit: Expr
    was_split: bool = False


# In place of the limits, where one is broken. An outer reduction still takes in the inner starts.
_NO_STEPS = None


class Accumulation:
    """Each op goes in the outermost place where its operands are ready.

    `corners` are the first and the last point of the lanes that run together with this one.
    """

    def __init__(
        self,
        accesses: Accesses,
        steps: Spans,
        strip: int | None,
        corners: tuple[Point, Point],
        unrolls: bool = False,
    ) -> None:
        self.accesses, self.loops, self.nest = accesses, accesses.loops, (nest := accesses.nest)
        self.steps, self.corners = steps, corners
        self.strip, self.unrolls = strip, unrolls
        self.ordered = nest.footprint.ordered
        self.values: dict[str, Value] = {}
        late_dims = frozenset(self.ordered).union(*(limit.used_dims for limit in nest.limits))
        moving = {name for name, dims in nest.loops_read().items() if dims & late_dims}
        nested = [result for op in nest.body.ops if op.regions for result in op.results]
        self.late = depending_on(nest.body.ops, [*nest.accumulators, *nested]) | moving
        # If there may be no step at all, nothing that can fail may run ahead of the steps.
        self.may_idle = bool(nest.limits) or any(least(nest.extents[d]) < 1 for d in self.ordered)
        if self.may_idle:
            risky = [result for op in nest.body.ops if not is_total(op) for result in op.results]
            self.late |= depending_on(nest.body.ops, risky)
        # An output that an ordered loop moves is accumulated in memory, not in a register.
        moves = [bool(slot.offset.used_dims & set(self.ordered)) for slot in nest.outputs]
        self.held = [n for n, own in enumerate(moves) if not own]
        self.scattered = [n for n, own in enumerate(moves) if own]

    def _is_late(self, op: Op) -> bool:
        is_waiting = any(value.name in self.late for value in (*uses(op), *op.results))
        return is_waiting or bool(op.regions) or (self.may_idle and not is_total(op))

    def inline(self, b: Builder, block: Block, args: State, point: Point) -> State:
        index = partial(self.loops.value, b)
        return b.inline(block, args, lambda dim: index(point.get(dim, Const(0))), self.values)

    def compute(self, b: Builder, point: Point, *, late: bool) -> None:
        for arg, slot in zip(self.nest.body.args, self.nest.inputs):
            if (arg.name in self.late) == late:
                self.values[arg.name] = self.accesses.read(b, slot, point)
        ops = [op for op in self.nest.body.ops if self._is_late(op) == late]
        block = Block((), tuple(ops), tuple(result for op in ops for result in op.results))
        self.values.update(zip([x.name for x in block.yields], self.inline(b, block, (), point)))

    def emit(self, b: Builder, point: Point) -> None:
        self.compute(b, point, late=False)
        limits, dims = list(map(_Pending, self.nest.limits)), self.nest.footprint.resumable
        last = self.descend(b, len(self.nest.folds), dims, point, self.start(b, point), limits)
        self.store(b, point, dict(zip(self.held, last)))

    def start(self, b: Builder, point: Point) -> State:
        """The inits; but after the first block of steps, what the last block left."""
        firsts = [self.accesses.read(b, self.nest.inits[n], point) for n in self.held]
        done = as_expr(sum(start for start, _ in self.steps.values()))
        if done == Const(0) or self.nest.is_in_place:
            return firsts
        is_first = Traced(b, self.loops.value(b, done)) == 0
        resumed = [self.accesses.read(b, self.nest.outputs[n], point) for n in self.held]
        return [where(is_first, Traced(b, x), Traced(b, y)).value for x, y in zip(firsts, resumed)]

    def store(self, b: Builder, point: Point, results: Mapping[int, Value]) -> None:
        for n, value in results.items():
            self.loops.store(b, value, *self.accesses.address(self.nest.outputs[n], point))

    def descend(
        self,
        b: Builder,
        level: int,
        dims: Sequence[int],
        point: Point,
        state: State,
        limits: Sequence[_Pending] | None,
    ) -> State:
        """Through `dims`, and then through the `level` inner reductions."""
        if limits is _NO_STEPS and not level:
            return state
        if not dims and not level:
            return self.guarded_step(b, point, state, [own.limit for own in limits or ()])
        if not dims:
            fold = self.nest.folds[level - 1]
            inner = self.descend(b, level - 1, fold.dims, point, fold.starts, limits)
            given = [self.accesses.read(b, slot, point) for slot in fold.inputs]
            return self.inline(b, fold.body, [*inner, *given, *state], point)
        dim = dims[0]
        start, length = self.steps.get(dim, (Const(0), self.nest.extents[dim]))
        ends = [self.loops.expr(length), self.accesses.extent(dim) - start]

        def run(
            first: Expr, ends: Sequence[Expr], state: State, left: Sequence[_Pending] | None
        ) -> State:
            def body(inner: Builder, at: Expr, carried: tuple[Value, ...]) -> State:
                return self.descend(
                    inner, level, dims[1:], {**point, dim: start + at}, carried, left
                )

            is_innermost = not (dims[1:] or any(fold.dims for fold in self.nest.folds[:level]))
            is_plain = is_innermost and left == []
            if self.strip and is_plain and first == Const(0):
                return self.in_strips(b, ends, state, body, lambda at: {**point, dim: start + at})
            return self.loops.loop(
                b, [0, first], ends, 1, body, state, "p", self.unrolls and is_plain
            )

        others = [own for own in limits or () if dim not in own.limit.used_dims]
        if limits is None or len(others) == len(limits):
            return run(Const(0), ends, state, limits)
        ((limit, was_split),) = (own for own in limits if own not in others)
        whole, some = self.trips_within(limit, dim, {**point, dim: start})
        if whole == some or not was_split:
            state = run(Const(0), [*ends, whole], state, others)
        if whole != some:
            first = Const(0) if was_split else whole
            state = run(first, [*ends, some], state, [*others, _Pending(limit, True)])
        return run(some, ends, state, _NO_STEPS) if level else state

    def trips_within(self, limit: Expr, dim: int, point: Point) -> tuple[Expr, Expr]:
        """How many trips of a loop keep a limit in every lane and inner step; and in some."""
        inner = {d: self.accesses.extent(d) - 1 for d in self.ordered if d not in point}
        form = self.nest.strides(limit)
        stride = form.strides[dim] if form else None
        assert stride is not None
        first, last = self.corners
        worst, best = (
            self.accesses.at(limit, {**point, **own}) for own in ({**last, **inner}, first)
        )
        step = self.loops.expr(-stride)
        return worst // step + 1, best // step + 1

    def in_strips(
        self,
        b: Builder,
        ends: Sequence[Expr],
        state: State,
        body: LoopBody,
        point_at: Callable[[Expr], Point],
    ) -> State:
        loop, size, ends = (
            self.loops.loop,
            self.strip or 1,
            self.loops.canonical(ends, is_upper=True),
        )

        def strip(inner: Builder, n: Expr, carried: tuple[Value, ...]) -> State:
            def step(deeper: Builder, at: Expr, own: tuple[Value, ...]) -> State:
                return body(deeper, n * size + at, own) or ()

            self.accesses.prefetch(inner, point_at(n * size))
            return loop(inner, 0, size, 1, step, carried, "p", unrolled=True)

        state = loop(b, 0, [end // size for end in ends], 1, strip, state, "strip")
        # What is left starts at the least of several bounds, so it is one loop for each.
        starts = [end // size * size for end in ends]
        for n, first in enumerate(starts):
            state = loop(b, [0, first], [*ends, *starts[:n]], 1, body, state, "p", True)
        return state

    def guarded_step(self, b: Builder, point: Point, state: State, limits: Sequence[Expr]) -> State:
        if not limits:
            return self.step(b, point, state)
        rest = partial(self.guarded_step, point=point, state=state, limits=limits[1:])
        return self.loops.only_where(b, self.accesses.at(limits[0], point), rest, state)

    def step(self, b: Builder, point: Point, state: State) -> State:
        accumulators, yields = self.nest.accumulators, self.nest.body.yields
        carried = [n for n in range(len(accumulators)) if n not in self.scattered]
        current = dict(zip(carried, state))
        current.update(
            (n, self.accesses.read(b, self.nest.inits[n], point)) for n in self.scattered
        )
        self.values.update((accumulators[n].name, x) for n, x in current.items())
        self.compute(b, point, late=True)
        results = [self.values.get(value.name, value) for value in yields]
        if self.strip is None:
            self.accesses.prefetch(b, point)
        self.store(b, point, {n: results[n] for n in self.scattered})
        return [results[n] for n in carried]
