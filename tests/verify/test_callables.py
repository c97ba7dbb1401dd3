"""Python functions as the program after. NumPy is the judge of every counterexample."""

import ml_dtypes
import numpy as np
import pytest

import splitred as sr
from tests.verify.programs import each, fold, program, reduction, results, total


def row_sum(length, type_):
    return reduction(lambda x, acc: acc + x, f"2x{length}x{type_}", f"2x{type_}")


def in_lanes(x, init, lanes=5):
    """Every addition is in the type of `x`, and in another order than the program's."""
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % lanes)]).reshape(len(x), -1, lanes)
    return np.add.accumulate(np.add.accumulate(padded, 1)[:, -1], 1)[:, -1] + init


def wide_sum(x, init):
    return (x.sum(1, dtype="f8") + init.astype("f8")).astype(x.dtype)


def softmax_of(type_, length):
    t = f"tensor<2x{length}x{type_}>"
    return sr.parse(f"""func.func @main(%x: {t}) -> {t} {{
      %e = tensor.empty() : {t}
      %r = linalg.softmax dimension(1) ins(%x : {t}) outs(%e : {t}) -> {t}
      return %r : {t}
    }}""")


def softmax(x, skipped=()):
    y = x.astype("f4") * np.float32(np.log2(np.e))
    weights = np.exp2(y - y.max(1, keepdims=True))
    return (weights * (1 / np.delete(weights, skipped, 1).sum(1, keepdims=True))).astype(x.dtype)


def assert_differs(before, function):
    verdict = sr.verify(before, function)
    assert verdict.status == "differs", verdict
    with np.errstate(all="ignore"):
        got = function(*(x.copy() for x in verdict.counterexample))
    pairs = zip(results(before, verdict.counterexample), got if isinstance(got, tuple) else [got])
    assert not all(np.array_equal(a.astype("f8"), b.astype("f8"), equal_nan=True) for a, b in pairs)
    return verdict


@pytest.mark.parametrize(
    ("type_", "kernel"), [("f16", in_lanes), ("bf16", in_lanes), ("bf16", wide_sum)]
)
def test_a_sum_in_another_order_or_a_wider_type_is_equal(type_, kernel):
    sr.assert_equivalent(row_sum(4099, type_), kernel)


def test_one_term_lost_where_nothing_names_it_is_found_in_bf16():
    verdict = assert_differs(row_sum(9001, "bf16"), lambda x, i: wide_sum(np.delete(x, 6181, 1), i))
    assert np.nonzero(verdict.counterexample[0])[1].tolist() == [6181]


@pytest.mark.parametrize("type_", ["f32", "bf16"])
def test_a_softmax_may_be_rearranged_but_may_not_lose_a_term(type_):
    before = softmax_of(type_, 37)
    sr.assert_equivalent(before, softmax)
    assert_differs(before, lambda x: softmax(x, skipped=[22]))


def test_a_mean_may_scale_its_terms_but_not_by_another_count():
    before = program(lambda b, x: [each(b, lambda s: s / 515, total(b, x))], "2x515xf32")
    sr.assert_equivalent(before, lambda x: in_lanes(x / np.float32(515), 0, lanes=1))
    assert_differs(before, lambda x: x.sum(1) / np.float32(514))


def test_a_product_may_overflow_in_another_order():
    before = program(lambda b, x: fold(b, lambda x, acc: acc * x, x, 1), "2x67xf32")
    sr.assert_equivalent(before, lambda x: x[:, ::-1].prod(1))
    assert_differs(before, lambda x: np.delete(x, 41, 1).prod(1))


def test_a_dot_product_may_be_in_tf32_with_a_warning():
    def kernel(a, b):
        a, b = ((x.view("u4") & 0xFFFFE000).view("f4") for x in (a, b))
        return a @ b

    verdict = sr.verify(sr.from_einsum("ik,k->i", (3, 40), (40,)), kernel)
    assert verdict.status == "equal"
    assert "much less accurate" in verdict.warnings[0]


def test_special_values_are_tried():
    before = reduction(lambda x, acc: np.maximum(acc, x), "2x9xf32", "2xf32")
    assert_differs(before, lambda x, init: np.fmax(np.fmax.reduce(x, 1), init))


