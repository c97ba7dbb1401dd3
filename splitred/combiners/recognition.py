"""From a body to the rules that split it: one per group of results."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from splitred.combiners import widening
from splitred.combiners.derivation import derive
from splitred.combiners.families.monoids import recognise_monoid, unpromised
from splitred.combiners.families.selection import recognise_disguised_monoid, recognise_self_merging
from splitred.combiners.families.tie_breaking import recognise_winner
from splitred.combiners.proof.orderings import MAX_ORDERINGS, TooManyOrderings
from splitred.combiners.proof.prover import Prover
from splitred.combiners.rule import Found, Rule, Setting
from splitred.combiners.summary import as_rule
from splitred.combiners.update import REACHES, Reach, Update, components, cut
from splitred.combiners.user import Combiner, proved_rule, tested_rule, width
from splitred.combiners.witness import needs_order, refusal
from splitred.errors import Refused
from splitred.ir import I1, Block, Opaque, ScalarType, Value
from splitred.ir.printer import op_name
from splitred.ir.traversal import accumulators_read, depending_on, has_effect, uses, walk

# Cheapest rule first.
_RECOGNISERS = (
    recognise_monoid,
    recognise_disguised_monoid,
    recognise_self_merging,
)
Search = Callable[[Update], Found | None]
Searches = list[tuple[Sequence[int], Search]]  # each on the update of some accumulators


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
    recogniser = _Recogniser(body, accumulators, setting, partial_type)
    if combiner is None or not (own := _merged_by(combiner, body, accumulators)):
        return recogniser.parts()
    attempts = [(proved_rule, reach) for reach in REACHES] + [(tested_rule, Reach.EVERYTHING)]
    tried, setting = set[object](), replace(setting, inits=setting.inits[: len(own)])
    for rule, reach in attempts:
        if (key := (rule, cut(body, accumulators, own, reach).update)) not in tried:
            tried.add(key)
            if part := recogniser.attempt(own, partial(rule, combiner, setting=setting), reach):
                return recogniser.parts([part])
    raise AssertionError("a tested combiner is accepted or refused")


def _merged_by(combiner: Combiner, body: Block, accumulators: Sequence[Value]) -> range:
    """All results but the flags that the guard of an earlier split added."""
    own, closure = (
        range(min(width(combiner), len(accumulators))),
        accumulators_read(body, accumulators),
    )
    if [op_name(op) for op in body.ops] == ["arith.andi"] and accumulators[0].type is I1:
        return range(0)
    flags = list(enumerate(accumulators))[len(own) :]
    is_apart = all(x.type is I1 and closure[n] == {n} for n, x in flags)
    return (
        own if is_apart and all(closure[n] <= set(own) for n in own) else range(len(accumulators))
    )


@dataclass(frozen=True)
class _Recogniser:
    body: Block
    accumulators: Sequence[Value]
    setting: Setting
    partial_type: ScalarType | None

    def parts(self, known: Sequence[Part] = ()) -> list[Part]:
        closure, parts = accumulators_read(self.body, self.accumulators), list(known)
        given = {n for part in known for n in part.results}
        for group in components(closure):
            # Those that read most go first, since the record of a position may serve its value too.
            for result in sorted(group, key=lambda n: -len(closure[n])):
                read = sorted(closure[result])
                while result not in given:
                    searches = self._searches(
                        result, read, group if given.isdisjoint(group) else ()
                    )
                    parts.append(self._first(searches, group, result))
                    given.update(parts[-1].results)
        return parts

    def _searches(self, result: int, read: Sequence[int], group: Sequence[int]) -> Searches:
        """A rule for the whole group, if it has none yet; else one for this result."""
        whole = partial(_whole, setting=self.setting)
        winner = partial(_winner, result=read.index(result), setting=self.setting)
        searches: Searches = [(group, whole)] if group else []
        return searches + [(read, whole)] * (len(read) == 1) + [(read, winner)]

    def _first(self, searches: Searches, group: Sequence[int], result: int) -> Part:
        gave_up = False
        for reach, (chosen, search) in itertools.product(Reach, searches):
            try:
                if part := self.attempt(chosen, search, reach):
                    return part
            except TooManyOrderings:
                gave_up = True
        # A witness should show the elements themselves, not terms that are computed from them.
        whole = unpromised(cut(self.body, self.accumulators, group, Reach.EVERYTHING).update)
        for reach in REACHES:
            part = self.attempt(group, partial(_derived, setting=self.setting, shown=whole), reach)
            if part and result in part.results:
                return part
        if gave_up:
            raise Refused(
                "too-many-comparisons",
                f"the body's values have more than {MAX_ORDERINGS:,} orderings, too many to prove a"
                " merge rule on; pass combiner=sr.Combiner(neutral, merge) in Python",
            )
        raise refusal(whole, self.setting.place_type)

    def attempt(self, chosen: Sequence[int], search: Search, reach: Reach) -> Part | None:
        piece, wide = cut(self.body, self.accumulators, chosen, reach), self.partial_type
        update = widening.widened(piece.update, wide) if wide else piece.update
        if (found := search(update)) is None:
            return None
        rule, results = found
        if update is not piece.update:
            rule = widening.narrowed(rule, update, piece.update, results)
        return Part(rule, piece.terms, tuple(chosen), tuple(chosen[n] for n in results))


@lru_cache(maxsize=1024)
def _whole(update: Update, setting: Setting) -> Found | None:
    return next(filter(None, (recogniser(update, setting) for recogniser in _RECOGNISERS)), None)


def _derived(update: Update, setting: Setting, shown: Update) -> Found | None:
    update, places = unpromised(update), setting.place_type
    if (summary := derive(update, places)) is None:
        return None
    if not setting.keeps_order and not _commutes(update, places):
        raise needs_order(shown, places, summary.name)
    return as_rule(summary, update, merges_into_init=not setting.may_be_empty)


@lru_cache(maxsize=1024)
def _commutes(update: Update, places: ScalarType) -> bool:
    summary = derive(update, places)
    return summary is not None and Prover(update, places).commutes(summary)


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
