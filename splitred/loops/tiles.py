"""One nest as loops: outer loops over boxes of lanes, and the ordered loops within each box."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from splitred.affine import Const, Expr, as_expr
from splitred.bufferise.nest import Nest, Slot
from splitred.bufferise.ops import Buffer
from splitred.ir import Block, Builder, Op, Value
from splitred.ir.tracing import Traced, where
from splitred.ir.traversal import depending_on, uses
from splitred.loops.builder import LoopBuilder
from splitred.schedule.cpu.lanes import Lanes
from splitred.schedule.cpu.prefetch import Prefetching

Point = Mapping[int, Expr]  # the index of each loop that has one so far; the others are at 0
Spans = Mapping[int, tuple[Expr, int]]  # of a loop that runs in part: its start and most trips


@dataclass(frozen=True)
class Tiler:
    loops: LoopBuilder
    nest: Nest
    # For a buffer of which a task holds only its own part: that part, and its start in the whole.
    windows: Mapping[Buffer, tuple[Buffer, Expr]] = field(default_factory=dict)
    prefetches: Sequence[Prefetching] = ()  # in each step

    def address(self, slot: Slot, point: Point) -> tuple[Buffer, Expr]:
        buffer, start = self.windows.get(slot.buffer, (slot.buffer, Const(0)))
        at = [point.get(dim, 0) for dim in range(len(self.nest.extents))]
        return buffer, slot.offset.substitute(at) - start

    def read(self, b: Builder, source: Slot | Value, point: Point) -> Value:
        return (
            self.loops.load(b, *self.address(source, point)) if isinstance(source, Slot) else source
        )

    def prefetch(self, b: Builder, point: Point) -> None:
        for slot, distance, locality in self.prefetches:
            buffer, offset = self.address(slot, point)
            self.loops.prefetch(b, buffer, offset + distance, locality)

    def emit(self, b: Builder, lanes: Lanes, spans: Spans) -> None:
        shape = self.nest.footprint
        dims = shape.outer_to_inner(shape.independent)

        def sweep(inner: Builder, steps: Spans) -> None:
            box = partial(self.box, lanes, steps)
            self.boxes(inner, [(dim, lanes.size(dim)) for dim in dims], spans, box)

        if lanes.steps is None or self.nest.is_in_place:
            sweep(b, {})
        else:
            self.blocks(b, {shape.ordered[0]: lanes.steps}, {}, sweep)

    def blocks(
        self,
        b: Builder,
        sizes: Mapping[int, int],
        within: Spans,
        body: Callable[[Builder, Spans], None],
        hint: str = "k",
        outer: Spans | None = None,
    ) -> None:
        """Cover loops in spans of the given sizes. The last may reach past the loop's end."""
        spans = outer or {}
        if len(spans) == len(sizes):
            body(b, spans)
            return
        dim, size = list(sizes.items())[len(spans)]
        start, length = within.get(dim, (Const(0), self.nest.extents[dim]))

        def block(inner: Builder, n: Expr, _: object) -> None:
            self.blocks(inner, sizes, within, body, hint, {**spans, dim: (start + n * size, size)})

        trips = [Const(-(-length // size)), (self.nest.extents[dim] - start).ceildiv(size)]
        self.loops.loop(b, 0, trips, 1, block, hint=hint)

    def boxes(
        self,
        b: Builder,
        steps: Sequence[tuple[int, int]],
        spans: Spans,
        body: Callable[[Builder, Point, Mapping[int, int]], None],
        point: Point | None = None,
        sizes: Mapping[int, int] | None = None,
        hints: Sequence[str] = (),
    ) -> None:
        """Cover loops in boxes. An edge box gets code of its own, so that every size is a constant.

        A span starts at a multiple of its loop's step.
        """
        point, sizes = point or {}, sizes or {}
        if not steps:
            body(b, point, sizes)
            return
        (dim, step), extent = steps[0], self.nest.extents[steps[0][0]]
        start, length = spans.get(dim, (Const(0), extent))
        whole, hint = extent // step * step, hints[0] if hints else "i"

        def inside(inner: Builder, at: Expr, size: int) -> None:
            self.boxes(
                inner, steps[1:], spans, body, {**point, dim: at}, {**sizes, dim: size}, hints[1:]
            )

        def full(inner: Builder, n: Expr, _: object) -> None:
            inside(inner, start + n * step, step)

        def edge(inner: Builder, *_: object) -> None:
            inside(inner, Const(whole), extent - whole)

        trips = [Const(-(-length // step)), (whole - start).ceildiv(step)]
        self.loops.loop(b, 0, trips, 1, full, hint=hint)
        if whole < extent:  # one trip in the span that holds the edge, and none in the others
            self.loops.loop(b, [whole, start], [whole + 1, start + length], 1, edge, hint=hint)

    def box(
        self, lanes: Lanes, steps: Spans, b: Builder, corner: Point, sizes: Mapping[int, int]
    ) -> None:
        """Take one box of accumulators through the ordered loops, or through `steps` of them."""
        dims = [dim for dim, _ in lanes.sizes]

        def body(inner: Builder, offsets: list[Expr]) -> None:
            point = {**corner, **{dim: corner[dim] + offset for dim, offset in zip(dims, offsets)}}
            _Box(self, steps, lanes.strip).emit(inner, point)

        self.loops.lanes(b, [sizes[dim] for dim in dims], lanes.vector_rank, lanes.width, body)

    def point(self, b: Builder, point: Point, strip: int | None) -> None:
        """Take the accumulators at one point of the independent loops through the ordered ones."""
        _Box(self, {}, strip).emit(b, point)


class _Box:
    """Each op goes in the outermost place where its operands are ready."""

    def __init__(self, tiler: Tiler, steps: Spans, strip: int | None) -> None:
        self.tiler, self.nest, self.steps = tiler, tiler.nest, steps
        self.strip = strip
        self.ordered = self.nest.footprint.ordered
        self.values: dict[str, Value] = {}
        moving = {name for name, dims in self.nest.loops_read().items() if dims & set(self.ordered)}
        body = self.nest.body
        self.late = depending_on(body.ops, [*self.nest.accumulators]) | moving
        # An output that an ordered loop moves is accumulated in memory, not in a register.
        moves = [bool(slot.offset.used_dims & set(self.ordered)) for slot in self.nest.outputs]
        self.held = [n for n, own in enumerate(moves) if not own]
        self.scattered = [n for n, own in enumerate(moves) if own]

    def _is_late(self, op: Op) -> bool:
        return bool(op.regions) or any(v.name in self.late for v in (*uses(op), *op.results))

    def compute(self, b: Builder, point: Point, *, late: bool) -> None:
        for arg, slot in zip(self.nest.body.args, self.nest.inputs):
            if (arg.name in self.late) == late:
                self.values[arg.name] = self.tiler.read(b, slot, point)
        ops = [op for op in self.nest.body.ops if self._is_late(op) == late]
        block = Block((), tuple(ops), tuple(result for op in ops for result in op.results))
        index = partial(self.tiler.loops.value, b)
        results = b.inline(block, (), lambda dim: index(point.get(dim, Const(0))), self.values)
        self.values.update(zip([value.name for value in block.yields], results))

    def emit(self, b: Builder, point: Point) -> None:
        self.compute(b, point, late=False)
        last = self.descend(b, self.ordered, point, self.start(b, point))
        self.store(b, point, dict(zip(self.held, last)))

    def start(self, b: Builder, point: Point) -> list[Value]:
        """The inits; but after the first block of steps, what the last block left."""
        firsts = [self.tiler.read(b, self.nest.inits[n], point) for n in self.held]
        done = as_expr(sum(start for start, _ in self.steps.values()))
        if done == Const(0) or self.nest.is_in_place:
            return firsts
        is_first = Traced(b, self.tiler.loops.value(b, done)) == 0
        resumed = [self.tiler.read(b, self.nest.outputs[n], point) for n in self.held]
        return [where(is_first, Traced(b, x), Traced(b, y)).value for x, y in zip(firsts, resumed)]

    def store(self, b: Builder, point: Point, results: Mapping[int, Value]) -> None:
        for n, value in results.items():
            self.tiler.loops.store(b, value, *self.tiler.address(self.nest.outputs[n], point))

    def descend(
        self, b: Builder, dims: Sequence[int], point: Point, state: Sequence[Value]
    ) -> Sequence[Value]:
        if not dims:
            return self.step(b, point, state)
        dim, extent = dims[0], self.nest.extents[dims[0]]
        start, length = self.steps.get(dim, (Const(0), extent))

        loop, ends = self.tiler.loops.loop, [Const(length), extent - start]

        def body(inner: Builder, at: Expr, carried: tuple[Value, ...]) -> Sequence[Value]:
            return self.descend(inner, dims[1:], {**point, dim: start + at}, carried)

        if dims[1:] or (size := self.strip) is None:
            return loop(b, 0, ends, 1, body, state, "p")

        def strip(inner: Builder, n: Expr, carried: tuple[Value, ...]) -> Sequence[Value]:
            def step(deeper: Builder, at: Expr, own: tuple[Value, ...]) -> Sequence[Value]:
                return body(deeper, n * size + at, own)

            self.tiler.prefetch(inner, {**point, dim: start + n * size})
            return loop(inner, 0, size, 1, step, carried, "p", unrolled=True)

        state = loop(b, 0, [end // size for end in ends], 1, strip, state, "strip")
        # The loop over what is left starts at the least of two bounds, so it is two loops.
        whole, cut = (end // size * size for end in ends)
        state = loop(b, whole, ends, 1, body, state, "p", True)
        return loop(b, cut, [ends[1], whole], 1, body, state, "p")

    def step(self, b: Builder, point: Point, state: Sequence[Value]) -> Sequence[Value]:
        current = dict(zip(self.held, state))
        current.update((n, self.tiler.read(b, self.nest.inits[n], point)) for n in self.scattered)
        self.values.update((self.nest.accumulators[n].name, x) for n, x in current.items())
        self.compute(b, point, late=True)
        results = [self.values.get(value.name, value) for value in self.nest.body.yields]
        if self.strip is None:
            self.tiler.prefetch(b, point)
        self.store(b, point, {n: results[n] for n in self.scattered})
        return [results[n] for n in self.held]
