import re
from math import inf, nan

import numpy as np
import pytest

import splitred as sr
from splitred.ir import scalar_type
from tests.support.reductions import (
    FLOATS,
    FORMS,
    IN_ORDER,
    assert_splits,
    reduction,
    refusal_codes,
    run_row,
)

F8 = ["f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "f8E4M3B11FNUZ", "f8E3M4", "f8E8M0FNU"]
INTEGER_OPS = ["addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
EXTREMA = ["maximumf", "minimumf", "maxnumf", "minnumf"]


def single(op, type_, flags=""):
    return reduction(f"x: {type_}", f"a: {type_}", f"%r = {op} %a, %x {flags} : {type_}; %r")


def assert_is_neutral(op, type_, values):
    """With one element or none, every partial is empty and its neutral element meets the init."""
    program = single(op, type_)
    split = sr.split_reduction(program, 2)
    for elements in (values[:, None][:, :0], values[::-1, None]):
        got, want = (sr.run(p, elements, values).astype(float) for p in (split, program))
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got[got == got]), np.signbit(want[want == want]))


@pytest.mark.parametrize("type_", F8)
@pytest.mark.parametrize("op", ["addf", "mulf", *EXTREMA])
def test_neutral_elements_of_8_bit_floats(op, type_):
    if (op, type_) == ("addf", "f8E8M0FNU"):  # it has no zero
        assert sr.explain(single(op, type_))[0].combiner != "sum"
    else:
        assert_is_neutral(op, type_, np.arange(256, dtype=np.uint8).view(scalar_type(type_).dtype))


@pytest.mark.parametrize("bits", [1, 3, 7, 9])
@pytest.mark.parametrize("op", INTEGER_OPS)
def test_neutral_elements_of_odd_widths(op, bits):
    values = np.arange(-(1 << bits - 1), 1 << bits - 1).astype(scalar_type(f"i{bits}").dtype)
    assert_is_neutral(op, f"i{bits}", values)


SPELLINGS = {
    "minus": ("f32", "%r = subf %a, %x : f32; %r"),
    "chain": ("f32", "%s = addf %x, %a : f32; %r = subf %s, %x : f32; %r"),
    "fma": ("f32", "%r = math.fma %x, %x, %a : f32; %r"),
    "through a wider float": (
        "bf16",
        "%w = extf %a : bf16 to f32; %y = extf %x : bf16 to f32; %s = addf %w, %y : f32;"
        "%r = truncf %s : f32 to bf16; %r",
    ),
    "through a wider integer": (
        "i8",
        "%w = extsi %a : i8 to i32; %y = extui %x : i8 to i32; %s = muli %w, %y : i32;"
        "%r = trunci %s : i32 to i8; %r",
    ),
    "count": (
        "i32",
        "%one = constant 1 : i32; %c = cmpi sgt, %x, %one : i32; %s = addi %a, %one : i32;"
        "%r = select %c, %s, %a : i32; %r",
    ),
    "any, as a select": ("i1", "%t = constant true; %r = select %x, %t, %a : i1; %r"),
    "unchanged": ("f32", "%a"),
    "branch around a division": (
        "i32",
        "%z = constant 0 : i32; %c = cmpi ne, %x, %z : i32; %n = constant 12 : i32;"
        "%r = scf.if %c -> i32 {; %q = divsi %n, %x : i32; %s = addi %a, %q : i32;"
        "scf.yield %s : i32 } else { scf.yield %a : i32 }; %r",
    ),
    "branch around a load": (
        "i32",
        "%z = constant 0 : i32; %c = cmpi slt, %x, %z : i32;"
        "%r = scf.if %c -> i32 { scf.yield %a : i32 } else {;"
        "%k = index_cast %x : i32 to index; %v = tensor.extract %table[%k] : tensor<4xi32>;"
        "%s = maxsi %v, %a : i32; scf.yield %s : i32 }; %r",
    ),
    "captured value": ("i32", "%p = muli %x, %first : i32; %r = addi %p, %a : i32; %r"),
}
BEFORE = """%table = arith.constant dense<[7, -4, 9, 5]> : tensor<4xi32>
  %origin = arith.constant 0 : index
  %first = tensor.extract %table[%origin] : tensor<4xi32>"""


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    type_, body = SPELLINGS[name]
    pool = (*FLOATS, 1, -2, 3) if "f" in type_ else (0, 1, 2, 3, -1, -100)
    assert_splits(reduction(f"x: {type_}", f"a: {type_}", body, before=BEFORE), [pool, pool])


