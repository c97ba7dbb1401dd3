"""The spellings of MLIR before and after 22."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import splitred as sr
from tests.parser.samples import function, opaque_names

T, BYTES, BATCH = "tensor<4x4xf32>", "tensor<4x4xi8>", "tensor<2x4x4xf32>"
A, B, C = np.random.default_rng(0).integers(-9, 9, (3, 4, 4)).astype("f4")
ARGUMENTS = f"%a: {T}, %b: {T}, %c: {T}, %i: {BYTES}, %s: {BATCH}, %v: tensor<?xf32>, %h: f16"
I, S = A.astype("i1"), np.stack([B, C])  # noqa: E741
U = I.view("u1").astype("f4")
ON_AB = f"ins(%a, %b : {T}, {T}) outs(%c : {T})"
ON_BYTES = f"ins(%i, %i : {BYTES}, {BYTES}) outs(%c : {T}) -> {T}"
ON_BATCH = f"ins(%s, %s : {BATCH}, {BATCH}) outs(%s : {BATCH}) -> {BATCH}"
MAPS = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("k, m", "k, n", "m, n"))
OPS = [
    (f"linalg.matmul_transpose_a {ON_AB} -> {T}", C + A.T @ B),
    (
        f"linalg.matmul_transpose_b {{cast = #linalg.type_fn<cast_unsigned>}} {ON_BYTES}",
        C + U @ U.T,
    ),
    (f"linalg.matmul_unsigned {ON_BYTES}", C + U @ U),
    (f"linalg.batch_matmul_transpose_a {ON_BATCH}", S + S.mT @ S),
    (f"linalg.batch_matmul_transpose_b {ON_BATCH}", S + S @ S.mT),
    (f"linalg.matmul {ON_AB} -> {T} indexing_maps = [{MAPS}]", C + A.T @ B),
    (f"linalg.matmul <indexing_maps = [{MAPS}]> {ON_AB} -> {T}", C + A.T @ B),
    (f"linalg.elemwise_binary {ON_BYTES}", A + A),
    (f"linalg.elemwise_binary {{fun = #linalg.binary_fn<sub>}} {ON_AB} -> {T}", A - B),
    (
        f"linalg.elemwise_unary {{fun = #linalg.unary_fn<abs>}} ins(%i : {BYTES}) outs(%c : {T})"
        f" -> {T}",
        abs(A),
    ),
    (f"linalg.elementwise <mul> {ON_AB} -> {T}", A * B),
    (f"linalg.fill ins(%h : f16) outs(%c : {T}) -> {T}", np.full((4, 4), 3)),
    (f"linalg.map {{ arith.maxf }} {ON_AB}", np.maximum(A, B)),
    (f"linalg.map {ON_AB} (%x: f32, %y: f32) {{ linalg.yield %y : f32 }}", B),
    (
        f"""\"linalg.copy"(%a, %c) ({{ ^bb0(%x: f32, %y: f32): "linalg.yield"(%x) : (f32) -> () }})
        {{operand_segment_sizes = array<i32: 1, 1>}} : ({T}, {T}) -> {T}""",
        A,
    ),
    (f"arith.minf %a, %b : {T}", np.minimum(A, B)),
    (f"arith.addf %a, %b to_nearest_even fastmath<nsz> : {T}", A + B),
    (f"arith.uitofp %i nneg : {BYTES} to {T}", U),
    ("tensor.expand_shape %v [[0, 1]] : tensor<?xf32> into tensor<?x2xf32>", A.reshape(8, 2)),
]


@pytest.mark.parametrize(("op", "wanted"), OPS, ids=[op[:32] for op, _ in OPS])
def test_it_is_read_run_and_split(op, wanted):
    result = {(4, 4): T, (2, 4, 4): BATCH, (8, 2): "tensor<?x2xf32>"}[wanted.shape]
    program = sr.parse(text := function(f"%r = {op}\nreturn %r : {result}", ARGUMENTS, result))

    split = sr.parse(str(sr.split_reduction(program, 2)))

    assert str(program) == text
    assert len(split.reductions) == 2 * ("matmul" in op)
    for own in program, split:
        assert_array_equal(sr.run(own, A, B, C, I, S, A.ravel(), 3.0), wanted)


@pytest.mark.parametrize(
    "op",
    [
        f"arith.mulf %a, %b upward : {T}",
        f"math.fma %a, %b, %c toward_zero : {T}",
        f"linalg.elementwise <frobnicate> {ON_AB} -> {T}",
        f"linalg.elemwise_binary {{fun = #linalg.binary_fn<frobnicate>}} {ON_AB} -> {T}",
        f"linalg.matmul_transpose_b in_reverse {ON_AB} -> {T}",
        f"linalg.pack %a tiles = [2] into %b : {T} -> {T}",
    ],
)
def test_what_is_not_modelled_passes_through(op):
    program = sr.parse(text := function(f"%r = {op}\nreturn %r : {T}", ARGUMENTS, T))

    assert (str(program), opaque_names(program)) == (text, [op.split()[0]])


def test_a_fault_deep_in_ops_that_are_read_twice_is_found_at_once():
    text = function(
        f"{'scf.while : () -> () { ' * 50} %x = arith.negf %y : f32 {'} ' * 50}\nreturn"
    )

    with pytest.raises(sr.InvalidProgram, match="%y is not defined"):
        sr.parse(text)
