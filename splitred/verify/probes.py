"""The inputs that are tried, the most telling first, since a long program gets through few."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, nan
from typing import NamedTuple

import numpy as np

from splitred.ir import Array, ScalarType
from splitred.reference.tensors import DEFAULT_JUNK
from splitred.verify import data
from splitred.verify.data import BIG, Dims, Fill, Level, choice, constant, sprinkled
from splitred.verify.domain import Domain

# With the default, these bytes make every type huge, very negative, NaN or all ones, and small.
OTHER_JUNK = (0xDA, 0xFF, 0x3C)
EXACT, RANDOM, SPECIAL, LONE = "exact data", "random data", "special values", "lone extremes"
SIZES, JUNK, MIXED, GIVEN = "dynamic extents", "other junk", "mixtures", "given inputs"
SHUFFLED, BANDS, TIES = "shuffles of them", "values between constants", "exact ties"
SWEEPS, SCATTERED = "sweeps", "scattered values"
_FIRST_POSITIONS = 12
_PLANNED_POSITIONS = 32
_MAX_POSITIONS = 256
_PLANNED_BANDS = 8
_MAX_TIES = 32


@dataclass(frozen=True)
class Probe:
    stage: str
    label: str
    arguments: Sequence[Array]
    junk: int = DEFAULT_JUNK
    is_extra: bool = False  # worth trying only while the programs are cheap to run


class _Recipe(NamedTuple):
    """Every argument gets the same fill, so inits are as special as the data, never neutral."""

    stage: str
    label: str
    fill: Fill


_NORMAL = _Recipe(RANDOM, "normal data", data.normal)
_POSITIVE = _Recipe(RANDOM, "positive data", data.positive)
_WHOLE = _Recipe(EXACT, "small whole numbers", data.whole)
_ZERO = _Recipe(SPECIAL, "zeros", constant(0))
_TIES = _Recipe(SPECIAL, "ties", choice((-2, 1, 2)))
_SATURATED = (
    _Recipe(SPECIAL, "the lowest value", constant(-inf)),
    _Recipe(SPECIAL, "the highest value", constant(inf)),
    _Recipe(SPECIAL, "NaN or all ones", constant(nan)),
    _ZERO,
)
_CORE = (
    _WHOLE,
    _Recipe(EXACT, "minus ones", constant(-1)),
    _TIES,
    *_SATURATED,
)
CORE_PROBES = len(_CORE)
_COMMON = (
    _Recipe(RANDOM, "negative data", data.negative),
    _Recipe(RANDOM, "factors near 1 or -1", data.near_unit),
    _Recipe(EXACT, "ones", constant(1)),
    _Recipe(EXACT, "positive whole numbers", data.between(1, 9)),
    _Recipe(RANDOM, "small data", data.small),
    _Recipe(RANDOM, "ascending data", data.ascending),
    _Recipe(RANDOM, "descending data", data.descending),
    _Recipe(SPECIAL, "negative zeros", constant(-0.0)),
    _Recipe(SPECIAL, "zeros of both signs", choice((0.0, -0.0))),
    _Recipe(SPECIAL, "a few equal maxima", sprinkled(data.whole, BIG, 0.4)),
    _Recipe(SPECIAL, "a few equal minima", sprinkled(data.whole, -BIG, 0.4)),
    _Recipe(SPECIAL, "a few NaNs", sprinkled(data.whole, nan, 0.4)),
    _Recipe(SPECIAL, "data masked by the lowest value", sprinkled(data.whole, -inf, 1)),
    _Recipe(SPECIAL, "every special value", choice((nan, inf, -inf, 0.0, -0.0, 1, -2))),
)
# Next to smaller values these would absorb them, which is rounding, so they go in no mixture.
_ENDS = (
    _Recipe(SPECIAL, "the lowest finite value", constant("-largest")),
    _Recipe(SPECIAL, "the highest finite value", constant("largest")),
)


class _Mark(NamedTuple):
    """Some values on a background. The last of them is at the position that is being tried."""

    label: str
    background: Fill
    levels: tuple[Level, ...]
    fills_prefix: bool = False


# Whatever the combiner, one of these makes a single element decide the result.
_DECISIVE = (
    _Mark("a lone maximum", constant(0), (BIG,)),
    _Mark("a lone minimum", constant(0), (-BIG,)),
    _Mark("a lone zero", constant(BIG), (0,)),
)
_SUBTLE = (
    _Mark("two equal maxima", data.whole, (BIG, BIG)),
    _Mark("two equal minima", data.whole, (-BIG, -BIG)),
    _Mark("a NaN after the maximum", data.positive, (BIG, nan)),
    _Mark("a maximum after a NaN", data.positive, (nan, BIG)),
    _Mark("a lone highest value", data.positive, (inf,)),
    _Mark("a lone lowest value", data.positive, (-inf,)),
    _Mark("a masked prefix", data.positive, (-inf,), fills_prefix=True),
    _Mark("a lone number among NaNs", constant(nan), (1,)),
)


class _Place(NamedTuple):
    """A position along the `occurrence`-th axis of that extent, in each argument that has one."""

    extent: int
    occurrence: int
    position: int


def ordinary_probes(domain: Domain) -> list[Probe]:
    """Those on which rounding is measured."""
    return [Probe(RANDOM, "normal data", domain.example), _probe(domain, _POSITIVE)]


def overflow_probe(domain: Domain) -> Probe:
    arguments = _draw_apart(domain, data.alternating, constant(1))
    return Probe(SPECIAL, "large values of alternating sign", arguments)


def tie_probes(domain: Domain, thresholds: Sequence[float]) -> Iterator[Probe]:
    """Their sums and differences often meet a threshold, or lie halfway between two integers."""
    for label, step in (("whole numbers", 1), ("halves", 0.5), ("quarters", 0.25)):
        fill = choice([n * step for n in range(-7, 8)])
        yield _probe(domain, _Recipe(TIES, f"small {label}", fill))
    for level in thresholds[:_MAX_TIES]:
        yield _probe(domain, _Recipe(TIES, f"{level:g}, which makes a tie", constant(level)))


def _in_bands(domain: Domain, levels: Sequence[float]) -> Iterator[Probe]:
    """Whether an element is tested, or its size, a product, or a sum, one of these is in range."""
    for level in levels:
        label = f"{level:g}, which is between two constants"
        yield _probe(domain, _Recipe(BANDS, label, constant(level)))
        yield Probe(BANDS, label, _draw_apart(domain, constant(level), constant(1)))
        yield Probe(BANDS, label, _draw_apart(domain, constant(-level), constant(1)))
        yield Probe(BANDS, label, _draw_apart(domain, _lone(level), constant(0)))


def _lone(level: Level) -> Fill:
    def fill(rng: np.random.Generator, shape: Dims, type_: ScalarType) -> Array:
        array = constant(0)(rng, shape, type_)
        array.flat[:1] = data.scalar(level, type_)
        return array

    return fill


def _draw_apart(domain: Domain, largest: Fill, others: Fill) -> list[Array]:
    """One fill for the first of the largest arguments, and another for the rest, inits included."""
    sizes = list(map(math.prod, domain.sizing.shapes))
    return domain.draw(
        [largest if n == sizes.index(max(sizes)) else others for n in range(len(sizes))]
    )


def _shuffled(probe: Probe, rng: np.random.Generator) -> Probe:
    """A program that accepts few inputs may well accept the given ones in another order."""
    arguments = [rng.permutation(x.reshape(-1)).reshape(x.shape) for x in probe.arguments]
    return Probe(SHUFFLED, f"{probe.label}, shuffled", arguments)


def probes(
    domain: Domain,
    landmarks: Sequence[int],
    thresholds: Sequence[float],
    bands: tuple[Sequence[float], Sequence[float]],
    given: Probe | None,
    *,
    has_junk: bool,
) -> Iterator[Probe]:
    """Without end, but from some point on all are extras."""
    junk = OTHER_JUNK if has_junk else ()
    yield from (_probe(domain, recipe) for recipe in _CORE)
    novel, shared = bands
    yield from _in_bands(domain, novel[:_PLANNED_BANDS])
    if given:
        yield from (_shuffled(given, domain.rng) for _ in range(4))
    for sizing in domain.other_sizings():
        shapes = ", ".join("x".join(map(str, shape)) or "scalar" for shape in sizing.shapes)
        for _, label, fill in (_WHOLE, _POSITIVE, _SATURATED[0]):
            arguments = domain.draw([fill] * len(domain.types), sizing)
            yield Probe(SIZES, f"{label} of shapes {shapes}", arguments)
    common = list(_COMMON)
    if thresholds:
        common.append(_Recipe(SPECIAL, "the programs' own constants", choice([*thresholds, 1])))
    yield from (_probe(domain, recipe) for recipe in (*common, *_ENDS))
    # A product stays in range even if such an init goes into thousands of partials.
    yield Probe(
        EXACT, "ones, and inits just above", _draw_apart(domain, constant(1), data.past_one)
    )
    places = _places(domain, landmarks)
    first, rest = places[:_FIRST_POSITIONS], places[_FIRST_POSITIONS:_PLANNED_POSITIONS]
    yield from (_marked(domain, mark, place) for place in first for mark in _DECISIVE)
    for byte, (_, label, fill) in itertools.product(junk, (_WHOLE, *_SATURATED)):
        yield Probe(JUNK, label, domain.draw([fill] * len(domain.types)), byte)
    yield from (_marked(domain, mark, place) for place in first[:4] for mark in _SUBTLE)
    mixtures = _mixtures(domain, [_NORMAL, _POSITIVE, *_CORE, *common], junk)
    for probe in itertools.islice(mixtures, 16 if len(domain.types) > 1 else 0):
        yield Probe(probe.stage, probe.label, probe.arguments, probe.junk)
    yield from (_marked(domain, mark, place) for place in rest for mark in _DECISIVE)
    yield from _in_bands(domain, novel[_PLANNED_BANDS:])
    yield from (replace(probe, is_extra=True) for probe in _in_bands(domain, shared))
    unplanned = itertools.product(places[_PLANNED_POSITIONS:], _DECISIVE)
    for place, mark in itertools.chain(unplanned, itertools.product(places[4:], _SUBTLE)):
        yield _marked(domain, mark, place, is_extra=True)
        yield next(mixtures)
    yield from mixtures


def _probe(domain: Domain, recipe: _Recipe) -> Probe:
    return Probe(recipe.stage, recipe.label, domain.draw([recipe.fill] * len(domain.types)))


def _places(domain: Domain, landmarks: Sequence[int]) -> list[_Place]:
    """Longer axes get more of them. A short axis gets all of its positions."""
    axes = {
        (extent, shape[:n].count(extent))
        for shape in domain.sizing.shapes
        for n, extent in enumerate(shape)
        if extent > 1
    }
    ranked: list[tuple[float, _Place]] = []
    for extent, occurrence in sorted(axes):
        named = [position for n in landmarks for position in (n, n - 1)]
        filler = range(extent) if extent <= 32 else [extent // 2, extent // 2 - 1, 1]
        candidates = dict.fromkeys([extent - 1, 0, *named, *filler])
        positions = [position for position in candidates if position < extent]
        ranked += [
            (n / extent, _Place(extent, occurrence, at)) for n, at in enumerate(positions, 1)
        ]
    return [place for _, place in sorted(ranked)[:_MAX_POSITIONS]]


def _marked(domain: Domain, mark: _Mark, place: _Place, *, is_extra: bool = False) -> Probe:
    def fill(rng: np.random.Generator, shape: Dims, type_: ScalarType) -> Array:
        array = mark.background(rng, shape, type_)
        for axis in [n for n, size in enumerate(shape) if size == place.extent][place.occurrence :]:
            line = np.moveaxis(array, axis, 0)
            last = max(place.position, len(mark.levels) - 1)
            for at, level in enumerate(mark.levels, last + 1 - len(mark.levels)):
                line[0 if mark.fills_prefix else at : at + 1] = data.scalar(level, type_)
            break
        return array

    label = f"{mark.label} at position {place.position} of {place.extent}"
    return Probe(LONE, label, domain.draw([fill] * len(domain.types)), is_extra=is_extra)


def _mixtures(domain: Domain, recipes: Sequence[_Recipe], junk: Sequence[int]) -> Iterator[Probe]:
    """Each argument takes one of two fills, so that a special one can meet a plain one."""
    rng = domain.rng
    plain = [_WHOLE, _POSITIVE, _ZERO, _Recipe(EXACT, "ones", constant(1))]
    sparse = [
        _Recipe(LONE, f"a scattering of {level}", sprinkled(constant(background), level, power))
        for background, level in ((0, BIG), (0, -BIG), (BIG, 0), (-math.inf, 1))
        for power in (0, 0.5)
    ]
    special = [*recipes, *sparse, *_SATURATED, *_SATURATED]
    sizings = [sizing for sizing in domain.other_sizings() if sizing.elements < 4096]
    while True:
        partners = plain if rng.random() < 0.7 else special
        pair = special[rng.integers(len(special))], partners[rng.integers(len(partners))]
        fills = [pair[int(rng.random() < 0.4)].fill for _ in domain.types]
        sizing = sizings[rng.integers(len(sizings))] if sizings and rng.random() < 0.5 else None
        byte = int(rng.choice(junk)) if junk and rng.random() < 0.1 else DEFAULT_JUNK
        label = f"{pair[0].label} mixed with {pair[1].label}"
        yield Probe(MIXED, label, domain.draw(fills, sizing), byte, is_extra=True)
