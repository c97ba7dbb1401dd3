"""The reductions that have names, each written as plain ops that the planner can split."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from splitred.affine import as_expr
from splitred.builders.labelled import Labelled, converted, loops_of, mapped, reduced, size_of
from splitred.builders.labels import Labels
from splitred.errors import BadArgument
from splitred.ir import F32, F64, I1, I32, I64, Assert, Builder, Size, Value, scalar_type
from splitred.ir.arithmetic import float_info, integer_range
from splitred.ir.elements import Element
from splitred.ir.scalar_ops import Number
from splitred.ir.traced_control import as_index
from splitred.ir.tracing import Traced, apply, by_parts, where
from splitred.ir.types import position_type

_BOOLEAN = Element(I1, True)
_HEADROOM = 2.0**40  # more than the elements of any array in memory


@dataclass(frozen=True)
class _Job:
    """A tensor to reduce. Its elements take the types of `route` in turn; the last accumulates."""

    b: Builder
    x: Labelled
    kept: Labels
    route: tuple[Element, ...]
    bounds: tuple[int, float] = 0, math.inf  # on the number of elements, if it is dynamic

    @property
    def total(self) -> Element:
        return self.route[-1]

    @property
    def real(self) -> Element:
        return Element(self.total.type.part)

    @property
    def sizes(self) -> list[Size]:
        """Those of the reduction loops."""
        labels = loops_of([self.x], self.kept)[len(self.kept) :]
        return [size_of(self.b, [self.x], label) for label in labels]

    def read(self, element: Traced) -> Traced:
        return converted(element, self.x.element, *self.route)

    def fold(
        self,
        hint: str,
        start: tuple[Number, Element],
        step: Callable[..., Traced],
        *others: Labelled,
    ) -> Labelled:
        """`step` takes an element, one of each of `others`, and the accumulator."""

        def body(x: Traced, *rest: Traced) -> list[Traced]:
            return [step(self.read(x), *rest)]

        return reduced(self.b, [self.x, *others], self.kept, [start], body, hint)[0]

    def finish(self, hint: str, function: Callable[..., Traced], *inputs: Labelled) -> Labelled:
        return mapped(self.b, inputs, self.kept, inputs[0].element, function, hint)

    def averaged(self, hint: str, total: Labelled) -> Labelled:
        count = self.count
        return self.finish(hint, lambda x: _divided(x, count), total)

    @property
    def count(self) -> Size:
        return self.b.affine(lambda *sizes: math.prod(sizes, start=as_expr(1)), *self.sizes)

    def first(self) -> Labelled:
        """The first element along the reduced axes, or 0 if there is none."""
        b, x = self.b, self.x
        pairs = zip(x.labels, b.sizes(x.value))
        sizes = [
            n
            if label in self.kept
            else 1
            if isinstance(n, Value) and self.bounds[0]
            else b.extreme("min", lambda k: (k, 1), n)
            for label, n in pairs
        ]
        return _sum(replace(self, x=replace(x, value=b.slice(x.value, [0] * len(sizes), sizes))))


def _divided(x: Traced, count: Size) -> Traced:
    wide = Element(x.type.part).widened.type  # f16 cannot hold a large count
    # A count that may round stays an integer in the program, where an exact mean can find it.
    if isinstance(count, int) and count <= 2 << float_info(wide).nmant:
        divisor = x.like(count, wide)
    else:
        divisor = as_index(x.builder, count).astype(wide)
    return by_parts(lambda part: (part / divisor).astype(part.type), x)


def _monoid(ufunc: str, neutral: Number, hint: str, job: _Job) -> Labelled:
    return job.fold(hint, (neutral, job.total), lambda x, total: apply(ufunc, total, x))


_sum = partial(_monoid, "add", 0, "sum")


def _mean(job: _Job) -> Labelled:
    """Where the sum may overflow, a second one, of scaled terms, stands in for it if it does."""
    source, type_ = job.x.element.type.part, job.total.type.part
    if source.is_integer or not 128 <= float_info(type_).maxexp <= float_info(source).maxexp:
        return job.averaged("mean", _sum(job))

    def step(element: Traced, plain: Traced, scaled: Traced) -> list[Traced]:
        x = job.read(element)
        return [plain + x, scaled + by_parts(lambda part: part * (1 / _HEADROOM), x)]

    def mean(plain: Traced, scaled: Traced) -> Traced:
        own = _divided(plain, count)
        return where(apply("isfinite", own), own, _divided(scaled, count) * _HEADROOM)

    count, sums = job.count, reduced(job.b, [job.x], job.kept, [(0, job.total)] * 2, step, "sum")
    return job.finish("mean", partial(by_parts, mean), *sums)


def _finite_mean(job: _Job) -> Labelled:
    """It fails if a result is not finite. Otherwise it has the bits of `_mean`, from one sum."""

    def mean(total: Traced) -> Traced:
        own = _divided(total, count)
        is_finite = apply("isfinite", own).value
        own.builder.ops.append(Assert((is_finite,), (), "a sum is not finite"))
        return own

    count = job.count
    return job.finish("mean", partial(by_parts, mean), _sum(job))


def _exact_mean(job: _Job) -> Labelled:
    """A 64-bit integer is added in two halves, each of which f64 holds."""
    if job.x.element.type is not I64:
        return job.averaged("mean", _sum(job))

    def step(x: Traced, total: Traced) -> list[Traced]:
        low = x & 0xFFFFFFFF
        return [total + job.read(x - low) + job.read(low)]

    return job.averaged("mean", *reduced(job.b, [job.x], job.kept, [(0, job.total)], step, "sum"))


def _variance(job: _Job) -> Labelled:
    """Of the distances from the first element, which a large mean cannot swamp."""

    def step(x: Traced, first: Traced, mean: Traced, total: Traced) -> Traced:
        return total + _squared((x - first) - mean)

    first = job.first()
    if job.real.type is F32:
        return _variance_in_one_pass(job, first)
    shifted = job.fold("sum", (0, job.total), lambda x, first, total: total + (x - first), first)
    mean = job.averaged("mean", shifted)
    return job.averaged("variance", job.fold("squares", (0, job.real), step, first, mean))


def _variance_in_one_pass(job: _Job, first: Labelled) -> Labelled:
    """From the distances' sum and their squares' sum. f64 has the digits that those two cancel."""
    wide = Element(scalar_type("complex<f64>") if job.total.type.kind == "complex" else F64)

    def step(x: Traced, origin: Traced, total: Traced, squares: Traced) -> list[Traced]:
        gap = job.read(x).astype(wide.type) - origin.astype(wide.type)
        return [total + gap, squares + _squared(gap)]

    def variance(total: Traced, squares: Traced) -> Traced:
        spread = _divided(squares, count) - _squared(_divided(total, count))
        return apply("maximum", spread, 0.0).astype(F32)

    count, starts = job.count, [(0, wide), (0, Element(F64))]
    sums = reduced(job.b, [job.x, first], job.kept, starts, step, "sums")
    return mapped(job.b, sums, job.kept, job.real, variance, "variance")


def _squared(x: Traced) -> Traced:
    return x.real * x.real + x.imag * x.imag if x.type.kind == "complex" else x * x


def _log_sum_exp(job: _Job) -> Labelled:
    lowest = _worst(job.real, "max"), job.real
    top = job.fold("max", lowest, lambda x, top: apply("maximum", top, x.real))
    shift = job.finish("shift", lambda top: where(apply("isfinite", top), top, 0), top)
    total = job.fold("sum", (0, job.total), lambda x, m, total: total + apply("exp", x - m), shift)
    return job.finish("logsumexp", lambda total, m: apply("log", total) + m, total, shift)


def _worst(element: Element, goal: str) -> Number:
    """The value that beats no other."""
    type_, side = element.type, goal == "min"
    if type_.is_integer:
        return integer_range(type_, is_signed=not element.is_unsigned)[side]
    infinity = math.inf if side else -math.inf
    if type_.kind == "complex":
        return complex(infinity, infinity)
    has_infinity = math.isinf(type_.dtype.type(math.inf))
    return (
        infinity
        if has_infinity
        else float(float_info(type_).max if side else float_info(type_).min)
    )


def _beats(x: Traced, best: Traced, element: Element, goal: str) -> Traced:
    """NumPy's order: the first NaN wins, and complex numbers compare by real part first."""
    strictly = {"max": "gt", "min": "lt"}[goal]
    if x.type.is_integer:
        return x.op(f"arith.cmpi:{'u' if element.is_unsigned else 's'}{strictly}", best)
    if x.type.kind == "float":
        return x.op(f"arith.cmpf:u{strictly}", best) & best.op("arith.cmpf:ord", best)
    order = f"arith.cmpf:o{strictly}"
    is_ahead = x.real.op(order, best.real) | (x.real == best.real) & x.imag.op(order, best.imag)
    return (is_ahead | (x != x)) & (best == best)


