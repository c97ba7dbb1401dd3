"""Affine maps: functions from loop indices to the indices of a tensor."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from splitred.affine.expr import Dim, Expr, Symbol, as_expr, as_integer
from splitred.affine.flatten import simplify
from splitred.errors import BadArgument, InvalidProgram
from splitred.forking import cached_property

MAX_INPUTS = 1 << 16  # dimensions of one map, and likewise symbols


@dataclass(frozen=True, repr=False)
class AffineMap:
    """An immutable function from dimensions and symbols to a tuple of integers.

    `str` gives MLIR's text, without the `affine_map<>` around it. Two maps are equal if they are
    built alike; `simplify` brings most maps with equal values to the same form.

    >>> m = AffineMap.from_callable(lambda i, k: (i, 2 * i + k))
    >>> print(m)
    (d0, d1) -> (d0, d0 * 2 + d1)
    >>> m.evaluate((3, 1))
    (3, 7)
    """

    num_dims: int
    num_symbols: int
    results: tuple[Expr, ...]

    def __post_init__(self) -> None:
        vars(self).update(
            num_dims=_as_count(self.num_dims, "dimensions"),
            num_symbols=_as_count(self.num_symbols, "symbols"),
            results=tuple(map(as_expr, _as_tuple(self.results, "results"))),
        )
        for result in self.results:
            if (last := max(result.used_dims, default=-1)) >= self.num_dims:
                raise InvalidProgram(f"the map {self} uses d{last}, which it does not declare")
            if (last := max(result.used_symbols, default=-1)) >= self.num_symbols:
                raise InvalidProgram(f"the map {self} uses s{last}, which it does not declare")

    @staticmethod
    def of(num_dims: int, *results: Expr | int) -> AffineMap:
        """The map with these results and no symbols."""
        return AffineMap(num_dims, 0, tuple(map(as_expr, results)))

    @staticmethod
    def identity(num_dims: int) -> AffineMap:
        """`(d0, d1, ...) -> (d0, d1, ...)`."""
        return AffineMap.of(num_dims, *_dims(num_dims))

    @staticmethod
    def from_callable(function: Callable[..., Any], num_dims: int | None = None) -> AffineMap:
        """The map that a Python function computes, such as `lambda i, j: (j, i // 2)`.

        The function is called once, with an expression for each dimension, and returns one result
        or a tuple of them. `num_dims` defaults to its number of parameters without a default.
        """
        dims = _dims(_count_parameters(function) if num_dims is None else num_dims)
        try:
            results = function(*dims)
        except TypeError as error:
            raise BadArgument(
                f"the function is not an affine map of {len(dims)} dimensions: {error}"
            ) from error
        return AffineMap.of(len(dims), *results if isinstance(results, tuple | list) else [results])

    def __str__(self) -> str:
        dims = ", ".join(f"d{i}" for i in range(self.num_dims))
        symbols = ", ".join(f"s{i}" for i in range(self.num_symbols))
        results = ", ".join(map(str, self.results))
        return f"({dims})[{symbols}] -> ({results})" if symbols else f"({dims}) -> ({results})"

    def __repr__(self) -> str:
        return f"affine_map({str(self)!r})"

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the cached hash, which differs between processes.
        return AffineMap, (self.num_dims, self.num_symbols, self.results)

    @cached_property
    def _hash(self) -> int:
        return hash((self.num_dims, self.num_symbols, self.results))

    @property
    def num_inputs(self) -> int:
        return self.num_dims + self.num_symbols

    @cached_property
    def used_dims(self) -> frozenset[int]:
        """The positions of the dimensions that occur in a result."""
        return frozenset().union(*(result.used_dims for result in self.results))

    @cached_property
    def is_identity(self) -> bool:
        """Whether the results are the dimensions, in order. Declared symbols do not matter."""
        return self.results == _dims(self.num_dims)

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> tuple[Any, ...]:
        """The results at a point, given as integers or as NumPy arrays of signed integers.

        Division rounds as in Python. A divisor below 1 is a `BadArgument`.
        """
        dims = [_as_coordinate(x) for x in _exactly(self.num_dims, dims, "dimensions")]
        symbols = [_as_coordinate(x) for x in _exactly(self.num_symbols, symbols, "symbols")]
        return tuple(result.evaluate(dims, symbols) for result in self.results)

    def simplify(self) -> AffineMap:
        """The same function, with like terms collected and common factors cancelled."""
        return AffineMap(self.num_dims, self.num_symbols, tuple(map(simplify, self.results)))

    def compose(self, other: AffineMap) -> AffineMap:
        """The map `x -> self(other(x))`. Its symbols are those of `self`, then those of `other`."""
        require_map(other)
        if len(other.results) != self.num_dims:
            raise BadArgument(
                f"cannot compose: {self} takes {self.num_dims} dimensions, "
                f"but {other} has {len(other.results)} results"
            )
        return self.substitute(
            _shift_symbols(other, self.num_symbols),
            num_dims=other.num_dims,
            num_symbols=self.num_symbols + other.num_symbols,
        )

    def concat(self, *others: AffineMap) -> AffineMap:
        """The results of all the maps in turn. They share dimensions; each keeps its symbols."""
        results, num_dims, num_symbols = list(self.results), self.num_dims, self.num_symbols
        for other in others:
            require_map(other)
            results += _shift_symbols(other, num_symbols)
            num_dims = max(num_dims, other.num_dims)
            num_symbols += other.num_symbols
        return AffineMap(num_dims, num_symbols, tuple(results))

    def substitute(
        self,
        dims: Sequence[Expr | int],
        symbols: Sequence[Expr | int] = (),
        *,
        num_dims: int,
        num_symbols: int = 0,
    ) -> AffineMap:
        """Replace `d<i>` by `dims[i]` and `s<i>` by `symbols[i]`, all at once. Later ones stay.

        `num_dims` and `num_symbols` are those of the new map.
        """
        dims, symbols = _as_tuple(dims, "dimensions"), _as_tuple(symbols, "symbols")
        results = tuple(result.substitute(dims, symbols) for result in self.results)
        return AffineMap(num_dims, num_symbols, results)

    def shift_dims(self, shift: int, offset: int = 0) -> AffineMap:
        """Insert `shift` unused dimensions before `d<offset>`, and renumber those from there on."""
        shift = as_bounded(shift, "shift", MAX_INPUTS)
        offset = as_bounded(offset, "offset", self.num_dims)
        dims = _dims(self.num_dims + shift)
        kept = dims[:offset] + dims[offset + shift :]
        return self.substitute(kept, num_dims=len(dims), num_symbols=self.num_symbols)

    def compress_dims(self, dropped: Iterable[int] | None = None) -> AffineMap:
        """Remove the dimensions `dropped`, by default the unused ones, and renumber the others.

        A removed dimension that is in use becomes 0.
        """
        if dropped is None:
            dropped = set(range(self.num_dims)) - self.used_dims
        positions = _as_tuple(dropped, "dimensions to drop")
        removed = {as_bounded(dim, "a dimension to drop", self.num_dims - 1) for dim in positions}
        kept = _dims(self.num_dims - len(removed))
        renumbered = iter(kept)
        dims: list[Expr | int] = [
            0 if dim in removed else next(renumbered) for dim in range(self.num_dims)
        ]
        return self.substitute(dims, num_dims=len(kept), num_symbols=self.num_symbols)

    def fold_constants(
        self, dims: Sequence[int | None], symbols: Sequence[int | None] = ()
    ) -> AffineMap:
        """Fix the inputs whose value is known; `None` marks the others. No input is renumbered.

        A result that depends on known inputs alone becomes a constant. A divisor below 1 is a
        `BadArgument`.
        """
        dims = _exactly(self.num_dims, dims, "dimensions")
        symbols = _exactly(self.num_symbols, symbols, "symbols")
        try:
            return self.substitute(
                [Dim(i) if value is None else value for i, value in enumerate(dims)],
                [Symbol(i) if value is None else value for i, value in enumerate(symbols)],
                num_dims=self.num_dims,
                num_symbols=self.num_symbols,
            )
        except InvalidProgram as error:
            raise BadArgument(f"cannot fold {self}: {error.message}") from None


def compress_unused_dims(maps: Sequence[AffineMap]) -> tuple[AffineMap, ...]:
    """Remove the dimensions that none of `maps` uses, so that they keep a common numbering."""
    if len({m.num_dims for m in maps}) > 1:
        counts = [m.num_dims for m in maps]
        raise BadArgument(f"the maps must have equally many dimensions, not {counts}")
    used = frozenset[int]().union(*(m.used_dims for m in maps))
    return tuple(m.compress_dims(set(range(m.num_dims)) - used) for m in maps)


def require_map(value: object) -> None:
    if not isinstance(value, AffineMap):
        raise BadArgument(f"expected an affine map, not {type(value).__name__}")


def as_bounded(value: object, what: str, highest: int) -> int:
    """`value` as an integer from 0 to `highest`. `what` names it in the error."""
    number = as_integer(value, what)
    if not 0 <= number <= highest:
        allowed = f"from 0 to {highest}" if highest >= 0 else "one of the map's, which has none"
        raise BadArgument(f"{what} must be {allowed}, not {number}")
    return number


def _as_count(value: object, what: str) -> int:
    count = as_integer(value, f"the number of {what}")
    if not 0 <= count <= MAX_INPUTS:
        raise InvalidProgram(f"a map has from 0 to {MAX_INPUTS} {what}, not {count}")
    return count


def _as_tuple(values: Iterable[Any], what: str) -> tuple[Any, ...]:
    try:
        return tuple(values)
    except TypeError:
        raise BadArgument(f"the {what} must be a sequence, not {type(values).__name__}") from None


def _exactly(count: int, values: Iterable[Any], what: str) -> tuple[Any, ...]:
    given = _as_tuple(values, what)
    if len(given) != count:
        raise BadArgument(
            f"wrong number of {what}: the map has {count}, but got values for {len(given)}"
        )
    return given


def _as_coordinate(value: Any) -> Any:
    """An array of signed integers as it is; a scalar as an `int`, which cannot wrap."""
    if not getattr(value, "ndim", 0):
        return as_integer(value, "a coordinate")
    if getattr(value.dtype, "kind", None) != "i":
        raise BadArgument(f"an array of coordinates must hold signed integers, not {value.dtype}")
    return value


def _dims(count: int) -> tuple[Dim, ...]:
    return tuple(map(Dim, range(_as_count(count, "dimensions"))))


def _shift_symbols(m: AffineMap, shift: int) -> list[Expr]:
    symbols = [Symbol(shift + i) for i in range(m.num_symbols)]
    return [result.substitute((), symbols) for result in m.results]


def _count_parameters(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise BadArgument(f"expected a Python function, not {type(function).__name__}") from None
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        raise BadArgument("a function with *args does not show how many dimensions it takes")
    return sum(p.kind < p.VAR_POSITIONAL and p.default is p.empty for p in parameters)
