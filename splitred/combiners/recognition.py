"""From a body to the rules that split it: one per group of results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from splitred.combiners import widening
from splitred.combiners.complex_parts import recognise_complex
from splitred.combiners.monoids import recognise_monoid
from splitred.combiners.orderings import MAX_ORDERINGS, TooManyOrderings
from splitred.combiners.rule import Found, Rule, Setting
from splitred.combiners.selection import recognise_disguised_monoid, recognise_self_merging
from splitred.combiners.softmax import recognise_softmax
from splitred.combiners.update import Reach, Update, components, cut, reads
from splitred.combiners.user import Combiner, user_rule
from splitred.combiners.welford import recognise_welford
from splitred.combiners.winners import recognise_winner
from splitred.combiners.witness import refusal
from splitred.errors import Refused
from splitred.ir import Block, Opaque, ScalarType, Value
from splitred.ir.printer import op_name
from splitred.ir.traversal import depending_on, has_effect, uses, walk

# Cheapest rule first.
_RECOGNISERS = (
    recognise_monoid,
    recognise_disguised_monoid,
    recognise_self_merging,
    recognise_welford,
    recognise_softmax,
    recognise_complex,
)
Search = Callable[[Update], Found | None]


@dataclass(frozen=True)
class Part:
    """A rule, tied to the body's values. Results and accumulators are numbered as in the op."""

    rule: Rule
    terms: tuple[Value, ...]
    accumulators: tuple[int, ...]  # whose inits it reads
    results: tuple[int, ...]


def recognise(
    body: Block,
    setting: Setting,
    partial_type: ScalarType | None = None,
    combiner: Combiner | None = None,
) -> list[Part]:
    """Parts that give each result of a tidied body once. Raises `Refused` if there are none."""
    accumulators = body.args[len(body.args) - len(body.yields) :]
    _require_analysable(body, accumulators)
    if partial_type:
        widening.require_wider([value.type.element for value in accumulators], partial_type)

    def attempt(group: Sequence[int], search: Search, reach: Reach) -> Part | None:
        piece = cut(body, accumulators, group, reach)
        update = widening.widened(piece.update, partial_type) if partial_type else piece.update
        if (found := search(update)) is None:
            return None
        rule, results = found
        if update is not piece.update:
            rule = widening.narrowed(rule, update, piece.update, results)
        return Part(rule, piece.terms, tuple(group), tuple(group[n] for n in results))

    def part_for(result: int, group: Sequence[int]) -> Part:
        read = sorted(closure[result])
        whole, winner = (
            partial(_whole, setting=setting),
            partial(_winner, result=read.index(result), setting=setting),
        )
        is_untouched = not any(set(part.results) & set(group) for part in parts)
        searches: list[tuple[Sequence[int], Search]] = [(group, whole)] * is_untouched
        searches += [(read, whole)] * (len(read) == 1) + [(read, winner)]
        for reach in Reach:
            for chosen, search in searches:
                if part := attempt(chosen, search, reach):
                    return part
        raise refusal(cut(body, accumulators, group).update)

    if combiner is not None:
        own = partial(user_rule, combiner, setting=setting)
        return list(filter(None, [attempt(range(len(accumulators)), own, Reach.EVERYTHING)]))
    closure, parts = reads(body, accumulators), list[Part]()
    try:
        for group in components(closure):
            # Those that read most go first, since the record of a position may serve its value too.
            for result in sorted(group, key=lambda n: -len(closure[n])):
                while not any(result in part.results for part in parts):
                    parts.append(part_for(result, group))
    except TooManyOrderings:
        raise Refused(
            "too-many-comparisons",
            f"the body's values have more than {MAX_ORDERINGS:,} orderings, too many to prove a"
            " merge rule on; pass combiner=sr.Combiner(neutral, merge)",
        ) from None
    return parts


@lru_cache(maxsize=1024)
def _whole(update: Update, setting: Setting) -> Found | None:
    return next(filter(None, (recogniser(update, setting) for recogniser in _RECOGNISERS)), None)


_winner = lru_cache(maxsize=1024)(recognise_winner)


def _require_analysable(body: Block, accumulators: Sequence[Value]) -> None:
    for op in walk(body.ops):
        if isinstance(op, Opaque):
            raise Refused(
                "unknown-op",
                f"the body holds {op.name}, which may have an effect that must stay in order",
            )
    waiting = depending_on(body.ops, accumulators)
    for op in body.ops:
        if has_effect(op) and any(value.name in waiting for value in uses(op)):
            raise Refused(
                "accumulator-observed",
                f"{op_name(op)} reads the running result, which partials never hold; move it out",
            )
