"""Expression trees over dimensions, symbols and integers.

A sum of n terms is a tree n levels deep, so nothing here walks a tree by recursion.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, SupportsIndex, TypeVar

from splitred.errors import BadArgument, InvalidProgram
from splitred.forking import cached_property
from splitred.limits import MAX_NESTING

MAX_CONSTANT = 2**63 - 1  # in magnitude: MLIR cannot read -2**63 back
MAX_NODES = 4096  # a shared subtree counts each time it occurs, as it does in the text

T = TypeVar("T")


class Kind(Enum):
    """A binary operator. The value is its spelling in MLIR."""

    ADD = "+"
    MUL = "*"
    MOD = "mod"
    FLOORDIV = "floordiv"
    CEILDIV = "ceildiv"


class Expr:
    """An immutable affine or semi-affine expression. Equal trees compare and hash alike.

    The operators simplify as MLIR's do, and `str` gives MLIR's text. Division rounds as Python's.
    """

    size = 1  # nodes in the tree
    nesting = 0  # operators around the deepest leaf; a chain `a + b + c` counts as one
    has_dims = False
    is_pure_affine = True  # every product has a constant factor, and every divisor is constant
    known_divisor = 1  # the largest integer known to divide every value; 0 for zero itself

    def __add__(self, other: Expr | int) -> Expr:
        return construction.add(self, as_expr(other))

    def __radd__(self, other: int) -> Expr:
        return as_expr(other) + self

    def __sub__(self, other: Expr | int) -> Expr:
        return self + -as_expr(other)

    def __rsub__(self, other: int) -> Expr:
        return as_expr(other) - self

    def __mul__(self, other: Expr | int) -> Expr:
        return construction.multiply(self, as_expr(other))

    def __rmul__(self, other: int) -> Expr:
        return as_expr(other) * self

    def __neg__(self) -> Expr:
        return self * -1

    def __floordiv__(self, other: Expr | int) -> Expr:
        return construction.floordiv(self, as_expr(other))

    def __rfloordiv__(self, other: int) -> Expr:
        return as_expr(other) // self

    def __mod__(self, other: Expr | int) -> Expr:
        return construction.modulo(self, as_expr(other))

    def __rmod__(self, other: int) -> Expr:
        return as_expr(other) % self

    def ceildiv(self, other: Expr | int) -> Expr:
        """The quotient, rounded up."""
        return construction.ceildiv(self, as_expr(other))

    def __str__(self) -> str:
        return printing.format_expr(self)

    def __repr__(self) -> str:
        return str(self)

    @cached_property
    def used_dims(self) -> frozenset[int]:
        """The positions of the dimensions that occur, even if they would cancel."""
        return frozenset(node.position for node in postorder(self) if isinstance(node, Dim))

    @cached_property
    def used_symbols(self) -> frozenset[int]:
        """The positions of the symbols that occur, even if they would cancel."""
        return frozenset(node.position for node in postorder(self) if isinstance(node, Symbol))

    def is_multiple_of(self, factor: int) -> bool:
        """Whether `factor` is known to divide every value."""
        return self.known_divisor % factor == 0 if factor else self.known_divisor == 0

    def evaluate(self, dims: Sequence[Any] | Mapping[int, Any], symbols: Sequence[Any] = ()) -> Any:
        """The value at a point. Coordinates are integers, or signed arrays that broadcast."""

        def look_up(leaf: Expr) -> Any:
            if isinstance(leaf, Const):
                return leaf.value
            assert isinstance(leaf, Dim | Symbol)
            try:
                return (dims if isinstance(leaf, Dim) else symbols)[leaf.position]
            except LookupError:
                raise BadArgument(f"no value was given for {leaf}") from None

        return fold(self, look_up, _apply)

    def substitute(
        self, dims: Sequence[Expr | int] = (), symbols: Sequence[Expr | int] = ()
    ) -> Expr:
        """Replace `d<i>` by `dims[i]` and `s<i>` by `symbols[i]`, all at once. Later ones stay."""

        def look_up(leaf: Expr) -> Expr:
            if isinstance(leaf, Dim | Symbol):
                values = dims if isinstance(leaf, Dim) else symbols
                if leaf.position < len(values):
                    return as_expr(values[leaf.position])
            return leaf

        return fold(self, look_up, _rebuild)

    def replace(self, mapping: Mapping[Any, Expr | int]) -> Expr:
        """Replace whole subtrees. The outermost match wins, and replacements are not searched."""
        return fold(self, lambda node: as_expr(mapping.get(node, node)), _rebuild, opaque=mapping)


@dataclass(frozen=True, repr=False)
class Const(Expr):
    """An integer."""

    value: int

    def __post_init__(self) -> None:
        value = as_integer(self.value, "an affine constant")
        _require_int64(value)
        vars(self).update(value=value, known_divisor=abs(value))


@dataclass(frozen=True, repr=False)
class _Variable(Expr):
    position: int

    def __post_init__(self) -> None:
        position = as_integer(self.position, "a position")
        if position < 0:
            raise InvalidProgram(f"dimensions and symbols count from 0, not from {position}")
        vars(self).update(position=position)


class Dim(_Variable):
    """`d<position>`: a loop index."""

    has_dims = True


class Symbol(_Variable):
    """`s<position>`: a value that is fixed while the loops run."""


@dataclass(frozen=True, repr=False, eq=False)
class Binary(Expr):
    """`left <kind> right`, checked but not simplified. Prefer the operators, which simplify."""

    kind: Kind
    left: Expr
    right: Expr

    _hash = 0

    def __post_init__(self) -> None:
        kind, left, right = self.kind, self.left, self.right
        require_affine(kind, left, right)
        extends_sum = kind is Kind.ADD and isinstance(left, Binary) and left.kind is Kind.ADD
        is_affine_step = (
            kind is Kind.ADD
            or isinstance(right, Const)
            or (kind is Kind.MUL and isinstance(left, Const))
        )
        vars(self).update(
            size=left.size + right.size + 1,
            nesting=max(left.nesting + (not extends_sum), right.nesting + 1),
            has_dims=left.has_dims or right.has_dims,
            is_pure_affine=is_affine_step and left.is_pure_affine and right.is_pure_affine,
            known_divisor=_known_divisor(kind, left, right),
            _hash=hash((kind, left, right)),
        )
        if self.nesting > MAX_NESTING:
            raise InvalidProgram(f"an affine expression may nest at most {MAX_NESTING} deep")
        if self.size > MAX_NODES:
            raise InvalidProgram(
                f"an affine expression may have at most {MAX_NODES} operators and operands"
            )
        _require_int64(self.known_divisor)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Binary) or self._hash != other._hash:
            return False
        return self is other or self._postfix() == other._postfix()

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, because pickle recurses; rebuilt, because hashes differ between processes.
        return _from_postfix, (self._postfix(),)

    def _postfix(self) -> list[Expr | Kind]:
        return [node.kind if isinstance(node, Binary) else node for node in postorder(self)]


def as_expr(value: Expr | int) -> Expr:
    """An expression as it is, or an integer as a constant."""
    return value if isinstance(value, Expr) else Const(value)


def as_integer(value: object, what: str) -> int:
    """A Python or NumPy integer as an `int`. `what` names the value in the error."""
    if type(value) is int:
        return value
    if isinstance(value, SupportsIndex) and not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:  # arrays have `__index__`, and most refuse it
            pass
    raise BadArgument(f"{what} must be an integer, not {type(value).__name__}")


def require_affine(kind: Kind, left: Expr, right: Expr) -> None:
    """Refuse operands that `kind` does not take."""
    if kind is Kind.ADD:
        return
    if kind is Kind.MUL:
        if left.has_dims and right.has_dims:
            raise InvalidProgram(
                f"the product of {left} and {right} is not affine: both contain dimensions"
            )
    elif right.has_dims:
        raise InvalidProgram(f"{kind.value} by {right} is not affine: it contains a dimension")
    elif isinstance(right, Const) and right.value < 1:
        raise InvalidProgram(f"the divisor of {kind.value} must be at least 1, not {right}")


def postorder(expr: Expr, opaque: Container[Expr] = ()) -> list[Expr]:
    """Every node, operands first and left to right. Nodes in `opaque` are not entered."""
    nodes, pending = [], [expr]
    while pending:
        node = pending.pop()
        nodes.append(node)
        if isinstance(node, Binary) and node not in opaque:
            pending += node.left, node.right
    return nodes[::-1]


def fold(
    expr: Expr,
    leaf: Callable[[Expr], T],
    combine: Callable[[Binary, T, T], T],
    opaque: Container[Expr] = (),
) -> T:
    """Compute a value bottom-up. Nodes in `opaque` count as leaves."""
    values: list[T] = []
    for node in postorder(expr, opaque):
        if isinstance(node, Binary) and node not in opaque:
            right = values.pop()
            values[-1] = combine(node, values[-1], right)
        else:
            values.append(leaf(node))
    return values[0]


_ARITHMETIC: dict[Kind, Callable[[Any, Any], Any]] = {
    Kind.ADD: operator.add,
    Kind.MUL: operator.mul,
    Kind.MOD: operator.mod,
    Kind.FLOORDIV: operator.floordiv,
    Kind.CEILDIV: lambda x, y: -(-x // y),
}


def _apply(node: Binary, left: Any, right: Any) -> Any:
    if not isinstance(node.right, Const) and node.kind not in (Kind.ADD, Kind.MUL):
        too_small = right < 1
        if too_small if isinstance(too_small, bool) else too_small.any():
            raise BadArgument(f"the divisor in {node} must be at least 1, not {right}")
    return _ARITHMETIC[node.kind](left, right)


def _rebuild(node: Binary, left: Expr, right: Expr) -> Expr:
    unchanged = left is node.left and right is node.right
    return node if unchanged else construction.build(node.kind, left, right)


def _known_divisor(kind: Kind, left: Expr, right: Expr) -> int:
    if kind is Kind.MUL:
        return left.known_divisor * right.known_divisor
    if kind is Kind.ADD or kind is Kind.MOD:
        return math.gcd(left.known_divisor, right.known_divisor)
    is_exact = isinstance(right, Const) and left.is_multiple_of(right.value)
    return left.known_divisor // right.known_divisor if is_exact else 1


def _require_int64(value: int) -> None:
    if abs(value) > MAX_CONSTANT:
        bits = abs(value).bit_length() + 1
        raise InvalidProgram(f"an affine constant must fit in 64 bits; this one needs {bits}")


def _from_postfix(items: Iterable[Expr | Kind]) -> Expr:
    stack: list[Expr] = []
    for item in items:
        if isinstance(item, Kind):
            right = stack.pop()
            stack[-1] = Binary(item, stack[-1], right)
        else:
            stack.append(item)
    return stack[0]


# Last, because both modules match on the classes above, whose methods call them in turn.
from splitred.affine import construction, printing  # noqa: E402
