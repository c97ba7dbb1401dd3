"""What is read computes what MLIR computes, or what Python's integers give."""

import itertools
import math
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from splitred.errors import Trap, Unsupported
from splitred.ir import Constant
from splitred.parser import parse
from splitred.reference import run
from tests.parser.samples import RUNNABLE, function, ops_of
from tests.support import oracle
from tests.support.mlir import mlir_opt, needs_mlir

DECOMPOSE_SOFTMAX = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match ops{["linalg.softmax"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.decompose_interface %0 : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
"""


def random_inputs(program, seed):
    rng = np.random.default_rng(seed)
    return [
        np.asarray(
            rng.integers(0, 2, shape) if t.element.bits == 1 else rng.integers(-99, 99, shape)
        ).astype(t.element.dtype)
        for t in program.function.arg_types
        for shape in [[5 if extent is None else extent for extent in t.shape]]
    ]


def constant(text):
    (op,) = ops_of(parse(f"%c = arith.constant {text}"), Constant)
    return op


@needs_mlir
@pytest.mark.parametrize("name", sorted(RUNNABLE.keys() - {"softmax"}))
def test_results_are_mlirs(name):
    program = parse(RUNNABLE[name])
    batches = [random_inputs(program, seed) for seed in range(4)]

    for inputs, expected in zip(batches, oracle.run_many(RUNNABLE[name], batches, "main")):
        for found, wanted in zip(run(program, *inputs), expected, strict=True):
            assert (found.shape, found.tobytes()) == (wanted.shape, wanted.tobytes())


@needs_mlir
def test_softmax_is_mlirs_decomposition():
    flags = "--transform-interpreter", "--symbol-dce"
    text = mlir_opt(RUNNABLE["softmax"] + DECOMPOSE_SOFTMAX, *flags)
    decomposed = text[: text.index("module attributes")] + "}"
    x = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    x[0, 1] = np.inf, -np.inf, np.nan

    (expected,) = oracle.run(decomposed, [x])

    assert_allclose(run(parse(RUNNABLE["softmax"]), x), expected, rtol=1e-6)


def test_clampf_takes_the_lower_bound_first():
    body = "%r = math.clampf %x to [%low, %high] : f64\nreturn %r : f64"
    program = parse(function(body, "%x: f64, %low: f64, %high: f64", "f64"))

    assert [run(program, *np.array([x, 1.0, 3.0])) for x in (0, 2, 4)] == [1, 2, 3]


def test_a_generic_without_outs_still_asserts():
    body = """
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          ins(%ok : tensor<2xi1>) {
      ^bb0(%one: i1):
        cf.assert %one, "index out of range"
        linalg.yield
      }
      return %ok : tensor<2xi1>"""
    program = parse(function(body, "%ok: tensor<2xi1>", "tensor<2xi1>"))

    assert run(program, np.array([True, True])).all()
    with pytest.raises(Trap, match="index out of range"):
        run(program, np.array([True, False]))


def test_sincos_gives_the_sine_first():
    body = "%r:2 = math.sincos %x fastmath<nsz> : f64\nreturn %r#0, %r#1 : f64, f64"

    found = run(parse(function(body, "%x: f64", "f64, f64")), np.float64(0.5))

    assert_allclose(found, (math.sin(0.5), math.cos(0.5)))


@pytest.mark.parametrize("name", ["addui_extended", "mulsi_extended", "mului_extended"])
@pytest.mark.parametrize("bits", [1, 7, 8, 32, 33, 47, 63, 64])
def test_extended_arithmetic_is_that_of_pythons_integers(name, bits):
    word, half = f"tensor<?xi{bits}>", 1 << (bits - 1)
    second = "tensor<?xi1>" if name == "addui_extended" else word
    types = f"{word}, {second}" if name == "addui_extended" else word
    body = f"%r:2 = arith.{name} %x, %y : {types}\nreturn %r#0, %r#1 : {word}, {second}"
    program = parse(function(body, f"%x: {word}, %y: {word}", f"{word}, {second}"))
    edges = {-half, half - 1, -1, 0, *np.random.default_rng(bits).integers(-half, half, 9).tolist()}
    pairs = list(itertools.product(edges, repeat=2))

    found = run(program, *np.array(pairs).T.astype(program.function.arg_types[0].element.dtype))

    for (x, y), low, high in zip(pairs, *found):
        if name != "mulsi_extended":
            x, y = x % (2 * half), y % (2 * half)
        exact = x + y if name == "addui_extended" else x * y
        assert int(low) % (2 * half) == exact % (2 * half)
        assert int(high) % (2 * half) == (exact >> bits) % (2 * half)


@pytest.mark.parametrize("type_", ["i64", "index"])
def test_a_scalar_extended_product_has_both_halves(type_):
    body = f"%r:2 = arith.mulsi_extended %x, %x : {type_}\nreturn %r#0, %r#1 : {type_}, {type_}"
    program = parse(function(body, f"%x: {type_}", f"{type_}, {type_}"))

    assert run(program, np.int64(-(2**40) - 1)) == (2**41 + 1, 2**16)


def test_a_decimal_is_rounded_to_a_double_first():
    # Just above the midpoint of two floats, but the nearest double is the midpoint itself.
    assert constant("1.00000005960464477539062500001 : f32").array == 1.0


@settings(max_examples=200, derandomize=True)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_double_keeps_its_bits(number):
    bits = struct.pack("<d", number)

    assert constant(f"{number:.17e} : f64").data == bits
    assert constant(f"dense<[0x{bits[::-1].hex()}]> : tensor<1xf64>").data == bits


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('dense<"0xFF"> : tensor<9xi1>', [True] * 9),
        ('dense<"0x01"> : tensor<3xi1>', [True, False, False]),
        ('dense<"0x050F01"> : tensor<3xi4>', [5, -1, 1]),
        ("dense<[0xFF, -0x80, - 1]> : tensor<3xi8>", [-1, -128, -1]),
        ("dense<(1.0, 2.0)> : tensor<2xcomplex<f64>>", [1 + 2j] * 2),
        ("dense<[[], []]> : tensor<2x0xi8>", [[], []]),
        ("dense<[0x3F80, 0.1]> : tensor<2xbf16>", [1.0, 0.10009765625]),
        ("dense<[448.0, 0x01]> : tensor<2xf8E4M3FN>", [448.0, 2.0**-9]),
        ("18446744073709551615", -1),
    ],
)
def test_dense_layouts(text, values):
    assert constant(text).array.tolist() == values


def test_a_splat_is_not_expanded():
    assert constant("dense<1.0> : tensor<1000000000x1000000000xf32>").data == struct.pack("f", 1)


def test_a_boolean_resource_has_a_byte_for_each_element():
    section = '{-# dialect_resources: {builtin: {"a mask": "0x01000000010001"}} #-}'

    op = constant(f'dense_resource<"a mask"> : tensor<3xi1> {section}')

    assert op.array.tolist() == [True, False, True]


@pytest.mark.parametrize("name", ["weights", "__elided__"])
def test_a_missing_resource_is_named_only_when_it_is_needed(name):
    body = f"%c = arith.constant dense_resource<{name}> : tensor<2xf32>\nreturn %c : tensor<2xf32>"
    program = parse(function(body, results="tensor<2xf32>"))

    with pytest.raises(Unsupported, match=name):
        run(program)
