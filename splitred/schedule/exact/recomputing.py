"""Summing again, in limbs, the output elements that no estimate decided.

Each worker has one row of limbs, so memory is bounded. Many elements are shared out among the
workers. If there are few, each is cut into blocks, whose rows are added up afterwards.
"""

from __future__ import annotations

import operator

from splitred.bufferise.workers import by_workers, read, write
from splitred.ir import I64, Builder, Size, Value
from splitred.ir.traced_control import as_index, loop, when
from splitred.ir.tracing import Traced
from splitred.schedule.exact.accumulator import BUCKET_TERMS, Buckets, Row
from splitred.schedule.exact.runs import Runs, digits, element, indices, point_of
from splitred.split.exact.limbs import residue
from splitred.split.exact.meaning import limbs_of
from splitred.split.exact.sums import FloatSum, product_of

_WORKERS = 256
_LEAST_STEPS = 1 << 14  # that are worth a worker


def recomputed(
    b: Builder, total: FloatSum, results: Value, sure: Value, is_needed: Traced
) -> Value:
    """`results`, mended wherever `sure` is false. That has an axis for each parallel loop."""
    rank, limbs, runs = len(sure.type.shape), limbs_of(total), Runs.of(b, total)
    flat, count = b.collapse(sure, (tuple(range(rank)),)) if rank > 1 else sure, total.outputs(b)
    workers = b.affine(lambda n, k: n * k // _LEAST_STEPS + 1, count, total.steps(b))
    workers = b.extreme("min", lambda n: (n, _WORKERS), workers)
    has_buckets = total.is_narrow and len(total.term_types) <= BUCKET_TERMS
    slices = Buckets.slices_of(total.term_types) if has_buckets else 0
    length = limbs.length + Buckets.cells(limbs, slices)
    blocks = _quotient(b, workers, count)
    groups = _quotient(b, workers, blocks)

    def is_undecided(number: Traced) -> Traced:
        return ~read(b, flat, [number.value][:rank])

    def finish(row: Row, point: dict[int, Value], results: Value) -> None:
        row.add(init := (element(b, total.init, point),))
        row.count(residue(init))
        write(row.rounded(total.type, total.divisor), results, indices(b, total.init, point))

    def sum_blocks(worker: Traced, table: Value, results: Value) -> None:
        group, block = digits(worker, [groups, blocks])
        row = Row(b, limbs, table, [worker.value])

        def sum_block(number: Traced) -> None:
            row.fill(lambda at: at.like(0, I64), length)
            into = Buckets(row, slices) if slices else row
            runs.add(into, point := point_of(number, total), *_share(block, blocks, runs.count))
            when(as_index(b, blocks) == 1, lambda: finish(row, point, results))
            when(as_index(b, blocks) != 1, row.pass_carries)

        loop(
            *_share(group, groups, count),
            lambda number: when(is_undecided(number), lambda: sum_block(number)),
        )

    def merge_blocks(number: Traced, table: Value, results: Value) -> None:
        first = number * as_index(b, blocks)
        row = Row(b, limbs, table, [first.value])

        def merge(other: Traced) -> None:
            row.fill(lambda at: row[at] + Row(b, limbs, table, [other.value])[at])

        def merge_all() -> None:
            loop(first + 1, first + as_index(b, blocks), merge)
            finish(row, point_of(number, total), results)

        when(number < as_index(b, count), lambda: when(is_undecided(number), merge_all))

    workers = product_of(b, groups, blocks)
    table = b.empty([workers, length], I64)
    table, results = by_workers(workers, [table, results], is_needed, sum_blocks)
    if blocks == 1:
        return results
    has_blocks = is_needed & (as_index(b, blocks) != 1)
    return by_workers(groups, [table, results], has_blocks, merge_blocks)[1]


def _quotient(b: Builder, size: Size, divisor: Size) -> Size:
    """Rounded down, but at least 1. A divisor of 0 counts as 1."""
    quotient = b.affine(operator.floordiv, size, b.extreme("max", lambda n: (n, 1), divisor))
    return b.extreme("max", lambda n: (n, 1), quotient)


def _share(part: Traced, parts: Size, count: Size) -> tuple[Traced, Traced]:
    """Where one of some equal parts starts and stops."""
    b = part.builder
    size = as_index(b, b.affine(lambda n, k: n.ceildiv(k), count, parts))
    return part * size, ((part + 1) * size).op("arith.minsi", as_index(b, count))
