import math

import numpy as np
import pytest

import splitred as sr
from splitred.verify import errors_in_ulps
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.verify.programs import assert_differs, each, fold, loops, program, reduction, total

SUM = reduction(lambda x, acc: acc + x, "3x12xf32", "3xf32")


def losing(position):
    return reduction(lambda x, acc, k: np.where(k == position, acc, acc + x), "3x12xf32", "3xf32")


def test_equal_says_what_was_tried():
    verdict = sr.verify(SUM, sr.split_reduction(SUM, 4))
    assert (verdict.status, bool(verdict), verdict.counterexample) == ("equal", True, None)
    assert str(verdict).startswith(f"equal: no difference on {sum(verdict.tried.values())} inputs")
    assert {"exact data", "special values", "lone extremes"} <= set(verdict.tried)
    assert "ulps before" in str(verdict)


def test_differs_gives_the_element_and_a_plain_input():
    verdict = assert_differs(SUM, losing(7))
    data, init = verdict.counterexample
    ((row, column),) = np.argwhere(data)
    assert (column, data[row, column], init.any()) == (7, 1, False)
    assert str(verdict).splitlines()[:3] == [
        f"differs: out0[{row}] is 1.0 before and 0.0 after",
        f"  in0: 3x12, all 0.0 but 1.0 at [{row}, 7]",
        "  in1: 3, all 0.0",
    ]


def test_assert_equivalent_raises_the_report():
    with pytest.raises(AssertionError) as caught:
        sr.assert_equivalent(SUM, losing(7))
    assert str(caught.value) == str(sr.verify(SUM, losing(7)))


def test_a_seed_fixes_the_run():
    after = sr.split_reduction(SUM, 4)
    first, again, other = (str(sr.verify(SUM, after, seed=seed)) for seed in (5, 5, 6))
    assert first == again != other


def test_identical_programs_are_called_so():
    verdict = sr.verify(SUM, sr.parse(f"// a comment\n{SUM}"))
    assert verdict and verdict.reason == "the two programs are identical"


def test_the_sign_of_zero_is_a_note_unless_asked_for():
    before, after = (
        program(lambda b, x, zero=zero: fold(b, lambda x, acc: acc + x, x, zero), "3x12xf32")
        for zero in (-0.0, 0.0)
    )
    verdict = sr.verify(before, after)
    assert verdict and "sign of a zero" in verdict.notes[0]
    assert "-0.0 before and 0.0 after" in assert_differs(before, after, signed_zeros=True).reason
    assert not sr.verify(SUM, sr.split_reduction(SUM, 4), signed_zeros=True).notes


@pytest.mark.parametrize(
    ("epilogue", "word"),
    [
        (lambda s: s * math.nan, "was NaN"),
        (lambda s: s * 0, "was constant (0.0)"),
        (lambda s: np.tanh(abs(s) + 50), "was constant (1.0)"),
    ],
)
def test_a_result_that_never_changes_is_inconclusive(epilogue, word):
    before = program(lambda b, x: [total(b, x), each(b, epilogue, total(b, x))], "3x12xf32")
    verdict = sr.verify(before, sr.split_reduction(before, 4))
    assert (verdict.status, bool(verdict)) == ("inconclusive", False)
    assert f"out1 {word}" in verdict.reason.replace("-0.0", "0.0")


def test_an_original_that_reads_junk_is_inconclusive():
    def build(b, x):
        return loops(b, lambda x, acc: acc + x, [x], [b.empty([3], x.type.element)], reduces=True)

    before = program(build, "3x12xf32")
    verdict = sr.verify(before, program(lambda b, x: [total(b, x)], "3x12xf32"))
    assert verdict.status == "inconclusive"
    assert "junk in a tensor.empty" in verdict.reason


def test_junk_that_happens_to_be_neutral_is_not_relied_on():
    def all_of(start):
        def build(b, x):
            return loops(b, lambda x, acc: acc & x, [x], [start(b, x.type.element)], reduces=True)

        return program(build, "3x12xi1")

    before = all_of(lambda b, i1: b.fill(b.constant(1, i1), b.empty([3], i1)))
    verdict = sr.verify(before, all_of(lambda b, i1: b.empty([3], i1)))
    assert verdict.status == "differs"
    assert "each byte of an empty tensor was 0x" in str(verdict)