LOOK_ALIKES = {
    "element minus sum": "%r = subf %x, %a : f32; %r",
    "sum twice": "%s = addf %a, %a : f32; %r = addf %s, %x : f32; %r",
    "clamp at 1e30": (
        "%c = constant 1.0e30 : f32; %s = addf %a, %x : f32; %r = minimumf %s, %c : f32; %r"
    ),
    "reset by a mask": (
        "%z = constant 0.0 : f32; %c = cmpf ogt, %x, %z : f32; %s = addf %a, %x : f32;"
        "%r = select %c, %s, %z : f32; %r"
    ),
    "fma on the accumulator": "%r = math.fma %a, %x, %x : f32; %r",
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_of_a_sum_split_only_in_order(name):
    program, pool = reduction("x: f32", "a: f32", LOOK_ALIKES[name]), (*FLOATS, -2, 3)
    assert refusal_codes(program) == {"order-dependent", None}
    assert_splits(program, [pool, pool], tolerance=1e-6, again=False, forms=IN_ORDER)


def test_a_sum_that_its_own_value_masks_is_refused():
    body = "%c = cmpf ogt, %x, %a : f32; %s = addf %a, %x : f32; %r = select %c, %s, %a : f32; %r"
    assert refusal_codes(reduction("x: f32", "a: f32", body)) == {"order-dependent"}


def test_an_accumulator_that_is_narrowed_on_its_way_is_refused():
    body = "%n = truncf %a : f32 to f16; %m = maximumf %n, %x : f16; %r = extf %m : f16 to f32; %r"
    assert None not in refusal_codes(reduction("x: f16", "a: f32", body))


def test_a_refusal_names_the_op_and_shows_elements_whose_order_matters():
    body = "%s = muli %a, %a : i32; %r = addi %s, %x : i32; %r"
    with pytest.raises(sr.Refused, match=r"through arith\.muli") as caught:
        sr.split_reduction(reduction("x: i32", "a: i32", body), 2)
    init, a, b, in_order, swapped = map(int, re.findall(r" (-?\d+)", caught.value.message))
    assert in_order == (init**2 + a) ** 2 + b != swapped == (init**2 + b) ** 2 + a


@pytest.mark.parametrize("form", FORMS)
def test_overflow_flags_are_dropped(form):
    assert "overflow" not in str(FORMS[form](single("addi", "i32", "overflow<nsw, nuw>"), 2))


@pytest.mark.parametrize("op", ["addf", *EXTREMA])
@pytest.mark.parametrize("length", ["?", 1, 8])
def test_no_neutral_element_breaks_a_promise(op, length):
    body = f"%r = {op} %a, %x fastmath<nnan,ninf> : f32; %r"
    program = reduction("x: f32", "a: f32", body, length=length)
    text = str(sr.split_reduction(program, 4))
    may_keep = length == 8 and op != "addf"  # a partial sum can overflow
    assert ("nnan" in text) == ("ninf" in text) == may_keep
    assert not (may_keep and "0x" in text)  # which is how infinities and NaN are printed


def test_an_empty_complex_product_leaves_its_init():
    body = "%r = complex.mul %a, %x : complex<f32>; %r"
    split = sr.split_reduction(reduction("x: complex<f32>", "a: complex<f32>", body), 2)
    assert run_row(split, [], complex(inf, 1)) == complex(inf, 1)


PRODUCT = (
    "%p = mulf %a, %c : f32; %q = mulf %b, %d : f32; %s = mulf %a, %d : f32;"
    "%t = mulf %b, %c : f32; %re = subf %p, %q : f32; %im = addf %s, %t : f32;"
)


@pytest.mark.parametrize(
    ("outs", "yields"), [("a: f32, b: f32", "%re, %im"), ("b: f32, a: f32", "%im, %re")]
)
def test_a_complex_product_of_two_reals(outs, yields):
    program = reduction("c: f32, d: f32", outs, PRODUCT + yields)
    assert_splits(program, [(0, 1, -1, 2)] * 4, tolerance=1e-9)


def test_a_complex_sum_on_its_parts():
    parts = (f"%{z}{p} = complex.{p} %{z} : complex<f32>;" for z in "ax" for p in ("re", "im"))
    body = "".join(parts) + (
        "%re = addf %are, %xre : f32; %im = subf %aim, %xim : f32;"
        "%r = complex.create %re, %im : complex<f32>; %r"
    )
    pool = (1 + 2j, -3j, complex(inf, 1), complex(-0.0, -0.0), complex(2, nan))
    assert_splits(reduction("x: complex<f32>", "a: complex<f32>", body), [pool, pool])
