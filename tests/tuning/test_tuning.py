import io
import itertools
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitred as sr
from splitred.progress import progress
from splitred.tuning import timing
from splitred.tuning.arguments import generated_arguments
from splitred.tuning.proposals import proposals, tunable
from splitred.verify.facts import Facts
from tests.support.sums import summing

GALLERY = Path(__file__).parents[2] / "ops"
TWO_SUMS = """
func.func @main(%x: tensor<8x64xf32>, %a: tensor<8xf32>, %b: tensor<f32>) -> tensor<f32> {
  %rows = linalg.reduce { arith.addf } ins(%x : tensor<8x64xf32>) outs(%a : tensor<8xf32>)
          dimensions = [1]
  %all = linalg.reduce { arith.addf } ins(%rows : tensor<8xf32>) outs(%b : tensor<f32>)
         dimensions = [0]
  return %all : tensor<f32>
}"""


def loops(proposal):
    return [op.extents for op in proposal.program.reductions]


def tried(program, op=None):
    return proposals(program, [(own, own.extents) for own in tunable(program, op)[0]])


@pytest.fixture(scope="module", autouse=True)
def brief_timing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timing, "_BUDGET", 0.0)
        yield


@pytest.fixture(scope="module")
def data():
    return np.random.default_rng(1).uniform(1, 2, 1001).astype("f4"), np.float32(3)


@pytest.fixture(scope="module")
def tuning(data):
    return sr.tune(sr.parse(summing([1001])), inputs=data)


def by_hand(form, factor, x, start):
    """The sum in that order; `np.add.accumulate` adds from left to right."""
    if form == "exact":
        return np.float32(math.fsum([*x, start]))  # an f64 holds this sum
    head = len(x) // (factor or 1) * (factor or 1)
    rows = {
        "unsplit": lambda: x[:, None],
        "contiguous": lambda: x[:head].reshape(factor, -1),
        "inner_parallel": lambda: x[:head].reshape(-1, factor).T,
        "scaling": lambda: x[:head].reshape(-1, factor),
    }[form]()
    partials = np.add.accumulate(rows, axis=1)[:, -1]
    tail = np.add.accumulate(x[head:])[-1:]
    return np.add.accumulate(np.concatenate([[start], partials, tail]))[-1]


def test_each_kernel_adds_in_the_order_that_its_row_names(tuning, data):
    forms = dict.fromkeys(candidate.form for candidate in tuning.candidates)
    assert list(forms) == ["unsplit", "contiguous", "inner_parallel", "scaling", "exact"]
    for candidate in tuning.candidates:
        expected = by_hand(candidate.form, candidate.factor, *data)
        assert candidate.kernel(*data) == sr.run(candidate.program, *data) == expected


def test_errors_and_changed_bits_are_those_of_the_given_inputs(tuning, data):
    exact, unsplit = math.fsum([*data[0], data[1]]), by_hand("unsplit", None, *data)
    for candidate in tuning.candidates:
        result = by_hand(candidate.form, candidate.factor, *data)
        ulps = abs(float(result) - exact) / float(np.spacing(result))
        assert candidate.error == pytest.approx(ulps, abs=1e-6)
        assert candidate.changes_bits is bool(result != unsplit)
    assert any(candidate.changes_bits for candidate in tuning.candidates)


def test_the_workspace_holds_the_partials(tuning):
    assert tuning.candidates[0].workspace == 0
    for candidate in tuning.candidates[1:-1]:
        count = 1001 // candidate.factor if candidate.form == "scaling" else candidate.factor
        assert 4 * count <= candidate.workspace <= 4 * count + 512


def test_the_table_marks_the_fastest(tuning):
    first, second = tuning.candidates[:2]
    rows = (
        replace(first, time=2.5e-3, error=1234.6, workspace=0),
        replace(second, time=5e-4, error=None, workspace=3 << 19, changes_bits=True),
    )
    assert str(replace(tuning, candidates=rows, notes=("a note",))).splitlines() == [
        "form        factor   time    speedup  error (ulps)  workspace  bits",
        "unsplit     -        2.5 ms  1x       1235          0 B        same",
        "contiguous  ratio 4  500 us  5x       -             1.5 MiB    change  <- best",
        "",
        "a note",
    ]


