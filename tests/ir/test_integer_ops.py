"""The integer rows of the scalar table against Python's integers, poison included."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from splitred.errors import Trap
from splitred.ir.scalar_table import SCALAR_OPS
from tests.ir.scalars import INTEGERS, as_signed, assert_gives, instances, integer_array, operands


def power(base, exponent):
    if exponent >= 0:
        return pow(base, exponent, 1 << 64)
    return int(Fraction(1, base)) ** (2 - exponent % 2)


SIGNED = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.maxsi": max,
    "arith.minsi": min,
    "arith.divsi": lambda a, b: int(Fraction(a, b)),
    "arith.remsi": lambda a, b: a - b * int(Fraction(a, b)),
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": lambda a, b: math.ceil(Fraction(a, b)),
    "arith.shrsi": lambda a, b: a >> (64 if b < 0 else min(b, 64)),
    "arith.extsi": int,
    "arith.trunci": int,
    "arith.index_cast": int,
    "math.absi": abs,
    "math.ipowi": power,
}
UNSIGNED = {
    "arith.maxui": max,
    "arith.minui": min,
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    "arith.ceildivui": lambda a, b: math.ceil(Fraction(a, b)),
    "arith.shli": lambda a, b: a << min(b, 64),
    "arith.shrui": lambda a, b: a >> min(b, 64),
    "arith.extui": int,
    "arith.index_castui": int,
}
ON_DIGITS = {
    "math.ctlz": lambda digits: len(digits) - len(digits.lstrip("0")),
    "math.cttz": lambda digits: len(digits) - len(digits.rstrip("0")),
    "math.ctpop": lambda digits: digits.count("1"),
}


def model(instance, *values):
    """`None` for a division by zero."""
    name, predicate, type_ = instance.name, instance.predicate, instance.types[0]
    signed = [as_signed(value, type_) for value in values]
    unsigned = [value % (1 << type_.bits) for value in values]
    if predicate:
        return getattr(operator, predicate[-2:])(*(unsigned if predicate[0] == "u" else signed))
    if name in ON_DIGITS:
        return ON_DIGITS[name](f"{unsigned[0]:0{type_.bits}b}")
    try:
        return SIGNED[name](*signed) if name in SIGNED else UNSIGNED[name](*unsigned)
    except ZeroDivisionError:
        return None


@pytest.mark.parametrize("name", [*SIGNED, *UNSIGNED, *ON_DIGITS, "arith.cmpi"])
def test_results_are_pythons_wrapped_to_the_type(name):
    for instance in instances(name, INTEGERS):
        inputs = operands(*instance.types[:-1])
        exact = [model(instance, *values) for values in zip(*(x.tolist() for x in inputs))]
        defined = np.array([value is not None for value in exact])
        expected = integer_array([n for n in exact if n is not None], instance.types[-1])

        assert_gives(instance, [x[defined] for x in inputs], expected)
        assert SCALAR_OPS[name].can_trap == (not defined.all())
        for n in np.flatnonzero(~defined):
            with pytest.raises(Trap, match="division by zero"):
                instance(*(x[n] for x in inputs))
