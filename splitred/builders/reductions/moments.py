"""Means and variances that large values do not harm, and the log of a sum of exponentials."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from splitred.builders.labelled import Labelled, mapped, narrowed
from splitred.builders.reductions.extrema import worst
from splitred.builders.reductions.job import BOOLEAN, Job, Sums, Term
from splitred.ir import F32, F64, I64, Assert, Size, Value, scalar_type
from splitred.ir.arithmetic import float_info
from splitred.ir.elements import Element
from splitred.ir.traced_control import as_index
from splitred.ir.tracing import Traced, apply, by_parts, where

_HEADROOM = 2.0**40  # more than the elements of any array in memory
_DOUBLE = Element(F64)
Count = Size | Traced


@dataclass(frozen=True)
class Moment:
    value: Labelled
    count: Size | Labelled  # of the elements that took part

    def has_too_few(self, job: Job) -> Labelled:
        """For each result, whether no degree of freedom is left. Elements may have been skipped."""
        assert isinstance(self.count, Labelled)
        return mapped(
            job.b, [self.count], job.kept, BOOLEAN, lambda n: n.astype(F64) <= job.ddof, "empty"
        )


def _divided(x: Traced, count: Count) -> Traced:
    wide = Element(x.type.part).widened.type  # f16 cannot hold a large count
    if isinstance(count, Traced):
        divisor = count.astype(wide)
    # A count that may round stays an integer in the program, where an exact mean can find it.
    elif isinstance(count, int) and count <= 2 << float_info(wide).nmant:
        divisor = x.like(count, wide)
    else:
        divisor = as_index(x.builder, count).astype(wide)
    return by_parts(lambda part: (part / divisor).astype(part.type), x)


def _as_double(count: Count, beside: Traced) -> Traced:
    return (count if isinstance(count, Traced) else as_index(beside.builder, count)).astype(F64)


def _plain(term: Term) -> list[Traced]:
    return [term.if_present(term.value, 0)]


def _averaged(job: Job, sums: Sums) -> Moment:
    element = sums.totals[0].element
    return Moment(job.divide("mean", sums, element, lambda n, x: _divided(x, n)), sums.count)


def mean(job: Job) -> Moment:
    """Where the sum may overflow, a second one, of scaled terms, stands in for it if it does."""
    source, type_ = job.x.element.type.part, job.total.type.part
    if source.is_integer or not 128 <= float_info(type_).maxexp <= float_info(source).maxexp:
        return _averaged(job, job.sums("sum", [job.total], _plain))

    def terms(term: Term) -> list[Traced]:
        (x,) = _plain(term)
        return [x, by_parts(lambda part: part * (1 / _HEADROOM), x)]

    def part(count: Count, plain: Traced, scaled: Traced) -> Traced:
        own = _divided(plain, count)
        return where(apply("isfinite", own), own, _divided(scaled, count) * _HEADROOM)

    sums = job.sums("sum", [job.total] * 2, terms)
    value = job.divide("mean", sums, job.total, lambda n, *x: by_parts(partial(part, n), *x))
    return Moment(value, sums.count)


def finite_mean(job: Job) -> Moment:
    """It fails if a sum is not finite. Otherwise it has the bits of `mean`, from one sum."""

    def part(count: Count, total: Traced) -> Traced:
        total.builder.ops.append(
            Assert((apply("isfinite", total).value,), (), "a sum is not finite")
        )
        return _divided(total, count)

    sums = job.sums("sum", [job.total], _plain)
    value = job.divide("mean", sums, job.total, lambda n, x: by_parts(partial(part, n), x))
    return Moment(value, sums.count)


def exact_mean(job: Job) -> Moment:
    """The planner rounds a sum after its division, if every result has the same count.

    If they do not, the sum is rounded to f64 first.
    """
    if job.may_skip:
        wide = replace(job, route=(*job.route, _double_like(job.total)))
        found = _averaged(wide, _exact_sum(wide))
        return replace(found, value=narrowed(job.b, found.value, job.total))
    return _averaged(job, _exact_sum(job))


def _exact_sum(job: Job) -> Sums:
    """A 64-bit integer is added in two halves, each of which f64 holds."""
    if job.x.element.type is not I64:
        return job.sums("sum", [job.total], _plain)

    def step(term: Term, total: Traced) -> list[Traced]:
        low = (x := term.if_present(term.value, 0)) & 0xFFFFFFFF
        return [total + job.read(x - low) + job.read(low)]

    integers = replace(job, route=(job.x.element,))
    count = integers.sums("count", [], lambda _: []).count if job.may_skip else job.count
    return Sums(integers.folds("sum", [(0, job.total)], step), count)


def _double_like(element: Element) -> Element:
    return Element(scalar_type("complex<f64>")) if element.type.kind == "complex" else _DOUBLE


class _Squares(NamedTuple):
    sums: Sums
    total: Callable[..., Traced]  # of the squared distances from the mean, given the count and sums


def _squares(job: Job) -> _Squares:
    """Each way keeps a large mean from swamping the spread, and gives 0 for a constant."""
    if "mean" in job.extras:
        return _about_given_mean(job)
    if job.may_skip:
        return _from_split_squares(job) if job.total.type is F32 else _from_corrected_passes(job)
    return _from_shifted_sums(job) if job.real.type is F32 else _from_two_passes(job)


def variance(job: Job, *, takes_root: bool = False) -> Moment:
    """The root is taken before rounding to f32, where the variance itself may overflow."""
    sums, squares = _squares(job)

    def divided(count: Count, *totals: Traced) -> Traced:
        own = squares(count, *totals)
        if job.ddof:  # with no freedom left, NumPy's var divides by 0, and its nanvar gives NaN
            left = _as_double(count, own) - job.ddof
            count = where(left > 0, left, math.nan if job.skips_nan else 0.0)
        result = _divided(own, count)
        return (apply("sqrt", result) if takes_root else result).astype(job.real.type)

    return Moment(job.divide("variance", sums, job.real, divided), sums.count)


def _about_own_mean(count: Count, total: Traced, squares: Traced) -> Traced:
    """From the sum of some distances, and the sum of their squares."""
    return apply("maximum", squares - _dot(total, _divided(total, count)), 0.0)


def _first(job: Job) -> Labelled:
    """The first element along the reduced axes, or 0 if there is none."""
    b, x = job.b, job.x

    def at_most_one(n: Size) -> Size:
        is_filled = isinstance(n, Value) and job.bounds[0]
        return 1 if is_filled else b.extreme("min", lambda k: (k, 1), n)

    sizes = [n if own in job.kept else at_most_one(n) for own, n in zip(x.labels, b.sizes(x.value))]
    firsts = replace(x, value=b.slice(x.value, [0] * len(sizes), sizes))
    return replace(job, x=firsts).sums("sum", [job.total], _plain).totals[0]


def _from_two_passes(job: Job) -> _Squares:
    """Over the distances from the first element."""
    first = _first(job)
    shifted = job.sums("sum", [job.total], lambda x, first: [x.value - first], first)

    def squared(x: Term, first: Traced, mean: Traced) -> list[Traced]:
        return [_dot(gap := (x.value - first) - mean, gap)]

    sums = job.sums("squares", [job.real], squared, first, _averaged(job, shifted).value)
    return _Squares(sums, lambda _, squares: squares)


def _from_shifted_sums(job: Job) -> _Squares:
    """One pass over the distances from the first element. f64 has the digits that cancel."""
    wide = _double_like(job.total)

    def terms(x: Term, origin: Traced) -> list[Traced]:
        return [gap := x.value.astype(wide.type) - origin.astype(wide.type), _dot(gap, gap)]

    return _Squares(job.sums("sums", [wide, _DOUBLE], terms, _first(job)), _about_own_mean)


def _from_corrected_passes(job: Job) -> _Squares:
    """The second pass also sums the distances, which tell how the mean was rounded."""

    def terms(x: Term, centre: Traced) -> list[Traced]:
        return [gap := x.if_present(x.value - centre, 0), _dot(gap, gap)]

    sums = job.sums("squares", [job.total, job.real], terms, mean(job).value)
    return _Squares(sums, _about_own_mean)


def _from_split_squares(job: Job) -> _Squares:
    """One pass over f32 values, where the first may be skipped and so cannot be the origin.

    Each square is cut into two halves of 24 bits. Where the values are so alike that their sums
    cancel, those sums are then exact in f64, and so is moving the origin to the mean afterwards.
    """

    def square_in_halves(x: Traced) -> list[Traced]:
        bits = (square := x * x).op("arith.bitcast", to=I64)
        return [high := (bits & -(1 << 29)).op("arith.bitcast", to=F64), square - high]

    def terms(term: Term) -> list[Traced]:
        x = term.if_present(term.value, 0).astype(F64)
        return [x, *square_in_halves(x)]

    def squares(count: Count, total: Traced, highs: Traced, lows: Traced) -> Traced:
        n = _as_double(count, total)
        origin = (total / n).astype(F32).astype(F64)
        gaps, (high, low) = total - n * origin, square_in_halves(origin)
        return _about_own_mean(n, gaps, (highs - n * high) + (lows - n * low) - 2 * origin * gaps)

    return _Squares(job.sums("sums", [_DOUBLE] * 3, terms), squares)


def _about_given_mean(job: Job) -> _Squares:
    def squared(x: Term, centre: Traced) -> list[Traced]:
        return [_dot(gap := x.if_present(x.value - centre.astype(x.value.type), 0), gap)]

    sums = job.sums("squares", [job.real], squared, job.extras["mean"])
    return _Squares(sums, lambda _, squares: squares)


def _dot(x: Traced, y: Traced) -> Traced:
    return x.real * y.real + x.imag * y.imag if x.type.kind == "complex" else x * y


def log_sum_exp(job: Job) -> Labelled:
    def larger(x: Term, top: Traced) -> list[Traced]:
        return [apply("maximum", top, x.value.real)]

    (top,) = job.folds("max", [(worst(job.real, "max"), job.real)], larger)
    shift = job.finish("shift", lambda top: where(apply("isfinite", top), top, 0), top)
    total = job.fold("sum", 0, lambda x, m, total: total + apply("exp", x - m), shift)
    return job.finish("logsumexp", lambda total, m: apply("log", total) + m, total, shift)
