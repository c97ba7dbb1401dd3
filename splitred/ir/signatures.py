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
#   "cast"     each operand's type, then the result's                      : f16 to f32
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


def _scaled(cast: Signature) -> Signature:
    def accepts(source: ScalarType, scale: ScalarType, result: ScalarType) -> bool:
        return scale.kind == "float" and cast.accepts(source, result)

    return Signature(2, "cast", f"a float scale and {cast.expects}", accepts, None)


def _power(base: str, exponent: str) -> Signature:
    def accepts(a: ScalarType, b: ScalarType, result: ScalarType) -> bool:
        return a.kind == base and b.kind in exponent.split(" or ") and result is a

    expects = f"a {base} base and an {exponent} exponent"
    return Signature(2, "operands", expects, accepts, lambda a, _: a)


def _one_width(a: ScalarType, b: ScalarType) -> bool:
    return a.bits == b.bits and {a.kind, b.kind} <= {"int", "float", "complex"}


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
FLOAT_POWER, COMPLEX_POWER = _power("float", "int or index"), _power("complex", "int")
INT_EXTEND, INT_TRUNCATE = _resize("int", wider=True), _resize("int", wider=False)
FLOAT_EXTEND, FLOAT_TRUNCATE = _resize("float", wider=True), _resize("float", wider=False)
SCALED_EXTEND, SCALED_TRUNCATE = _scaled(FLOAT_EXTEND), _scaled(FLOAT_TRUNCATE)
INT_TO_FLOAT = _cast("an integer to a float", lambda a, b: (a.kind, b.kind) == ("int", "float"))
FLOAT_TO_INT = _cast("a float to an integer", lambda a, b: (a.kind, b.kind) == ("float", "int"))
INDEX_CAST = _cast(
    "a cast between index and an integer", lambda a, b: {a.kind, b.kind} == {"int", "index"}
)
BITCAST = _cast(
    "a cast between int or float types of one width",
    lambda a, b: _one_width(a, b) and "complex" not in (a.kind, b.kind),
)
COMPLEX_BITCAST = _cast(
    "a cast between a complex type and another of its width",
    lambda a, b: a is b or (_one_width(a, b) and "complex" in (a.kind, b.kind)),
)
