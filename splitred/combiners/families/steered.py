"""Summaries of the results that remain, once a few others are taken as known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from splitred.combiners.families.reading import Task
from splitred.combiners.rule import Element
from splitred.combiners.summary import Summary, all_of
from splitred.combiners.update import REACHES, State, Update, components, cut
from splitred.ir import Value


def picked(values: State, positions: Sequence[int]) -> State:
    return tuple(values[n] for n in positions)


def joined(*parts: tuple[Sequence[int], State]) -> State:
    found = {n: x for positions, values in parts for n, x in zip(positions, values)}
    return tuple(found[n] for n in sorted(found))


def of_the_rest(task: Task, known: Sequence[int]) -> tuple[list[int], Summary] | None:
    """The other results, and their summary. Its elements are the terms, then the `known` states."""
    update = task.update
    rest = [n for n in range(len(update.accumulators)) if n not in known]
    args = (*update.terms, *(update.accumulators[n] for n in (*known, *rest)))
    yields = tuple(update.block.yields[n] for n in rest)
    smaller = Update(replace(update.block, args=args, yields=yields), len(args) - len(rest))
    parts = []
    for group in components(smaller.reads):
        cuts = (cut(smaller.block, smaller.accumulators, group, reach) for reach in REACHES)
        found = ((own, piece.terms) for piece in cuts if (own := task.derive(piece.update)))
        summary, terms = next(found, (None, ()))
        if summary is None or summary.has_places:
            return None
        parts.append((group, _on(smaller, terms, summary)))
    return rest, _side_by_side(parts)


def _on(update: Update, terms: Sequence[Value], summary: Summary) -> Summary:
    def extend(t: State, x: Element) -> State:
        return summary.extend(t, x._replace(terms=update.computing(terms, x.terms)))

    return replace(summary, extend=extend)


def _side_by_side(parts: Sequence[tuple[Sequence[int], Summary]]) -> Summary:
    def each(*summaries: State) -> list[tuple[Sequence[int], Summary, list[State]]]:
        rests = list(map(iter, summaries))
        return [
            (group, own, [tuple(next(rest) for _ in own.fields) for rest in rests])
            for group, own in parts
        ]

    return Summary(
        " and ".join(dict.fromkeys(own.name for _, own in parts)),
        tuple(field for _, own in parts for field in own.fields),
        lambda t, x: sum((own.extend(part, x) for _, own, (part,) in each(t)), ()),
        lambda t, u: sum((own.merge(*pair) for _, own, pair in each(t, u)), ()),
        lambda s, t: joined(*((at, own.apply(picked(s, at), *part)) for at, own, part in each(t))),
        is_exact=all(own.is_exact for _, own in parts),
        is_valid=lambda t: all_of(own.is_valid(*part) for _, own, part in each(t)),
        accepts=lambda s, t: all_of(own.accepts(picked(s, at), *part) for at, own, part in each(t)),
        invariant=lambda t: all_of(own.invariant(*part) for _, own, part in each(t)),
    )
