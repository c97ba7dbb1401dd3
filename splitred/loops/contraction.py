"""A contraction as loops: packed panels, a macro-kernel over blocks, and a micro-kernel."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from splitred.affine import Dim, Expr
from splitred.affine.row_major import flat_index
from splitred.bufferise.nest import Nest, Slot
from splitred.bufferise.ops import Buffer
from splitred.ir import Block, Builder, Op, Value
from splitred.ir.traversal import captured, needed_for
from splitred.loops.accumulation import Accesses, Spans, Windows
from splitred.loops.builder import LoopBuilder
from splitred.loops.tiles import Tiler
from splitred.schedule.cpu.contraction import ContractionStage, Packing, ops_after
from splitred.sizes import ceildiv, most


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
    packing: Packing

    @staticmethod
    def of(b: Builder, stage: ContractionStage, packing: Packing) -> _Packed:
        nest, values = stage.nest, packing.values
        inputs, body = _reading(nest, {}, needed_for(nest.body.ops, values), values)
        offset, size = _layout(stage, packing)
        name = "packed_a" if packing is stage.packed_a else "packed_b"
        slots = {v: Slot(Buffer(b.names.fresh(name), v.type.element, size), offset) for v in values}
        copy = Nest(
            nest.extents,
            tuple(range(len(nest.extents))),
            tuple(inputs.values()),
            tuple(b.constant(0, value.type.element) for value in values),
            tuple(slots.values()),
            replace(body, args=(*inputs, *(b.value("unread", value.type) for value in values))),
            sizes=nest.sizes,
            limits=nest.limits,
        )
        return _Packed(slots, copy, packing)

    def fill(self, b: Builder, loops: LoopBuilder, spans: Spans) -> Windows:
        """It follows the source's layout, since the buffer is in cache and the source is not."""
        starts, reads = {dim: start for dim, (start, _) in spans.items()}, self.copy.footprint.reads
        windows = {
            slot.buffer: (slot.buffer, Accesses(loops, self.copy).at(slot.offset, starts))
            for slot in self.slots.values()
        }
        strides = reads[0].strides if reads else {}
        dims = sorted(self.packing.dims, key=lambda dim: -abs(strides.get(dim, 0)))
        Tiler(loops, self.copy, windows, self.packing.prefetches).boxes(
            b, dims, self.packing.lanes, spans, {}, starts
        )
        return windows


def _layout(stage: ContractionStage, packing: Packing) -> tuple[Expr, int]:
    """[panels][K][panel], as an affine map of the nest's own loops; and the size of a block."""
    blocks, panel = stage.outer | stage.depth | stage.inner, dict(packing.panel)
    at, shape = [], []
    for dim in packing.dims:
        # In units of the copy's vectors, so that those stay whole under `mod`.
        unit = math.gcd(panel.get(dim, 1), packing.lanes.size(dim))
        at.append(Dim(dim) // unit // (panel.get(dim, 1) // unit))
        shape.append(-(-most(blocks[dim]) // panel.get(dim, 1)))
    for dim, size in panel.items():
        unit = math.gcd(size, packing.lanes.size(dim))
        at.append(Dim(dim) // unit % (size // unit) * unit + Dim(dim) % unit)
        shape.append(size)
    return flat_index(at, shape), math.prod(shape)


def emit_contraction(b: Builder, loops: LoopBuilder, stage: ContractionStage) -> None:
    """The loops are Polly's: jc, pc, a copy of B, ic, a copy of A, jr, ir, and the micro-kernel."""
    nest, tasks = stage.nest, stage.tasks
    packed_a, packed_b = (x and _Packed.of(b, stage, x) for x in (stage.packed_a, stage.packed_b))
    slots = {v: slot for side in (packed_a, packed_b) if side for v, slot in side.slots.items()}
    inputs, body = _reading(nest, slots, ops_after(nest.body, list(slots)), nest.body.yields)
    body = replace(body, args=(*inputs, *nest.accumulators))
    kernel = replace(nest, inputs=tuple(inputs.values()), body=body)
    blocks, hints = Tiler(loops, kernel).blocks, ["ir" if d in stage.inner else "jr" for d in tasks]

    def task(outer: Builder, at: list[Expr]) -> None:
        spans = {dim: (n * loops.expr(size), size) for (dim, size), n in zip(tasks.items(), at)}

        def column_block(inner: Builder, columns: Spans) -> None:
            blocks(inner, stage.depth, {}, partial(depth_block, columns), "pc")

        def depth_block(columns: Spans, inner: Builder, depth: Spans) -> None:
            windows = packed_b.fill(inner, loops, {**columns, **depth}) if packed_b else {}
            blocks(inner, stage.inner, spans, partial(row_block, columns, depth, windows), "ic")

        def row_block(
            columns: Spans, depth: Spans, windows: Windows, inner: Builder, rows: Spans
        ) -> None:
            if packed_a:
                windows = {**windows, **packed_a.fill(inner, loops, {**columns, **rows, **depth})}
            tiler = Tiler(loops, kernel, windows, stage.prefetches)
            tiler.boxes(inner, list(tasks), stage.lanes, {**columns, **rows}, depth, {}, hints)

        blocks(outer, stage.outer, spans, column_block, "jc")

    counts = [ceildiv(nest.extents[dim], size) for dim, size in tasks.items()]
    loops.tasks(b, counts, task, [slot.buffer for slot in slots.values()], stage.threads)