def test_a_difference_that_the_real_precision_cannot_show_is_inconclusive():
    def count(start):
        def step(x, acc):
            return acc + np.minimum(abs(x), 1) + 1

        return program(lambda b, x: fold(b, step, x, start), "1x600xbf16")

    verdict = sr.verify(count(0), count(1))
    assert verdict.status == "inconclusive"
    assert "in f64 the programs differ" in verdict.reason


@pytest.mark.parametrize(
    "step",
    [lambda x, acc: acc & x, lambda x, acc: acc | x, lambda x, acc: acc * x],
    ids=["and", "or", "product"],
)
@pytest.mark.parametrize("dtype", ["i1", "i8"])
def test_a_combiner_that_saturates_hides_no_lost_term(step, dtype):
    types = f"5003x{dtype}", dtype
    lossy = reduction(lambda x, acc, k: np.where(k == 1234, acc, step(x, acc)), *types)
    assert_differs(reduction(step, *types), lossy)


def test_a_nan_that_does_not_stick_is_caught():
    types = "3x50xf32", "3xf32"
    before = reduction(lambda x, acc: np.maximum(acc, x), *types)
    after = reduction(lambda x, acc: np.where(acc >= x, acc, x), *types)
    assert any(np.isnan(x).any() for x in assert_differs(before, after).counterexample)


def test_given_inputs_reach_what_no_probe_does():
    types = "12xi32", "i32"
    before = reduction(lambda x, acc: acc + x, *types)
    after = reduction(lambda x, acc: np.where((x ^ 5) * 7 == 864227, acc, acc + x), *types)
    assert sr.verify(before, after)
    verdict = assert_differs(before, after, inputs=[[0, 123456] * 6, 0])
    assert np.count_nonzero(verdict.counterexample[0]) == 1


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((SUM, "text"), {}, "expected a Program"),
        ((SUM, reduction(lambda x, acc: acc + x, "3x13xf32", "3xf32")), {}, "signatures differ"),
        ((SUM, SUM), {"seed": -1}, "seed"),
        ((SUM, SUM), {"inputs": 3}, "list of arrays"),
        ((SUM, SUM), {"inputs": [np.ones((3, 12), np.float32)]}, "takes 2 argument"),
    ],
)
def test_bad_arguments_are_named(arguments, options, message):
    with pytest.raises(sr.BadArgument, match=message):
        sr.verify(*arguments, **options)


def test_a_program_too_large_to_hold_is_refused_at_once():
    huge = reduction(lambda x, acc: acc + x, f"{1 << 40}xf32", "f32")
    with pytest.raises(sr.Unsupported, match="above the limit"):
        sr.verify(huge, sr.split_reduction(huge, 4))


def test_errors_in_ulps_are_against_the_exact_sum():
    before = reduction(lambda x, acc: acc + x, "8xf32", "f32")
    arguments = [2**24] + [1] * 7, 1  # in order, every 1 is absorbed; an ulp here is 2
    candidates = [[sr.run(before, *arguments)], [np.float32(2**24 + 8)], [np.float32(np.inf)]]
    assert errors_in_ulps(before, arguments, *candidates) == [4, 0, math.inf]
    exact = reduction(lambda x, acc: acc + x, "2xi32", "i32")
    assert errors_in_ulps(exact, ([1, 2], 0), [np.int32(3)]) == [None]


@needs_mlir
@pytest.mark.parametrize("step", ["for %op by tile_sizes", "forall %op by num_threads"])
@pytest.mark.parametrize("reads_index", [False, True])
def test_mlirs_tiling_is_right_unless_the_body_reads_an_index(step, reads_index):
    term = (lambda x, acc, k: acc + x * k.astype(x.type)) if reads_index else lambda x, acc: acc + x
    before = reduction(term, "3x12xi32", "3xi32")
    handles = ", ".join(["!transform.any_op"] * 4)
    tiled = oracle.transform(
        str(before),
        f"%new:4 = transform.structured.tile_reduction_using_{step} = [0, 5]"
        f" : (!transform.any_op) -> ({handles})",
    )
    assert sr.verify(before, sr.parse(tiled.text)).status == ("differs" if reads_index else "equal")