def _extremum(goal: str, job: _Job) -> Labelled:
    def step(x: Traced, best: Traced) -> Traced:
        if x.type.kind == "complex":
            return where(_beats(x, best, job.total, goal), x, best)
        if job.total.is_unsigned and x.type is not I1:
            return best.op(f"arith.{goal}ui", x)
        return apply(f"{goal}imum", best, x)

    return job.fold(goal, (_worst(job.total, goal), job.total), step)


def _position(goal: str, job: _Job) -> Labelled:
    """Several reduced axes count as one, flattened in the order of their labels."""
    sizes, places = (
        job.sizes,
        Element(I32 if job.bounds[1] < 2**31 - 1 else position_type(job.sizes)),
    )

    def step(element: Traced, best: Traced, at: Traced) -> list[Traced]:
        b, x = element.builder, job.read(element)
        indices = [Traced(b, b.loop_index(len(job.kept) + n)) for n in range(len(sizes))]
        here = indices[0] if indices else at.like(0)
        for index, size in zip(indices[1:], sizes[1:]):
            here = here * (size if isinstance(size, int) else Traced(b, size)) + index
        here, wins = here.astype(places.type), _beats(x, best, job.total, goal)
        return [where(wins, x, best), where(wins, here, at)]

    starts = [(_worst(job.total, goal), job.total), (0, places)]
    _, found = reduced(job.b, [job.x], job.kept, starts, step, f"arg{goal}")
    if places.type is I64:
        return found
    return mapped(job.b, [found], job.kept, Element(I64), lambda x: x.astype(I64), "position")


