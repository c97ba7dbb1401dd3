"""What the CPU's scheduler makes of shapes that a fixed register tile would serve badly."""

import numpy as np
import pytest

import splitred as sr
from splitred.schedule.cpu.machine import Machine
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.support.native import MACHINES, checked, cpu_like, kernel_for, specialised

AVX2, AVX_512 = Machine(256, 16), Machine(512, 32, masked_bytes=1)
AWKWARD = {
    "thin": ("ik,jk->ij", (999, 40), (3, 40)),
    "short rows of the result": ("bkd,ek->bed", (99, 5, 2), (200, 5)),
    "small and batched": ("bik,bkj->bij", (999, 3, 3), (999, 3, 3)),
    "a transposed result": ("ik,kj->ji", (300, 2), (2, 200)),
    "a transposed row sum": ("kij->ji", (3, 200, 100)),
    "short rows": ("ik->i", (9999, 5)),
    "complex": ("ik,kj->ij", (70, 30), (30, 50)),
}


def program_of(name):
    pattern, *shapes = AWKWARD[name]
    return sr.from_einsum(pattern, *shapes, dtype="complex<f32>" if name == "complex" else "f32")


def integers(program):
    rng = np.random.default_rng(0)
    return [
        rng.integers(-4, 5, t.shape).astype(t.element.dtype) for t in program.function.arg_types
    ]


@pytest.mark.parametrize("machine", [AVX2, AVX_512], ids=["AVX2", "AVX-512"])
@pytest.mark.parametrize("name", AWKWARD)
def test_vectors_are_long_and_none_of_that_length_is_gathered_or_scattered(name, machine):
    program, target = program_of(name), cpu_like(machine, 2)
    lowered, arrays = specialised(target, program), integers(program)
    stage = lowered.schedule.stages[0]
    lanes = stage.lanes if hasattr(stage, "lanes") else stage.members[0].lanes

    got = checked(kernel_for(target, program), *arrays)

    np.testing.assert_array_equal(got, np.einsum(AWKWARD[name][0], *arrays))
    assert lanes.columns >= 8
    assert "scatter(<8" not in (text := lowered.emit().text) and "scatter(<16" not in text
    assert "gather(<8" not in text and "gather(<16" not in text


def residual_block(side):
    image, row, filters = (
        f"tensor<1x24x{side}x{side}xf32>",
        "tensor<24xf32>",
        "tensor<24x24x3x3xf32>",
    )
    padded, every = (
        f"tensor<1x24x{side + 2}x{side + 2}xf32>",
        "affine_map<(n, c, h, w) -> (n, c, h, w)>",
    )
    return sr.parse(f"""
    func.func @main(%x: {padded}, %f: {filters}, %scale: {row}, %skip: {image}) -> {image} {{
      %zero = arith.constant 0.0 : f32
      %y = linalg.fill ins(%zero : f32) outs(%skip : {image}) -> {image}
      %c = linalg.conv_2d_nchw_fchw ins(%x, %f : {padded}, {filters}) outs(%y : {image}) -> {image}
      %r = linalg.generic {{
          indexing_maps = [{every}, affine_map<(n, c, h, w) -> (c)>, {every}, {every}],
          iterator_types = ["parallel", "parallel", "parallel", "parallel"]}}
          ins(%c, %scale, %skip : {image}, {row}, {image}) outs(%skip : {image}) {{
      ^bb0(%sum: f32, %by: f32, %old: f32, %out: f32):
        %scaled = arith.mulf %sum, %by : f32
        %added = arith.addf %scaled, %old : f32
        %relu = arith.maximumf %added, %zero : f32
        linalg.yield %relu : f32
      }} -> {image}
      return %r : {image}
    }}""")


@pytest.mark.parametrize("side", [7, 14, 17])
def test_an_epilogue_runs_in_the_register_tile(side):
    program = residual_block(side)
    x, filters, scale, skip = arrays = integers(program)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    want = np.maximum(np.einsum("nchwij,fcij,f->nfhw", windows, filters, scale) + skip, 0)

    for machine in (*MACHINES, AVX2, AVX_512):
        target = cpu_like(machine, 3)
        np.testing.assert_array_equal(kernel_for(target, program)(*arrays), want)
        assert len(specialised(target, program).schedule.stages) == 1


@pytest.mark.parametrize("plan", [True, False])
def test_a_product_that_is_also_its_epilogue_s_init_is_stored(plan):
    square, every = "tensor<64x64xf32>", "affine_map<(i, j) -> (i, j)>"
    program = sr.parse(f"""
    func.func @main(%a: {square}, %b: {square}, %c: {square}) -> {square} {{
      %zero = arith.constant 0.0 : f32
      %zeros = linalg.fill ins(%zero : f32) outs(%c : {square}) -> {square}
      %m = linalg.matmul ins(%a, %b : {square}, {square}) outs(%zeros : {square}) -> {square}
      %r = linalg.generic {{
          indexing_maps = [{every}, {every}, {every}], iterator_types = ["parallel", "parallel"]}}
          ins(%m, %c : {square}, {square}) outs(%m : {square}) {{
      ^bb0(%x: f32, %y: f32, %old: f32):
        %scaled = arith.mulf %x, %y : f32
        %added = arith.addf %scaled, %old : f32
        linalg.yield %added : f32
      }} -> {square}
      return %r : {square}
    }}""")
    a, b, c = integers(program)

    np.testing.assert_array_equal(sr.compile(program, plan=plan)(a, b, c), (a @ b) * c + a @ b)


@pytest.mark.parametrize("z", [1, -1, 1j, -1j, -1 - 1j, 1 - 1j])
def test_a_complex_sum_of_zeros_is_a_positive_zero(z):
    got = sr.einsum("ij,jk", np.full((64, 64), z, "c8"), np.zeros((64, 64), "c8"))

    assert got.tobytes() == bytes(got.nbytes)


@needs_mlir
@pytest.mark.parametrize("name", [*AWKWARD, "an epilogue"])
def test_mlir_runs_the_loops(name):
    program = program_of(name) if name in AWKWARD else residual_block(7)

    (got,) = oracle.run(sr.lower(program, to="affine"), arrays := integers(program))

    np.testing.assert_array_equal(got, sr.run(program, *arrays))


def test_a_few_long_rows_give_tasks_to_many_threads():
    program = sr.from_einops("r c -> r", "logsumexp", (4, 1 << 20))

    first, *_ = specialised(cpu_like(AVX_512, 32), program).schedule.stages

    assert np.prod(first.tasks) >= 32
