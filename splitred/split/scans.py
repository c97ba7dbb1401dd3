"""Splitting a scan: summarise each run, carry the state across the summaries, then rerun each run.

A scan is a reduction with one more output, its *trace*, which gets an element at every step.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

from splitred.affine import AffineMap, Dim, scale_reduction_dim
from splitred.combiners.rule import choose
from splitred.ir import Builder, Size, Value
from splitred.ir.draft import Body, Draft, Indices, Operand
from splitred.ir.tracing import Traced, traced
from splitred.split.analysis import Analysis
from splitred.split.guards import all_true, or_else
from splitred.split.loop_split import Layout, Results, divided, with_new_axis
from splitred.split.states import Rules

_T = TypeVar("_T")


def split_scan(b: Builder, op: Draft, found: Analysis, layout: Layout) -> Results:
    """The remainder runs in order, from the last run's state."""
    dim, factor, extent = layout.dim, layout.factor, op.extents[layout.dim]
    scan = _Scan(op, found.traces)
    quotient = b.affine(lambda k: k // factor, extent)
    head = b.affine(lambda k: k // factor * factor, extent)
    states, traces = scan.apart(op.outputs)
    loops_only = replace(op, inputs=(), body=lambda *_: ())
    runs = divided(b, op, layout, head, quotient, reshapes=True)
    in_runs = divided(
        b, replace(loops_only, inputs=tuple(traces)), layout, head, quotient, reshapes=True
    )
    last, starts = scan.carried(b, runs, found, layout)
    rerun = replace(runs, outputs=scan.together(starts, in_runs.inputs)).emit(b, "scanned")
    done = [
        _inserted(b, _collapsed(b, own, trace.map, dim), trace, dim, 0)
        for own, trace in zip(scan.apart(rerun)[1], traces)
    ]
    if (rest := b.affine(lambda k: k % factor, extent)) == 0:
        return scan.together(last, done)
    ends = replace(loops_only, inputs=tuple(traces)).restricted(b, dim, head, rest).inputs
    resumed = [Operand(value, state.map) for value, state in zip(last, states)]
    tail = replace(op.restricted(b, dim, head, rest), outputs=scan.together(resumed, ends))
    last, tails = scan.apart(tail.emit(b, "tail"))
    wholes = (Operand(value, trace.map) for value, trace in zip(done, traces))
    return scan.together(
        last, [_inserted(b, own, whole, dim, head) for own, whole in zip(tails, wholes)]
    )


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
    traces: Sequence[int]

    def apart(self, outputs: Sequence[_T]) -> tuple[list[_T], list[_T]]:
        """The states, and the traces."""
        return [x for n, x in enumerate(outputs) if n not in self.traces], [
            outputs[n] for n in self.traces
        ]

    def together(self, states: Sequence[_T], traces: Sequence[_T]) -> tuple[_T, ...]:
        kinds = iter(states), iter(traces)
        return tuple(next(kinds[n in self.traces]) for n in range(len(self.op.outputs)))

    def carried(
        self, b: Builder, runs: Draft, found: Analysis, layout: Layout
    ) -> tuple[list[Value], list[Operand]]:
        """The state after the last run, and the state before each."""
        dim, states = layout.dim, self.apart(self.op.outputs)[0]
        count = len(states)
        axes = [with_new_axis(b, state, layout, runs.extents[dim]) for state in states]
        starts = [
            Operand(b.empty(sizes, x.value.type.element, "starts"), m)
            for x, (sizes, m) in zip(states, axes)
        ]
        rules = Rules(replace(runs, outputs=tuple(starts)), found)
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
