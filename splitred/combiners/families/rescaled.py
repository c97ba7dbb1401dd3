"""The online softmax: a running maximum, and sums that are rescaled whenever it grows.

Bodies agree on finite logits, but each spelling has its own way with infinite ones. So a rule is
assembled from a few choices, and a test tells which of them are the body's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from splitred.combiners.families.monoids import BY_OP, recognise_monoid
from splitred.combiners.families.selection import recognise_self_merging
from splitred.combiners.proof.samples import constants_of
from splitred.combiners.rule import Element, Found, Literal, Rule, Setting, choose
from splitred.combiners.sampling import SampleTest, is_fair_to_sample
from splitred.combiners.update import State, Update, cut
from splitred.ir import ScalarType
from splitred.ir.arithmetic import integer_range
from splitred.ir.tracing import Traced, apply, where
from splitred.ir.traversal import accumulators_read

Merge = Callable[[State, State], State]
_MAXIMUM = BY_OP["arith.maximumf"].merge()
_RATES = 2.0**-10, 16.0  # beyond these, samples would not tell one exponential from another


@dataclass(frozen=True)
class _Softmax:
    peak: int
    exp: str = "exp"
    rate: float = 1  # multiplies each exponent
    maximum: Merge = _MAXIMUM
    is_guarded: bool = False  # the step avoids `-inf - -inf`, which the body does not
    rescales_leader: bool = True  # by `exp(peak - peak)`, which is NaN for an infinite peak
    idle_scale: float = 1  # of the sums, when a logit of -inf meets a peak of -inf
    start_scale: float | None = None  # the same for the init's sums alone; it may be NaN

    @property
    def some_sum(self) -> int:
        return 1 if self.peak == 0 else 0

    def with_peak(self, state: State, peak: Traced) -> State:
        return (*state[: self.peak], peak, *state[self.peak + 1 :])

    def scaled(self, state: State, factor: Traced) -> State:
        return self.with_peak(tuple(x * x.like(factor) for x in state), state[self.peak])

    def merge(self, earlier: State, later: State) -> State:
        a, b = earlier[self.peak], later[self.peak]
        (top,), is_idle = self.maximum((a,), (b,)), (a == -math.inf) & (b == -math.inf)

        def rescaled(state: State, leads: Traced) -> State:
            gap = state[self.peak] - top
            gap = gap if self.rescales_leader else where(leads, 0, gap)
            # Two states that have seen only -inf have no difference to rescale by.
            gap = where(is_idle, 0 if self.idle_scale else -math.inf, gap)
            return self.scaled(state, apply(self.exp, gap if self.rate == 1 else gap * self.rate))

        pairs = zip(rescaled(earlier, a > b), rescaled(later, b > a))
        return self.with_peak(tuple(x + y for x, y in pairs), top)

    def guarded(self, update: Update, terms: State, state: State) -> State:
        """Sums under a peak of -inf count for nothing, so any finite peak will do for them."""
        top, is_idle = update(terms, state)[self.peak], state[self.peak] == -math.inf
        stand_in = where(is_idle, where(abs(top) < math.inf, top, 0), state[self.peak])
        raised = self.with_peak(self.scaled(state, (~is_idle).astype(top.type)), stand_in)
        after = self.with_peak(update(terms, raised), top)
        if update.always_moves(self.some_sum):
            return after
        return choose(self.counts(update, terms), after, state)

    def counts(self, update: Update, terms: State) -> Traced:
        """Whether no mask holds the element back."""
        zeros = tuple(terms[0].like(0, type_) for type_ in update.state_types)
        return update.moves(self.some_sum, terms, zeros)

    def rule(self, update: Update) -> Rule:
        def step(element: Element, state: State) -> State:
            return (partial(self.guarded, update) if self.is_guarded else update)(
                element.terms, state
            )

        types = enumerate(update.state_types)
        neutral = tuple(Literal.of(-math.inf if n == self.peak else -0.0, t) for n, t in types)
        return Rule("online softmax", False, neutral, step, self.merge)

    def rule_for(self, update: Update, setting: Setting, results: tuple[int, ...]) -> Rule:
        own = replace(self, maximum=_exact_maximum(update, self.peak, setting) or _MAXIMUM)
        if self.start_scale is None:
            return own.rule(update)
        return own.minding_the_start(update, setting.place_type, self.start_scale).giving(results)

    def minding_the_start(self, update: Update, places: ScalarType, scale: float) -> Rule:
        """Also finds the first element that counts, and the first of those whose logit is -inf.

        If they are one and the init's peak is -inf, the body multiplies the init's sums by
        `scale`. If there is none, the init stays.
        """
        plain, never = self.rule(update), Literal.of(integer_range(places)[1], places)

        def firsts(ours: State, theirs: State) -> State:
            return tuple(apply("minimum", a, b) for a, b in zip(ours, theirs))

        def step(element: Element, state: State) -> State:
            empty, place = plain.empty(state[0]), element.place()
            counts = self.counts(update, element.terms)
            is_low = update(element.terms, empty)[self.peak] == -math.inf
            found = tuple(where(x, place, never.beside(place)) for x in (counts, counts & is_low))
            return plain.step(element, state[:-2]) + firsts(state[-2:], found)

        def merge(earlier: State, later: State) -> State:
            return plain.merge(earlier[:-2], later[:-2]) + firsts(earlier[-2:], later[-2:])

        def finish(init: State, state: State, _: Callable[[], Traced]) -> State:
            first, first_low = state[-2:]
            starts_low = (first == first_low) & (init[self.peak] == -math.inf)
            start = choose(starts_low, self.scaled(init, init[self.peak].like(scale)), init)
            return choose(first == never.beside(first), init, plain.merge(start, state[:-2]))

        return Rule(plain.name, False, (*plain.neutral, never, never), step, merge, finish)


def recognise_softmax(update: Update, setting: Setting) -> Found | None:
    types, rates = update.state_types, constants_of(update) - {0, 1}
    if (
        len(types) < 2
        or not update.terms
        or any(t.kind != "float" or not Literal.is_exact(-math.inf, t) for t in types)
    ):
        return None
    if len(rates) > 1 or not all(_RATES[0] <= rate <= _RATES[1] for rate in rates):
        return None
    closure = accumulators_read(update.block, update.accumulators)
    peak = min(range(len(types)), key=lambda n: len(closure[n]))
    if closure[peak] != {peak} or not is_fair_to_sample(update, rates):
        return None
    ordinary = SampleTest(update, setting, is_finite=True)
    shapes = (
        _Softmax(peak, exp, min(rates, default=1), is_guarded=True) for exp in ("exp", "exp2")
    )
    shape = next((shape for shape in shapes if ordinary.is_plausible(shape.rule)), None)
    if shape is None:
        return None
    # A maximum that is not exact in this setting is left to a rule of its own.
    is_exact = _exact_maximum(update, peak, setting) is not None
    results = tuple(n for n in range(len(types)) if is_exact or n != peak)
    test = SampleTest(update, setting)
    for variant in _variants(shape, is_exact):
        recipe = partial(variant.rule_for, setting=setting, results=results)
        if test.passes(recipe, results):
            return Found(recipe(test.update), results)
    return None


def _variants(shape: _Softmax, gives_peak: bool) -> Iterator[_Softmax]:
    """Those with the least state first."""
    raw, guarded = (
        [replace(shape, is_guarded=is_guarded, rescales_leader=x) for x in (True, False)]
        for is_guarded in (False, True)
    )
    if gives_peak:
        yield from (replace(s, idle_scale=scale) for s in raw + guarded for scale in (1, 0))
    yield from (replace(s, start_scale=scale) for s in guarded + raw for scale in (math.nan, 0, 1))


@lru_cache(maxsize=64)
def _exact_maximum(update: Update, peak: int, setting: Setting) -> Merge | None:
    alone = cut(update.block, update.accumulators, [peak]).update
    found = recognise_monoid(alone, replace(setting, may_be_empty=True))
    found = found or recognise_self_merging(alone, setting)
    lowest = Literal.of(-math.inf, update.state_types[peak])
    return found.rule.merge if found and found.rule.neutral == (lowest,) else None
