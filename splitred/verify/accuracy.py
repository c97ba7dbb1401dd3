"""Rounding, reported apart from the verdict: errors against a run in f64, in ulps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from splitred.errors import Trap
from splitred.ir import F64, Array, Program, Type
from splitred.ir.arithmetic import float_info
from splitred.reference.arguments import checked_arguments
from splitred.reference.work import Meter
from splitred.verify.comparison import distance
from splitred.verify.data import cast
from splitred.verify.facts import Facts
from splitred.verify.pair import Outcome, Side, Trial
from splitred.verify.probes import GIVEN, Probe
from splitred.verify.verdict import Accuracy
from splitred.verify.widening import widen_array

_MUCH_WORSE = 16  # times the original's error, or times 2 ulps if that is more


def errors_in_ulps(
    program: Program,
    arguments: Sequence[Any],
    *candidates: Sequence[Array],
    truth_in_f64: Sequence[Array] | None = None,
) -> list[float | None]:
    """The worst error of each candidate's results, against one run of `program` in f64.

    That run is no judge of an f64 result, so those count only if `truth_in_f64` has them. `None`
    is where no result counts.
    """
    side = Side(Facts(program), Meter())
    probe = Probe(GIVEN, GIVEN, checked_arguments(side.function, arguments))
    types = side.function.result_types
    truths: list[Array | None] = [None] * len(types)
    if any(map(_is_narrow_float, types)):
        if isinstance(wide := side.wide([probe])[0], Trap):
            raise wide
        truths = _of_narrow_floats(wide, types)
    for n, truth in enumerate(truth_in_f64 or ()):
        truths[n] = truth if types[n].element.part is F64 else truths[n]
    return [_worst(results, truths, types) for results in candidates]


def _is_narrow_float(type_: Type) -> bool:
    return not type_.element.is_integer and type_.element.part is not F64


def _of_narrow_floats(results: Sequence[Array], types: Sequence[Type]) -> list[Array | None]:
    return [x if _is_narrow_float(own) else None for x, own in zip(results, types, strict=True)]


def _worst(
    results: Sequence[Array], truths: Sequence[Array | None], types: Sequence[Type]
) -> float | None:
    errors = [
        _ulps(widen_array(result, type_), truth, type_)
        for result, truth, type_ in zip(results, truths, types, strict=True)
        if truth is not None
    ]
    return max(errors, default=None)


def _ulps(result: Array, exact: Array, type_: Type) -> float:
    """An ulp is that of the exact element or, if that cancelled, of a typical one in its tensor."""
    fits = np.isfinite(cast(exact, type_.element))
    if not fits.any():
        return 0.0
    info, sizes = float_info(type_.element), np.abs(exact[fits])
    typical = float(np.hypot.reduce(sizes / math.sqrt(sizes.size)))  # squares could overflow
    sizes = np.maximum(sizes, max(typical, float(info.smallest_normal)))
    ulp = np.exp2(np.floor(np.log2(sizes))) * float(info.eps)
    return float((distance(result[fits], exact[fits]) / ulp).max())


def measure(
    original: Side,
    run_after: Callable[[Sequence[Probe]], Sequence[Outcome]],
    ordinary: Sequence[Trial],
    large: Trial | None,
) -> tuple[Accuracy | None, list[str]]:
    """The errors on `ordinary` trials, and warnings, for which the `large` one counts too."""
    trials = [*ordinary, large] if large else ordinary
    if not ordinary:
        return None, []
    types, probes = original.function.result_types, [trial.probe for trial in trials]
    errors: tuple[list[float], list[float]] = [], []
    is_identical, overflows = True, []
    for n, (before, after) in enumerate(zip(original.real(probes), run_after(probes))):
        if isinstance(before, Trap) or isinstance(after, Trap):
            continue
        if any(
            a.shape != b.shape or a.shape != c.shape
            for a, b, c in zip(before, after, trials[n].before)
        ):
            continue
        if any((np.isfinite(a) & ~np.isfinite(b)).any() for a, b in zip(before, after)):
            overflows.append(probes[n].label)
        if n < len(ordinary):
            gaps = (distance(a, b, signed_zeros=True) for a, b in zip(before, after))
            is_identical &= not any(gap.any() for gap in gaps)
            for found, results in zip(errors, (before, after)):
                error = _worst(results, _of_narrow_floats(trials[n].before, types), types)
                found += [] if error is None else [error]
    accuracy = Accuracy(max(errors[0], default=None), max(errors[1], default=None), is_identical)
    return accuracy, list(_warnings(accuracy, overflows))


def _warnings(accuracy: Accuracy, overflows: Sequence[str]) -> Iterator[str]:
    before, after = accuracy.before or 0, accuracy.after or 0
    if math.inf > after > _MUCH_WORSE * max(before, 2):
        yield (
            f"the program after is much less accurate ({after:.3g} ulps against {before:.3g});"
            " are its partial results in a narrower type?"
        )
    if overflows:
        yield f"the program after overflows where the original does not, on {overflows[0]}"
