"""One nest as loops: outer loops over boxes of lanes, and the ordered loops within each box."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from splitred.affine import Const, Expr
from splitred.ir import Builder
from splitred.loops.accumulation import Accesses, Accumulation, Point, Spans
from splitred.schedule.cpu.box import Lanes
from splitred.sizes import Dynamic, Extent, ceildiv, maximum


@dataclass(frozen=True)
class _Box:
    corner: Point
    sizes: Mapping[int, int] = field(default_factory=dict)
    overhanging: tuple[int, ...] = ()  # the loops whose end it may reach past

    def along(self, dim: int, start: Expr, size: int, *, overhangs: bool = False) -> _Box:
        overhanging = self.overhanging + (dim,) * overhangs
        return _Box({**self.corner, dim: start}, {**self.sizes, dim: size}, overhanging)


_Cover = Callable[[Builder, _Box], None]


def _is_one_form(dim: int, lanes: Lanes, box: _Box) -> bool:
    """Whether masked boxes can serve all of a dynamic loop. Those that shuffle are slower so."""
    shuffles = lanes.strip or (lanes.transposes is not None and not box.overhanging)
    is_slower = shuffles or lanes.masks_little or dim in lanes.along_vectors[:-1]
    return lanes.size(dim) == lanes.piece(dim) and not is_slower


class Tiler(Accesses):
    def emit(self, b: Builder, lanes: Lanes, spans: Spans) -> None:
        shape = self.nest.footprint
        dims = shape.outer_to_inner(shape.independent)

        def sweep(inner: Builder, steps: Spans) -> None:
            self.boxes(inner, dims, lanes, spans, steps, {})

        if lanes.steps is None or self.nest.is_in_place:
            sweep(b, {})
        else:
            self.blocks(b, {shape.resumable[0]: lanes.steps}, {}, sweep)

    def blocks(
        self,
        b: Builder,
        sizes: Mapping[int, Extent],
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
        extent = maximum(1, self.nest.extents[dim])  # a reduction of nothing still stores its init
        start, length = within.get(dim, (Const(0), extent))

        step = self.loops.expr(size)

        def block(inner: Builder, n: Expr, _: object) -> None:
            self.blocks(inner, sizes, within, body, hint, {**spans, dim: (start + n * step, size)})

        count = 1 if length == size else ceildiv(length, size)
        trips = [self.loops.expr(count), (self.loops.expr(extent) - start).ceildiv(step)]
        self.loops.loop(b, 0, trips, 1, block, hint=hint)

    def boxes(
        self,
        b: Builder,
        dims: Sequence[int],
        lanes: Lanes,
        spans: Spans,
        steps: Spans,
        point: Point,
        hints: Sequence[str] = (),
    ) -> None:
        """Cover independent loops in boxes, and take each through `steps` of the ordered ones.

        An edge gets code of its own, so that every box's size is a constant. A span starts at a
        multiple of the box's size.
        """

        def cover(inner: Builder, box: _Box) -> None:
            if (n := len(box.sizes)) == len(dims):
                self._box(inner, lanes, steps, box)
            else:
                self._cut(inner, dims[n], lanes, spans, box, cover, [*hints, *"i" * len(dims)][n])

        cover(b, _Box(point))

    def _cut(
        self,
        b: Builder,
        dim: int,
        lanes: Lanes,
        spans: Spans,
        box: _Box,
        cover: _Cover,
        hint: str,
    ) -> None:
        loop, size, extent = self.loops.loop, lanes.size(dim), self.nest.extents[dim]
        start, length = spans.get(dim, (Const(0), extent))
        whole = self.extent(dim) // size * size
        is_even = size == 1 or extent % size == 0
        all_masked = isinstance(extent, Dynamic) and not is_even and _is_one_form(dim, lanes, box)

        def full(inner: Builder, n: Expr, _: object) -> None:
            cover(inner, box.along(dim, start + n * size, size, overhangs=all_masked))

        def edge(inner: Builder, *_: object) -> None:
            if isinstance(extent, int):
                cover(inner, box.along(dim, whole, extent % size))
            else:
                self._dynamic_edge(inner, dim, lanes, box, cover, hint)

        end = self.extent(dim) if all_masked else whole
        trips = [self.loops.expr(ceildiv(length, size)), (end - start).ceildiv(size)]
        loop(b, 0, trips, 1, full, hint=hint)
        if not is_even and not all_masked:  # one trip in the span that holds the edge
            loop(
                b, [whole, start], [whole + 1, start + self.loops.expr(length)], 1, edge, hint=hint
            )

    def _dynamic_edge(
        self, b: Builder, dim: int, lanes: Lanes, box: _Box, cover: _Cover, hint: str
    ) -> None:
        """In smaller boxes: masked vectors, or along another loop, one point at a time."""
        size, piece, extent = lanes.size(dim), lanes.piece(dim), self.extent(dim)
        whole = extent // size * size

        def pieces(low: Expr, high: Expr, most: int, *, overhangs: bool) -> None:
            def body(inner: Builder, n: Expr, _: object) -> None:
                cover(inner, box.along(dim, whole + (low + n) * piece, piece, overhangs=overhangs))

            self.loops.loop(b, 0, [Const(most), high - low], 1, body, hint=hint)

        count, last = -(-size // piece), (extent - whole).ceildiv(piece)
        if lanes.masks_little and piece > 1:
            pieces(Const(0), unmasked := (extent - whole) // piece, count - 1, overhangs=False)
            pieces(unmasked, last, 1, overhangs=True)
        else:
            pieces(Const(0), last, count, overhangs=piece > 1)

    def _box(self, b: Builder, lanes: Lanes, steps: Spans, box: _Box) -> None:
        dims, corner = [dim for dim, _ in lanes.sizes], box.corner
        last = {**corner, **{dim: corner[dim] + box.sizes[dim] - 1 for dim in dims}}
        strip = lanes.strip if lanes.strips_edges or not box.overhanging else None
        is_edge = any(box.sizes[dim] < lanes.size(dim) for dim in box.overhanging)
        unrolls = lanes.unrolls and not is_edge

        def body(inner: Builder, offsets: list[Expr]) -> None:
            point = {**corner, **{dim: corner[dim] + offset for dim, offset in zip(dims, offsets)}}

            def within(deeper: Builder, left: Sequence[int]) -> None:
                if left:
                    room = self.extent(left[0]) - 1 - point[left[0]]
                    self.loops.only_where(deeper, room, lambda own: within(own, left[1:]))
                else:
                    Accumulation(self, steps, strip, (corner, last), unrolls).emit(deeper, point)

            within(inner, box.overhanging)

        self.loops.lanes(b, [box.sizes[dim] for dim in dims], lanes.vector_rank, lanes.width, body)
