"""Joins combiner rules to loops: the reduction over their states, and the ops around it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from splitred.combiners.families.monoids import BY_OP
from splitred.combiners.recognition import Part
from splitred.combiners.rule import Element, Literal
from splitred.combiners.update import State
from splitred.ir import Block, Builder, ScalarType, Size, Value
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.tracing import Traced, traced, where
from splitred.ir.traversal import needed_for
from splitred.split.loop_split import Merging, Results, filled

Reduce = Callable[[Draft, Merging], Results]


def reduce_by_rules(
    b: Builder, op: Draft, body: Block, parts: Sequence[Part], places: ScalarType, reduce: Reduce
) -> Results:
    """Compute `op`, whose body is `body`, handing each reduction that this takes to `reduce`."""
    stage = _Stage(op, body, places)
    searching = [part for part in parts if part.rule.barrier]
    barriers = [stage.search(b, part, reduce) for part in searching]
    slots = [searching.index(part) if part.rule.barrier else 0 for part in parts]
    outputs = [operand for part in parts for operand in stage.starts(b, part)]
    # Without a finishing op the states are the results, so they go in the results' order.
    is_direct = not any(part.rule.finish for part in parts)
    results = [n for part in parts for n in part.results]
    order = sorted(range(len(outputs)), key=results.__getitem__ if is_direct else None)

    def by_part(values: Sequence[Traced]) -> list[State]:
        rest = iter([values[order.index(n)] for n in range(len(values))])
        return [tuple(next(rest) for _ in part.rule.neutral) for part in parts]

    def joined(states: Sequence[State]) -> State:
        flat = [value for state in states for value in state]
        return tuple(flat[n] for n in order)

    def step(
        inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
    ) -> list[Value]:
        found = traced(inner, ins[len(op.inputs) :])
        terms, place = stage.terms(inner, ins, at, parts), cache(lambda: stage.place(inner, at))
        elements = [Element(own, place, _getter(found, slot)) for own, slot in zip(terms, slots)]
        states = zip(parts, elements, by_part(traced(inner, accs)))
        return [x.value for x in joined([part.rule.step(e, state) for part, e, state in states])]

    def merge(earlier: State, later: State) -> State:
        pairs = zip(parts, by_part(earlier), by_part(later))
        return joined([part.rule.merge(ours, theirs) for part, ours, theirs in pairs])

    neutral = [value for part in parts for value in part.rule.neutral]
    merging = Merging(
        tuple(neutral[n] for n in order), merge, any(p.rule.steps_in_order for p in parts)
    )
    inputs = (*op.inputs, *barriers)
    states = reduce(
        replace(op, inputs=inputs, outputs=tuple(outputs[n] for n in order), body=step), merging
    )
    if is_direct:
        return states
    is_empty = stage.is_empty(b)

    def finish(
        inner: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
    ) -> list[Value]:
        values, inits = traced(inner, ins), traced(inner, accs)
        final: dict[int, Traced] = {}
        for part, state, slot in zip(parts, by_part(values[: len(states)]), slots):
            if part.rule.finish:
                own = tuple(inits[n] for n in part.accumulators)
                state = part.rule.finish(own, state, _getter(values[len(states) :], slot))
            final = dict(zip(part.results, state)) | final
        if is_empty:
            final = {n: where(Traced(inner, is_empty), inits[n], x) for n, x in final.items()}
        return [final[n].value for n in range(len(inits))]

    finished = [Operand(value, start.map) for value, start in zip(states, outputs)]
    return op.over_outputs(finished + barriers, op.outputs, finish).emit(b)


def _getter(values: State, slot: int) -> Callable[[], Traced]:
    return lambda: values[slot]


@dataclass(frozen=True)
class _Stage:
    op: Draft
    body: Block
    places: ScalarType

    def terms(
        self, b: Builder, ins: Sequence[Value], at: Indices, parts: Sequence[Part]
    ) -> list[State]:
        """Run all of the body that reads no accumulator."""
        wanted = tuple(term for part in parts for term in part.terms)
        args = self.body.args[: len(self.op.inputs)]
        prefix = Block(args, tuple(needed_for(self.body.ops, wanted, effects=True)), wanted)
        rest = iter(traced(b, b.inline(prefix, ins[: len(args)], at)))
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
        return Traced(b, b.index(place)).astype(self.places)

    def starts(self, b: Builder, part: Part) -> list[Operand]:
        if not part.rule.finish:
            return [self.op.outputs[n] for n in part.results]
        return [self.like_result(b, part, value) for value in part.rule.neutral]

    def like_result(self, b: Builder, part: Part, value: Literal) -> Operand:
        init, indexing = self.op.outputs[part.results[0]]
        return Operand(filled(b, b.sizes(init), value), indexing)

    def search(self, b: Builder, part: Part, reduce: Reduce) -> Operand:
        barrier = part.rule.barrier
        assert barrier
        none = Literal.of(barrier.nowhere(self.places), self.places)
        merge = BY_OP["arith.minsi" if barrier.is_first else "arith.maxsi"].merge()

        def step(
            inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
        ) -> list[Value]:
            (terms,), place = self.terms(inner, ins, at, [part]), self.place(inner, at)
            found = where(barrier.test(terms), place, none.beside(place))
            return [merge(traced(inner, accs), (found,))[0].value]

        start = self.like_result(b, part, none)
        (found,) = reduce(
            replace(self.op, outputs=(start,), body=step), Merging((none,), merge, False)
        )
        return Operand(found, start.map)

    def is_empty(self, b: Builder) -> Value | None:
        """Whether there is no element at all, in which case the init must come back untouched."""
        extents = [self.op.extents[dim] for dim in self.op.dims("reduction")]
        if all(isinstance(extent, int) and extent for extent in extents):
            return None
        count = b.index(b.affine(lambda *sizes: math.prod(sizes), *extents))
        return (Traced(b, count) == 0).value
