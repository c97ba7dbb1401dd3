"""The reductions that have names, each written as plain ops that the planner can split."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from splitred.builders.labelled import Labelled, mapped
from splitred.builders.reductions import extrema, moments
from splitred.builders.reductions.job import BOOLEAN, Job
from splitred.builders.reductions.moments import Moment
from splitred.errors import BadArgument
from splitred.ir import F64, I1, I64
from splitred.ir.elements import Element
from splitred.ir.scalar_ops import Number
from splitred.ir.tracing import apply

_Build = Callable[[Job], Labelled | Moment]


def _monoid(ufunc: str, neutral: Number, hint: str, job: Job) -> Labelled:
    return job.fold(hint, neutral, lambda x, total: apply(ufunc, total, x))


_sum = partial(_monoid, "add", 0, "sum")


def _same(element: Element) -> Element:
    return element


def _counting(element: Element) -> Element:
    is_unsigned = element.is_unsigned and element.type is not I1
    return Element(I64, is_unsigned) if element.type.is_integer else element


def _inexact(element: Element) -> Element:
    return Element(F64) if element.type.is_integer else element


def _truth(_: Element) -> Element:
    return BOOLEAN


@dataclass(frozen=True)
class Reduction:
    name: str
    build: _Build
    promote: Callable[[Element], Element]  # from the elements' type to the one NumPy computes in
    needs_elements: bool = False
    is_in_einops: bool = True  # einops skips these where a pattern reduces no axis
    rounds: bool = False  # on floats
    exact: _Build | None = None  # it gives one rounding, if sums are exact
    skips_nan: bool = False

    @staticmethod
    def named(name: str) -> Reduction:
        if not isinstance(name, str) or name not in _REDUCTIONS:
            raise BadArgument(
                f"the reduction should be one of {', '.join(_REDUCTIONS)}, not {name!r}"
            )
        return _REDUCTIONS[name]

    def for_exact_sums(self) -> Reduction:
        if self.exact is None:
            raise BadArgument(f"{self.name} cannot be exact; of floats, only sums and means can")
        return replace(self, build=self.exact)

    def for_finite_sums(self) -> Reduction:
        assert self.build is moments.mean
        return replace(self, build=moments.finite_mean)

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

    def emit(self, job: Job, *, flags_empty: bool = False) -> list[Labelled]:
        """The result; and then, if asked, where too few elements were left to compute it from."""
        job = replace(job, skips_nan=self.skips_nan and not job.x.element.type.is_integer)
        if self.needs_elements and 0 in job.sizes:
            raise BadArgument(f"cannot take the {self.name} of no elements")
        if self.is_in_einops and not job.sizes and not job.extras:
            return [mapped(job.b, [job.x], job.kept, job.total, job.read, "rearranged")]
        if isinstance(found := self.build(job), Moment):
            return [found.value, found.has_too_few(job)] if flags_empty else [found.value]
        return [found, job.is_all_masked()] if flags_empty else [found]


_WITH_NAN_FORMS = (
    Reduction("sum", _sum, _counting, rounds=True, exact=_sum),
    Reduction("mean", moments.mean, _inexact, rounds=True, exact=moments.exact_mean),
    Reduction("prod", partial(_monoid, "multiply", 1, "product"), _counting, rounds=True),
    *(
        Reduction(goal, partial(extrema.extremum, goal), _same, needs_elements=True)
        for goal in ("max", "min")
    ),
    *(
        Reduction(
            f"arg{goal}",
            partial(extrema.position, goal),
            _same,
            needs_elements=True,
            is_in_einops=False,
        )
        for goal in ("max", "min")
    ),
    Reduction("var", moments.variance, _inexact, is_in_einops=False, rounds=True),
    Reduction(
        "std", partial(moments.variance, takes_root=True), _inexact, is_in_einops=False, rounds=True
    ),
)
_REDUCTIONS = {
    row.name: row
    for row in (
        *_WITH_NAN_FORMS,
        Reduction("any", partial(_monoid, "bitwise_or", 0, "any"), _truth),
        Reduction("all", partial(_monoid, "bitwise_and", 1, "all"), _truth),
        Reduction("logsumexp", moments.log_sum_exp, _inexact, is_in_einops=False, rounds=True),
        *(
            replace(row, name=f"nan{row.name}", skips_nan=True, is_in_einops=False)
            for row in _WITH_NAN_FORMS
        ),
    )
}
