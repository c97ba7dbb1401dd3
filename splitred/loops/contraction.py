"""A contraction as loops: packed panels, a macro-kernel over blocks, and a micro-kernel."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from splitred.affine import Dim, Expr
from splitred.affine.row_major import flat_index
from splitred.bufferise.nest import Nest, Slot
from splitred.bufferise.ops import Buffer
from splitred.ir import Block, Builder, Op, Value
from splitred.ir.traversal import captured, needed_for
from splitred.loops.accumulation import Point, Spans
from splitred.loops.builder import LoopBuilder
from splitred.loops.tiles import Tiler
from splitred.schedule.cpu.contraction import ContractionStage, ops_after
from splitred.schedule.cpu.lanes import Lanes
from splitred.sizes import ceildiv


def _reading(
    nest: Nest, given: Mapping[Value, Slot], ops: Sequence[Op], yields: Sequence[Value]
) -> tuple[dict[Value, Slot], Block]:
    """The inputs that some ops read, from among the nest's own and those given."""
    block = Block((), tuple(ops), tuple(yields))
    read = set(captured(block))
    slots = dict(zip(nest.body.args, nest.inputs)) | dict(given)
    return {value: slot for value, slot in slots.items() if value in read}, block


@dataclass(frozen=True)
class _Packed:
    """A block of one operand, copied and computed into a buffer, and the nest that does so."""

    slots: Mapping[Value, Slot]
    copy: Nest
    lanes: Lanes

    @staticmethod
    def of(b: Builder, stage: ContractionStage, *, is_a: bool) -> _Packed:
        """The layout, [block / panel][k][panel], is an affine map of the nest's own loops."""
        nest, tiles, k, width = stage.nest, stage.tiles, stage.blocks, stage.width
        dim, values = (stage.m, stage.packed_a) if is_a else (stage.n, stage.packed_b)
        block, panel = (tiles.mc, tiles.mr) if is_a else (tiles.nc, tiles.nr)
        inputs, body = _reading(nest, {}, needed_for(nest.body.ops, values), values)
        if is_a and stage.a_in_rows:
            panel, row, lanes = 1, None, Lanes(((list(k)[-1], width),), 1, width)
        else:
            strip = 1 << (min(width, panel) - 1).bit_length()
            row = _row(nest, inputs.values(), dim, k)
            lanes = Lanes(((dim, panel),), 1, width, strip=strip)
        at = [Dim(dim) % block // panel, *(Dim(d) % n for d, n in k.items()), Dim(dim) % panel]
        shape, name = [block // panel, *k.values(), panel], "packed_a" if is_a else "packed_b"
        buffers = [Buffer(b.names.fresh(name), v.type.element, math.prod(shape)) for v in values]
        slots = {v: Slot(buffer, flat_index(at, shape)) for v, buffer in zip(values, buffers)}
        copy = Nest(
            nest.extents,
            tuple(d for d in range(len(nest.extents)) if d != row),
            tuple(inputs.values()),
            tuple(b.constant(0, value.type.element) for value in values),
            tuple(slots.values()),
            replace(body, args=(*inputs, *(b.value("unread", value.type) for value in values))),
            sizes=nest.sizes,
            limits=nest.limits,
        )
        return _Packed(slots, copy, lanes)

    def fill(self, b: Builder, loops: LoopBuilder, point: Point, spans: Spans) -> None:
        """It follows the source's layout, since the buffer is in cache and the source is not."""
        tiler, shape = Tiler(loops, self.copy), self.copy.footprint
        strides = shape.reads[0].strides if shape.reads else {}
        dims = [dim for dim in spans if dim not in shape.ordered]
        dims.sort(key=lambda dim: -abs(strides.get(dim, 0)))
        ordered = {dim: spans[dim] for dim in shape.ordered}
        tiler.boxes(b, dims, self.lanes, spans, ordered, point)


def _row(nest: Nest, inputs: Iterable[Slot], dim: int, k: Mapping[int, int]) -> int | None:
    """If the source lies along K and across the panel, that loop: packing then transposes."""
    forms = [nest.strides(slot.offset) for slot in inputs]
    strides = forms[0].strides if forms and forms[0] else {}
    return next((d for d in k if strides.get(d) == 1 and strides.get(dim) != 1), None)


def emit_contraction(b: Builder, loops: LoopBuilder, stage: ContractionStage) -> None:
    """The loops are Polly's: jc, pc, a copy of B, ic, a copy of A, jr, ir, and the micro-kernel."""
    nest, m, n, tiles = stage.nest, stage.m, stage.n, stage.tiles
    packed_a = _Packed.of(b, stage, is_a=True) if stage.packed_a else None
    packed_b = _Packed.of(b, stage, is_a=False) if stage.packed_b else None
    slots = {v: slot for side in (packed_a, packed_b) if side for v, slot in side.slots.items()}
    inputs, body = _reading(nest, slots, ops_after(nest.body, list(slots)), nest.body.yields)
    body = replace(body, args=(*inputs, *nest.accumulators))
    kernel = replace(nest, inputs=tuple(inputs.values()), body=body)
    tiler = Tiler(loops, kernel, prefetches=stage.prefetches)
    lanes = Lanes(((m, tiles.mr), (n, tiles.nr)), 1, stage.width)

    def task(outer: Builder, at: list[Expr]) -> None:
        starts = {dim: index * size for (dim, size), index in zip(stage.tasks.items(), at)}
        point = {dim: start for dim, start in starts.items() if dim not in (m, n)}
        spans = {dim: (starts[dim], stage.tasks[dim]) for dim in (m, n)}

        def column_block(inner: Builder, columns: Spans) -> None:
            tiler.blocks(inner, stage.blocks, {}, partial(depth_block, columns), "pc")

        def depth_block(columns: Spans, inner: Builder, depth: Spans) -> None:
            if packed_b:
                packed_b.fill(inner, loops, point, {**depth, **columns})
            tiler.blocks(inner, {m: tiles.mc}, spans, partial(row_block, columns, depth), "ic")

        def row_block(columns: Spans, depth: Spans, inner: Builder, rows: Spans) -> None:
            if packed_a:
                packed_a.fill(inner, loops, point, {**rows, **depth})
            tiler.boxes(inner, [n, m], lanes, {**columns, **rows}, depth, point, ("jr", "ir"))

        tiler.blocks(outer, {n: tiles.nc}, spans, column_block, "jc")

    counts = [ceildiv(nest.extents[dim], size) for dim, size in stage.tasks.items()]
    loops.tasks(b, counts, task, [slot.buffer for slot in slots.values()], stage.threads)
