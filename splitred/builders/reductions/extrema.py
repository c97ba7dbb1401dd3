"""The largest or the smallest element, and its position, in NumPy's order."""

from __future__ import annotations

import math
from dataclasses import replace

from splitred.builders.labelled import Labelled, mapped
from splitred.builders.reductions.job import Job, Term
from splitred.ir import I1, I32, I64
from splitred.ir.arithmetic import float_info, integer_range
from splitred.ir.elements import Element
from splitred.ir.scalar_ops import Number
from splitred.ir.tracing import Traced, apply, where
from splitred.ir.types import position_type


def worst(element: Element, goal: str) -> Number:
    """The value that beats no other."""
    type_, side = element.type, goal == "min"
    if type_.is_integer:
        return integer_range(type_, is_signed=not element.is_unsigned)[side]
    infinity = math.inf if side else -math.inf
    if type_.kind == "complex":
        return complex(infinity, infinity)
    if math.isinf(type_.dtype.type(math.inf)):
        return infinity
    return float(float_info(type_).max if side else float_info(type_).min)


def _neutral(job: Job, goal: str) -> Number:
    return math.nan if job.skips_nan else worst(job.total, goal)


def _beats(x: Traced, best: Traced, job: Job, goal: str) -> Traced:
    """The first NaN wins, unless NaN is skipped. Complex numbers compare by real part first."""
    strictly, loser = {"max": "gt", "min": "lt"}[goal], x if job.skips_nan else best
    if x.type.is_integer:
        return x.op(f"arith.cmpi:{'u' if job.total.is_unsigned else 's'}{strictly}", best)
    if x.type.kind == "float":
        return x.op(f"arith.cmpf:u{strictly}", best) & loser.op("arith.cmpf:ord", loser)
    order, winner = f"arith.cmpf:o{strictly}", best if job.skips_nan else x
    is_ahead = x.real.op(order, best.real) | (x.real == best.real) & x.imag.op(order, best.imag)
    return (is_ahead | (winner != winner)) & (loser == loser)


def _masked_only(job: Job) -> Job:
    """The comparisons pass over NaN themselves."""
    return replace(job, skips_nan=False)


def extremum(goal: str, job: Job) -> Labelled:
    if job.skips_nan and job.total.type.kind == "float":
        return _extremum_of_keys(goal, job)

    def step(x: Traced, best: Traced) -> Traced:
        if x.type.kind == "complex":
            return where(_beats(x, best, job, goal), x, best)
        if job.total.is_unsigned and x.type is not I1:
            return best.op(f"arith.{goal}ui", x)
        return apply(f"{goal}imum", best, x)

    return _masked_only(job).fold(goal, _neutral(job, goal), step)


def _extremum_of_keys(goal: str, job: Job) -> Labelled:
    """Floats are compared as integers in the same order, in half the instructions of `fmax`.

    The key that beats no other stands for a skipped element, and turns back into a NaN.
    """
    floats = job.total.widened.type
    keys = Element(I32 if floats.bits == 32 else I64)

    def flipped(bits: Traced) -> Traced:
        """Negative floats order backwards. This is its own inverse."""
        return bits ^ ((bits >> floats.bits - 1) & (1 << floats.bits - 1) - 1)

    def step(x: Term, best: Traced) -> list[Traced]:
        key = flipped(x.value.astype(floats).op("arith.bitcast", to=keys.type))
        return [apply(f"{goal}imum", best, x.if_present(key, worst(keys, goal)))]

    def decoded(key: Traced, initial: Traced | None = None) -> Traced:
        found = flipped(key).op("arith.bitcast", to=floats).astype(job.total.type)
        found = where(found == found, found, math.nan)  # NumPy's own
        return found if initial is None else apply(f"f{goal}", found, initial)

    inputs = [*job.folds("key", [(worst(keys, goal), keys)], step)]
    inputs += [job.extras["initial"]] if "initial" in job.extras else []
    return mapped(job.b, inputs, job.kept, job.total, decoded, goal)


def position(goal: str, job: Job) -> Labelled:
    """Several reduced axes count as one, flattened in the order of their labels.

    It is -1 if NaN is skipped and there is nothing else.
    """
    sizes, neutral = job.sizes, _neutral(job, goal)
    places = Element(I32 if job.counter.type is I32 else position_type(sizes))

    def step(term: Term, best: Traced, at: Traced) -> list[Traced]:
        b, x = best.builder, term.if_present(term.value, neutral)
        indices = [Traced(b, b.loop_index(len(job.kept) + n)) for n in range(len(sizes))]
        here = indices[0] if indices else at.like(0)
        for index, size in zip(indices[1:], sizes[1:]):
            here = here * (size if isinstance(size, int) else Traced(b, size)) + index
        here, wins = here.astype(places.type), _beats(x, best, job, goal)
        return [where(wins, x, best), where(wins, here, at)]

    starts = [(neutral, job.total), (-1 if job.skips_nan else 0, places)]
    _, found = _masked_only(job).folds(f"arg{goal}", starts, step)
    if places.type is I64:
        return found
    return mapped(job.b, [found], job.kept, Element(I64), lambda x: x.astype(I64), "position")
