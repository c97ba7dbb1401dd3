"""All of the GPU's benchmark that needs no GPU."""

import json
import math
import os
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import splitred as sr
from benchmarks.gpu import measure, report, runner
from benchmarks.gpu.__main__ import main
from benchmarks.gpu.engines import ENGINES
from benchmarks.gpu.engines.spellings import COMMON
from benchmarks.gpu.workloads import GIB, NAMES, scaled_workloads
from benchmarks.measure import WrongResult, checked_error
from benchmarks.results import Measurement
from benchmarks.workloads import GROUPS, Workload

MIB = 1 << 20
SMALL = scaled_workloads(3 * MIB)  # not a power of two, as all the extents before scaling are
UNSCALED = {"matmul", "min_plus"}


def test_every_streaming_and_contraction_program_is_there_but_two_of_the_sums():
    sources = {each.path for group in ("streaming", "contraction") for each in GROUPS[group]}

    left_out = sources - {each.path for each in SMALL.values()}

    assert {path.stem for path in left_out} == {"sum_64k", "sum_4m"}


@pytest.mark.parametrize("size", [100 * MIB, GIB, 4 * GIB])
def test_programs_take_inputs_of_the_size_asked_for(size):
    for name, workload in scaled_workloads(size).items():
        shapes = [type_.shape for type_ in sr.parse(workload.text).function.arg_types]

        assert shapes == [each.shape for each in workload.inputs]
        if name not in UNSCALED:
            assert workload.nbytes == pytest.approx(size, abs=MIB / 4)


@pytest.mark.parametrize("name", SMALL)
def test_scaled_programs_compute_their_formulas(name):
    workload = SMALL[name]
    exact = workload.exact_result()

    result = np.asarray(sr.compile(sr.parse(workload.text))(*workload.draw_inputs()))

    checked_error(result, exact, workload.tolerance(exact, any_order=False))
    assert_allclose(result, exact, atol=1e-4 * np.abs(exact).max())


@pytest.mark.parametrize("name", sorted(SMALL.keys() - UNSCALED))
def test_exact_results_by_slices_are_those_of_the_whole(name, monkeypatch):
    monkeypatch.setattr("benchmarks.gpu.workloads._SLICE", 1000)

    assert_allclose(SMALL[name].exact_result(), Workload.exact_result(SMALL[name]), rtol=1e-9)


def test_an_exact_result_does_not_widen_the_whole_input():
    tracemalloc.start()
    try:
        scaled_workloads(16 * MIB)["dot_i8"].exact_result()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 2 * 16 * MIB


@pytest.mark.parametrize(("any_order", "lost"), [(False, 0.5), (True, 64.0)])
def test_at_full_size_the_tolerance_sees_a_small_loss(any_order, lost):
    workload = scaled_workloads()["sum"]
    exact = np.array(math.sqrt(workload.extent / 3))  # one standard deviation
    tolerance = workload.tolerance(exact, any_order=any_order)

    with pytest.raises(WrongResult):
        checked_error(np.float32(exact - lost), exact, tolerance)


def test_a_sum_that_cancels_by_luck_is_not_called_wrong():
    workload, exact = scaled_workloads()["sum"], np.array(1.0)

    error = checked_error(np.float32(1.01), exact, workload.tolerance(exact, any_order=False))

    assert error == pytest.approx(0.01)


@pytest.mark.parametrize("name", COMMON)
def test_the_peers_common_spellings_are_right(name):
    wide = [array.astype(float) for array in SMALL[name].draw_inputs()]

    for spelling in COMMON[name]:
        assert_allclose(spelling(*wide), SMALL[name].formula(*wide), atol=1e-9)


def measured(*functions, on_cpu=None):
    """An engine made of NumPy functions, on the plain sum. With `on_cpu`, it plays splitred."""
    engine = SimpleNamespace(
        prepare=lambda _, inputs: [lambda f=f: f(*inputs) for f in functions],
        wait=lambda _: None,
        to_host=np.asarray,
        on_cpu=lambda _, inputs: on_cpu(*inputs),
    )
    workload = SMALL["sum"]
    return measure.measure_module(engine, workload, workload.exact_result(), 1e-3, bool(on_cpu))


def out_of_memory(_):
    raise MemoryError("no room")


def test_an_alternative_that_fails_is_named_and_the_others_count():
    found = measured(out_of_memory, np.sum)

    assert found.ok
    assert "MemoryError: no room" in found.detail
    with pytest.raises(MemoryError):
        measured(out_of_memory)


