from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.sums import summing

A, B = (np.random.default_rng(0).integers(1, 9, s).astype("f4") for s in [(4, 64), (64, 6)])


@pytest.mark.parametrize(
    "options", ["--target numpy", "", "--target cpu --no-plan", "--threads 1", "--threads 3"]
)
def test_a_product(splitred, options):
    np.savez("in.npz", in0=A, in1=B)
    done = splitred(f"run ops/matmul.mlir --inputs in.npz -o out {options}")
    assert (done.exit_code, done.output) == (0, "")
    with np.load("out") as results:
        assert results.files == ["out0"]
        assert_array_equal(results["out0"], A @ B, strict=True)


def test_results_are_printed_with_their_types(splitred):
    x = np.zeros((4, 18), "f4")
    x[range(4), [3, 0, 17, 5]] = [0.1, 1e20, np.inf, 2]
    np.save("x.npy", x)
    done = splitred("run ops/argmax_first.mlir --inputs x.npy --target numpy")
    assert done.stdout.splitlines() == [
        "out0: tensor<4xf32>",
        "[0.1, 1e+20, inf, 2.0]",
        "out1: tensor<4xi32>",
        "[3, 0, 17, 5]",
    ]


@pytest.mark.parametrize("name", ["matmul", "dynamic_extent", "bf16_sum", "complex_dot"])
def test_without_inputs_the_data_is_random_and_repeats(splitred, name):
    first, second = (splitred(f"run ops/{name}.mlir --target numpy") for _ in range(2))
    assert first.exit_code == 0
    assert "random (seed 0)" in first.stderr
    assert first.stdout == second.stdout
    assert set(first.stdout.partition("\n")[2]) & set("123456789")


def test_no_plan_gives_the_bits_of_the_reference(splitred):
    native = splitred("run ops/row_sum.mlir --no-plan")
    assert native.exit_code == 0
    assert native.stdout == splitred("run ops/row_sum.mlir --target numpy").stdout


@pytest.mark.parametrize("target", ["cpu", "numpy", "dask"])
def test_exact_sums_lose_nothing(splitred, target):
    np.savez("in.npz", in0=np.float32([1e30, 1, -1e30]), in1=np.float32(0))
    done = splitred(f"run - --inputs in.npz --exact --target {target}", summing([3]))
    assert (done.stdout.split()[-1], done.stderr) == ("1.0", "")


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("command", ["run -", "lower - --to plan"])
def test_what_cannot_be_exact_is_a_warning(splitred, command):
    done = splitred(f"{command} --exact", summing([3], op="arith.mulf"))
    assert done.exit_code == 0
    assert done.stderr.startswith("warning: <stdin>:2:")


def test_a_call_to_the_c_library_is_noted(splitred):
    text = """func.func @main(%x: tensor<3xf64>) -> tensor<3xf64> {
      %r = math.tan %x : tensor<3xf64>
      return %r : tensor<3xf64>
    }"""
    assert "the C library's tan" in splitred("run -", text).stderr
    assert "C library" not in splitred("run ops/matmul.mlir").stderr


def test_a_trap_writes_no_file(splitred):
    text = """func.func @main() {
      %no = arith.constant false
      cf.assert %no, "it is not so"
      return
    }"""
    done = splitred("run - --target numpy -o out", text)
    assert done.exit_code == 2
    assert "it is not so" in done.stderr
    assert not Path("out").exists()


def test_a_counterexample_shows_the_difference(splitred):
    text = Path("ops/bf16_sum.mlir").read_text()
    Path("wrong.mlir").write_text(text.replace("arith.addf", "arith.maximumf"))
    assert splitred("verify ops/bf16_sum.mlir wrong.mlir --counterexample c.npz").exit_code == 1
    right, wrong = (
        splitred(f"run {path} --inputs c.npz --target numpy")
        for path in ("ops/bf16_sum.mlir", "wrong.mlir")
    )
    assert (right.exit_code, wrong.exit_code) == (0, 0)
    assert right.stdout != wrong.stdout
