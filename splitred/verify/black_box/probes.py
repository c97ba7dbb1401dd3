"""The probes for a black box: those for any program, less the unfair ones, and sparse ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from splitred.ir import F32, Array
from splitred.ir.arithmetic import float_info
from splitred.verify import data
from splitred.verify.black_box.pair import BoxPair
from splitred.verify.comparison import magnitude
from splitred.verify.constants import bands
from splitred.verify.domain import Domain
from splitred.verify.probes import (
    CORE_PROBES,
    EXACT,
    LONE,
    MIXED,
    RANDOM,
    SCATTERED,
    SHUFFLED,
    SIZES,
    Probe,
    probes,
    tie_probes,
)
from splitred.verify.widening import widen_array

_LARGEST = 4  # arguments that get sparse probes
_PER_LINE = 4  # scattered values, along the longest axis
_ANY_BITS = (EXACT, RANDOM, LONE, MIXED, SIZES, SCATTERED)  # their values' last bits do not matter
_TF32_MASK = np.uint32(0xFFFFE000)


def box_probes(
    pair: BoxPair, domain: Domain, given: Probe | None, ordinary: Sequence[Probe]
) -> Iterator[Probe]:
    """Without end, but from some point on all are extras."""
    original, facts = pair.original, pair.original.facts
    thresholds = sorted(facts.thresholds | facts.turning_points)
    cuts = _usual_cuts(max(itertools.chain([0], *domain.sizing.shapes)))
    landmarks = [*named_only_by_box(pair), *cuts, *facts.landmarks]
    between = bands(facts, facts)[1], ()
    general = probes(domain, landmarks, thresholds, between, given, has_junk=pair.box.has_junk)
    first, own = itertools.islice(general, CORE_PROBES), _for_narrow_types(pair, domain)
    yield from filter(None, [given])
    for probe in itertools.chain(first, ordinary, own, tie_probes(domain, thresholds), general):
        if original.is_exact or probe.stage == SHUFFLED or not _may_overflow(probe, domain):
            yield _shortened(probe) if original.multiplies and probe.stage in _ANY_BITS else probe


def named_only_by_box(pair: BoxPair) -> list[int]:
    return [n for n in pair.box.landmarks if n not in pair.original.facts.landmarks]


def largest_arguments(pair: BoxPair, domain: Domain) -> list[int]:
    sizes = list(map(math.prod, domain.sizing.shapes))
    free = [n for n in pair.free_arguments if domain.is_free(n) and sizes[n] > 1]
    return sorted(free, key=lambda n: -sizes[n])[:_LARGEST]


def _for_narrow_types(pair: BoxPair, domain: Domain) -> Iterator[Probe]:
    """Rounding may explain any result of a long sum in bf16, but not of one with a few terms."""
    if all(type_.is_integer for type_ in domain.types):  # a float would not hold their sums
        fills = [data.between(64, 127)] * len(domain.types)
        yield Probe(EXACT, "large bytes", domain.draw(fills))
        return
    kinds = (-math.inf, 0), (data.whole, data.normal)
    for n, background, fill in itertools.product(largest_arguments(pair, domain), *kinds):
        arguments = domain.draw([fill] * len(domain.types))
        shape = arguments[n].shape
        hidden = domain.rng.random(shape, np.float32) > min(0.5, _PER_LINE / max(shape))
        arguments[n][hidden] = data.scalar(background, domain.types[n])
        yield Probe(SCATTERED, f"a few values in in{n}, amid {background}", arguments)


def _may_overflow(probe: Probe, domain: Domain) -> bool:
    """On values at the end of their range, any other formula may."""
    return any(
        magnitude(widen_array(x, type_)).max(initial=0) > float(float_info(type_).max) / 4
        for x, type_ in zip(probe.arguments, domain.types)
        if not type_.is_integer and type_.bits >= 16
    )


def _usual_cuts(extent: int) -> list[int]:
    """Where kernels tend to cut an axis: into a few equal parts, or into blocks and a tail."""
    powers = [1 << n for n in range(1, extent.bit_length())]
    parts = [
        size for count in (8, 4, 16, 2, 32, 3) for size in (-(-extent // count), extent // count)
    ]
    tails = [extent - extent % block for block in powers]
    ranked = itertools.chain(*itertools.zip_longest(parts, powers[4:], dict.fromkeys(tails)))
    return [n for n in dict.fromkeys([*ranked, *powers]) if n]


def _shortened(probe: Probe) -> Probe:
    """With f32 data that TF32 holds exactly, since GPUs multiply in it by default."""

    def shorten(x: Array) -> Array:
        if x.dtype != F32.dtype:
            return x
        return np.where(np.isfinite(x), (x.view(np.uint32) & _TF32_MASK).view(x.dtype), x)

    return replace(probe, arguments=list(map(shorten, probe.arguments)))
