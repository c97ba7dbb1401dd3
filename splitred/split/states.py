"""Joins combiner rules to loops: the reduction over their states, and the ops around it."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from splitred.combiners.families.monoids import BY_OP
from splitred.combiners.recognition import Part
from splitred.combiners.rule import Element, Literal, choose
from splitred.combiners.update import State
from splitred.ir import I1, Block, Builder, Size, Value
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.tracing import Traced, traced, where
from splitred.ir.traversal import needed_for
from splitred.split.analysis import Analysis
from splitred.split.guards import all_true, or_else
from splitred.split.loop_split import Merging, Results, filled

Reduce = Callable[[Draft, Merging], Results]


def reduce_by_rules(b: Builder, op: Draft, found: Analysis, reduce: Reduce) -> Results:
    """Compute `op`, handing each reduction that this takes to `reduce`."""
    rules = Rules(op, found)
    if not any(part.rule.finish for part in found.parts):
        return tuple(value for value, _ in rules.summaries(b, reduce, from_inits=True))
    return rules.concluded(b, rules.summaries(b, reduce))


@dataclass(frozen=True)
class Rules:
    """An op without traces, and its analysis."""

    op: Draft
    found: Analysis
    # The indices that the analysed body reads, if `op` has other loops than it had.
    old_indices: Callable[[Builder, Indices], Indices] = lambda _, at: at

    @property
    def parts(self) -> Sequence[Part]:
        return self.found.parts

    def summaries(self, b: Builder, reduce: Reduce, *, from_inits: bool = False) -> list[Operand]:
        """The rules' states, then what their barriers found.

        With `from_inits` the states are the results themselves, in the results' order.
        """
        op, parts = self.op, self.parts
        barriers = [self.search(b, part, reduce) for part in parts if part.rule.barrier]
        results = [n for part in parts for n in part.results]
        neutral = [(part, value) for part in parts for value in part.rule.neutral]
        order = sorted(range(len(neutral)), key=results.__getitem__ if from_inits else None)
        starts = [
            op.outputs[results[n]] if from_inits else self.like_result(b, *neutral[n])
            for n in order
        ]

        def by_part(values: Sequence[Traced]) -> list[State]:
            return self.by_part([values[order.index(n)] for n in range(len(values))])

        def joined(states: Sequence[State]) -> State:
            flat = [value for state in states for value in state]
            return tuple(flat[n] for n in order)

        def step(
            inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
        ) -> list[Value]:
            found = self.barriers(traced(inner, ins[len(op.inputs) :]))
            terms, place = self.terms(inner, ins, at, parts), cache(lambda: self.place(inner, at))
            elements = [Element(own, place, barrier) for own, barrier in zip(terms, found)]
            states = zip(parts, elements, by_part(traced(inner, accs)))
            return [
                x.value for x in joined([part.rule.step(e, state) for part, e, state in states])
            ]

        def merge(earlier: State, later: State) -> State:
            pairs = zip(parts, by_part(earlier), by_part(later))
            return joined([part.rule.merge(ours, theirs) for part, ours, theirs in pairs])

        in_order = any(part.rule.steps_in_order for part in parts)
        sums = tuple(at for at, n in enumerate(order) if neutral[n][0].rule.is_float_sum)
        is_exact = all(part.rule.is_exact for part in parts)
        merging = Merging(tuple(neutral[n][1] for n in order), merge, in_order, sums, is_exact)
        states = reduce(
            replace(op, inputs=(*op.inputs, *barriers), outputs=tuple(starts), body=step), merging
        )
        return [Operand(value, start.map) for value, start in zip(states, starts)] + barriers

    def applied(self, inits: State, summaries: State, is_empty: Value | None) -> State:
        """The results. If there is a guard, whether it holds comes after them."""
        states, final, checks = self.by_part(summaries), dict[int, Traced](), list[Traced]()
        barriers = self.barriers(summaries[sum(map(len, states)) :])
        for part, state, barrier in zip(self.parts, states, barriers):
            rule, own = part.rule, tuple(inits[n] for n in part.accumulators)
            results = rule.finish(own, state, barrier) if rule.finish else rule.merge(own, state)
            final = dict(zip(part.results, results)) | final
            checks += [rule.guard(own, state)] if rule.guard else []
        after = [final[n] for n in range(len(inits))] + (
            [functools.reduce(operator.and_, checks)] if checks else []
        )
        if is_empty is None:
            return tuple(after)
        return choose(
            Traced(inits[0].builder, is_empty),
            [*inits, inits[0].like(True, I1)][: len(after)],
            after,
        )

    def concluded(self, b: Builder, summaries: Sequence[Operand]) -> Results:
        op, is_empty = self.op, self.is_empty(b)
        count = len(op.outputs)

        def body(
            inner: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
        ) -> list[Value]:
            return [
                x.value
                for x in self.applied(traced(inner, accs[:count]), traced(inner, ins), is_empty)
            ]

        if not self.found.is_guarded:
            return op.over_outputs(summaries, op.outputs, body).emit(b)
        flags = all_true(b, op.outputs[0])
        *fast, holds = op.over_outputs(summaries, [*op.outputs, flags], body).emit(b)
        return or_else(b, fast, Operand(holds, flags.map), op)

    def by_part(self, values: Sequence[Traced]) -> list[State]:
        rest = iter(values)
        return [tuple(next(rest) for _ in part.rule.neutral) for part in self.parts]

    def barriers(self, found: State) -> list[Callable[[], Traced]]:
        """For each part. One that has no barrier never asks for it."""
        slots = itertools.accumulate((bool(part.rule.barrier) for part in self.parts), initial=0)
        return [partial(found.__getitem__, slot) for slot in slots]

    def terms(
        self, b: Builder, ins: Sequence[Value], at: Indices, parts: Sequence[Part]
    ) -> list[State]:
        """Run all of the body that reads no accumulator."""
        wanted = tuple(term for part in parts for term in part.terms)
        args = self.found.body.args[: len(self.op.inputs)]
        prefix = Block(args, tuple(needed_for(self.found.body.ops, wanted, effects=True)), wanted)
        rest = iter(traced(b, b.inline(prefix, ins[: len(args)], self.old_indices(b, at))))
        return [tuple(next(rest) for _ in part.terms) for part in parts]

    def place(self, b: Builder, at: Indices) -> Traced:
        place: Size = 0
        for dim in self.op.dims("reduction"):
            if isinstance(place, Value):
                place = b.affine(
                    lambda i, j, n: i * n + j, self.op.extents[dim], dims=[place, at(dim)]
                )
            else:
                place = at(dim)
        return Traced(b, b.index(place)).astype(self.found.places)

    def like_result(self, b: Builder, part: Part, value: Literal) -> Operand:
        init, indexing = self.op.outputs[part.results[0]]
        return Operand(filled(b, b.sizes(init), value), indexing)

    def search(self, b: Builder, part: Part, reduce: Reduce) -> Operand:
        barrier = part.rule.barrier
        assert barrier
        none = Literal.of(barrier.nowhere(self.found.places), self.found.places)
        merge = BY_OP["arith.minsi" if barrier.is_first else "arith.maxsi"].merge()

        def step(
            inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
        ) -> list[Value]:
            (terms,), place = self.terms(inner, ins, at, [part]), self.place(inner, at)
            found = where(barrier.test(terms), place, none.beside(place))
            return [merge(traced(inner, accs), (found,))[0].value]

        start = self.like_result(b, part, none)
        (found,) = reduce(
            replace(self.op, outputs=(start,), body=step),
            Merging((none,), merge, False, is_exact=True),
        )
        return Operand(found, start.map)

    def is_empty(self, b: Builder) -> Value | None:
        """Whether there is no element at all, in which case the init must come back untouched."""
        extents = [self.op.extents[dim] for dim in self.op.dims("reduction")]
        if all(isinstance(extent, int) and extent for extent in extents):
            return None
        count = b.index(b.affine(lambda *sizes: math.prod(sizes), *extents))
        return (Traced(b, count) == 0).value
