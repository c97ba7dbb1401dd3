"""Building loops and bands from plain affine expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from splitred.affine import Const, Dim, Expr, Symbol, as_expr, simplify_within, value_range
from splitred.bufferise.indexing import Indexing
from splitred.bufferise.ops import Buffer, BufferProgram
from splitred.ir import INDEX, AffineApply, Block, Builder, Names, Op, Value
from splitred.ir.rewriting import replace_ops
from splitred.loops.ops import AffineFor, LaneBand, Prefetch, Tasks, Threads
from splitred.schedule.schedule import Schedule, StageOp

Bound = Expr | int | Sequence[Expr | int]  # several stand for their maximum or minimum
LoopBody = Callable[[Builder, Expr, tuple[Value, ...]], Sequence[Value] | None]


class LoopBuilder(Indexing):
    def _dim(self, value: Value, low: int, high: int) -> Expr:
        self.ranges[len(self.dims)] = low, max(low, high)
        self.dims.append(value)
        return Dim(len(self.dims) - 1)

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
        kept = list(dict.fromkeys(simplify_within(as_expr(term), self.ranges) for term in terms))
        for term in list(kept):
            gaps = (term - other if is_upper else other - term for other in kept if other != term)
            if any(value_range(gap, self.ranges)[0] >= 0 for gap in gaps):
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
        spans = [value_range(stop - start, self.ranges) for start in starts for stop in stops]
        longest = min(high for _, high in spans)
        if longest <= 0:
            return tuple(inits)
        if longest <= step and min(low for low, _ in spans) > 0 and len(starts) == 1:
            return tuple(body(b, starts[0], tuple(inits)) or ())
        low = max(value_range(start, self.ranges)[0] for start in starts)
        high = min(value_range(stop, self.ranges)[1] for stop in stops) - 1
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
        extents: Sequence[int],
        body: Callable[[Builder, list[Expr]], object],
    ) -> Block:
        def build(inner: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
            body(inner, [self._dim(arg, 0, extent - 1) for arg, extent in zip(args, extents)])
            return ()

        return b.block([(hint, INDEX)] * len(extents), build)

    def tasks(
        self,
        b: Builder,
        extents: Sequence[int],
        body: Callable[[Builder, list[Expr]], object],
        private: Sequence[Buffer] = (),
        threads: int = 1,
    ) -> None:
        block = self._band(b, "task", extents, body)
        b.ops.append(Tasks((), (), tuple(extents), tuple(private), threads, regions=(block,)))

    def threads(
        self, b: Builder, extent: int, body: Callable[[Builder, list[Expr]], object]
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
    names, loops = Names(program.names), LoopBuilder(program.symbols)

    def rewrite(op: Op) -> list[Op] | None:
        if not isinstance(op, StageOp):
            return None
        emit_stage(b := Builder(names), loops, op.stage)
        return b.ops

    body = replace_ops(program.body, rewrite)
    return replace(program, body=body, names=frozenset(names))
