"""A row gives the same bits alone and in any batch."""

import numpy as np
import pytest

import splitred as sr
from tests.loops.test_contraction import SEMIRINGS, contraction
from tests.support.native import checked


def reduction(shape, axis, body):
    x = f"tensor<{shape[0]}x{shape[1]}xf32>"
    y = f"tensor<{shape[1 - axis]}xf32>"
    return sr.parse(f"""func.func @main(%x: {x}, %y: {y}) -> {y} {{
      %r = linalg.reduce ins(%x : {x}) outs(%y : {y}) dimensions = [{axis}] (%e: f32, %acc: f32) {{
        %term = {body} : f32
        %sum = arith.addf %acc, %term : f32
        linalg.yield %sum : f32
      }}
      return %r : {y}
    }}""")


@pytest.mark.parametrize("length", [100, 20_011])
@pytest.mark.parametrize("body", ["math.absf %e", "arith.mulf %e, %e"], ids=["sum", "norm"])
def test_sums_and_norms_along_either_axis(length, body):
    x = np.random.default_rng(0).normal(size=(64, length)).astype("f4")
    x[0, :8] = [2**24, *[1] * 7]

    def first(batch, axis):
        data = x[:batch] if axis else x[:batch].T
        kernel = sr.compile(reduction(data.shape, axis, body), batch_invariant=True)
        return checked(kernel, data, np.zeros(batch, "f4"))[0].tobytes()

    assert len({first(batch, axis) for batch in (1, 3, 64) for axis in (0, 1)}) == 1


@pytest.mark.parametrize("length", [300, 9001])
@pytest.mark.parametrize("invariant", [True, False])
def test_a_matmul_at_any_number_of_rows_and_columns(length, invariant):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(64, length)).astype("f4"), rng.normal(size=(length, 64)).astype("f4")

    def first(m, n):
        text, _ = contraction("mk,kn->mn", {"m": m, "n": n, "k": length}, SEMIRINGS[0])
        kernel = sr.compile(sr.parse(text), batch_invariant=invariant)
        return kernel(a[:m], b[:, :n], np.zeros((m, n), "f4"))[0, 0].tobytes()

    found = {first(m, n) for m, n in [(1, 1), (1, 64), (3, 3), (3, 64), (64, 1), (64, 64)]}
    assert (len(found) == 1) == invariant
