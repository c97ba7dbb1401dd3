"""What holds for every row of the scalar table."""

import numpy as np
import pytest

from splitred.ir import F64
from splitred.ir.scalar_table import SCALAR_OPS
from tests.ir.dialects import registered_ops
from tests.ir.scalars import (
    F8S,
    FLOATS,
    INTEGERS,
    Instance,
    assert_gives,
    instances,
    operands,
    widen,
)
from tests.support.mlir import needs_mlir


@needs_mlir
def test_every_scalar_op_of_mlir_has_a_row():
    constants = {"arith.constant", "complex.constant"}
    two_results = {"math.sincos", *(f"arith.{op}_extended" for op in ("addui", "mulsi", "mului"))}
    registered = set().union(*map(registered_ops, ("arith", "math", "complex")))

    assert set(SCALAR_OPS) == registered - constants - two_results


@pytest.mark.parametrize("name", SCALAR_OPS)
def test_scalars_and_broadcasts_give_what_arrays_give(name):
    found = instances(name)
    assert found
    for instance in found:
        inputs = operands(*instance.types[:-1])
        if SCALAR_OPS[name].can_trap:
            inputs = [x[(inputs[0] != 0) & (inputs[1] != 0)] for x in inputs]
        expected = instance(*inputs)

        assert_gives(instance, [x[::-3] for x in inputs], expected[::-3])
        assert_gives(instance, [x[:0] for x in inputs], expected[:0])
        for n in (0, 1, -1):
            assert_gives(instance, [x[n] for x in inputs], expected[n])
            assert_gives(instance, [x[n, ...] for x in inputs], expected[n])
        grid = np.meshgrid(*(x[:5] for x in inputs), sparse=True)
        for mixed in (grid, [inputs[0][0], *grid[1:]], [*grid[:-1], inputs[-1][0]]):
            full = [np.array(x) for x in np.broadcast_arrays(*mixed)]
            assert_gives(instance, mixed, instance(*full))


@pytest.mark.parametrize("name", ["arith.bitcast", "complex.bitcast"])
def test_bitcasts_keep_every_bit(name):
    for instance in instances(name):
        (x,) = operands(instance.types[0])

        assert instance(x).tobytes() == x.tobytes()


def test_select_keeps_every_bit():
    for instance in instances("arith.select"):
        condition, a, b = operands(*instance.types[:-1])
        chosen = [(a if each else b)[n : n + 1].tobytes() for n, each in enumerate(condition)]

        assert instance(condition, a, b).tobytes() == b"".join(chosen)


def test_plain_arithmetic_is_a_bare_ufunc():
    """The reference runs a reduction quickly only if it can call the ufunc's `accumulate`."""
    whole = [type_ for type_ in INTEGERS if type_.bits in (8, 16, 32, 64)]
    for op in ["addf", "mulf", "addi", "muli", "andi", "ori", "xori", "maxsi", "minsi"]:
        for instance in instances(f"arith.{op}", [*FLOATS, *whole]):
            assert isinstance(instance.op().function, np.ufunc), instance


@pytest.mark.parametrize("name", [name for name, row in SCALAR_OPS.items() if row.libm])
def test_functions_on_f8_are_those_on_f64_rounded(name):
    for instance in instances(name, F8S):
        inputs, result = operands(*instance.types[:-1]), instance.types[-1]
        wide = Instance(name, (F64,) * len(instance.types))(*map(widen, inputs))

        assert_gives(instance, inputs, Instance("arith.truncf", (F64, result))(wide))