def test_a_wrong_alternative_is_a_wrong_result():
    with pytest.raises(WrongResult, match="error"):
        measured(np.sum, lambda x: x[1:].sum())


def test_splitred_must_have_the_bits_that_its_plan_gives_on_the_cpu():
    assert measured(np.sum, on_cpu=np.sum).ok
    with pytest.raises(WrongResult, match="bits differ"):
        measured(np.sum, on_cpu=lambda x: np.nextafter(x.sum(), np.float32(0)))


def test_times_and_bandwidth_count_the_work_that_is_queued(monkeypatch):
    gpu = SimpleNamespace(now=0.0, queued=0.0, to_device=lambda array: array)

    def copy(_target, source):
        gpu.queued += source.nbytes / 1e9

    def wait(_results):
        gpu.now, gpu.queued = gpu.now + gpu.queued, 0.0

    gpu.copy, gpu.wait = copy, wait
    monkeypatch.setattr(measure, "array_library", lambda: gpu)
    for module in ("benchmarks.gpu.measure", "benchmarks.timing"):
        monkeypatch.setattr(f"{module}.perf_counter", lambda: gpu.now)

    assert measure.copy_bandwidth(MIB, budget=0.1) == pytest.approx(2e9)


def ok(seconds):
    return Measurement("ok", seconds=seconds, compile_seconds=0.1, error=1e-7)


def run_with(**cells):
    """splitred reads 1 GiB in 1 ms, and every peer in 2 ms, but for cells named ENGINE__NAME."""
    names = NAMES["streaming"]
    times = {e: dict.fromkeys(names, ok(1e-3 if e == "splitred" else 2e-3)) for e in ENGINES}
    for key, found in cells.items():
        engine, name = key.split("__")
        times[engine][name] = found
    return runner.Run("today", "a card", "versions", 1, times, GIB, names, GIB / 0.9e-3)


def figures(run):
    return [(row["measured"], row["verdict"]) for row in report.targets(run)]


def test_targets_are_met_by_the_share_and_by_the_mean_over_the_fastest_peers():
    # Nine ratios of 2, and one of 1/2: the tenth root of 256.
    assert figures(run_with(cupy__dot=ok(0.5e-3))) == [
        ("90.0%", "met"),
        ("1.741; lowest 0.50 (dot)", "met"),
    ]


def test_targets_can_be_missed():
    assert figures(run_with(splitred__sum=ok(1.024))) == [
        ("0.1%", "not met"),
        ("1.000; lowest 0.00 (sum)", "not met"),
    ]


def test_a_partial_run_decides_nothing():
    run = run_with(jax__dot=Measurement("failed", "it broke"))

    assert [verdict for _, verdict in figures(run)] == [
        "met",
        "undecided: times are missing for JAX",
    ]
    assert "- JAX, failed on dot: `it broke`" in report.markdown(run)
    for _, verdict in figures(replace(run_with(), size=MIB)):
        assert verdict == "undecided: the size is not 1 GiB"


@pytest.mark.parametrize(
    ("cell", "status", "exit_code"),
    [
        ("jax__sum", "missing", 0),
        ("jax__sum", "wrong", 1),
        ("splitred__sum", "wrong", 1),
        ("splitred__sum", "failed", 1),
    ],
)
def test_exit_status_and_json(cell, status, exit_code, monkeypatch, tmp_path):
    run = run_with(**{cell: Measurement(status, "why")})
    monkeypatch.setattr(runner, "run", lambda *_, **__: run)

    result = CliRunner().invoke(main, ["--json", tmp_path / "run.json"], catch_exceptions=False)

    assert result.exit_code == exit_code
    assert f"{status} on sum: `why`" in result.output
    assert json.loads((tmp_path / "run.json").read_text())["copy_bandwidth"] == GIB / 0.9e-3


@pytest.mark.parametrize("size", ["0MiB", "5GiB", "1024", "1.5GiB", "-1MiB"])
def test_a_bad_size_is_refused(size):
    result = CliRunner().invoke(main, ["--size", size])

    assert result.exit_code == 2
    assert "from 1MiB to 4GiB" in result.output


def test_no_gpu_is_one_line():
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu"],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )

    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: cannot run on a GPU: ")
    assert result.stderr.count("\n") == 1
