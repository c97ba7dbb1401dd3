"""`partial_type="exact"`, against Python's fractions and real MLIR."""

import math

import numpy as np
import pytest

import splitred as sr
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.support.reductions import FORMS, reduction
from tests.support.rounding import (
    FLOATS,
    assert_bits,
    awkward_rows,
    nearest,
    products,
    rounded_sum,
    row_sums,
)
from tests.support.sums import summing

ENGINES = [
    pytest.param(sr.run, id="reference"),
    pytest.param(lambda p, *xs: oracle.run(str(p), xs)[0], id="mlir", marks=needs_mlir),
]


def exactly(program, form="contiguous", factor=3):
    return sr.parse(str(FORMS[form](program, factor, partial_type="exact")))


@pytest.mark.parametrize("value", [0.1, -1 / 3, 5e-324, 1e-45, 2.1e-45, 3.4028235e38, 1e300])
def test_the_oracle_rounds_as_the_hardware_does(value):
    with np.errstate(over="ignore"):
        assert (nearest(value, np.float32), nearest(value, np.float64)) == (
            np.float32(value),
            value,
        )


@pytest.mark.parametrize("run", ENGINES)
@pytest.mark.parametrize(("name", "form"), list(zip(FLOATS, [*FORMS, *FORMS])))
def test_a_sum_is_rounded_once(run, name, form):
    x = awkward_rows(FLOATS[name], 23)
    split = exactly(sr.parse(summing(["?", "?"], [1], name)), form)
    assert_bits(run(split, x, np.zeros(len(x), x.dtype)), row_sums(x))


@pytest.mark.parametrize("run", ENGINES)
@pytest.mark.parametrize("name", FLOATS)
def test_products_are_not_rounded(run, name):
    a = awkward_rows(FLOATS[name], 11)
    b = np.stack([np.ones(11, a.dtype), a[0], a[2], a[5], a[6]])
    split = exactly(sr.from_einsum("ik,jk->ij", a.shape, b.shape, dtype=name))
    assert_bits(run(split, a, b), products(a, b))


@pytest.mark.parametrize("run", ENGINES)
def test_the_init_is_a_term_and_zeros_keep_their_sign(run):
    x = np.float32([[-0.0] * 4, [-0.0] * 4, [-1, 1, -0.0, -0.0], [1, 2**-24, 0, 0], [1] * 4])
    init = np.float32([-0.0, 0, -0.0, 2**-149, math.inf])
    got = run(exactly(sr.parse(summing(x.shape, [1]))), x, init)
    assert_bits(got, np.float32([-0.0, 0, 0, 1 + 2**-23, math.inf]))


def test_an_empty_sum_is_its_init():
    init = np.float32([-0.0, 0.1, math.nan])
    split = exactly(sr.parse(summing([3, "?"], [1])))
    assert_bits(sr.run(split, np.zeros((3, 0), "f4"), init), init)


@pytest.mark.parametrize("run", ENGINES)
def test_each_part_of_a_complex_dot_is_rounded_once(run):
    a, b = (awkward_rows(np.float32, 18, seed)[:6].view("c8") for seed in (1, 2))
    got = run(exactly(sr.from_einsum("ik,ik->i", a.shape, b.shape, dtype="complex<f32>")), a, b)
    for x, y, z in zip(a, b, got):
        real = rounded_sum([0, *zip(x.real, y.real), *zip(-x.imag, y.imag)], np.float32)
        imaginary = rounded_sum([0, *zip(x.real, y.imag), *zip(x.imag, y.real)], np.float32)
        assert_bits([z.real, z.imag], [real, imaginary])


BODIES = {
    "subtraction": ("%s = subf %a, %x : f32; %s", lambda x: [-x]),
    "two additions": (
        "%t = addf %x, %a : f32; %p = mulf %x, %x : f32; %s = subf %t, %p : f32; %s",
        lambda x: [x, (-x, x)],
    ),
    "fma": ("%s = math.fma %x, %x, %a : f32; %s", lambda x: [(x, x)]),
    "rounded term": (
        "%m = math.absf %x : f32; %r = math.sqrt %m : f32; %s = addf %a, %r : f32; %s",
        lambda x: [np.sqrt(abs(x))],
    ),
    "mask": (
        "%z = constant 0.0 : f32; %c = cmpf ogt, %x, %z : f32; %t = addf %a, %x : f32;"
        " %s = select %c, %t, %a : f32; %s",
        lambda x: [x] * int(x > 0),
    ),
}


@pytest.mark.parametrize(("body", "terms"), BODIES.values(), ids=BODIES)
def test_other_spellings_of_a_sum(body, terms):
    x, program = awkward_rows(np.float32, 12), reduction("x: f32", "a: f32", body)
    expected = [rounded_sum([1, *(t for y in row for t in terms(y))], np.float32) for row in x]
    assert_bits(sr.run(exactly(program), x, np.ones(len(x), "f4")), expected)


def test_a_result_that_is_exact_anyway_is_split_beside_the_sum():
    body = "%s = addf %a, %x : f32; %t = maximumf %m, %x : f32; %s, %t"
    x = awkward_rows(np.float32, 12)[:8]
    zeros = np.zeros(len(x), "f4")
    sums, most = sr.run(exactly(reduction("x: f32", "a: f32, m: f32", body)), x, zeros, zeros)
    assert_bits(sums, row_sums(x))
    assert_bits(most, x.max(1))


def test_an_integer_sum_is_split_as_ever():
    program = sr.parse(summing([12], element="i32", op="arith.addi"))
    assert str(exactly(program)) == str(sr.split_reduction(program, 3))


def test_a_product_is_refused_by_name():
    with pytest.raises(sr.Refused, match=r"arith\.mulf") as caught:
        exactly(sr.parse(summing([12], op="arith.mulf")))
    assert caught.value.code == "not-exact"


def test_more_terms_than_the_limbs_hold_are_refused():
    with pytest.raises(sr.Unsupported, match=r"2\*\*46"):
        exactly(sr.parse(summing([1 << 46])))


@needs_mlir
def test_a_sum_of_memrefs():
    program = sr.parse("""func.func @sum(%x: memref<?x12xf32>, %out: memref<?xf32>) {
      linalg.reduce { arith.addf } ins(%x : memref<?x12xf32>) outs(%out : memref<?xf32>)
        dimensions = [1]
      return
    }""")
    split = exactly(program)
    assert sr.verify(program, split)
    assert "xi64>" in str(split)


def test_verify_tells_an_exact_split_from_a_broken_one():
    program = sr.parse(summing([3, 14], [1]))
    split = exactly(program, factor=4)
    assert sr.verify(program, split)
    broken = str(split).replace("[0, 12] [3, 2]", "[0, 11] [3, 2]")
    assert sr.verify(program, sr.parse(broken)).status == "differs"
