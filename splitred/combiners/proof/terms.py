"""Scalar ops as solver terms. An op with no row is an unknown function, which is always sound.

A boolean is a `Truth`, a float a `Float`, and a complex number two of those. Integers wrap. They
are either bit-vectors, which suit products and masks, or numbers, which suit comparisons.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import z3

from splitred.combiners.proof.floats import Float, Floats
from splitred.combiners.proof.logic import Ratio, Truth, alike, both, either, negated, picked, real
from splitred.ir import I1, Array, ScalarOp, ScalarType
from splitred.ir.arithmetic import float_info, integer_range, signed

Term = Any
_ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_ON_FLOATS: dict[str, Callable[..., Term]] = {
    "arith.addf": Floats.add,
    "arith.subf": lambda f, a, b: f.add(a, f.negate(b)),
    "arith.mulf": Floats.multiply,
    "arith.divf": Floats.divide,
    "arith.negf": Floats.negate,
    "arith.maximumf": lambda f, a, b: f.maximum(a, b),
    "arith.minimumf": Floats.minimum,
    "arith.maxnumf": lambda f, a, b: f.maximum(a, b, skips_nan=True),
    "arith.minnumf": lambda f, a, b: f.minimum(a, b, skips_nan=True),
    "math.clampf": lambda f, x, low, high: f.maximum(f.minimum(x, high), low),
    "math.fma": lambda f, a, b, c: f.add(f.multiply(a, b), c),
    "math.absf": Floats.absolute,
    "math.copysign": Floats.copysign,
    "math.sqrt": Floats.sqrt,
    "math.exp": lambda f, x: f.exp(x, "e"),
    "math.exp2": lambda f, x: f.exp(x, "2"),
    "math.expm1": lambda f, x: f.add(f.exp(x, "e"), f.constant(-1)),
    "math.log": lambda f, x: f.log(x, "e"),
    "math.log2": lambda f, x: f.log(x, "2"),
    "math.log1p": lambda f, x: f.log(f.add(x, f.constant(1)), "e"),
    "math.isnan": lambda _, x: x.nan,
    "math.isinf": lambda _, x: x.is_infinite,
    "math.isfinite": lambda _, x: x.is_finite,
    "complex.create": lambda _, re, im: (re, im),
    "complex.re": lambda _, z: z[0],
    "complex.im": lambda _, z: z[1],
    "complex.abs": lambda f, z: f.choose(
        either(*(x.is_infinite for x in z)),
        f.constant(math.inf),
        f.sqrt(f.add(*map(f.multiply, z, z))),
    ),
    "complex.neg": lambda f, z: tuple(map(f.negate, z)),
    "complex.conj": lambda f, z: (z[0], f.negate(z[1])),
    "complex.add": lambda f, z, w: tuple(map(f.add, z, w)),
    "complex.sub": lambda f, z, w: tuple(map(f.add, z, map(f.negate, w))),
    "complex.eq": lambda f, z, w: both(*map(f.equal, z, w)),
    "complex.neq": lambda f, z, w: negated(both(*map(f.equal, z, w))),
    "complex.mul": lambda f, z, w: (
        f.add(f.multiply(z[0], w[0]), f.negate(f.multiply(z[1], w[1]))),
        f.add(f.multiply(z[0], w[1]), f.multiply(z[1], w[0])),
    ),
}
_ON_BOOLEANS: dict[str, Callable[..., Truth]] = {
    **dict.fromkeys(("arith.andi", "arith.muli", "arith.minui", "arith.maxsi"), both),
    **dict.fromkeys(("arith.ori", "arith.maxui", "arith.minsi"), either),
    **dict.fromkeys(("arith.xori", "arith.addi", "arith.subi"), lambda a, b: negated(alike(a, b))),
}
_RING = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}
ON_BITS = {
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.shli": lambda x, count: x * (1 << count),  # so that it stays a polynomial
    "arith.shrsi": operator.rshift,
    "arith.shrui": z3.LShR,
}
_EXTREMA = {"arith.maxsi": "sgt", "arith.minsi": "slt", "arith.maxui": "ugt", "arith.minui": "ult"}
_RESIZES = ("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.index_castui")


class Terms:
    """A conversion to a float with less precision than `precision` bits is not rounding."""

    def __init__(self, floats: Floats, precision: int, *, as_bits: bool) -> None:
        self.floats, self.precision, self.as_bits = floats, precision, as_bits
        self.context = floats.context

    def variable(self, name: str, type_: ScalarType, *, is_whole: bool = False) -> Term:
        if type_.kind == "complex":
            return tuple(self.floats.variable(f"{name}.{part}") for part in "ri")
        if type_.kind == "float":
            return self.floats.variable(name, is_whole=is_whole)
        return self._in_range(z3.Const(name, self._sort(type_)), type_)

    def constant(self, array: Array, type_: ScalarType) -> Term:
        if type_.kind == "complex":
            return self.floats.constant(float(array.real)), self.floats.constant(float(array.imag))
        if type_.kind == "float":
            return self.floats.constant(float(array))
        return bool(array) if type_ is I1 else self._sort(type_).cast(int(signed(array, type_)))

    def settled(self, term: Term) -> Term:
        if isinstance(term, Float | tuple):
            return (
                tuple(map(self.settled, term))
                if isinstance(term, tuple)
                else self.floats.settled(term)
            )
        return term

    def choose(self, condition: Truth, a: Term, b: Term) -> Term:
        if isinstance(a, tuple):
            return tuple(self.choose(condition, *pair) for pair in zip(a, b))
        if isinstance(a, Float):
            return self.floats.choose(condition, a, b)
        return picked(self.floats.decide(condition), a, b)

    def same(self, a: Term, b: Term, *, with_signs: bool) -> Truth:
        if isinstance(a, tuple):
            return both(*(self.same(*pair, with_signs=with_signs) for pair in zip(a, b)))
        return (
            self.floats.same(a, b, with_signs=with_signs) if isinstance(a, Float) else alike(a, b)
        )

    def of(self, op: ScalarOp, operands: Sequence[Term], constants: Sequence[float | None]) -> Term:
        name, source, result = op.name, op.types[0].element, op.result.type.element
        if name == "arith.select":
            return self.choose(*operands)
        if name in _ON_FLOATS:
            return _ON_FLOATS[name](self.floats, *operands)
        if name in ("math.powf", "math.fpowi") and constants[1] in (1, 2, 3, 4):
            return reduce(self.floats.multiply, [operands[0]] * int(constants[1] or 0))
        if name == "math.powf" and 1 < (constants[0] or 0) < math.inf:
            return self.floats.exp(operands[1], f"{constants[0]}")
        if name == "arith.cmpf":
            return self._compare_floats(op.predicate or "", *operands)
        if name in ("arith.extf", "arith.truncf"):
            return self._rounded(op, operands[0])
        if (
            source.is_integer
            and result.is_integer
            and (term := self._integer(op, operands)) is not None
        ):
            return term
        if name in ("arith.sitofp", "arith.uitofp") and float_info(result).nmant >= self.precision:
            return Float(Ratio(self._number(operands[0], source, "u" in name)), minus=False)
        unknown = self._unknown(op, operands)
        if name in ("arith.fptosi", "arith.fptoui") and result is not I1:
            x, (low, high) = operands[0], integer_range(result, is_signed=name.endswith("si"))
            if not x.value.bottom and x.value.top.is_int():
                fits = both(x.is_finite, x.value.top >= low, x.value.top <= high)
                return picked(self.floats.decide(fits), self._wrapped(x.value.top, result), unknown)
        return unknown

    def _compare_floats(self, predicate: str, a: Float, b: Float) -> Truth:
        floats, is_unordered = self.floats, either(a.nan, b.nan)
        if predicate in ("true", "false", "ord", "uno"):
            known = {"true": True, "false": False, "uno": is_unordered}
            return known.get(predicate, negated(is_unordered))
        ordered = {
            "eq": lambda: floats.equal(a, b),
            "ne": lambda: negated(floats.equal(a, b)),
            "lt": lambda: floats.less(a, b),
            "gt": lambda: floats.less(b, a),
            "le": lambda: negated(floats.less(b, a)),
            "ge": lambda: negated(floats.less(a, b)),
        }[predicate[1:]]()
        return picked(is_unordered, predicate[0] == "u", ordered)

    def _rounded(self, op: ScalarOp, x: Float) -> Term:
        info = float_info(op.result.type.element)
        if op.name == "arith.extf" or info.nmant >= self.precision:
            return x
        # Far past the type's limit it overflows, and within it, it does not.
        unknown, size = self._unknown(op, [x]), self.floats.absolute(x)
        for limit, is_past in ((float(info.max), False), (2 * float(info.max), True)):
            is_above = self.floats.less(self.floats.constant(limit), size)
            applies = is_above if is_past else both(x.is_finite, negated(is_above))
            self.floats.facts.append(
                either(negated(applies), alike(unknown.is_finite, not is_past))
            )
        return unknown

    def _integer(self, op: ScalarOp, operands: Sequence[Term]) -> Term:
        name, source, result = op.name, op.types[0].element, op.result.type.element
        if name == "arith.cmpi":
            return self._compare(op.predicate or "", source, *operands)
        if name in _RESIZES:
            return self._resized(operands[0], source, result, name.endswith("ui"))
        if source is I1:
            return _ON_BOOLEANS[name](*operands) if name in _ON_BOOLEANS else None
        if name in _EXTREMA:
            return self.choose(self._compare(_EXTREMA[name], source, *operands), *operands)
        if name == "math.absi":
            (x,) = operands
            return self.choose(x < 0, -x if self.as_bits else self._wrapped(-x, result), x)
        if self.as_bits:
            return (_RING | ON_BITS)[name](*operands) if name in _RING | ON_BITS else None
        return self._wrapped(_RING[name](*operands), result) if name in _RING else None

    def _compare(self, predicate: str, type_: ScalarType, a: Term, b: Term) -> Truth:
        if type_ is I1 and predicate in ("eq", "ne"):
            return alike(alike(a, b), predicate == "eq")
        if predicate[0] == "u" and self.as_bits and type_ is not I1:
            a, b = (x ^ integer_range(type_)[0] for x in (a, b))
        elif predicate[0] == "u" or type_ is I1:
            a, b = (self._number(x, type_, predicate[0] == "u") for x in (a, b))
        return _ORDERS[predicate[-2:]](a, b)

    def _resized(self, x: Term, source: ScalarType, result: ScalarType, is_unsigned: bool) -> Term:
        if result is I1:
            return z3.Extract(0, 0, x) == 1 if self.as_bits else x % 2 == 1
        if source is I1:
            values = map(self._sort(result).cast, (1 if is_unsigned else -1, 0))
            return self.choose(x, *values)
        if not self.as_bits:
            number = self._number(x, source, is_unsigned)
            return number if result.bits > source.bits else self._wrapped(number, result)
        if result.bits <= source.bits:
            return z3.Extract(result.bits - 1, 0, x)
        return (z3.ZeroExt if is_unsigned else z3.SignExt)(result.bits - source.bits, x)

    def _number(self, x: Term, type_: ScalarType, is_unsigned: bool) -> Term:
        if type_ is I1:
            return self.choose(
                x, *(z3.IntVal(n, self.context) for n in (1 if is_unsigned else -1, 0))
            )
        if self.as_bits:
            return z3.BV2Int(x, is_signed=not is_unsigned)
        return self.choose(x < 0, x + 2**type_.bits, x) if is_unsigned else x

    def _wrapped(self, number: Term, type_: ScalarType) -> Term:
        """Exact for a sum of two. Further out, it is some value of the type."""
        if self.as_bits:
            return z3.Int2BV(number, type_.bits)
        (low, high), span = integer_range(type_), 2**type_.bits
        function = z3.Function(f"wrap{type_.bits}", number.sort(), number.sort())
        far = self._in_range(function(number), type_)
        above = z3.If(number <= high + span, number - span, far)
        below = z3.If(number >= low - span, number + span, far)
        fits = self.floats.decide(both(number >= low, number <= high))
        return picked(fits, number, z3.If(number > high, above, below))

    def _sort(self, type_: ScalarType) -> Any:
        if type_ is I1:
            return z3.BoolSort(self.context)
        return z3.BitVecSort(type_.bits, self.context) if self.as_bits else z3.IntSort(self.context)

    def _in_range(self, x: Term, type_: ScalarType) -> Term:
        if type_ is not I1 and not self.as_bits:
            low, high = integer_range(type_)
            self.floats.facts += [x >= low, x <= high]
        return x

    def _unknown(self, op: ScalarOp, operands: Sequence[Term]) -> Term:
        arguments = [part for operand in operands for part in self._parts(operand)]

        def call(part: str, sort: Any) -> Any:
            name = f"{op.name}{op.predicate}{op.types}.{part}"
            return z3.Function(name, *(x.sort() for x in arguments), sort)(*arguments)

        def number(part: str) -> Float:
            odd, nan, up = (call(part + flag, z3.BoolSort(self.context)) for flag in "onu")
            infinite, value = both(odd, negated(nan)), Ratio(call(part, z3.RealSort(self.context)))
            flags = both(odd, nan), both(infinite, up), both(infinite, negated(up))
            return self.floats.settled(Float(value, *flags))

        type_ = op.result.type.element
        if type_.is_integer:
            return self._in_range(call("", self._sort(type_)), type_)
        return (number("r"), number("i")) if type_.kind == "complex" else number("")

    def _parts(self, term: Term) -> list[Any]:
        if isinstance(term, tuple):
            return [part for own in term for part in self._parts(own)]
        if not isinstance(term, Float):
            return [z3.BoolVal(term, self.context) if isinstance(term, bool) else term]
        value = picked(term.is_finite, real(term.value.term), z3.RealVal(0, self.context))
        return [value, *(self._parts(flag)[0] for flag in (term.nan, term.up, term.down))]
