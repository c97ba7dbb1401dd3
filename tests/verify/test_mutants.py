import numpy as np
import pytest

import splitred as sr
from benchmarks import faulty_splits as faulty
from benchmarks.faulty_splits import REDUCTIONS, Case
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.verify.programs import assert_differs, results

DTYPES = ("f32", "f16", "bf16", "i32", "f64")
MUTANTS = [(name, fault) for name, kind in REDUCTIONS.items() for fault in kind.faults]


@pytest.mark.parametrize(("name", "fault"), MUTANTS)
def test_every_mutant_is_caught(name, fault):
    n = MUTANTS.index((name, fault))
    case = Case(name, DTYPES[n % 5], (12, 257, 4099)[n % 3], 5)
    assert_differs(case.original(), case.split(fault))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_the_unbroken_split_is_equal(name, dtype):
    case = Case(name, dtype, 257, 5)
    sr.assert_equivalent(case.original(), case.split())


def test_one_term_lost_in_a_million_bf16_gives_a_one_hot_input():
    case = Case("sum", "bf16", 1_000_003, 1000, rows=1)
    data, init = assert_differs(case.original(), case.split(faulty.LOST_INNER)).counterexample
    assert np.flatnonzero(data).tolist() == [618_001]
    assert (data[0, 618_001], init[0]) == (1, 0)


@pytest.mark.parametrize(
    ("fault", "dtype", "length"),
    [(faulty.INIT, "bf16", 8003), (faulty.UNFILLED, "f32", 8003), (faulty.INIT, "f32", 600_003)],
)
def test_a_fault_that_overflows_a_product_of_many_partials_is_caught(fault, dtype, length):
    case = Case("product", dtype, length, 4000, rows=1)
    assert_differs(case.original(), case.split(fault))


@needs_mlir
@pytest.mark.parametrize("fault", [faulty.LOST_INNER, faulty.FINITE, faulty.STALE, faulty.TIE])
def test_mlir_gives_the_same_two_answers_on_the_counterexample(fault):
    case = Case("argmax", "f32", 12, 5)
    programs = case.original(), case.split(fault)
    arguments = assert_differs(*programs).counterexample
    for program in programs:
        for got, want in zip(oracle.run(str(program), arguments), results(program, arguments)):
            np.testing.assert_array_equal(got, want)
