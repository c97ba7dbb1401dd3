"""The scalar table against the code that MLIR 22 generates."""

import re

import ml_dtypes
import numpy as np

from splitred.affine import AffineMap
from splitred.ir import BF16, F32, F64, I1, I32, I64, INDEX, Block, Builder, Program, TensorType
from splitred.ir.arithmetic import signed
from splitred.ir.scalar_table import SCALAR_OPS
from tests.ir.scalars import (
    COMPLEXES,
    WIDE_FLOATS,
    assert_all,
    identical,
    instances,
    operands,
    types,
    widen,
)
from tests.support import oracle
from tests.support.mlir import mlir_opt, needs_mlir

pytestmark = needs_mlir
SOME_INTEGERS = types("i1 i4 i8 i16 i32 i33 i64 index")
# Other tests cover these: MLIR 22 cannot lower them, or, for clampf, swaps the bounds if it does.
NOT_LOWERED = {
    "arith.scaling_extf", "arith.scaling_truncf", "complex.bitcast",
    "math.clampf", "math.isinf", "math.isnormal",
}  # fmt: skip
LOWERED = [name for name in SCALAR_OPS if name not in NOT_LOWERED]
FUNCTIONS = [name for name in LOWERED if name.startswith("math") and SCALAR_OPS[name].libm]
COMPLEX = [name for name in LOWERED if name.startswith("complex")]
EXACT_COMPLEX = [
    n for n in COMPLEX if re.search(r"\.(create|re|im|add|sub|mul|div|neg|conj|n?eq)$", n)
]
POWERS = ["math.fpowi", "complex.powi"]


def carrier(type_):
    """The oracle passes only the usual widths."""
    return I64 if type_.kind == "int" and type_.bits not in (1, 8, 16, 32) else type_


def apply(builder, instance, tensors):
    result = instance.types[-1]

    def body(b, args):
        narrow = [
            x if x.type is t else b.scalar("arith.trunci", x, to=t)
            for x, t in zip(args, instance.types[:-1])
        ]
        y = b.scalar(instance.name, *narrow, to=result, predicate=instance.predicate)
        return [y if carrier(result) is result else b.scalar("arith.extsi", y, to=I64)]

    init = builder.empty(tensors[0].type.shape, carrier(result))
    maps = [AffineMap.identity(1)] * (len(tensors) + 1)
    return builder.generic(tensors, [init], maps, ["parallel"], body).result


def run_in_mlir(cases, passes):
    builder, args, arrays, results = Builder(), [], [], []
    for instance, inputs in cases:
        carriers = [carrier(type_) for type_ in instance.types[:-1]]
        tensors = [builder.value("x", TensorType(inputs[0].shape, type_)) for type_ in carriers]
        args += tensors
        arrays += [x.astype(type_.dtype) for x, type_ in zip(inputs, carriers)]
        results.append(apply(builder, instance, tensors))
    text = str(Program.of(Block(tuple(args), tuple(builder.ops), tuple(results))))
    return oracle.run(mlir_opt(text, *passes), arrays)


def is_defined(instance, a, b=None, *_):
    """False where MLIR's result is poison or unspecified."""
    name, source, result = instance.name, instance.types[0], instance.types[-1]
    least = -(2 ** (source.bits - 1))
    if re.search(r"(div|rem)[su]i", name):
        overflows = a if source is I1 else (a == least) & (b == -1)
        return (b != 0) & ~(overflows & name.endswith("si"))
    if name.startswith("arith.sh"):
        return (b >= 0) & (b < source.bits)
    if name == "math.ipowi":  # it has no lowering on index
        return ((a != 0) | (signed(b, source) >= 0)) & (source is not INDEX)
    if name.startswith("arith.fpto"):
        low = -(2.0 ** (result.bits - 1)) if name == "arith.fptosi" else 0
        return (np.trunc(widen(a)) >= low) & (widen(a) < low + 2.0**result.bits)
    if re.search("(min|max)numf", name):
        return (widen(a) != 0) | (widen(b) != 0)
    if name == "math.powf":  # whether pow(1, NaN) and pow(NaN, 0) are 1 depends on the NaN
        a, b = widen(a), widen(b)
        return ~((a == 1) & np.isnan(b) | np.isnan(a) & (b == 0))
    return np.ones(a.shape, bool)


def is_ordinary(_, *inputs):
    """Away from zeros, infinities and branch cuts, where MLIR's formulas are not C's."""
    kept = np.ones(inputs[0].shape, bool)
    for x in inputs:
        if x.dtype.kind == "i":
            kept &= (x > -8) & (x < 8)
        else:
            kept &= np.isfinite(x) & (x.real != 0) & (x.imag != 0)
    return kept


def is_near(ours, theirs, ulps):
    info = ml_dtypes.finfo(ours.real.dtype)
    with np.errstate(all="ignore"):
        a, b = (x.astype(complex if x.dtype.kind == "c" else float) for x in (ours, theirs))
        unit = float(info.eps) * np.maximum(np.abs(b), float(info.smallest_normal))
        return (np.abs(a - b) <= ulps * unit) & (b != 0) & np.isfinite(b)


def assert_as_in_mlir(found, *, ulps=0, keep=is_defined, passes=()):
    cases = []
    for instance in found:
        inputs = operands(*instance.types[:-1])
        if (kept := keep(instance, *inputs)).any():
            cases.append((instance, [x[kept] for x in inputs]))
    assert {instance.name for instance, _ in cases} == {instance.name for instance in found}
    for start in range(0, len(cases), 200):  # ctypes passes 1,024 arguments at most
        batch = cases[start : start + 200]
        for (instance, inputs), theirs in zip(batch, run_in_mlir(batch, passes), strict=True):
            ours = instance(*inputs)
            holds = identical(ours, theirs) | (ulps > 0 and is_near(ours, theirs, ulps))
            assert_all(holds, instance, inputs, ours, theirs)


def on(names, among):
    return [instance for name in names for instance in instances(name, among)]


def llvm_rounds_twice(instance):
    """It goes through f32 on the way to 16 bits. `test_float_ops.py` covers these."""
    source, result = instance.types[0], instance.types[-1]
    if instance.name == "math.fma":
        return result.bits == 16
    return result is BF16 and source.bits > 24 and source is not F32


def test_exact_ops_give_the_same_bits():
    names = [n for n in LOWERED if n not in [*FUNCTIONS, *COMPLEX, *POWERS, "math.rsqrt"]]
    found = [each for each in on(names, SOME_INTEGERS + WIDE_FLOATS) if not llvm_rounds_twice(each)]

    assert_as_in_mlir(found, passes=["--convert-math-to-funcs"])


def test_functions_are_near_the_c_librarys():
    assert_as_in_mlir(on(FUNCTIONS, WIDE_FLOATS), ulps=4, passes=["--convert-math-to-libm"])
    assert_as_in_mlir(on(["math.rsqrt"], WIDE_FLOATS), ulps=2)


def test_integer_powers_are_near_repeated_products():
    assert_as_in_mlir(on(["math.fpowi"], [I32, F32, F64]), ulps=64)


def test_complex_arithmetic_gives_the_same_bits():
    assert_as_in_mlir(on(EXACT_COMPLEX, [I1, F32, F64, *COMPLEXES]))


def test_complex_functions_are_near():
    found = on([name for name in COMPLEX if name not in EXACT_COMPLEX], [I32, F32, F64, *COMPLEXES])

    assert_as_in_mlir(found, ulps=64, keep=is_ordinary)
