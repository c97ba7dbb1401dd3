"""Each scalar op in native code, on vectors and on scalars, against the reference."""

import itertools

import numpy as np
import pytest

import splitred as sr
from splitred.affine import AffineMap
from splitred.ir import Builder, Program, TensorType, scalar_type
from splitred.ir.arithmetic import round_to, wrap
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.legalise import legalise, libm_calls
from tests.support.random_ops import assert_same

NAMES = "i1 i4 i8 i16 i32 i64 index f4E2M1FN f8E4M3FN f16 bf16 f32 f64 complex<f32>"
TYPES = [scalar_type(name) for name in NAMES.split()]
FLOATS = [0.0, -0.0, 1.0, -1.5, 2.5, 0.3, 1e-40, 7e4, -3e9, 1e30, np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, -1, 2, -(2**15), -7, 31, 64, 127, -128, 2**31 - 1, -(2**31), -(2**63)]


def values(type_, *, nonzero):
    if type_.is_integer:
        integers = wrap(np.array(INTEGERS), type_)
        return np.where(integers == 0, np.ones_like(integers), integers) if nonzero else integers
    floats = np.array(FLOATS)
    with np.errstate(all="ignore"):
        return round_to(
            floats + 1j * floats[:7].repeat(2)[1:] if type_.kind == "complex" else floats, type_
        )


def uses_on(first):
    """Every row that takes `first` as its last operand, with each result type and predicate."""
    for name, row in SCALAR_OPS.items():
        arity = row.signature.arity
        lists = {(first,) * arity, (TYPES[0], first, first), (first, scalar_type("i32"))}
        for operands, result in itertools.product(sorted(lists, key=str), TYPES):
            if len(operands) == arity and row.signature.accepts(*operands, result):
                yield from ((name, operands, result, p) for p in row.predicates or [None])


def needs_libm(name, operands, result, predicate):
    def body(b, args):
        return [b.scalar(name, *args, to=result, predicate=predicate)]

    return libm_calls(legalise(Builder().block([("x", type_) for type_ in operands], body)))


@pytest.mark.parametrize("type_", TYPES, ids=str)
def test_native_code_has_the_reference_s_bits(compile, target, type_):
    uses, count = list(uses_on(type_)), 169  # whole vectors, and an odd remainder
    if target == "cuda":
        uses = [use for use in uses if not needs_libm(*use)]
    grid = np.indices((len(FLOATS),) * 2).reshape(2, -1)
    picks = [np.resize(pick, count) for pick in (*grid, grid.sum(0) % len(FLOATS))]
    arguments = [
        values(operand, nonzero=SCALAR_OPS[name].can_trap)[pick]
        for name, operands, _, _ in uses
        for operand, pick in zip(operands, picks)
    ]

    def body(b, args):
        rest, maps = iter(args), [AffineMap.identity(1)]
        for name, operands, result, predicate in uses:

            def apply(inner, xs, name=name, result=result, predicate=predicate):
                return [inner.scalar(name, *xs[:-1], to=result, predicate=predicate)]

            inputs, init = [next(rest) for _ in operands], b.empty([count], result)
            yield b.generic(inputs, [init], maps * (len(inputs) + 1), ["parallel"], apply).result

    types = [("x", TensorType((count,), t)) for _, operands, _, _ in uses for t in operands]
    kernel = compile(Program.of(Builder().block(types, body)))
    assert len(uses) > 15
    for use, got, want in zip(uses, kernel(*arguments), sr.run(kernel.program, *arguments)):
        calls_libm = SCALAR_OPS[use[0]].libm or use[0].startswith("complex.")
        is_loose = calls_libm and use[2].bits == 64 and use[2].kind == "float"
        try:
            assert_same(got, want, 1e-14 if is_loose else 0)
        except AssertionError as error:
            raise AssertionError(use) from error


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(
    "negation",
    [abs, lambda x: -x, lambda x: x * -1, lambda x: ~x + 1, lambda x: np.where(x < 0, 0 - x, x)],
)
def test_the_least_integer_is_its_own_negation_when_widened(compile, dtype, negation):
    x = np.array([np.iinfo(dtype).min, -5, 7], dtype)
    program = sr.generic(
        lambda x, _: negation(x).astype("i32"),
        ins=[f"3xi{8 * x.itemsize}"],
        outs=["3xi32"],
        indexing_maps=["(i) -> (i)"] * 2,
        iterator_types=["parallel"],
    )

    assert compile(program)(x, [0, 0, 0]).tolist() == negation(x).tolist()
