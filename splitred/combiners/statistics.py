"""Accumulators that are coupled by arithmetic: Welford's variance and the online softmax.

Which accumulator plays which role is found by trying each. A body is smooth here, so if a
merge rule agrees with it on hundreds of random points in f64, the two are the same function.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from splitred.builders.tracing import Traced, apply, where
from splitred.combiners.monoids import BY_OP, monoid_rule, monoids_on, unpromised
from splitred.combiners.probing import SAMPLES, Probe, Values, mismatches
from splitred.combiners.rule import Element, Literal, Rule, Setting
from splitred.combiners.update import State, Update, reads
from splitred.ir import I1, Constant, ScalarOp
from splitred.ir.arithmetic import float_info
from splitred.ir.traversal import depending_on

_SMOOTH = {
    *("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.negf", "math.fma"),
    *("arith.addi", "arith.sitofp", "arith.uitofp", "math.exp", "math.exp2"),
    *("complex.create", "complex.re", "complex.im", "complex.add", "complex.sub", "complex.mul"),
}
_BRANCHING = {
    *("arith.maximumf", "arith.maxnumf", "arith.cmpf", "arith.cmpi", "arith.select"),
    *("arith.andi", "arith.ori", "arith.xori"),
}


def recognise_by_probing(update: Update, _: Setting) -> Rule | None:
    update = unpromised(update)
    if not _is_smooth(update):
        return None
    for candidates in (_complex_monoids, _welford, _online_softmax):
        for rule in candidates(update):
            if rule is not None:
                return rule
    return None


def _is_smooth(update: Update) -> bool:
    """No branch may hide from the samples: those on 0, 1 or infinity are sampled on purpose."""
    if not update.is_scalar_code:
        return False
    ops = [op for op in update.block.ops if isinstance(op, ScalarOp)]
    constants = {
        op.result.name: op.elements[0] for op in update.block.ops if isinstance(op, Constant)
    }
    waiting = depending_on(ops, update.block.args)
    for op in ops:
        if op.name not in _SMOOTH | _BRANCHING or op.result.name not in waiting:
            return False
        if op.name in _BRANCHING - {"arith.select"}:
            thresholds = [float(constants[v.name]) for v in op.operands if v.name in constants]
            if any(abs(value) not in (0, 1, math.inf) for value in thresholds):
                return False
    return True


def _agrees(
    probe: Probe,
    alone: Callable[[Values], Values],
    inits: Callable[[Values], Values] = lambda state: state,
    elements: Callable[[Values], Values] = lambda terms: terms,
) -> bool:
    """Whether a step equals a merge with the state of that one element, at any scale."""
    rng = np.random.default_rng(0)
    for scale in (1, 1e-3, 50):
        (terms,) = probe.elements(1, rng)
        terms = elements([x * scale if x.dtype.kind in "fc" else x for x in terms])
        init = inits(probe.init(rng))
        if mismatches(probe.fold(init, terms), probe.merge(init, alone(terms))).any():
            return False
    return True


def _complex_monoids(update: Update) -> Iterator[Rule | None]:
    """A complex sum or product that is written out on the real and imaginary parts."""
    if [type_.kind for type_ in update.state_types] != ["complex"]:
        return
    if any(isinstance(op, ScalarOp) and op.name in _BRANCHING for op in update.block.ops):
        return
    for monoid in monoids_on(update.state_types[0]):
        rule = monoid_rule(monoid, update)
        probe = Probe.of(update, rule.merge, rule.neutral)
        yield rule if _agrees(probe, lambda terms, p=probe: p.fold(p.neutral, terms)) else None  # type: ignore[misc]


def _welford(update: Update) -> Iterator[Rule | None]:
    """A count and a mean, with or without the sum of squared deviations."""
    types = update.state_types
    if len(types) not in (2, 3):
        return
    for roles in itertools.permutations(range(len(types))):
        if types[roles[0]] is I1 or any(types[n].kind != "float" for n in roles[1:]):
            continue
        if types[roles[0]].kind not in ("int", "float"):
            continue
        neutral = tuple(Literal.of(0, type_) for type_ in types)
        rule = Rule(
            "Welford",
            False,
            neutral,
            lambda element, state: update(element.terms, state),
            _welford_merge(roles),
        )
        yield rule if _is_welford(update, rule, roles[0]) else None


def _welford_merge(roles: tuple[int, ...]) -> Callable[[State, State], State]:
    def merge(earlier: State, later: State) -> State:
        """Chan's rule, in the body's own form, so that it meets infinities as the body does."""
        count, mean = roles[:2]
        total = earlier[count] + later[count]
        weight = later[count].astype(later[mean].type)
        gap = later[mean] - earlier[mean]
        merged = {count: total, mean: earlier[mean] + gap * (weight / total.astype(weight.type))}
        for n in roles[2:]:
            # Not `1 - weight / total`, which cancels; and an infinite count has all the share.
            before = earlier[count].astype(weight.type)
            share = where(before == math.inf, 1.0, before / total.astype(weight.type))
            merged[n] = earlier[n] + later[n] + (gap * (gap * share) * weight).astype(later[n].type)
        is_empty = later[count] == 0
        return tuple(where(is_empty, earlier[n], merged[n]) for n in range(len(roles)))

    return merge


def _is_welford(update: Update, rule: Rule, count: int) -> bool:
    probe = Probe.of(update, rule.merge, rule.neutral)

    def counted(state: Values) -> Values:
        return [np.abs(x) if n == count else x for n, x in enumerate(state)]

    def weighted(terms: Values) -> Values:
        # Where a term is a weight, as in the merge's own body, it is no more negative than a count.
        weights = probe.fold(probe.neutral, terms)[count]
        return [np.where(weights < 0, -x, x) if x.dtype != bool else x for x in terms]

    def alone(terms: Values) -> Values:
        return probe.fold(probe.neutral, terms)

    (terms,) = probe.elements(1, np.random.default_rng(1))
    is_finite = all(np.isfinite(x).all() for x in alone(weighted(terms)))
    return is_finite and _agrees(probe, alone, counted, weighted)


def _online_softmax(update: Update) -> Iterator[Rule | None]:
    """A running maximum, and any number of sums that are rescaled whenever it grows."""
    types = update.state_types
    if len(types) < 2 or len(set(types)) != 1 or types[0].kind != "float":
        return
    closure = reads(update.block, update.accumulators)
    for peak in (n for n, own in enumerate(closure) if own == {n}):
        for exp, maximum in itertools.product(("exp", "exp2"), ("maximumf", "maxnumf", "select")):
            yield _softmax_rule(update, peak, exp, maximum)


def softmax_merge(
    peak: int, exp: str = "exp", maximum: str = "maximumf"
) -> Callable[[State, State], State]:
    def merge(earlier: State, later: State) -> State:
        a, b = earlier[peak], later[peak]
        top = (
            where(b > a, b, a)
            if maximum == "select"
            else BY_OP[f"arith.{maximum}"].merge()((a,), (b,))[0]
        )
        # Two states that have seen only -inf have no difference to rescale by.
        scales = [apply(exp, where(top == -math.inf, 0.0, own - top)) for own in (a, b)]
        sums = (
            x * scales[0] + y * scales[1]
            for n, (x, y) in enumerate(zip(earlier, later))
            if n != peak
        )
        return tuple(top if n == peak else next(sums) for n in range(len(earlier)))

    return merge


def _softmax_rule(update: Update, peak: int, exp: str, maximum: str) -> Rule | None:
    types = update.state_types
    neutral = tuple(Literal.of(-math.inf if n == peak else -0.0, t) for n, t in enumerate(types))
    merge = softmax_merge(peak, exp, maximum)
    floor = float(float_info(types[peak]).min)

    def guarded(terms: State, state: State) -> State:
        """The body would subtract -inf from -inf; any finite maximum gives the sums it means."""
        raised = [where(x == -math.inf, floor, x) if n == peak else x for n, x in enumerate(state)]
        top, sums = update(terms, state)[peak], update(terms, raised)
        return tuple(top if n == peak else x for n, x in enumerate(sums))

    probe = Probe.of(update, merge, neutral)
    lowest = [np.full(SAMPLES, floor) if n == peak else x for n, x in enumerate(probe.neutral)]

    def alone(terms: Values) -> Values:
        state = probe.fold(lowest, terms)
        return [
            probe.fold(probe.neutral, terms)[n] if n == peak else x for n, x in enumerate(state)
        ]

    def sprinkled(value: float) -> Callable[[Values], Values]:
        rng = np.random.default_rng(2)
        return lambda terms: [
            np.where(rng.random(SAMPLES) < 0.3, value, x) if n in logits else x
            for n, x in enumerate(terms)
        ]

    moved = depending_on_terms(update, peak)
    logits = {n for n in moved if update.term_types[n].kind == "float"}
    if not all(
        _agrees(probe, alone, elements=sprinkled(v)) for v in (1, -math.inf, math.inf, math.nan)
    ):
        return None
    rule = Rule("online softmax", False, neutral, lambda e, state: guarded(e.terms, state), merge)
    (terms,) = probe.elements(1, np.random.default_rng(3))
    masked = [np.full(SAMPLES, -math.inf) if n in logits else x for n, x in enumerate(terms)]
    if not any(np.isnan(x).any() for x in probe.fold(probe.neutral, masked)):
        return replace(rule, step=lambda element, state: update(element.terms, state))
    return _with_unguarded_start(rule, update, peak)


def depending_on_terms(update: Update, result: int) -> list[int]:
    """The terms that one result reads."""
    name = update.block.yields[result].name
    return [
        n for n, term in enumerate(update.terms) if name in depending_on(update.block.ops, [term])
    ]


def _with_unguarded_start(rule: Rule, update: Update, peak: int) -> Rule:
    """From an init of -inf, the body gives NaN on a first element of -inf. So must the split."""

    def step(element: Element, state: State) -> State:
        after = rule.step(element, state[:-1])
        alone = update(element.terms, [value.beside(state[0]) for value in rule.neutral])[peak]
        return (*after, state[-1] | (element.place() == 0) & (alone == -math.inf))

    def merge(earlier: State, later: State) -> State:
        return (*rule.merge(earlier[:-1], later[:-1]), earlier[-1] | later[-1])

    def finish(init: State, state: State, _: Callable[[], Traced]) -> State:
        is_lost = state[-1] & (init[peak] == -math.inf)
        merged = rule.merge(init, state[:-1])
        return tuple(x if n == peak else where(is_lost, math.nan, x) for n, x in enumerate(merged))

    return Rule(rule.name, False, (*rule.neutral, Literal.of(0, I1)), step, merge, finish)
