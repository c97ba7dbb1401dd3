"""A contraction as loops: packed panels, a macro-kernel over blocks, and a micro-kernel."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from splitred.affine import Dim, Expr, linear_form
from splitred.affine.row_major import flat_index
from splitred.bufferise.nest import Nest, Slot
from splitred.ir import Block, Builder, Op, Value
from splitred.ir.traversal import captured, needed_for
from splitred.loops.builder import Indexing
from splitred.loops.ops import Buffer
from splitred.loops.tiles import Point, Spans, Tiler
from splitred.plan.fusion import cost
from splitred.schedule.cpu.contraction import (
    ContractionSchedule,
    find_contraction,
    schedule_contraction,
)
from splitred.schedule.cpu.lanes import Lanes
from splitred.schedule.cpu.machine import Machine


def contraction_schedule(nest: Nest, machine: Machine) -> ContractionSchedule | None:
    found = find_contraction(nest.footprint, machine)
    if found is None:
        return None
    a, b = _side(nest, found.m, found.n), _side(nest, found.n, found.m)
    is_computed = [any(value not in nest.body.args for value in side) for side in (a, b)]
    kernel_cost = cost(Block((), tuple(_without(nest.body, [*a, *b])), ()))
    return schedule_contraction(
        nest.footprint, found, machine, kernel_cost, (is_computed[0], is_computed[1])
    )


def _side(nest: Nest, own: int, other: int) -> list[Value]:
    """The last values that one operand computes before it meets the other or the accumulator."""
    loops, ordered = nest.loops_read(), set(nest.footprint.ordered)
    is_own = {
        name: own in dims and other not in dims and bool(dims & ordered)
        for name, dims in loops.items()
    }
    meeting = [op for op in nest.body.ops if not any(is_own[result.name] for result in op.results)]
    used = [value for op in meeting for value in op.operands] + list(nest.body.yields)
    return list(dict.fromkeys(value for value in used if is_own.get(value.name)))


def _without(body: Block, given: Sequence[Value]) -> list[Op]:
    """The ops that are still needed once some values are given."""
    rest = [op for op in body.ops if not set(op.results) & set(given)]
    return needed_for(rest, body.yields, effects=True)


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
    def of(b: Builder, nest: Nest, schedule: ContractionSchedule, *, is_a: bool) -> _Packed:
        """The layout, [block / panel][k][panel], is an affine map of the nest's own loops."""
        tiles, k, width = schedule.tiles, schedule.blocks, schedule.width
        dim, other = (schedule.m, schedule.n) if is_a else (schedule.n, schedule.m)
        block, panel = (tiles.mc, tiles.mr) if is_a else (tiles.nc, tiles.nr)
        values = _side(nest, dim, other)
        inputs, body = _reading(nest, {}, needed_for(nest.body.ops, values), values)
        if is_a and schedule.a_in_rows:
            panel, row, lanes = 1, None, Lanes(((list(k)[-1], width),), 1, width)
        else:
            strip = 1 << (min(width, panel) - 1).bit_length()
            row, lanes = (
                _row(inputs.values(), dim, k),
                Lanes(((dim, panel),), 1, width, strip=strip),
            )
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
        )
        return _Packed(slots, copy, lanes)

    def fill(self, b: Builder, indexing: Indexing, point: Point, spans: Spans) -> None:
        """It follows the source's layout, since the buffer is in cache and the source is not."""
        tiler, shape = Tiler(indexing, self.copy), self.copy.footprint
        strides = shape.reads[0].strides if shape.reads else {}
        steps = [(d, self.lanes.size(d)) for d in spans if d not in shape.ordered]
        steps.sort(key=lambda step: -abs(strides.get(step[0], 0)))

        def copy(inner: Builder, corner: Point, sizes: Mapping[int, int]) -> None:
            tiler.box(inner, self.lanes, corner, sizes, {d: spans[d] for d in shape.ordered})

        tiler.boxes(b, steps, spans, copy, point)


def _row(inputs: Iterable[Slot], dim: int, k: Mapping[int, int]) -> int | None:
    """If the source lies along K and across the panel, that loop: packing then transposes."""
    forms = [linear_form(slot.offset) for slot in inputs]
    strides = forms[0].coefficients if forms and forms[0] else {}
    return next((d for d in k if strides.get(d) == 1 and strides.get(dim) != 1), None)


def emit_contraction(
    b: Builder, indexing: Indexing, nest: Nest, schedule: ContractionSchedule
) -> None:
    """The loops are Polly's: jc, pc, a copy of B, ic, a copy of A, jr, ir, and the micro-kernel."""
    m, n, tiles, k = schedule.m, schedule.n, schedule.tiles, schedule.blocks
    packed_a = _Packed.of(b, nest, schedule, is_a=True) if schedule.packs_a else None
    packed_b = _Packed.of(b, nest, schedule, is_a=False) if schedule.packs_b else None
    slots = {
        value: slot for side in (packed_a, packed_b) if side for value, slot in side.slots.items()
    }
    inputs, body = _reading(nest, slots, _without(nest.body, list(slots)), nest.body.yields)
    kernel = replace(
        nest, inputs=tuple(inputs.values()), body=replace(body, args=(*inputs, *nest.accumulators))
    )
    tiler, lanes = (
        Tiler(indexing, kernel, ahead=nest.ahead(schedule.prefetches)),
        Lanes(((m, tiles.mr), (n, tiles.nr)), 1, schedule.width),
    )

    def task(outer: Builder, at: list[Expr]) -> None:
        starts = {dim: index * size for (dim, size), index in zip(schedule.tasks.items(), at)}
        point = {dim: start for dim, start in starts.items() if dim not in (m, n)}
        spans = {dim: (starts[dim], schedule.tasks[dim]) for dim in (m, n)}

        def column_block(inner: Builder, columns: Spans) -> None:
            tiler.blocks(
                inner, k, {}, lambda deeper, depth: depth_block(deeper, columns, depth), "pc"
            )

        def depth_block(inner: Builder, columns: Spans, depth: Spans) -> None:
            if packed_b:
                packed_b.fill(inner, indexing, point, {**depth, **columns})
            tiler.blocks(
                inner,
                {m: tiles.mc},
                spans,
                lambda deeper, rows: row_block(deeper, {**columns, **rows}, depth),
                "ic",
            )

        def row_block(inner: Builder, block: Spans, depth: Spans) -> None:
            if packed_a:
                packed_a.fill(inner, indexing, point, {m: block[m], **depth})

            def micro_kernel(deeper: Builder, corner: Point, sizes: Mapping[int, int]) -> None:
                tiler.box(deeper, lanes, corner, sizes, depth)

            tiler.boxes(
                inner,
                [(n, tiles.nr), (m, tiles.mr)],
                block,
                micro_kernel,
                point,
                hints=("jr", "ir"),
            )

        tiler.blocks(outer, {n: tiles.nc}, spans, column_block, "jc")

    counts = [-(-nest.extents[dim] // size) for dim, size in schedule.tasks.items()]
    indexing.tasks(b, counts, task, [slot.buffer for slot in slots.values()], schedule.threads)
