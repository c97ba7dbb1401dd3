"""Telling a difference from rounding.

Rounding shrinks when the precision grows, and moves when the inputs' last bits do. A difference
does neither: it is the same at the real precision as in f64, and the same on nudged inputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from splitred.errors import Trap
from splitred.ir import F64, Array, ScalarType
from splitred.ir.arithmetic import float_info, make_complex
from splitred.verify.comparison import TOLERANCE, distance, magnitude, significant
from splitred.verify.data import cast
from splitred.verify.pair import Outcome, Pair, Trial
from splitred.verify.probes import OTHER_JUNK, Probe
from splitred.verify.sparsity import number, subscript
from splitred.verify.verdict import Difference
from splitred.verify.widening import widen_array

_MARGIN = 4  # a difference is at least this many times the rounding around it
_DOUBLE_NOISE = 2.0**-46  # the relative change of inputs that rounding in f64 can amount to
_FAINT = 2.0**-26  # a relative change that rounding to f32 undoes
_NUDGES = 16  # a near-tie falls the same way in all of them only by a very long chance
_NUDGING_WORK = 1.5

# "unseen" is a difference in f64 that these inputs do not bring out at the real precision.
Finding = Difference | Literal["rounding", "unseen"]


@dataclass(frozen=True)
class _Steady:
    """For each result, where the programs differ however the inputs are nudged."""

    masks: list[Array]
    drifts: list[Array]  # how far the original's result moves, per relative change of the inputs


def is_steady(pair: Pair, trial: Trial, rng: np.random.Generator) -> bool:
    """A quick look, which nearly all rounding fails."""
    if structural(trial.probe, trial.before, trial.after):
        return True
    return _steady(pair, trial, rng, nudges=1) is not None


def examine(pair: Pair, probe: Probe, rng: np.random.Generator) -> Finding:
    if pair.after.facts.has_junk and (difference := _of_junk(pair, probe)):
        return difference
    (trial,) = pair.trials([probe], strict=True)
    if trial is None or not trial.contrast:
        return "rounding"
    (before,), (after,) = pair.before.real([probe]), pair.after.real([probe])
    if isinstance(before, Trap):
        return "rounding"
    if structural(probe, trial.before, trial.after):
        return structural(probe, before, after) or "unseen"
    if pair.approximation and pair.contrast(before, after) == 0:
        return "rounding"
    steady = _steady(pair, trial, rng, _NUDGES)
    if steady is None:
        return "rounding"
    if difference := structural(probe, before, after):
        return difference
    assert not isinstance(after, Trap) and not isinstance(trial.after, Trap)
    finding: Finding = "rounding"
    for n, type_ in enumerate(t.element for t in pair.before.function.result_types):
        wide, real = (trial.before[n], trial.after[n]), (before[n], after[n])
        gap = distance(*wide, signed_zeros=pair.signed_zeros)
        suspect = steady.masks[n] & (gap > _allowance(pair, wide, steady.drifts[n], type_))
        # log(1 + tiny) keeps a few of tiny's bits, whichever way the inputs are nudged. Only a
        # run at a lower precision can vouch for so small a gap.
        is_plain = gap > TOLERANCE
        if F64 in pair.before.facts.float_types:
            suspect = suspect & is_plain
        errors = [_error(x, exact, type_) for x, exact in zip(real, wide)]
        shown = distance(*real, signed_zeros=pair.signed_zeros)
        is_clear = gap > _MARGIN * (errors[0] + errors[1])
        if not pair.approximation:
            # A result that is off by a large factor is wrong however much it is rounded too.
            is_gross = (gap > 0.9 * magnitude(*wide)) & (shown > 0.9 * magnitude(*real))
            is_clear = is_clear | is_gross & (_MARGIN * errors[0] < np.minimum(gap, shown))
        if (confirmed := suspect & (shown > 0) & is_clear).any():
            return first_difference(probe, n, confirmed, real, type_)
        # Where the original overflows at its real precision, f64 says nothing about it.
        if not pair.approximation and (suspect & is_plain & np.isfinite(errors[0])).any():
            finding = "unseen"
    return finding


def clear_difference(pair: Pair, probe: Probe) -> Difference | None:
    """`examine` in four runs, for programs too slow to nudge. It vouches only for a clear gap."""
    (trial,) = pair.trials([probe])
    if trial is None or not trial.contrast:
        return None
    (before,), (after,) = pair.before.real([probe]), pair.after.real([probe])
    if isinstance(before, Trap):
        return None
    if difference := structural(probe, before, after):
        return difference
    if isinstance(after, Trap) or isinstance(trial.after, Trap):
        return None
    if structural(probe, trial.before, trial.after) or structural(probe, trial.before, before):
        return None
    for n, type_ in enumerate(t.element for t in pair.before.function.result_types):
        wide, real = (trial.before[n], trial.after[n]), (before[n], after[n])
        gap = significant(*wide, signed_zeros=pair.signed_zeros)
        errors = sum(_error(x, exact, type_) for x, exact in zip(real, wide))
        is_shown = distance(*real, signed_zeros=pair.signed_zeros) > 0
        if (confirmed := is_shown & (gap > _MARGIN * errors)).any():
            return first_difference(probe, n, confirmed, real, type_)
    return None


def _of_junk(pair: Pair, probe: Probe) -> Difference | None:
    """A result that follows the junk is wrong, even where the junk makes it overflow."""
    (trial,) = pair.trials([probe])
    if trial is None or isinstance(trial.after, Trap):
        return None
    sides, probes = (pair.before, pair.after), (probe, _with_other_junk(probe))
    outcomes = [side.real([either])[0] for either in probes for side in sides]
    runs = [run for run in outcomes if not isinstance(run, Trap)]
    if len(runs) < 4 or any(structural(probe, trial.before, run) for run in [*runs, trial.after]):
        return None
    for n, (before, after, before_again, after_again) in enumerate(zip(*runs)):
        shown = significant(trial.before[n], trial.after[n], signed_zeros=False) > 0
        shown = shown & (distance(before, after) > 0) & (distance(after, after_again) > 0)
        if (confirmed := shown & (distance(before, before_again) == 0)).any():
            type_ = pair.before.function.result_types[n].element
            return first_difference(probe, n, confirmed, (before, after), type_)
    return None


def _with_other_junk(probe: Probe) -> Probe:
    return replace(probe, junk=next(byte for byte in reversed(OTHER_JUNK) if byte != probe.junk))


def first_difference(
    probe: Probe, n: int, differs: Array, results: Sequence[Array], type_: ScalarType
) -> Difference:
    at = int(differs.argmax())
    was, now = (number(cast(result.flat[at], type_)) for result in results)
    return Difference(
        probe, f"out{n}{subscript(at, differs.shape)} is {was} before and {now} after"
    )


def structural(probe: Probe, before: Sequence[Array], after: Outcome) -> Difference | None:
    if isinstance(after, Trap):
        return Difference(probe, f"the program after fails where the original does not: {after}")
    for n, (a, b) in enumerate(zip(before, after)):
        if a.shape != b.shape:
            return Difference(probe, f"out{n} has shape {a.shape} before and {b.shape} after")
    return None


def _error(real: Array, wide: Array, type_: ScalarType) -> Array:
    """An infinity is no error where the exact result is beyond the type."""
    if type_.is_integer:
        return distance(real, wide)
    rounded = widen_array(cast(wide, type_), type_)
    return distance(real, np.where(np.isfinite(rounded), wide, rounded))


def _allowance(pair: Pair, wide: Sequence[Array], drift: Array, type_: ScalarType) -> Array | float:
    """What an approximation may change: a few ulps of the result and of every input."""
    if not pair.approximation or type_.is_integer:
        return 0.0
    relative = min(0.25, pair.approximation)
    scale: Array = magnitude(*wide) + np.where(np.isfinite(drift), drift, 0)
    return relative * scale + float(float_info(type_).smallest_normal)


def _steady(pair: Pair, trial: Trial, rng: np.random.Generator, nudges: int) -> _Steady | None:
    assert not isinstance(trial.after, Trap)
    results = list(zip(trial.before, trial.after))
    gaps = [significant(a, b, signed_zeros=pair.signed_zeros) for a, b in results]
    masks, drifts = [gap > 0 for gap in gaps], [np.zeros(gap.shape) for gap in gaps]

    def moves(probe: Probe) -> list[Array]:
        (moved,) = pair.before.wide([probe])
        if isinstance(moved, Trap) or structural(probe, trial.before, moved):
            return [np.zeros(gap.shape) for gap in gaps]
        return list(map(distance, trial.before, moved))

    if pair.before.facts.has_junk:  # what the original leaves undefined may be anything
        masks = [m & (move == 0) for m, move in zip(masks, moves(_with_other_junk(trial.probe)))]
    if all(type_.element.is_integer for type_ in pair.before.function.arg_types):
        nudges = 0
    size, deadline = _nudge_size(pair, trial.probe), pair.meter.work + _NUDGING_WORK
    for count in range(nudges):
        if not any(mask.any() for mask in masks) or (count > 1 and pair.meter.work > deadline):
            break
        (nudged,) = pair.trials([_nudged(pair, trial.probe, rng, keeps_equals=True)])
        if nudged is None or structural(nudged.probe, trial.before, nudged.before):
            continue
        if isinstance(nudged.after, Trap) or structural(nudged.probe, trial.before, nudged.after):
            continue
        for n, (old, new) in enumerate(zip(results, zip(nudged.before, nudged.after))):
            masks[n] = masks[n] & _same_gap(old, new, gaps[n], pair.signed_zeros)
            drifts[n] = np.maximum(drifts[n], distance(old[0], new[0]) / size)
    if nudges > 1 and any(mask.any() for mask in masks):
        # Equal huge values can cancel exactly and leave what they absorbed; unequal ones cannot.
        for n, move in enumerate(moves(_nudged(pair, trial.probe, rng, keeps_equals=False))):
            noise = np.where(np.isfinite(move), move, 0) * (_DOUBLE_NOISE / size)
            masks[n] = masks[n] & (gaps[n] > noise)
    return _Steady(masks, drifts) if any(mask.any() for mask in masks) else None


def _same_gap(old: Sequence[Array], new: Sequence[Array], gap: Array, signed_zeros: bool) -> Array:
    """An infinite gap is the same if each side is much what it was."""
    jumps = np.isinf(distance(new[0], new[1], signed_zeros=signed_zeros))
    for was, now in zip(old, new):
        jumps = jumps & (distance(was, now) <= magnitude(was, now) / _MARGIN)
    if old[0].dtype.kind not in "fc":
        return np.asarray(jumps)
    with np.errstate(all="ignore"):
        change = np.abs((new[1] - new[0]) - (old[1] - old[0]))
    return np.where(np.isinf(gap), jumps, change <= gap / _MARGIN)


def _nudge_size(pair: Pair, probe: Probe) -> float:
    """Relative: it changes how the elements' sum rounds in f64, but hardly their product."""
    elements = max((array.size for array in probe.arguments), default=0)
    return _FAINT if pair.keeps_ties else max(1 / max(16 * elements, 1 << 20), _FAINT)


def _nudged(pair: Pair, probe: Probe, rng: np.random.Generator, *, keeps_equals: bool) -> Probe:
    """Every float shrinks a little, unless the programs compare with that very value."""
    multiplier = rng.integers(1 << 64, dtype=np.uint64) | np.uint64(1)
    thresholds = np.array(pair.thresholds, np.float64)

    def nudge(x: Array) -> Array:
        if x.dtype.kind == "c":
            return make_complex(nudge(x.real), nudge(x.imag))
        if x.dtype.kind != "f":
            return x
        if keeps_equals:
            bits = np.asarray(np.abs(x)).view(np.uint64)
            share = ((bits ^ (bits >> np.uint64(32))) * multiplier) * 2.0**-64
        else:
            share = rng.random(x.shape)
        moved = np.where(np.isin(x, thresholds), x, x * (1 - _nudge_size(pair, probe) * share))
        # What comes only of a negative zero, such as the sign of 1 / sum, is no difference either.
        return moved if pair.signed_zeros else np.asarray(moved + 0.0)

    with np.errstate(all="ignore"):
        return replace(probe, arguments=list(map(nudge, pair.before.widen(probe))))