def _same(element: Element) -> Element:
    return element


def _counting(element: Element) -> Element:
    is_unsigned = element.is_unsigned and element.type is not I1
    return Element(I64, is_unsigned) if element.type.is_integer else element


def _inexact(element: Element) -> Element:
    return Element(F64) if element.type.is_integer else element


@dataclass(frozen=True)
class Reduction:
    name: str
    build: Callable[[_Job], Labelled]
    promote: Callable[[Element], Element]  # from the elements' type to the one NumPy computes in
    needs_elements: bool = False
    is_ordered: bool = False  # whether the result tells in which order the axes were walked
    is_in_einops: bool = True  # einops skips these where a pattern reduces no axis
    rounds: bool = False  # on floats
    exact: Callable[[_Job], Labelled] | None = None  # it gives one rounding, if sums are exact

    @staticmethod
    def named(name: str) -> Reduction:
        if not isinstance(name, str) or name not in _REDUCTIONS:
            raise BadArgument(
                f"the reduction should be one of {', '.join(_REDUCTIONS)}, not {name!r}"
            )
        return _REDUCTIONS[name]

    def for_exact_sums(self) -> Reduction:
        if self.exact is None:
            raise BadArgument(f"{self.name} cannot be exact; of floats, only sum and mean can")
        return replace(self, build=self.exact)

    def for_finite_sums(self) -> Reduction:
        assert self.name == "mean"
        return replace(self, build=_finite_mean)

    def working_type(self, element: Element, requested: Element | None, rank: int) -> Element:
        """What elements are converted to, if `rank` axes are reduced."""
        if requested is None:
            is_skipped = not rank and self.is_in_einops and self.promote is not _inexact
            return element if is_skipped else self.promote(element)
        if self.promote is not _truth:
            element.require_fits(requested)
        if self.promote is not _counting and self.promote(requested) != requested:
            raise BadArgument(f"cannot compute {self.name} in {requested.dtype}")
        return requested

    def emit(
        self,
        b: Builder,
        x: Labelled,
        kept: Labels,
        route: Sequence[Element],
        bounds: tuple[int, float] = (0, math.inf),
    ) -> Labelled:
        job = _Job(b, x, kept, tuple(route), bounds)
        if self.needs_elements and 0 in job.sizes:
            raise BadArgument(f"cannot take the {self.name} of no elements")
        if self.is_in_einops and not job.sizes:
            return mapped(b, [x], kept, job.total, job.read, "rearranged")
        return self.build(job)


def _truth(_: Element) -> Element:
    return _BOOLEAN


_REDUCTIONS = {
    row.name: row
    for row in (
        Reduction("sum", _sum, _counting, rounds=True, exact=_sum),
        Reduction("mean", _mean, _inexact, rounds=True, exact=_exact_mean),
        Reduction("prod", partial(_monoid, "multiply", 1, "product"), _counting, rounds=True),
        Reduction("any", partial(_monoid, "bitwise_or", 0, "any"), _truth),
        Reduction("all", partial(_monoid, "bitwise_and", 1, "all"), _truth),
        *(
            Reduction(goal, partial(_extremum, goal), _same, needs_elements=True)
            for goal in ("max", "min")
        ),
        *(
            Reduction(
                f"arg{goal}",
                partial(_position, goal),
                _same,
                needs_elements=True,
                is_ordered=True,
                is_in_einops=False,
            )
            for goal in ("max", "min")
        ),
        Reduction("var", _variance, _inexact, is_in_einops=False, rounds=True),
        Reduction("logsumexp", _log_sum_exp, _inexact, is_in_einops=False, rounds=True),
    )
}
