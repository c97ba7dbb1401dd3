"""The type rules of scalar ops, each with the syntax that MLIR pairs it with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from splitred.ir.types import I1, ScalarType, scalar_type

# What follows the colon:
#   "operand"  the last operand's type, from which the result's follows    : f32
#   "result"   the result's type                                           : complex<f32>
#   "operands" each operand's type                                         : f32, i32
#   "cast"     both                                                        : f16 to f32
Syntax = Literal["operand", "result", "operands", "cast"]


@dataclass(frozen=True, slots=True)
class Signature:
    arity: int
    syntax: Syntax
    expects: str  # for messages
    accepts: Callable[..., bool]  # of the operand types, then the result type
    result: Callable[..., ScalarType] | None  # of the operand types; None where it is a choice


def _uniform(
    arity: int, kinds: str, result: Callable[[ScalarType], ScalarType] = lambda t: t
) -> Signature:
    def accepts(*types: ScalarType) -> bool:
        first = types[0]
        same = types[:-1] == (first,) * arity
        return same and first.kind in kinds.split(" or ") and types[-1] is result(first)

    expects = f"{arity} operand(s) of one {kinds} type"
    return Signature(arity, "operand", expects, accepts, lambda *types: result(types[0]))


def _cast(expects: str, accepts: Callable[[ScalarType, ScalarType], bool]) -> Signature:
    return Signature(1, "cast", expects, accepts, None)


def _resize(kind: str, *, wider: bool) -> Signature:
    return _cast(
        f"a cast to a {'wider' if wider else 'narrower'} {kind} type",
        lambda a, b: a.kind == b.kind == kind and a.bits != b.bits and (b.bits > a.bits) == wider,
    )


def _complex_of(part: ScalarType) -> ScalarType:
    return scalar_type(f"complex<{part}>")


INT_1, INT_2 = (_uniform(arity, "int or index") for arity in (1, 2))
FLOAT_1, FLOAT_2, FLOAT_3 = (_uniform(arity, "float") for arity in (1, 2, 3))
COMPLEX_1, COMPLEX_2 = (_uniform(arity, "complex") for arity in (1, 2))
INT_COMPARE = _uniform(2, "int or index", lambda _: I1)
FLOAT_COMPARE = _uniform(2, "float", lambda _: I1)
FLOAT_TEST = _uniform(1, "float", lambda _: I1)
COMPLEX_COMPARE = _uniform(2, "complex", lambda _: I1)
COMPLEX_PART = _uniform(1, "complex", lambda t: t.part)
COMPLEX_CREATE = Signature(
    2,
    "result",
    "the two parts of the result",
    lambda a, b, result: result.kind == "complex" and a is b is result.part,
    lambda a, _: _complex_of(a),
)
SELECT = Signature(
    3,
    "operand",
    "an i1 and two values of the result's type",
    lambda condition, a, b, result: condition is I1 and a is b is result,
    lambda _, a, __: a,
)
FLOAT_POWER, COMPLEX_POWER = (
    Signature(
        2,
        "operands",
        f"a {kind} base and an integer exponent",
        lambda a, b, result, kind=kind: a.kind == kind and b.is_integer and result is a,
        lambda a, _: a,
    )
    for kind in ("float", "complex")
)
INT_EXTEND, INT_TRUNCATE = _resize("int", wider=True), _resize("int", wider=False)
FLOAT_EXTEND, FLOAT_TRUNCATE = _resize("float", wider=True), _resize("float", wider=False)
INT_TO_FLOAT = _cast("an integer to a float", lambda a, b: (a.kind, b.kind) == ("int", "float"))
FLOAT_TO_INT = _cast("a float to an integer", lambda a, b: (a.kind, b.kind) == ("float", "int"))
INDEX_CAST = _cast(
    "a cast between index and an integer", lambda a, b: {a.kind, b.kind} == {"int", "index"}
)
BITCAST, COMPLEX_BITCAST = (
    _cast(
        "a cast between types of one width",
        lambda a, b, kinds=kinds: {a.kind, b.kind} <= kinds and a.bits == b.bits,  # type: ignore[misc]
    )
    for kinds in ({"int", "float"}, {"int", "float", "complex"})
)
