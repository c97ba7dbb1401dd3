"""Splitting a scan: summarise each run, carry the state across the summaries, then rerun each run.

A scan is a reduction with one more output, its *trace*, which gets an element at every step.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

from splitred.affine import AffineMap, Dim, scale_reduction_dim
from splitred.combiners.rule import choose
from splitred.ir import Builder, Size, Value
from splitred.ir.draft import Body, Draft, Indices, Operand
from splitred.ir.tracing import Traced, traced
from splitred.split.analysis import Analysis
from splitred.split.guards import all_true, or_else
from splitred.split.loop_split import Layout, Results, divided, repeated, with_new_axis
from splitred.split.states import Rules

_T = TypeVar("_T")


def split_scan(
    b: Builder, op: Draft, found: Analysis, layout: Layout, least_block: int | None = None
) -> Results:
    """The remainder runs in order, from the last run's state.

    Blocks of `least_block` steps or more are scanned one after another, so that each is read
    again from the cache.
    """
    extent, scan = op.extents[layout.dim], _Scan(op, found, layout)
    blocks = b.extreme("max", lambda k: (k // least_block, 1), extent) if least_block else 1
    size = b.affine(lambda k, n: k // n // layout.factor * layout.factor, extent, blocks)
    head = b.affine(lambda k, n: k * n, size, blocks)
    done = (
        scan.placed(b, scan.in_runs(b, head), 0) if blocks == 1 else scan.in_blocks(b, blocks, size)
    )
    if (rest := b.affine(lambda k, n: k - n, extent, head)) == 0:
        return done
    resumed = replace(scan, op=op.starting_from(done))
    return resumed.placed(b, resumed.part(b, head, rest).emit(b, "tail"), head)


def _collapsed(b: Builder, runs: Value, indexing: AffineMap, dim: int) -> Value:
    at = indexing.results.index(Dim(dim))
    groups = [(n + (n > at),) for n in range(len(indexing.results))]
    return b.collapse(runs, (*groups[:at], (at, at + 1), *groups[at + 1 :]))


def _inserted(b: Builder, part: Value, whole: Operand, dim: int, offset: Size) -> Value:
    if 0 in part.type.shape:
        return whole.value
    if part.type == whole.value.type and None not in part.type.shape:
        return part
    return b.insert_slice(
        part, whole.value, [offset if r == Dim(dim) else 0 for r in whole.map.results]
    )


@dataclass(frozen=True)
class _Scan:
    op: Draft
    found: Analysis
    layout: Layout
    start: Size = 0  # the index of the first step, in the whole scan

    def apart(self, outputs: Sequence[_T]) -> tuple[list[_T], list[_T]]:
        """The states, and the traces."""
        return [x for n, x in enumerate(outputs) if n not in self.found.traces], [
            outputs[n] for n in self.found.traces
        ]

    def together(self, states: Sequence[_T], traces: Sequence[_T]) -> tuple[_T, ...]:
        kinds = iter(states), iter(traces)
        return tuple(next(kinds[n in self.found.traces]) for n in range(len(self.op.outputs)))

    def part(self, b: Builder, offset: Size, size: Size) -> Draft:
        """Some of the steps, with traces of their own."""
        dim, (states, traces) = self.layout.dim, self.apart(self.op.outputs)

        def blank(whole: Operand) -> Operand:
            sizes = [
                size if r == Dim(dim) else n
                for r, n in zip(whole.map.results, b.sizes(whole.value))
            ]
            return Operand(b.empty(sizes, whole.value.type.element), whole.map)

        outputs = self.together(states, list(map(blank, traces)))
        return replace(self.op.restricted(b, dim, offset, size), outputs=outputs)

    def placed(self, b: Builder, results: Sequence[Value], offset: Size) -> Results:
        """A part's results, with its traces in their place in the whole ones."""
        (states, parts), wholes = self.apart(results), self.apart(self.op.outputs)[1]
        traces = [
            _inserted(b, own, whole, self.layout.dim, offset) for own, whole in zip(parts, wholes)
        ]
        return self.together(states, traces)

    def in_runs(self, b: Builder, length: Size) -> Results:
        """The results of the first `length` steps."""
        layout, traces = self.layout, self.apart(self.op.outputs)[1]
        quotient = b.affine(lambda k: k // layout.factor, length)
        runs, blanks = (
            divided(b, own, layout, length, quotient, reshapes=True)
            for own in (self.op, replace(self.op, inputs=tuple(traces), body=lambda *_: ()))
        )
        last, starts = self.carried(b, runs)
        rerun = replace(runs, outputs=self.together(starts, blanks.inputs)).emit(b, "scanned")
        pairs = zip(self.apart(rerun)[1], traces)
        return self.together(
            last, [_collapsed(b, own, whole.map, layout.dim) for own, whole in pairs]
        )

    def in_blocks(self, b: Builder, count: Size, size: Size) -> Results:
        def body(inner: Builder, args: tuple[Value, ...]) -> Results:
            offset = inner.affine(lambda n, k: n * k, size, dims=args[:1])
            resumed = replace(self, op=self.op.starting_from(args[1:]))
            block = replace(self, op=resumed.part(inner, offset, size), start=offset)
            return resumed.placed(inner, block.in_runs(inner, size), offset)

        return repeated(b, count, [value for value, _ in self.op.outputs], body, "block")

    def carried(self, b: Builder, runs: Draft) -> tuple[list[Value], list[Operand]]:
        """The state after the last run, and the state before each."""
        found, layout = self.found, self.layout
        dim, states = layout.dim, self.apart(self.op.outputs)[0]
        count = len(states)
        axes = [with_new_axis(b, state, layout, runs.extents[dim]) for state in states]
        starts = [
            Operand(b.empty(sizes, x.value.type.element, "starts"), m)
            for x, (sizes, m) in zip(states, axes)
        ]
        rules = Rules(replace(runs, outputs=tuple(starts)), found, partial(self.old_indices, runs))
        summaries, is_empty = (
            rules.summaries(b, lambda draft, _: draft.emit(b, "summary")),
            rules.is_empty(b),
        )
        inits = [Operand(value, scale_reduction_dim(m, dim, 1)) for value, m in states]
        flags = [all_true(b, inits[0])] if found.is_guarded else []

        def body(
            inner: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
        ) -> list[Value]:
            before = traced(inner, accs[:count])
            after = rules.applied(before, traced(inner, ins), is_empty)
            holds = [own & Traced(inner, accs[-1]) for own in after[count:]]
            return [x.value for x in (*after[:count], *before, *holds)]

        carry = runs.over_outputs(summaries, [*inits, *starts, *flags], body)
        results = _in_order(carry, runs.dims("parallel").index(dim)).emit(b, "carried")
        if flags:
            original = _in_order(
                replace(runs, outputs=(*inits, *starts), body=self.noting_starts(runs)), dim
            )
            results = or_else(b, results[:-1], Operand(results[-1], flags[0].map), original)
        return list(results[:count]), [
            Operand(value, own.map) for value, own in zip(results[count:], starts)
        ]

    def old_indices(self, runs: Draft, b: Builder, at: Indices) -> Indices:
        dim = self.layout.dim

        def index(d: int) -> Value:
            if d != dim:
                return at(d + (d > dim))
            sizes, dims = (runs.extents[dim + 1], self.start), [at(dim), at(dim + 1)]
            return b.index(b.affine(lambda i, j, n, start: i * n + j + start, *sizes, dims=dims))

        return index

    def noting_starts(self, runs: Draft) -> Body:
        """The original body, but its traces give way to the state at the start of each run."""

        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
        ) -> list[Value]:
            states, starts = accs[: len(accs) // 2], accs[len(accs) // 2 :]
            unread = [
                b.constant(0, trace.value.type.element) for trace in self.apart(self.op.outputs)[1]
            ]
            after = self.apart(runs.body(b, ins, self.together(states, unread), at))[0]
            is_first = reduce(
                operator.and_, (Traced(b, at(d)) == 0 for d in runs.dims("reduction"))
            )
            return [
                *after,
                *(x.value for x in choose(is_first, traced(b, states), traced(b, starts))),
            ]

        return body


def _in_order(op: Draft, dim: int) -> Draft:
    return replace(op, iterators=(*op.iterators[:dim], "reduction", *op.iterators[dim + 1 :]))
