"""Holding a rule against a body that computes, where orderings alone prove nothing.

Between its branches such a body is smooth, so a rule that agrees with it in f64 on random points
of a region agrees on all of the region. `is_fair_to_sample` sees to it that no region is missed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from functools import cache, reduce

import numpy as np

from splitred.combiners.families.monoids import unpromised
from splitred.combiners.proof.evaluation import on_arrays
from splitred.combiners.proof.samples import constants_of, mismatches
from splitred.combiners.proof.simulation import Grouping, simulate
from splitred.combiners.rule import Rule, Setting
from splitred.combiners.update import Update
from splitred.ir import I1, Array, ScalarOp, ScalarType
from splitred.ir.arithmetic import make_complex
from splitred.ir.retyping import retyped, to_double

_SAMPLES = 4096
_LONGEST = 4  # elements in a test
_MAX_DECIDERS = 4  # arguments that branches read; more could single out a point
_CASTS = {"arith.sitofp", "arith.uitofp", "arith.extf", "arith.truncf"}
_EXTREMA = {"arith.maximumf", "arith.maxnumf", "arith.minimumf", "arith.minnumf", "arith.maxsi"}
_BRANCHES = _EXTREMA | {"arith.cmpf", "arith.cmpi", "math.isnan", "math.isinf", "math.isfinite"}
_LINEAR = {"arith.addf", "arith.subf", "arith.addi", "arith.subi"}
_CHOICES = _CASTS | _EXTREMA | {"arith.select", "arith.negf", "math.absf"}
_SMOOTH = {
    *("arith.mulf", "arith.divf", "math.fma", "math.exp", "math.exp2"),
    *("complex.create", "complex.re", "complex.im", "complex.add", "complex.sub", "complex.mul"),
}
_IN_ORDER = (
    Grouping(((0,), (1, 2))),
    Grouping(((0,),)),
    Grouping(((0, 1), (2,)), (3,)),
    Grouping(((0,), (1,), (2,), (3,))),
)
# However a loop is split, its last element is the last one of the last partial, or in the tail.
_INTERLEAVED = (Grouping(((0, 2), (1, 3))), Grouping(((0,), (2,)), (1, 3)))
_WITH_EMPTY = (Grouping(((), ()), (0,)), Grouping(((), ()), (0, 1)), Grouping(((), ())))

Recipe = Callable[[Update], Rule]  # builds one rule in whatever types the update has


def is_fair_to_sample(update: Update, constants: Collection[float] = ()) -> bool:
    """Whether every branch is on a few arguments, or a sum of two, against 0, 1 or infinity."""
    if not update.is_scalar_code or not constants_of(update) <= {0, 1, *constants}:
        return False
    summands = {value.name: 1.0 for value in update.block.args}
    sources = {value.name: {value} for value in update.block.args}
    deciders = {value for value in update.block.args if value.type is I1}
    for op in update.block.ops:
        name, counts = op.result.name, [summands[value.name] for value in op.operands]
        sources[name] = set().union(*(sources[value.name] for value in op.operands))
        summands[name] = max(counts, default=1)
        if not isinstance(op, ScalarOp) or all(type_ is I1 for type_ in op.types):
            continue
        if op.name in _BRANCHES:
            deciders |= sources[name]
            if summands[name] > 2:
                return False
        elif op.name in _LINEAR | _SMOOTH:
            summands[name] = sum(counts) if op.name in _LINEAR else math.inf
        elif op.name not in _CHOICES:
            return False
        summands[name] = 1 if op.result.type is I1 else summands[name]
    return len(deciders) <= _MAX_DECIDERS


class SampleTest:
    """Short random sequences, and what an update makes of them.

    `counts` are the names of arguments that are taken to be finite and not negative.
    """

    def __init__(
        self,
        update: Update,
        setting: Setting,
        *,
        is_finite: bool = False,
        counts: Collection[str] = (),
    ) -> None:
        self.update, self.setting = unpromised(update), setting
        self.wide = wide = Update(retyped(self.update.block, to_double), update.num_terms)
        rng, marks = np.random.default_rng(0), sorted(constants_of(update))
        self.arrays = []
        for name, type_ in update.accumulators + update.terms * _LONGEST:
            drawn = _sample(to_double(type_.element), rng, marks, is_finite or name in counts)
            self.arrays.append(np.abs(drawn) if name in counts else drawn)
        self.types = [wide.state_types, *[wide.term_types] * _LONGEST]
        self.expected = cache(self._expected)

    def _expected(self, count: int) -> list[Array]:
        return on_arrays(
            lambda init, *terms: reduce(lambda s, x: self.wide(x, s), terms[:count], init),
            *self.types,
        )(self.arrays)

    def passes(self, recipe: Recipe, results: Sequence[int] | None = None) -> bool:
        """Whether each grouping gives the update's own `results`, by default all of them."""
        rule, setting = recipe(self.wide), self.setting
        groupings = _IN_ORDER + _INTERLEAVED * (not setting.keeps_order)
        return all(
            self._is_right(rule, grouping, results or range(len(self.wide.accumulators)))
            for grouping in groupings + _WITH_EMPTY * setting.may_be_empty
        )

    def is_plausible(self, recipe: Recipe) -> bool:
        """The first grouping alone."""
        return self._is_right(recipe(self.wide), _IN_ORDER[0], range(len(self.wide.accumulators)))

    def first_to_pass(self, recipes: Sequence[Recipe]) -> Rule | None:
        return next((recipe(self.update) for recipe in recipes if self.passes(recipe)), None)

    def _is_right(self, rule: Rule, grouping: Grouping, results: Sequence[int]) -> bool:
        if rule.finish and not grouping.count:  # then the init is handed back without the rule
            return True
        places = self.setting.place_type
        got = on_arrays(
            lambda init, *terms: simulate(rule, init, terms, grouping, places), *self.types
        )(self.arrays)
        want = self.expected(grouping.count)
        return not mismatches(got, [want[n] for n in results]).any()


def _sample(
    type_: ScalarType, rng: np.random.Generator, marks: Sequence[float], is_finite: bool
) -> Array:
    """Landmarks, ties and fractions. Special values are rare in the first samples, common later."""
    if type_ is I1:
        return rng.random(_SAMPLES) < 0.5
    if type_.kind == "complex":
        return make_complex(*(_sample(type_.part, rng, marks, is_finite) for _ in range(2)))
    whole = rng.choice([0, 0, 1, -1, 2, 3, *marks, *np.negative(marks)], _SAMPLES)
    if type_.is_integer:
        return whole.astype(type_.dtype)
    values = np.where(rng.random(_SAMPLES) < 0.4, whole, rng.normal(0, 2, _SAMPLES))
    is_special = rng.random(_SAMPLES) < np.linspace(0, 0 if is_finite else 0.75, _SAMPLES) ** 2
    special = rng.choice([-math.inf, -math.inf, math.inf, math.nan], _SAMPLES)
    return np.where(is_special, special, values)
