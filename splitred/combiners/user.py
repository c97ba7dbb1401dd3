"""Combiners that users supply, and the laws that they must pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np

from splitred.combiners.families.monoids import unpromised
from splitred.combiners.proof.samples import Probe, Values, describe, mismatches
from splitred.combiners.rule import Found, Literal, Rule, Setting, stepping
from splitred.combiners.update import State, Update
from splitred.errors import BadArgument, Refused, Trap
from splitred.ir import ScalarType


@dataclass(frozen=True)
class Combiner:
    """How to merge the partial results of a body that splitred does not recognise.

    `neutral` is the state of a partial that has seen no element: a number, or a tuple with one
    number per result. `merge(left, right)` joins the states of two consecutive runs of elements,
    each in the form of `neutral`. It is traced, so it may use operators, NumPy ufuncs and
    `np.where`, but not `if`. Its laws are tested on finite sample values before it is used.
    """

    neutral: Any
    merge: Callable[[Any, Any], Any]


def user_rule(combiner: Combiner, update: Update, setting: Setting) -> Found:
    if not isinstance(combiner, Combiner) or not callable(combiner.merge):
        raise BadArgument("combiner should be an sr.Combiner(neutral, merge)")
    neutral = combiner.neutral() if callable(combiner.neutral) else combiner.neutral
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

    step = unpromised(update)
    literals = tuple(Literal.of(np.asarray(v).item(), type_) for v, type_ in zip(values, types))
    probe = Probe.of(step, merge, literals)
    try:
        _require_laws(probe, setting)
    except Trap as trap:
        raise Refused(
            "combiner-law", f"the combiner's laws cannot be tested: {trap.message}"
        ) from None
    is_exact = all(type_.is_integer for type_ in types)
    rule = Rule("user's", is_exact, literals, stepping(step), merge)
    init = probe.init(np.random.default_rng(1))
    if setting.may_be_empty and mismatches(probe.merge(init, probe.neutral), init).any():
        # Such as hypot, on a negative init: it must meet the merge only if there is an element.
        rule = replace(rule, finish=lambda init, state, _: merge(init, state))
    return Found.for_all(rule, update)


def _fits(value: Any, type_: ScalarType) -> bool:
    number = np.asarray(value).item()
    if isinstance(number, complex):
        return type_.kind == "complex"
    low, high = -(1 << type_.bits - 1), 1 << type_.bits
    return not type_.is_integer or (low <= number < high and number == int(number))


Law = tuple[str, str, dict[str, Values], dict[str, Values]]  # code, complaint, givens, both sides


def _laws(probe: Probe, setting: Setting) -> Iterator[Law]:
    rng = np.random.default_rng(0)
    xs, init, zero, merge = probe.elements(5, rng), probe.init(rng), probe.neutral, probe.merge
    a, b, c = probe.fold(zero, xs[0]), probe.fold(zero, xs[1], xs[2]), probe.fold(zero, xs[3])
    not_neutral = "combiner-law", "the neutral element is not neutral"
    yield *not_neutral, {}, {"a": a, "merge(neutral, a)": merge(zero, a)}
    yield *not_neutral, {}, {"a": a, "merge(a, neutral)": merge(a, zero)}
    if setting.may_be_empty:
        yield *not_neutral, {}, {"neutral": zero, "merge(neutral, neutral)": merge(zero, zero)}
    groupings = {
        "merge(merge(a, b), c)": merge(merge(a, b), c),
        "merge(a, merge(b, c))": merge(a, merge(b, c)),
    }
    yield "combiner-law", "the merge is not associative", {"a": a, "b": b, "c": c}, groupings
    for start in (a, init):
        sides = {
            "the body, from a,": probe.fold(start, xs[1], xs[2]),
            "merge(a, b)": merge(start, b),
        }
        yield (
            "combiner-law",
            "the merge disagrees with the body on b's elements",
            {"a": start, "b": b},
            sides,
        )
    if not setting.keeps_order:
        complaint = "the merge is not commutative, so split the first reduction loop contiguously"
        yield (
            "order-sensitive",
            complaint,
            {"a": a, "b": b},
            {"merge(a, b)": merge(a, b), "merge(b, a)": merge(b, a)},
        )


def _require_laws(probe: Probe, setting: Setting) -> None:
    for code, complaint, givens, sides in _laws(probe, setting):
        if (wrong := mismatches(*sides.values())).any():
            at = int(wrong.argmax())
            given, shown = (
                [
                    f"{name} = {describe(state, probe.state_types, at)}"
                    for name, state in part.items()
                ]
                for part in (givens, sides)
            )
            prefix = f"with {', '.join(given)}, " if given else ""
            raise Refused(code, f"{complaint}: {prefix}{' but '.join(shown)}")
