"""The bodies that named Linalg ops imply: MLIR picks each scalar op by its operands' types."""

from __future__ import annotations

from dataclasses import dataclass

from splitred.errors import InvalidProgram
from splitred.ir.builder import Builder
from splitred.ir.types import F64, I1, I32, ScalarType, Value

_MATH = "exp log ceil floor round sqrt rsqrt tanh erf"

# Linalg's functions, with the scalar op for each family of types that they take.
UNARY: dict[str, dict[str, str]] = {
    **{name: {"float": f"math.{name}"} for name in _MATH.split()},
    "abs": {"float": "math.absf"},
    "negf": {"float": "arith.negf"},
    "square": {"float": "arith.mulf"},
    "reciprocal": {"float": "arith.divf"},
}
BINARY: dict[str, dict[str, str]] = {
    "add": {
        "float": "arith.addf", "int": "arith.addi", "i1": "arith.ori", "complex": "complex.add",
    },
    "sub": {"float": "arith.subf", "int": "arith.subi", "complex": "complex.sub"},
    "mul": {
        "float": "arith.mulf", "int": "arith.muli", "i1": "arith.andi", "complex": "complex.mul",
    },
    "div": {"float": "arith.divf", "int": "arith.divsi", "complex": "complex.div"},
    "div_unsigned": {"int": "arith.divui"},
    "max_signed": {"float": "arith.maximumf", "int": "arith.maxsi", "i1": "arith.maxsi"},
    "min_signed": {"float": "arith.minimumf", "int": "arith.minsi", "i1": "arith.minsi"},
    "max_unsigned": {"int": "arith.maxui"},
    "min_unsigned": {"int": "arith.minui"},
    "powf": {"float": "math.powf"},
}  # fmt: skip
ARITIES = {**dict.fromkeys(UNARY, 1), **dict.fromkeys(BINARY, 2), "select": 3}
_FUNCTIONS = UNARY | BINARY

# From kind, to kind, and for one kind whether it widens: the signed and the unsigned cast.
_CASTS: dict[tuple[str, str, bool | None], tuple[str, str]] = {
    ("float", "int", None): ("arith.fptosi", "arith.fptoui"),
    ("int", "float", None): ("arith.sitofp", "arith.uitofp"),
    ("index", "int", None): ("arith.index_cast", "arith.index_cast"),
    ("int", "int", True): ("arith.extsi", "arith.extui"),
    ("int", "int", False): ("arith.trunci", "arith.trunci"),
    ("float", "float", True): ("arith.extf", "arith.extf"),
    ("float", "float", False): ("arith.truncf", "arith.truncf"),
}


@dataclass(frozen=True, slots=True)
class BodyWriter:
    """Linalg's scalar functions. `output` is the element type that inputs are cast to."""

    builder: Builder
    output: ScalarType
    is_unsigned: bool

    def apply(self, function: str, *operands: Value) -> Value:
        if function == "select":
            return self.builder.scalar("arith.select", *operands)
        type_ = operands[0].type.element
        name = _FUNCTIONS[function].get("i1" if type_ is I1 else type_.kind)
        if name is None:
            raise InvalidProgram(f"{function} is not defined on {type_}")
        if function == "square":
            operands *= 2
        elif function == "reciprocal":
            operands = (self.builder.constant(1.0, type_), *operands)
        return self.builder.scalar(name, *operands)

    def cast(self, value: Value, to: ScalarType | None = None) -> Value:
        source, to = value.type.element, to or self.output
        if source is to:
            return value
        if to.kind == "complex":
            return self.builder.scalar("complex.create", *self._parts(value, to.part))
        same_kind = source.kind == to.kind and source.bits != to.bits
        names = _CASTS.get((source.kind, to.kind, to.bits > source.bits if same_kind else None))
        if names is None:
            raise InvalidProgram(f"there is no cast from {source} to {to}")
        return self.builder.scalar(names[self.is_unsigned], value, to=to)

    def _parts(self, value: Value, part: ScalarType) -> list[Value]:
        if value.type.element.kind != "complex":
            return [self.cast(value, part), self.builder.constant(0.0, part)]
        parts = [self.builder.scalar(name, value) for name in ("complex.re", "complex.im")]
        return [self.cast(each, part) for each in parts]


def unchanged(_: BodyWriter, value: Value, __: Value) -> Value:
    return value


def converted(w: BodyWriter, value: Value, _: Value) -> Value:
    return w.cast(value)


def elementwise(function: str, w: BodyWriter, *args: Value) -> Value:
    return w.apply(function, *args[:-1])


def converted_elementwise(function: str, w: BodyWriter, *args: Value) -> Value:
    return w.apply(function, *map(w.cast, args[:-1]))


def multiply_add(w: BodyWriter, a: Value, b: Value, total: Value) -> Value:
    return w.apply("add", total, w.apply("mul", w.cast(a), w.cast(b)))


def quantized_multiply_add(
    w: BodyWriter, a: Value, b: Value, a_zero: Value, b_zero: Value, total: Value
) -> Value:
    a, b = (w.apply("sub", w.cast(x), w.cast(zero)) for x, zero in ((a, a_zero), (b, b_zero)))
    return multiply_add(w, a, b, total)


def pool(function: str, w: BodyWriter, value: Value, _: Value, state: Value) -> Value:
    return w.apply(function, state, w.cast(value))


def uniform_random(w: BodyWriter, low: Value, high: Value, seed: Value, _: Value) -> Value:
    """One step of a linear congruential generator for each index, scaled into [low, high]."""
    constant = w.builder.constant
    unit, middle = constant(2.3283064e-10, F64), constant(2.0**31 - 1, F64)  # of an i32's range
    column, row = (w.cast(w.builder.loop_index(dim), I32) for dim in (1, 0))
    state = seed
    for index in (row, column):
        state = w.apply("mul", w.apply("add", index, state), constant(1103515245, I32))
        state = w.apply("add", state, constant(12345, I32))
    positive = w.apply("add", w.cast(state, F64), middle)
    step = w.apply("mul", w.apply("sub", high, low), unit)
    return w.cast(w.apply("add", w.apply("mul", positive, step), low))
