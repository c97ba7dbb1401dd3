"""States of which a part is a function of the last element: total variation, runs of equal values.

A run's summary holds its first element, that part after its last, and a summary of the other
results over the elements from the second on.
"""

from __future__ import annotations

from collections.abc import Iterator

from splitred.combiners.families.reading import Task
from splitred.combiners.families.steered import joined, of_the_rest, picked
from splitred.combiners.rule import Element, choose
from splitred.combiners.summary import Condition, Field, Summary, all_of, implies, is_neutral
from splitred.combiners.update import State
from splitred.ir import I1
from splitred.ir.traversal import depending_on


def forgetful(task: Task) -> Iterator[Summary]:
    update = task.update
    moving = depending_on(update.block.ops, update.accumulators)
    known = [n for n, value in enumerate(update.block.yields) if value.name not in moving]
    if not known or not update.terms or (found := of_the_rest(task, known)) is None:
        return
    rest, inner = found
    first_at, last_at = len(inner.fields), len(inner.fields) + update.num_terms

    def parts(t: State) -> tuple[State, State, State]:
        """After these come two flags: whether there is one element, and whether there are two."""
        return t[:first_at], t[first_at:last_at], t[last_at:-2]

    def following(t: State, terms: State) -> State:
        """The summary of the rest, after one more element."""
        others, _, last = parts(t)
        return choose(t[-2], inner.extend(others, Element.of((*terms, *last))), others)

    def extend(t: State, x: Element) -> State:
        last = update.computing([update.block.yields[n] for n in known], x.terms)
        first = choose(t[-2], parts(t)[1], x.terms)
        return *following(t, x.terms), *first, *last, t[-2].like(True), t[-2]

    def merge(t: State, u: State) -> State:
        others, first, last = parts(u)
        others = inner.merge(choose(u[-2], following(t, first), parts(t)[0]), others)
        ends = *choose(t[-2], parts(t)[1], first), *choose(u[-2], last, parts(t)[2])
        return *others, *ends, t[-2] | u[-2], (t[-2] & u[-2]) | t[-1] | u[-1]

    def after_the_first(s: State, t: State) -> State:
        return picked(update(parts(t)[1], s), rest)

    def apply(s: State, t: State) -> State:
        (others, _, last), start = parts(t), after_the_first(s, t)
        return joined((known, last), (rest, choose(t[-1], inner.apply(start, others), start)))

    def invariant(t: State) -> Condition:
        others = parts(t)[0]
        is_single = is_neutral(inner.fields, others)
        return all_of([t[-2], implies(t[-1], inner.invariant(others)), implies(~t[-1], is_single)])

    firsts = (Field.of(f"first{n or ''}", 0, type_) for n, type_ in enumerate(update.term_types))
    lasts = (Field.of(f"last{k or ''}", 0, update.state_types[n]) for k, n in enumerate(known))
    flags = (Field.of(name, False, I1) for name in ("has_one", "has_two"))
    yield Summary(
        f"{inner.name or 'last value'}{' of neighbours' * bool(rest)}",
        (*inner.fields, *firsts, *lasts, *flags),
        extend,
        merge,
        apply,
        is_exact=inner.is_exact,
        is_valid=lambda t: inner.is_valid(parts(t)[0]),
        accepts=lambda s, t: implies(t[-1], inner.accepts(after_the_first(s, t), parts(t)[0])),
        invariant=invariant,
    )
