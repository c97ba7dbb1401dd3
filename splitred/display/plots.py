"""Charts of what a split does to error and to time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from splitred.display.canvas import add_legend, chart
from splitred.display.labels import Marker, add_labels
from splitred.display.theme import BLUE, GREEN, GREY, ORANGE, PURPLE, RED
from splitred.errors import BadArgument
from splitred.ir import Program
from splitred.ir.program import require_program
from splitred.ir.types import ScalarType, TensorType, type_of_dtype
from splitred.reference import run
from splitred.reference.arguments import as_tuple, checked_arguments
from splitred.split.transform import split_reduction
from splitred.tuning.results import Tuning, form_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Markers differ too, for readers who cannot tell the colours apart. Contiguous and strided points
# often coincide, so the one fits inside the other.
_FORMS: dict[str, dict[str, Any]] = {
    "unsplit": {"color": GREY, "marker": "D"},
    "contiguous": {"color": BLUE, "marker": "o", "markersize": 4},
    "inner_parallel": {"color": ORANGE, "marker": "s", "markersize": 7, "fillstyle": "none"},
    "scaling": {"color": GREEN, "marker": "^"},
    "exact": {"color": PURPLE, "marker": "*"},
}
_ERROR = "worst error (ulps)"
_DYNAMIC_EXTENT = 1024  # what the default ratios take a dynamic extent to be


def error_against_ratio(
    program: Program, *arrays: Any, ratios: Iterable[int] | None = None, partial_type: Any = None
) -> Figure:
    """The error on these arguments, in ulps: unsplit, at each ratio, and with exact sums.

    The truth is a run in f64 or, for an f64 result, the exact sums. Every reduction is split.
    `ratios` are by default the powers of two below the longest reduction loop. `partial_type` is
    that of `split_reduction`.
    """
    require_program(program)
    if not isinstance(ratios, Iterable | None):
        raise BadArgument(f"ratios should be a list of whole numbers, not {ratios!r}")
    tried = _default_ratios(program) if ratios is None else list(ratios)
    if not tried or not program.reductions:
        raise BadArgument("there is nothing to plot without a reduction and a ratio")
    figure, axes = chart("ratio (number of partials)", _ERROR)
    splits = [
        split_reduction(program, ratio, inner_parallel=strided, partial_type=partial_type)
        for strided in (False, True)
        for ratio in tried
    ]
    (unsplit, *errors), exact = _errors(program, [program, *splits], arrays)
    axes.axhline(unsplit, color=GREY, linestyle="--", label=f"unsplit ({unsplit:.4g})")
    for n, form in enumerate(("contiguous", "inner_parallel")):
        points = sorted(zip(tried, errors[n * len(tried) :]))
        axes.plot(*zip(*points), "--" if n else "-", label=form_name(form), **_FORMS[form])
    if exact is not None:
        axes.axhline(exact, color=PURPLE, linestyle=":", label=f"exact ({exact:.2g})")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.10g}")
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.set_ylim(_error_limits([unsplit, *errors]))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_title(_title(program, partial_type), color=GREY, weight="bold")
    add_legend(figure)
    return figure


def _title(program: Program, partial_type: Any) -> str:
    """The types whose ulps are counted, and that of the partials if it was chosen."""
    types = [value.type for value in program.function.body.yields]
    elements = [x.element if isinstance(x, TensorType) else x for x in types]
    names = dict.fromkeys(x.name for x in elements if x.kind in ("float", "complex"))
    title = f"{' and '.join(names)} result{'s' * (len(names) > 1)}"
    if partial_type is None:
        return title
    is_spelt = isinstance(partial_type, str | ScalarType)
    return f"{title}, {partial_type if is_spelt else type_of_dtype(partial_type)} partials"


def _default_ratios(program: Program) -> list[int]:
    extents = [op.extents[dim] for op in program.reductions for dim in op.reduction_dims]
    longest = max((_DYNAMIC_EXTENT if n is None else n for n in extents), default=0)
    return [1 << power for power in range(1, max(2, (longest - 1).bit_length()))]


def _errors(
    original: Program, programs: Sequence[Program], arrays: Sequence[Any]
) -> tuple[list[float], float | None]:
    """Of each program, and of exact sums, if the original has sums."""
    from splitred.tuning.errors import errors_of, exact_kernel  # they import LLVM

    results = [as_tuple(run(x, *arrays)) for x in programs]
    kernel = exact_kernel(original)
    exact = [as_tuple(kernel(*checked_arguments(original.function, arrays)))] if kernel else []
    found = errors_of(original, arrays, results + exact, exact[0] if exact else None)
    errors = [error for error in found if error is not None]
    if not errors:
        raise BadArgument("an error needs a float result: narrower than f64, or made of sums")
    return errors[: len(programs)], errors[-1] if exact else None


def _error_limits(errors: Iterable[float]) -> tuple[float, float]:
    """Room for an error of zero, and above the largest one that is finite."""
    return -0.15, 2 * max([1.0, *filter(math.isfinite, errors)])


def time_against_error(tuning: Tuning) -> Figure:
    """Each candidate of `sr.tune`, labelled with its factor. The best is ringed.

    A candidate whose error cannot be measured, as for integers, is drawn at zero.
    """
    if not isinstance(tuning, Tuning):
        raise BadArgument(f"expected the result of sr.tune, not {type(tuning).__name__}")
    figure, axes = chart(_ERROR, "time (ms)", size=(7.6, 4.2))
    markers: list[Marker] = []
    for form, style in _FORMS.items():
        members = [candidate for candidate in tuning.candidates if candidate.form == form]
        points = [(candidate.error or 0.0, candidate.time * 1e3) for candidate in members]
        if points:
            axes.plot(*zip(*points), linestyle="none", label=form_name(form), **style)
        markers += [
            Marker(point, 4, str(candidate.factor or ""), style["color"])
            for candidate, point in zip(members, points)
        ]
    best = tuning.best.error or 0.0, tuning.best.time * 1e3
    axes.plot(*best, "o", color=RED, markersize=13, fillstyle="none", label="best")
    axes.set_xscale("symlog", linthresh=1, linscale=0.5)
    axes.set_xlim(_error_limits(candidate.error or 0.0 for candidate in tuning.candidates))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yscale("log", subs=(2, 5))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")
    times = [candidate.time * 1e3 for candidate in tuning.candidates]
    axes.set_ylim(min(times) / 1.6, max(times) * 1.6)  # wide enough for a tick
    add_legend(figure)
    add_labels(figure, axes, [*markers, Marker(best, 7)])
    return figure
