"""The languages of einops. It reads them itself, on stand-ins that record what it does."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from splitred.builders.labels import Labels, Shape
from splitred.errors import BadArgument
from splitred.forking import NO_FORK


@dataclass(frozen=True)
class Dynamic:
    """`factor` times the product of some of the input's dynamic extents."""

    axes: frozenset[int]
    factor: Fraction = Fraction(1)

    def __mul__(self, other: Length) -> Dynamic:
        if isinstance(other, Dynamic):
            return Dynamic(self.axes | other.axes, self.factor * other.factor)
        return Dynamic(self.axes, self.factor * other)

    __rmul__ = __mul__

    def __floordiv__(self, divisor: int) -> Dynamic:
        return Dynamic(self.axes, self.factor / divisor)


Length = int | Dynamic


@dataclass(frozen=True)
class Recipe:
    """Reshape to `split`; reduce all axes but those `kept`, in that order; reshape to `result`."""

    split: tuple[Length, ...]
    kept: Labels
    result: tuple[Length, ...]


@dataclass(frozen=True)
class _StandIn:
    """An array that has only a shape, and is its own namespace of the array API."""

    shape: tuple[Length, ...]
    split: tuple[Length, ...]
    axes: Labels
    is_split: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array_namespace__(self) -> type[_StandIn]:
        return _StandIn

    def reshape(self, shape: Sequence[Length]) -> _StandIn:
        # With nothing before it, the last reshape is taken for the first, to the same effect.
        if self.is_split:
            return replace(self, shape=tuple(shape))
        return _StandIn(tuple(shape), tuple(shape), tuple(range(len(shape))), True)

    def permute_dims(self, order: Sequence[int]) -> _StandIn:
        axes = tuple(self.axes[n] for n in order)
        return _StandIn(tuple(self.shape[n] for n in order), self.split, axes, True)

    def reduce(self, axes: Sequence[int]) -> _StandIn:
        return self.permute_dims([n for n in range(self.ndim) if n not in axes])


def lengths_of(shape: Shape) -> tuple[Length, ...]:
    return tuple(Dynamic(frozenset([n])) if size is None else size for n, size in enumerate(shape))


def read_reduction(pattern: str, shape: Shape, axis_lengths: Mapping[str, Any]) -> Recipe:
    with NO_FORK:
        from einops import EinopsError, array_api

    _require_arrow(pattern)
    given = {name: _as_length(name, length) for name, length in axis_lengths.items()}
    start: Any = _StandIn(lengths_of(shape), lengths_of(shape), tuple(range(len(shape))))
    reduction: Any = _StandIn.reduce
    try:
        end = array_api.reduce(start, pattern, reduction, **given)
    except EinopsError as error:
        raise BadArgument(str(error).rpartition("\n")[2].strip()) from None
    except ZeroDivisionError:
        raise BadArgument("cannot infer a length beside one of 0") from None
    except (TypeError, ValueError, NotImplementedError) as error:
        raise BadArgument(f"einops cannot apply this: {error}") from None
    return Recipe(end.split, end.axes, end.shape)


class _Interceptor(np.ndarray[Any, Any]):
    """Makes `np.einsum` return its pattern."""

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return args[0]


def in_letters(pattern: str) -> str:
    """NumPy's pattern for one of `einops.einsum`."""
    with NO_FORK:
        import einops

    _require_arrow(pattern)
    try:
        return str(einops.einsum(_Interceptor(()), pattern))
    except (RuntimeError, ValueError) as error:
        raise BadArgument(str(error)) from None


def _require_arrow(pattern: str) -> None:
    if not isinstance(pattern, str) or pattern.count("->") != 1:
        raise BadArgument("the pattern should be text with one '->'")


def _as_length(name: str, length: Any) -> int:
    if not isinstance(length, int | np.integer) or length < 0:
        raise BadArgument(f"the length of {name} should be a whole number, not {length!r}")
    return operator.index(length)
