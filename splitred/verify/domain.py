"""The arguments that a program accepts: consistent shapes, indices in range, nonzero divisors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from splitred.errors import BadArgument, Error, Trap, Unsupported
from splitred.ir import Array, Program
from splitred.ir.arithmetic import integer_range
from splitred.reference import run_many
from splitred.reference.work import Meter
from splitred.verify import data
from splitred.verify.data import Fill
from splitred.verify.extents import Extents, Sizing
from splitred.verify.facts import Facts

Span = tuple[int, int]  # inclusive
MAX_ELEMENTS = 1 << 28  # in all arguments together
MAX_DYNAMIC_ELEMENTS = 1 << 21  # beyond what they have when every dynamic extent is short
_LONG = 29
_FALLBACK_SIZES = (48, 64, 240, 8, 4, 2, 1)  # for programs that reshape or slice a dynamic axis
_SAFE_SPANS = ((1, 1), (0, 0), (2, 2))
_FLOAT_FILLS = (data.normal, data.positive, data.small, data.negative)


def random_arguments(program: Program, *, seed: int = 0) -> list[Array]:
    """Seeded random arguments on which the program runs: normal floats and small integers."""
    domain = Domain(Facts(program), generator(seed))
    if domain.failure:
        raise BadArgument(f"found no arguments that the program accepts: {domain.failure}")
    return domain.example


def generator(seed: int) -> np.random.Generator:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise BadArgument(f"the seed should be a whole number from 0 up, not {seed!r}")
    return np.random.default_rng(seed)


class Domain:
    """Found by trial. `failure` is the first trap, if no arguments were found without one.

    `lengths` are the chunk sizes that a dynamic reduction should be long enough to fill twice.
    """

    def __init__(
        self,
        facts: Facts,
        rng: np.random.Generator,
        lengths: Iterable[int] = (),
        meter: Meter | None = None,
    ) -> None:
        self.facts, self.rng, self.meter = facts, rng, meter
        self.types = [arg.type.element for arg in facts.body.args]
        self.extents = Extents(facts)
        self.spans: dict[int, Span] = {}  # of the integer arguments that cannot take every value
        self.failure: Trap | None = None
        self.lengths = sorted({n for n in lengths if n < MAX_DYNAMIC_ELEMENTS // 2})
        self.long = max([_LONG, *(2 * n + 3 for n in self.lengths)])
        self.sizing = self._stretched(self.extents.reduced, self.long)
        if self.sizing.elements > MAX_ELEMENTS:
            raise Unsupported(
                f"the arguments have {self.sizing.elements:,} elements,"
                f" above the limit of {MAX_ELEMENTS:,} for generated data"
            )
        self._floats = data.normal
        self.example = self._draw_plain()
        if self.extents.free or facts.checked_arguments:
            self._search()

    def draw(self, fills: Sequence[Fill], sizing: Sizing | None = None) -> list[Array]:
        """One fill for each argument. Those that cannot take every value ignore theirs."""
        sizing = sizing or self.sizing
        arrays = []
        for n, (fill, shape, type_) in enumerate(zip(fills, sizing.shapes, self.types)):
            if n in sizing.scalars:
                fill = data.constant(sizing.scalars[n])
            elif n in self.spans:
                low, high = self.spans[n]
                if sizing is not self.sizing:  # an index into an axis that may be shorter now
                    high = max(low, min([high, *(size - 1 for size in self._resized(sizing))]))
                fill = data.between(low, high)
            arrays.append(fill(self.rng, shape, type_))
        return arrays

    def restrict(self, positions: Iterable[int], span: Span) -> None:
        self.spans.update(dict.fromkeys(positions, span))
        self.example = self._draw_plain()

    def is_free(self, position: int) -> bool:
        return position not in self.spans and position not in self.sizing.scalars

    def other_sizings(self) -> list[Sizing]:
        """Each dynamic extent at 0, 1, primes, and either side of `lengths`; smallest first."""
        near = [n + step for n in self.lengths[-4:] for step in (-1, 0, 1, n)]
        sizes = dict.fromkeys([0, 1, 2, 3, 7, 12, 13, 64, 97, *near, self.long])
        groups = [[symbol] for symbol in self.extents.free[:8]] + [list(self.extents.free)]
        sizings = [self._stretched(group, size) for size in sizes for group in groups]
        unique = {(s.shapes, *s.scalars.values()): s for s in sizings if s != self.sizing}
        return sorted(unique.values(), key=lambda sizing: sizing.elements)

    def _resized(self, sizing: Sizing) -> Iterator[int]:
        pairs = zip(itertools.chain(*sizing.shapes), itertools.chain(*self.sizing.shapes))
        return (new for new, old in pairs if new < old)

    def _stretched(self, symbols: Iterable[object], size: int) -> Sizing:
        """Those extents at `size`, or as near to it as memory allows."""
        allowed = self.extents.sizing({}).elements + MAX_DYNAMIC_ELEMENTS
        while (sizing := self.extents.sizing(dict.fromkeys(symbols, size))).elements > allowed:
            size //= 2
        return sizing

    def _draw_plain(self, special: Mapping[int, Fill] | None = None) -> list[Array]:
        fills = [data.whole if type_.is_integer else self._floats for type_ in self.types]
        return self.draw([(special or {}).get(n, fill) for n, fill in enumerate(fills)])

    def _trap(self, arguments: Sequence[Array]) -> Trap | None:
        (outcome,) = run_many(self.facts.program, [arguments], meter=self.meter)
        if isinstance(outcome, Error) and not isinstance(outcome, Trap):
            raise outcome
        return outcome if isinstance(outcome, Trap) else None

    def _search(self) -> None:
        checked = sorted(self.facts.checked_arguments)
        integers = [n for n in checked if self.types[n].is_integer and self.is_free(n)]
        floats = _FLOAT_FILLS[: None if any(not self.types[n].is_integer for n in checked) else 1]
        sizes = _FALLBACK_SIZES if self.extents.free else ()
        sizings = [self.sizing, *(self._stretched(self.extents.free, size) for size in sizes)]
        mixtures = itertools.islice(itertools.product(_SAFE_SPANS, repeat=len(integers)), 27)
        alike = [(span,) * len(integers) for span in _SAFE_SPANS]
        first: Trap | None = None
        for spans in dict.fromkeys([*alike, *mixtures]):
            for self.sizing, self._floats in itertools.product(sizings, floats):
                self.spans = dict(zip(integers, spans))
                self.example = self._draw_plain()
                if (trap := self._trap(self.example)) is None:
                    for position in integers:
                        self._loosen(position)
                    return
                first = first or trap
        self.failure, self.sizing = first, sizings[0]

    def _loosen(self, position: int) -> None:
        """Find how far from its one safe value an integer argument can go."""
        safe = self.spans.pop(position)[0]
        type_ = self.types[position]

        def accepts(fill: Fill) -> bool:
            return self._trap(self._draw_plain({position: fill})) is None

        def accepts_all(value: int) -> bool:
            return accepts(data.constant(value))

        least, most = (0, 1) if type_.bits == 1 else integer_range(type_)
        if position in self.facts.sizing_arguments:
            least, most = 0, min(most, self.long)
        elif all(map(accepts_all, (0, -1, least, most))):
            self.example = self._draw_plain() if accepts(data.whole) else self.example
            return
        low = _furthest(accepts_all, safe, max(least, -9))
        high = _furthest(accepts_all, safe, most)
        self.spans[position] = low, high if high < MAX_DYNAMIC_ELEMENTS else 9
        if self._trap(arguments := self._draw_plain()) is None:
            self.example = arguments
        else:
            self.spans[position] = safe, safe


def _furthest(accepts: Callable[[int], bool], start: int, limit: int) -> int:
    """The last accepted value on the way from `start` to `limit`, in strides that double."""
    sign, stride, is_growing = (1 if limit > start else -1), 1, True
    while stride and start != limit:
        candidate = start + sign * min(stride, abs(limit - start))
        is_accepted = accepts(candidate)
        start, is_growing = candidate if is_accepted else start, is_growing and is_accepted
        stride = stride * (2 if stride < 4 else 16) if is_growing else stride // 2
    return start
