"""Tiled and packed contractions, around every tile boundary."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from splitred.schedule.cpu.tile_model import cache_tiles
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.support.native import MACHINES, checked, cpu_like, kernel_for, runs, small_cpu
from tests.support.random_ops import assert_same

DTYPES = {
    "f32": np.float32, "f64": np.float64, "f16": np.float16, "bf16": ml_dtypes.bfloat16,
    "i8": np.int8, "i16": np.int16, "i32": np.int32, "i1": np.bool_,
}  # fmt: skip
SEMIRINGS = [
    ("f32", "f32", "mulf", "addf"), ("f64", "f64", "mulf", "addf"), ("f16", "f32", "mulf", "addf"),
    ("bf16", "f32", "mulf", "addf"), ("i8", "i32", "muli", "addi"), ("i16", "i32", "muli", "addi"),
    ("f32", "f32", "addf", "minimumf"), ("f32", "f32", "mulf", "maximumf"),
    ("i1", "i1", "andi", "ori"), ("i32", "i32", "addi", "maxsi"),
]  # fmt: skip


def contraction(pattern, extents, semiring):
    """`pattern` is as einsum's. Returns the text and the operands' shapes and dtypes."""
    narrow, wide, times, plus = semiring
    operands = pattern.replace("->", ",").split(",")
    loops = list(dict.fromkeys(operands[2] + operands[0] + operands[1]))
    shapes = [tuple(extents[letter] for letter in operand) for operand in operands]
    types = [
        f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"
        for shape, element in zip(shapes, (narrow, narrow, wide))
    ]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(o)})>" for o in operands)
    kinds = ", ".join('"parallel"' if d in operands[2] else '"reduction"' for d in loops)
    cast = "arith.extsi" if narrow[0] == "i" else "arith.extf"
    casts = "".join(f"%w{v} = {cast} %{v} : {narrow} to {wide}\n" for v in "xy" if narrow != wide)
    text = f"""func.func @main(%a: {types[0]}, %b: {types[1]}, %c: {types[2]}) -> {types[2]} {{
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]}) {{
      ^bb0(%x: {narrow}, %y: {narrow}, %acc: {wide}):
        {casts}%p = arith.{times} {"%wx, %wy" if casts else "%x, %y"} : {wide}
        %s = arith.{plus} %acc, %p : {wide}
        linalg.yield %s : {wide}
      }} -> {types[2]}
      return %r : {types[2]}
    }}"""
    return text, list(zip(shapes, (DTYPES[narrow], DTYPES[narrow], DTYPES[wide])))


def data(rng, operands, specials=()):
    def draw(shape, dtype):
        if np.dtype(dtype).kind == "i":
            return rng.integers(-128, 128, shape).astype(dtype)
        if dtype is np.bool_:
            return rng.random(shape) < 0.1
        rare = rng.random(shape) < (0.002 if specials else 0)
        return np.where(rare, rng.choice([*specials, 1], shape), rng.normal(size=shape)).astype(
            dtype
        )

    return list(itertools.starmap(draw, operands))


@runs(30)
@given(st.randoms(use_true_random=True))
def test_any_layout_and_semiring_has_the_reference_s_bits_on_two_cache_models(random):
    machine = random.choice(MACHINES[1:])
    tiles = cache_tiles(machine, 4, 6, machine.registers // 8 * machine.width(4))

    def near(*sizes):
        return max(1, min(150, random.choice(sizes) * random.randint(1, 2)) + random.randint(-1, 1))

    extents = {"m": near(tiles.mr, tiles.mc), "n": near(tiles.nr, 4 * tiles.nr)}
    extents |= {"k": near(tiles.kc), "b": 2, "i": 3, "j": 2, "l": 3}
    a, b, c = random.choice([("mk", "kn", "mn"), ("bmk", "bkn", "bmn"), ("imkl", "kljn", "imjn")])
    a, b, c = ("".join(random.sample(x, len(x))) if random.random() < 0.5 else x for x in (a, b, c))
    text, operands = contraction(f"{a},{b}->{c}", extents, random.choice(SEMIRINGS))
    specials = random.choice([(), (np.nan, np.inf, -np.inf), (0.0, -0.0)])
    arguments = data(np.random.default_rng(random.getrandbits(32)), operands, specials)
    first = kernel_for(small_cpu(machine, random.randint(1, 3)), sr.parse(text))
    second = kernel_for(small_cpu(MACHINES[0], random.randint(1, 4)), sr.parse(text))
    assert_same(second(*arguments), checked(first, *arguments))


@pytest.mark.parametrize("pattern", ["mk,kn->mn", "km,nk->nm"])
@pytest.mark.parametrize("extents", [(67, 131, 530), (7, 24, 5003), (300, 3, 77)])
def test_bytes_multiply_as_python_s_integers_do(pattern, extents):
    text, operands = contraction(pattern, dict(zip("mnk", extents)), SEMIRINGS[4])
    a, b, c = data(np.random.default_rng(0), operands)
    a[0], b[0] = -128, -128

    got = sr.compile(sr.parse(text))(a, b, c)

    assert_same(got, (c + np.einsum(pattern, a.astype(int), b.astype(int))).astype(np.int32))


def test_a_convolution_is_read_through_its_window():
    images, filters, result = (
        "tensor<2x5x21x41xf32>",
        "tensor<30x5x3x2xf32>",
        "tensor<2x30x10x39xf32>",
    )
    program = sr.parse(f"""func.func @main(%x: {images}, %w: {filters}, %y: {result}) -> {result} {{
      %r = linalg.conv_2d_nchw_fchw
          {{strides = dense<[2, 1]> : vector<2xi64>, dilations = dense<[1, 2]> : vector<2xi64>}}
          ins(%x, %w : {images}, {filters}) outs(%y : {result}) -> {result}
      return %r : {result}
    }}""")
    rng = np.random.default_rng(0)
    x, w, y = (rng.integers(-4, 5, t.shape).astype("f4") for t in program.function.arg_types)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, :, :, ::2]

    for machine in MACHINES:
        got = kernel_for(cpu_like(machine, 2), program)(x, w, y)
        np.testing.assert_array_equal(got, y + np.einsum("nchwij,fcij->nfhw", windows, w))


@needs_mlir
def test_the_loops_show_both_packed_operands_and_mlir_runs_them():
    text, operands = contraction("km,nk->mn", {"m": 75, "n": 150, "k": 600}, SEMIRINGS[2])
    arguments = data(np.random.default_rng(0), operands)

    loops = sr.lower(sr.parse(text), to="affine")

    assert "%packed_a" in loops and "%packed_b" in loops
    assert_same(oracle.run(loops, arguments), sr.compile(sr.parse(text))(*arguments))
