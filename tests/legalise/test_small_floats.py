"""Floats of 4 and 6 bits, and the casts that scale them."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import splitred as sr
from tests.parser.samples import function
from tests.support.native import checked

FORMATS = {"f4E2M1FN": ml_dtypes.float4_e2m1fn, "f6E3M2FN": ml_dtypes.float6_e3m2fn}


@pytest.mark.parametrize("name", FORMATS)
def test_quantising_rounds_to_nearest_even_and_saturates(name, compile):
    wide, codes = "tensor<?xf32>", f"tensor<?x{name}>"
    body = f"""%q = arith.scaling_truncf %x, %s : {wide}, {wide} to {codes}
      %y = arith.scaling_extf %q, %s : {codes}, {wide} to {wide}
      return %q, %y : {codes}, {wide}"""
    kernel = compile(sr.parse(function(body, f"%x: {wide}, %s: {wide}", f"{codes}, {wide}")))
    x = np.float32([*np.arange(-999, 999) / 16, np.inf, -np.inf, np.nan])
    wanted = np.nan_to_num(x / 2, nan=0).astype(FORMATS[name])

    q, y = checked(kernel, x, np.full_like(x, -3.5))  # only a scale's exponent counts

    assert q.tobytes() == wanted.tobytes()
    assert_array_equal(y, 2 * wanted.astype("f4"))


def test_a_maximum_that_skips_nan_is_split_without_one():
    row, one = "tensor<8xf4E2M1FN>", "tensor<f4E2M1FN>"
    body = f"""%x = arith.constant dense<"0x0F0E0B0C0F0D0E0F"> : {row}
      %init = arith.constant dense<-6.0> : {one}
      %r = linalg.reduce {{ arith.maxnumf }} ins(%x : {row}) outs(%init : {one}) dimensions = [0]
      return %r : {one}"""

    assert float(sr.run(sr.split_reduction(sr.parse(function(body, "", one)), 2))) == -1.5