def test_a_notebook_gets_a_table(tuning):
    assert tuning._repr_html_().count("<tr") == 1 + len(tuning.candidates)


@pytest.mark.parametrize(
    ("element", "op", "error"), [("i32", "arith.addi", 0), ("f64", "arith.maximumf", None)]
)
def test_exact_splits_change_no_bit(element, op, error):
    candidates = sr.tune(sr.parse(summing([9], element=element, op=op))).candidates
    assert len(candidates) == 4
    assert {(c.error, c.changes_bits) for c in candidates} == {(error, False)}


def test_exact_sums_are_the_truth_for_f64():
    x = [2.0**1000] + [2.0**947] * 8  # in order, each half ulp is absorbed
    unsplit, *_, exact = sr.tune(sr.parse(summing([9], element="f64")), inputs=[x, 0.0]).candidates
    assert (unsplit.error, exact.error, exact.kernel(x, 0.0)) == (4, 0, math.fsum(x))


def test_a_nan_is_not_a_change():
    program = sr.parse(summing([9], element="bf16"))
    tuning = sr.tune(program, inputs=[[math.nan] * 9, 0.0])
    assert not any(candidate.changes_bits for candidate in tuning.candidates)


def test_factors_follow_the_extents_of_the_inputs():
    program = sr.parse(summing(["?", "?"], [1]))
    tuning = sr.tune(program, inputs=[np.ones((5000, 10), "f4"), np.zeros(5000, "f4")])
    assert [candidate.factor for candidate in tuning.candidates] == [None, 4, 4, 4, None]
    assert tuning.best.kernel(np.ones((2, 7), "f4"), np.zeros(2, "f4")).tolist() == [7, 7]
    empty = sr.tune(program, inputs=[np.ones((0, 10), "f4"), np.zeros(0, "f4")])
    assert empty.best.error == 0


def test_generated_dynamic_extents_are_long_and_are_reported():
    tuning = sr.tune(sr.parse(summing(["?"])))
    assert "(262147,), ()" in str(tuning)
    assert max(c.factor for c in tuning.candidates if c.form == "contiguous") == 256


