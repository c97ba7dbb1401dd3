"""From a body to the rules that split it: one per group of results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from splitred.combiners import widening
from splitred.combiners.monoids import recognise_monoid
from splitred.combiners.orderings import MAX_ORDERINGS, TooManyOrderings
from splitred.combiners.rule import Rule, Setting
from splitred.combiners.selection import recognise_disguised_monoid, recognise_self_merging
from splitred.combiners.statistics import recognise_by_probing
from splitred.combiners.update import Cut, Update, components, cut, reads
from splitred.combiners.user import Combiner, user_rule
from splitred.combiners.winners import recognise_winner
from splitred.combiners.witness import refusal
from splitred.errors import Refused
from splitred.ir import Block, Opaque, ScalarType, Value
from splitred.ir.printer import op_name
from splitred.ir.traversal import depending_on, has_effect, uses, walk

# Cheapest rule first. Each covers all the results of a group, or none.
_RECOGNISERS = (
    recognise_monoid,
    recognise_disguised_monoid,
    recognise_self_merging,
    recognise_by_probing,
)
Found = tuple[Rule, tuple[int, ...]]  # and the results of the update that it gives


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

    def attempt(piece: Cut, search: Callable[[Update], Found | None]) -> Part | None:
        update = widening.widened(piece.update, partial_type) if partial_type else piece.update
        if (found := search(update)) is None:
            return None
        rule, results = found
        if update is not piece.update:
            rule = widening.narrowed(rule, update, piece.update, results)
        return Part(
            rule, piece.terms, piece.accumulators, tuple(piece.accumulators[n] for n in results)
        )

    def whole(group: Sequence[int]) -> Part | None:
        return attempt(cut(body, accumulators, group), lambda update: _whole(update, setting))

    def winner(group: Sequence[int], result: int) -> Part | None:
        piece = cut(body, accumulators, group)
        return attempt(piece, lambda update: _winner(update, group.index(result), setting))

    if combiner is not None:
        everything = tuple(range(len(accumulators)))
        piece = cut(body, accumulators, everything, whole=True)
        own = attempt(piece, lambda update: (user_rule(combiner, update, setting), everything))
        return [own] if own else []
    closure, parts = reads(body, accumulators), list[Part]()
    try:
        for group in components(closure):
            if part := whole(group):
                parts.append(part)
                continue
            # Those that read most go first, since the record of a position may serve its value too.
            for result in sorted(group, key=lambda n: -len(closure[n])):
                if any(result in part.results for part in parts):
                    continue
                read = sorted(closure[result])
                part = (len(read) == 1 and whole(read)) or winner(read, result)
                if not part:
                    raise refusal(cut(body, accumulators, group).update)
                parts.append(part)
    except TooManyOrderings:
        raise Refused(
            "too-many-comparisons",
            f"the body's values have more than {MAX_ORDERINGS:,} orderings, too many to prove a"
            " merge rule on; pass combiner=sr.Combiner(neutral, merge)",
        ) from None
    return parts


@lru_cache(maxsize=1024)
def _whole(update: Update, setting: Setting) -> Found | None:
    rules = (recogniser(update, setting) for recogniser in _RECOGNISERS)
    rule = next(filter(None, rules), None)
    return (rule, tuple(range(len(update.accumulators)))) if rule else None


@lru_cache(maxsize=1024)
def _winner(update: Update, result: int, setting: Setting) -> Found | None:
    candidate = recognise_winner(update, result, setting)
    return (candidate.rule, candidate.results) if candidate else None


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
