"""Combiners that users supply. Each is proved, or refuted by a sequence, or else only tested."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np

from splitred.combiners.derivation import MAX_OPS
from splitred.combiners.families.monoids import unpromised
from splitred.combiners.families.replay import guarded, own_state, variants
from splitred.combiners.proof import samples
from splitred.combiners.proof.laws import Variables
from splitred.combiners.proof.prover import OUT_OF_ORDER, Prover, are_proved, solver
from splitred.combiners.rule import Found, Literal, Setting
from splitred.combiners.summary import Summary, as_rule
from splitred.combiners.update import State, Update
from splitred.combiners.witness import shown_by
from splitred.errors import BadArgument, Refused
from splitred.ir import Array, ScalarType

_SPLITS = ((0,),), ((0,), (1,)), ((0,), (1, 2)), ((0, 1), (), (2,), (3,))


@dataclass(frozen=True)
class Combiner:
    """Your own way to merge partial results, for a body whose merge splitred cannot derive.

    >>> logsumexp = sr.Combiner(-np.inf, np.logaddexp)

    `neutral` is the state of a partial that has seen no element: a number, or a tuple with one
    number per result. `merge(left, right)` joins the states of two consecutive runs of elements,
    each in the form of `neutral`. It is called with symbolic values, so it may use operators,
    NumPy ufuncs and `np.where`, but not `if`.

    A solver proves the merge before it is used, and a wrong one is refused. If the solver can
    neither prove nor refute it, it is tested on samples and used with a warning.
    """

    neutral: Any
    merge: Callable[[Any, Any], Any]


def width(combiner: Combiner) -> int:
    """How many results it merges."""
    neutral = _neutral(combiner)
    return len(neutral) if isinstance(neutral, tuple | list) else 1


def _neutral(combiner: Combiner) -> Any:
    if not isinstance(combiner, Combiner) or not callable(combiner.merge):
        raise BadArgument("combiner should be an sr.Combiner(neutral, merge)")
    return combiner.neutral() if callable(combiner.neutral) else combiner.neutral


def _summary(combiner: Combiner, update: Update) -> Summary:
    neutral = _neutral(combiner)
    is_tuple = isinstance(neutral, tuple | list)
    values, types = list(neutral) if is_tuple else [neutral], update.state_types
    if len(values) != len(types) or not all(isinstance(v, Number | np.generic) for v in values):
        raise BadArgument(
            f"the op has {len(types)} result(s), but the neutral element is {neutral!r}"
        )
    if not all(map(_fits, values, types)):
        raise BadArgument(f"the neutral element {neutral!r} does not fit the types {list(types)}")
    if not update.is_scalar_code:
        raise Refused("unknown-combiner", "a combiner cannot be tested against a body with regions")

    def merge(earlier: State, later: State) -> State:
        try:
            merged = (
                combiner.merge(earlier, later) if is_tuple else combiner.merge(*earlier, *later)
            )
        except (TypeError, IndexError) as error:
            form = f"a tuple of {len(types)} value(s)" if is_tuple else "one value"
            raise BadArgument(f"merge should take two states, each {form}: {error}") from error
        merged = merged if isinstance(merged, tuple | list) else [merged]
        if len(merged) != len(types):
            raise BadArgument(f"merge returned {len(merged)} value(s) for {len(types)} result(s)")
        return tuple(own.like(value) for own, value in zip(earlier, merged))

    literals = [Literal.of(np.asarray(v).item(), type_) for v, type_ in zip(values, types)]
    return own_state(update, "user's", literals, merge)


def proved_rule(combiner: Combiner, update: Update, setting: Setting) -> Found | None:
    """For any init if that can be had, or else for the op's own."""
    summary = _summary(combiner, update := unpromised(update))
    for inits in dict.fromkeys([(), setting.inits]):
        prover = Prover(update, setting.place_type, inits)
        for own in variants(prover, summary) if len(update.block.ops) <= MAX_OPS else ():
            if prover.is_right(own) and (setting.keeps_order or prover.commutes(own)):
                return _found(own, prover, setting)
    return None


def tested_rule(combiner: Combiner, update: Update, setting: Setting) -> Found:
    """Raises `Refused` if some sequence of ordinary elements shows the merge to be wrong."""
    summary = _summary(combiner, update := unpromised(update))
    prover = Prover(update, setting.place_type, setting.inits)
    for runs in (*_SPLITS, *(() if setting.keeps_order else OUT_OF_ORDER)):
        if witness := _witness(prover, summary, runs):
            if runs in OUT_OF_ORDER:
                remedy = "so split the first reduction loop contiguously"
                raise Refused(
                    "order-sensitive", f"the merge is not commutative, {remedy}: {witness}"
                )
            fault = (
                "disagrees with the body"
                if _has_neutral(prover, summary)
                else "has a neutral element that is not neutral"
            )
            raise Refused("combiner-law", f"the merge {fault}: {witness}")
    warnings.warn(
        "the solver could neither prove nor refute this combiner, so it was only tested on samples",
        UserWarning,
        stacklevel=1,
    )
    rule, results = _found(
        summary if prover.is_plausible(summary) else guarded(summary), prover, setting
    )
    return Found(replace(rule, evidence="tested"), results)


def _found(summary: Summary, prover: Prover, setting: Setting) -> Found:
    """Some inits, such as a negative one for hypot, may meet the merge only after an element."""
    is_direct = not prover.inits and summary.apply is summary.merge
    if is_direct and setting.may_be_empty:
        v = Variables(prover.update, summary, prover.places)
        s = v.state()
        keeps_any_init = v.law(True, list(zip(summary.merge(s, summary.empty(v.true)), s)))
        is_direct = are_proved((keeps_any_init,), prover.bits)
    return as_rule(summary, prover.update, merges_into_init=is_direct)


def _has_neutral(prover: Prover, summary: Summary) -> bool:
    v = Variables(prover.update, summary, prover.places)
    t = summary.extend(empty := summary.empty(v.true), v.element())
    pairs = [*zip(summary.merge(t, empty), t), *zip(summary.merge(empty, t), t)]
    return samples.holds_on_samples(v.law(True, pairs), prover.bits)


def _witness(prover: Prover, summary: Summary, runs: Sequence[Sequence[int]]) -> str | None:
    """From samples, or else from the solver."""
    update = prover.update
    law = prover.sequence(summary, runs, is_finite=True)

    def candidates() -> Iterator[list[Array]]:
        yield samples.drawn(law.block, scales=samples.constants_of(update))
        if len(update.block.ops) <= MAX_OPS and (found := solver(prover.bits).counterexample(law)):
            yield [x.reshape(1) for x in found]

    for arguments in candidates():
        if shown := shown_by(law, arguments, update, has_init=not prover.inits):
            init, elements, in_order, merged = shown
            init = (
                ", ".join(map(str, prover.inits)).join("()" if prover.inits[1:] else ("", ""))
                or init
            )
            parts = " and ".join(
                f"[{', '.join(elements[n] for n in run if elements)}]" for run in runs
            )
            return (
                f"from {init}, the elements {', '.join(elements)} give {in_order},"
                f" but merged from the partials of {parts} they give {merged}"
            )
    return None


def _fits(value: Any, type_: ScalarType) -> bool:
    number = np.asarray(value).item()
    if isinstance(number, complex):
        return type_.kind == "complex"
    low, high = -(1 << type_.bits - 1), 1 << type_.bits
    return not type_.is_integer or (low <= number < high and number == int(number))