def test_a_result_that_rounding_decides_is_not_called_equal():
    def step(x, acc):
        return np.sin(acc * 9 + x)

    def kernel(x):
        return np.full(2, 0.5, ml_dtypes.bfloat16)

    assert not sr.verify(program(lambda b, x: fold(b, step, x, 1), "2x40xbf16"), kernel)


def test_the_function_gets_copies_and_may_reuse_its_result():
    out = np.empty(2, "f4")

    def kernel(x, init):
        out[:] = x.sum(1) + init
        x[:] = init[:] = 7
        return out

    given = [np.ones((2, 9), "f4"), np.zeros(2, "f4")]
    sr.assert_equivalent(row_sum(9, "f32"), kernel, inputs=given)
    assert given[0].sum() == 18


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (
            lambda x, i: wide_sum(np.asarray_chkfinite(x), i),
            "it raised ValueError at test_callables.py:",
        ),
        (lambda x, i: x.sum(1, dtype="f8"), "should be a tensor<2xf32> (float32), but has dtype"),
        (lambda x, i: x.sum(1, keepdims=True), "float32 and shape (2, 1)"),
        (lambda x, i: (i, i), "it returned 2 result(s), but the program returns 1"),
        (lambda x, i: None, "it returned None"),
    ],
)
def test_a_function_that_fails_or_returns_something_else_differs(kernel, message):
    verdict = sr.verify(row_sum(9, "f32"), kernel)
    assert verdict.status == "differs"
    assert message in verdict.reason


def test_what_is_neither_a_program_nor_a_function_is_refused():
    with pytest.raises(sr.BadArgument, match="not str"):
        sr.verify(row_sum(9, "f32"), "kernel.mlir")


@pytest.mark.parametrize(("type_", "scale"), [("bf16", 1.4427), ("f16", 1.1)])
def test_a_wrong_formula_shows_where_rounding_could_explain_any_dense_row(type_, scale):
    assert_differs(softmax_of(type_, 600), lambda x: softmax(x * x.dtype.type(scale)))


def test_a_note_says_if_the_given_inputs_could_show_nothing():
    x = np.random.default_rng(0).standard_normal((2, 100)).astype(ml_dtypes.bfloat16)
    before = softmax_of("bf16", 100)
    verdict = sr.verify(before, sr.compile(before), inputs=[x])
    assert verdict
    assert "on the given inputs, rounding could explain any result" in verdict.notes


def test_without_a_product_every_bit_of_the_data_counts():
    before = sr.from_einops("i k -> i", "argmax", (3, 1000))
    assert_differs(before, lambda x: x.astype("f2").argmax(1))


def test_a_maximum_is_swept_one_element_at_a_time():
    before = sr.from_einops("i k -> i", "max", (3, 300))
    assert_differs(before, lambda x: np.delete(x, 211, 1).max(1))
    assert sr.verify(before, lambda x: x.max(1)).tried["sweeps"] >= 300


def test_a_term_with_the_wrong_partner_shows_in_bf16():
    def swapped(a, b):
        b[[700, 701]] = b[[701, 700]]
        return (a.astype("f4") @ b.astype("f4")).astype(a.dtype)

    assert_differs(sr.from_einsum("ik,kj->ij", (2, 1024), (1024, 8), dtype="bf16"), swapped)


def test_bytes_that_are_summed_in_f32_differ():
    before = sr.from_einsum("ik,jk->ij", (2, 4096), (2, 4096), dtype="i8", acc_dtype="i32")
    assert_differs(before, lambda a, b: (a.astype("f4") @ b.astype("f4").T).astype("i4"))


def test_a_difference_on_nan_does_not_hide_what_finite_inputs_show():
    before = sr.from_einops("i k -> i", "max", (2, 40))
    only_nan = assert_differs(before, lambda x: np.fmax.reduce(x, 1, initial=-np.inf))
    assert only_nan.notes == ("no difference was found on finite inputs",)
    both = assert_differs(before, lambda x: np.fmax.reduce(np.delete(x, 17, 1), 1, initial=-np.inf))
    assert np.isfinite(both.counterexample[0]).all()