def test_extents_that_agree_only_through_arithmetic_are_long_too():
    program = sr.parse("""
    func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>, %out: tensor<f32>) -> tensor<f32> {
      %c0 = arith.constant 0 : index
      %m = tensor.dim %x, %c0 : tensor<?xf32>
      %n = tensor.dim %y, %c0 : tensor<?xf32>
      %fits = arith.cmpi sle, %m, %n : index
      cf.assert %fits, "y is too short"
      %r = linalg.reduce { arith.addf } ins(%x : tensor<?xf32>) outs(%out : tensor<f32>)
           dimensions = [0]
      return %r : tensor<f32>
    }""")
    assert [x.shape for x in generated_arguments(Facts(program))] == [(4096,), (4096,), ()]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ((GALLERY / "tanh_cell.mlir").read_text(), "op 0 stays unsplit: no merge is known"),
        ("func.func @main(%x: f32) -> f32 { return %x : f32 }", "@main has no reduction"),
        (summing([3]), "too short"),
        (summing([0, 64], [1]), "empty"),
    ],
)
def test_with_nothing_to_split_the_program_itself_is_best(text, words):
    tuning = sr.tune(program := sr.parse(text))
    assert [candidate.program for candidate in tuning.candidates] == [program]
    assert (tuning.best.form, tuning.best.factor) == ("unsplit", None)
    assert words in str(tuning)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"op": 1}, "there is no op 1"),
        ({"threads": 0}, "threads"),
        ({"inputs": np.ones(9, "f4")}, "a list with an array for each argument"),
        ({"inputs": [np.ones(8, "f4"), 0.0]}, "argument 0 should be"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(sr.BadArgument, match=words):
        sr.tune(sr.parse(summing([9])), **options)


def test_only_a_program_is_tuned():
    with pytest.raises(sr.BadArgument, match="expected a Program"):
        sr.tune("ops/matmul.mlir")


def test_only_the_chosen_ops_that_run_are_split():
    two = sr.parse(TWO_SUMS)
    first, *_, last = [p for p in tried(two) if p.form == "contiguous"]
    assert loops(first) == [(4, 8, 16), (4, 8), (4, 2), (4,)]
    assert loops(last) == [(16, 8, 4), (16, 8), (8,)]
    assert loops(tried(two, op=1)[1]) == [(8, 64), (4, 2), (4,)]
    unused = summing([64], name="unused")
    both = sr.parse(unused + summing([64]))
    assert str(tried(both)[1].program).startswith(unused.rstrip())
    assert tunable(both, 0) == ([], ["op 0 stays unsplit: @main does not run it"])


@pytest.mark.parametrize(("shape", "dim", "partials"), [([8, 64], 1, (8, 4)), ([64, 8], 0, (4, 8))])
def test_interleaved_partials_lie_as_their_elements_do(shape, dim, partials):
    found = next(p for p in tried(sr.parse(summing(shape, [dim]))) if p.form == "inner_parallel")
    assert found.program.reductions[0].result.type.shape == partials


def test_the_longest_of_equally_heavy_ops_sets_the_factors():
    program = sr.parse(summing(["?", "?"], [1]))
    (op,) = program.reductions
    found = proposals(program, [(op, (4096, 16)), (op, (16, 4096))])
    assert [p.factor for p in found if p.form == "contiguous"] == [4, 16, 64, 256]


def test_a_large_output_gets_few_partials():
    for found in tried(sr.parse(summing([1 << 22, 1 << 16], [1])))[1:]:
        assert math.prod(found.program.reductions[0].result.type.shape) <= 1 << 24


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=3), st.sets(st.integers(0, 2), min_size=1))
def test_every_proposal_is_distinct_and_sums_exactly(shape, dims):
    dims = tuple(sorted({dim % len(shape) for dim in dims}))
    x = np.random.default_rng(0).integers(-99, 99, shape)
    start = np.full_like(x.sum(dims), 7)
    found = tried(sr.parse(summing(shape, dims, "i64", "arith.addi")))
    assert len({(p.form, p.factor) for p in found}) == len(found)
    assert len({p.form for p in found}) == (4 if max(shape[d] for d in dims) >= 4 else 1)
    for proposal in found:
        assert (sr.run(proposal.program, x, start) == x.sum(dims) + 7).all()


def test_rounds_are_interleaved_and_a_slow_spell_is_ignored():
    now, order = [0.0], []

    def taking(name, seconds):
        def call():
            order.append(name)
            now[0] += seconds * (100 if len(order) in (3, 4) else 1)

        return call

    times = timing.median_times([taking("a", 1.0), taking("b", 2.0)], clock=lambda: now[0])
    assert times == [1.0, 2.0]
    assert [sorted(order[n : n + 2]) for n in (0, 2, 4)] == [["a", "b"]] * 3


def test_a_periodic_disturbance_does_not_single_out_some_calls(monkeypatch):
    monkeypatch.setattr(timing, "_BUDGET", 1e6)
    now, turns = [0.0], itertools.count()

    def call():
        now[0] += 1 if next(turns) % 6 else 9

    assert timing.median_times([call] * 12, clock=lambda: now[0]) == [1] * 12


@pytest.mark.parametrize(
    ("members", "is_shown"),
    [({}, False), ({"isatty": lambda _: True}, True)],
)
def test_progress_shows_only_where_someone_watches(monkeypatch, members, is_shown):
    monkeypatch.setattr(sys, "stderr", stream := type("Stream", (io.StringIO,), members)())
    assert list(progress([1, 2], "timing")) == [1, 2]
    assert ("timing" in stream.getvalue()) == is_shown


def test_importing_the_package_loads_none_of_the_tuners_libraries():
    code = "import splitred, sys; print({'llvmlite', 'tqdm', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
