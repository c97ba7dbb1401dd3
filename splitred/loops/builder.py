"""Building loops and bands from plain affine expressions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from splitred.affine import Const, Dim, Expr, Symbol, as_expr, value_range
from splitred.bufferise.indexing import Indexing
from splitred.bufferise.ops import Buffer, BufferProgram, Measure
from splitred.errors import BadArgument
from splitred.forking import cached_property
from splitred.ir import INDEX, AffineApply, Block, Builder, Names, Op, Value
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import captured
from splitred.loops.ops import AffineFor, AffineIf, LaneBand, Prefetch, Tasks, Threads
from splitred.schedule.schedule import Schedule, StageOp
from splitred.sizes import LARGEST, Extent, most, terms_of

Bound = Expr | int | Sequence[Expr | int]  # several stand for their maximum or minimum
LoopBody = Callable[[Builder, Expr, tuple[Value, ...]], Sequence[Value] | None]


class LoopBuilder(Indexing):
    def _dim(self, value: Value, low: int, high: int) -> Expr:
        self.ranges[len(self.dims)] = low, max(low, high)
        self.dims.append(value)
        return Dim(len(self.dims) - 1)

    def expr(self, size: Extent) -> Expr:
        """A constant factor stays in view, so that a `mod` or a `floordiv` by it simplifies."""
        factor = math.gcd(*(n for _, n in terms_of(size))) or 1
        return super().expr(size // factor) * factor

    @cached_property
    def bounds(self) -> Callable[[Expr], tuple[int, int]]:
        return cache(self._bounds)

    def _bounds(self, expr: Expr) -> tuple[int, int]:
        if isinstance(expr, Const):
            return expr.value, expr.value
        symbols = {n: self.sizes[n].bounds for n in expr.used_symbols if n in self.sizes}
        try:
            return value_range(expr, self.ranges, symbols)
        except BadArgument:
            return -LARGEST, LARGEST

    def only_where(
        self,
        b: Builder,
        condition: Expr,
        body: Callable[[Builder], Sequence[Value] | None],
        otherwise: Sequence[Value] = (),
    ) -> Sequence[Value]:
        """An `affine.if`; or just its body, if the condition is never negative."""
        if self.bounds(condition)[0] >= 0:
            return body(b) or ()
        block, (test, operands) = (
            b.block((), lambda inner, _: body(inner) or ()),
            self.applied(condition),
        )
        results = b.values("chosen", [value.type for value in otherwise]) if otherwise else ()
        b.ops.append(AffineIf((*operands, *otherwise), results, test, regions=(block,)))
        return results

    def value(self, b: Builder, expr: Expr) -> Value:
        indexing, operands = self.applied(expr)
        if isinstance(result := indexing.results[0], Const | Dim | Symbol):
            return b.index(result.value) if isinstance(result, Const) else operands[0]
        return b.add(AffineApply(operands, (b.value("at", INDEX),), indexing))

    def prefetch(self, b: Builder, buffer: Buffer, offset: Expr, locality: int) -> None:
        indexing, operands = self.applied(offset)
        b.ops.append(Prefetch(operands, (), buffer, indexing, locality))

    def canonical(self, bound: Bound, *, is_upper: bool) -> list[Expr]:
        """Without the terms of a min or a max that the known ranges show to be redundant."""
        terms = bound if isinstance(bound, Sequence) else [bound]
        kept = list(dict.fromkeys(self.simplified(as_expr(term)) for term in terms))
        for term in list(kept):
            gaps = (term - other if is_upper else other - term for other in kept if other != term)
            if any(self.bounds(gap)[0] >= 0 for gap in gaps):
                kept.remove(term)
        return kept

    def loop(
        self,
        b: Builder,
        lower: Bound,
        upper: Bound,
        step: int,
        body: LoopBody,
        inits: Sequence[Value] = (),
        hint: str = "i",
        unrolled: bool = False,
    ) -> tuple[Value, ...]:
        """An `affine.for`; or just its body if it has one trip, or nothing if it has none."""
        starts, stops = self.canonical(lower, is_upper=False), self.canonical(upper, is_upper=True)
        spans = [self.bounds(stop - start) for start in starts for stop in stops]
        longest = min(high for _, high in spans)
        if longest <= 0:
            return tuple(inits)
        if longest <= step and min(low for low, _ in spans) > 0 and len(starts) == 1:
            return tuple(body(b, starts[0], tuple(inits)) or ())
        low = max(self.bounds(start)[0] for start in starts)
        high = min(self.bounds(stop)[1] for stop in stops) - 1
        if all(isinstance(start, Const) for start in starts):
            high -= (high - low) % step

        def build(inner: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
            return body(inner, self._dim(args[0], low, high), args[1:]) or ()

        block = b.block([(hint, INDEX), *(("acc", init.type) for init in inits)], build)
        first, last = self.applied(*starts), self.applied(*stops)
        results = b.values("last", [init.type for init in inits]) if inits else ()
        operands = (*first.operands, *last.operands, *inits)
        unrolled = unrolled and not first.operands and not last.operands
        bounds, trips = (first.map, last.map), -(-longest // step)
        b.ops.append(AffineFor(operands, results, *bounds, step, unrolled, trips, regions=(block,)))
        return results

    def _band(
        self,
        b: Builder,
        hint: str,
        extents: Sequence[Extent],
        body: Callable[[Builder, list[Expr]], object],
    ) -> Block:
        def build(inner: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
            body(inner, [self._dim(arg, 0, most(extent) - 1) for arg, extent in zip(args, extents)])
            return ()

        return b.block([(hint, INDEX)] * len(extents), build)

    def tasks(
        self,
        b: Builder,
        extents: Sequence[Extent],
        body: Callable[[Builder, list[Expr]], object],
        private: Sequence[Buffer] = (),
        threads: Extent = 1,
    ) -> None:
        block = self._band(b, "task", extents, body)
        b.ops.append(Tasks((), (), tuple(extents), tuple(private), threads, regions=(block,)))

    def threads(
        self, b: Builder, extent: Extent, body: Callable[[Builder, list[Expr]], object]
    ) -> None:
        b.ops.append(Threads((), (), (extent,), regions=(self._band(b, "thread", [extent], body),)))

    def lanes(
        self,
        b: Builder,
        extents: Sequence[int],
        vector_rank: int,
        width: int,
        body: Callable[[Builder, list[Expr]], object],
    ) -> None:
        if all(extent == 1 for extent in extents):
            body(b, [Const(0)] * len(extents))
        else:
            block = self._band(b, "lane", extents, body)
            b.ops.append(LaneBand((), (), tuple(extents), vector_rank, width, regions=(block,)))


def with_loops(
    schedule: Schedule, emit_stage: Callable[[Builder, LoopBuilder, Any], None]
) -> BufferProgram:
    """The program with loops in place of each stage."""
    program = schedule.program
    names, loops = Names(program.names), LoopBuilder(program.symbols, program.sizes)

    def rewrite(op: Op) -> list[Op] | None:
        if not isinstance(op, StageOp):
            return None
        emit_stage(b := Builder(names), loops, op.stage)
        return b.ops

    body = replace_ops(program.body, rewrite)
    used = captured(body)
    measures = (Measure((), (loops.symbols[n],), size) for n, size in loops.sizes.items())
    body = replace(body, ops=(*(op for op in measures if op.result in used), *body.ops))
    return replace(program, body=body, names=frozenset(names))
