"""What the planner promises of real programs: the benchmarks' own."""

import math
import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import splitred as sr
from splitred.codegen.processors import Processor, describe
from splitred.compiler import pipeline
from splitred.loops.memory import buffers_in, plan_memory
from splitred.loops.ops import Tasks
from splitred.plan.planner import Order
from splitred.schedule.cpu.machine import Machine
from splitred.targets import cpu_target
from tests.support.native import checked, cpu_like, specialised

PROGRAMS = sorted((Path(__file__).parents[2] / "benchmarks/programs").glob("*.mlir"))
BY_NAME = {path.stem: path for path in PROGRAMS}


def resized(name, old, new):
    return sr.parse(re.sub(rf"(?<=<){old}(?=x)", str(new), BY_NAME[name].read_text()))


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_no_intermediate_is_as_large_as_an_input_and_aarch64_code_is_generated(path):
    arm = describe(Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"))
    target = replace(cpu_target(), machine=arm)
    found = specialised(target, sr.load(path))

    largest = max(argument.buffer.nbytes for argument in found.loops.arguments)
    assert plan_memory(found.loops).shared_bytes < largest / 2
    assert re.search(r"v\d+\.(4s|2d)", target.assembler(found.emit().text, arm))


def test_the_code_has_no_fast_math_flag():
    text = sr.lower(sr.load(BY_NAME["attention"]), to="llvm")

    assert "llvm.fma" in text
    assert not re.search(r"\b(fast|reassoc|nnan|ninf|nsz|arcp|contract|afn|fmuladd)\b", text)


@pytest.mark.parametrize(
    ("shape", "axis"), [((2**26,), 0), ((2**25, 2), 0), ((2, 2**25), 1), ((2**20, 64), 0)]
)
def test_a_long_sum_stays_within_four_ulps(shape, axis):
    kept = [n for d, n in enumerate(shape) if d != axis]
    x, y = (f"tensor<{''.join(f'{n}x' for n in own)}f32>" for own in (shape, kept))
    kernel = sr.compile(
        sr.parse(f"""func.func @main(%x: {x}, %y: {y}) -> {y} {{
          %r = linalg.reduce {{ arith.addf }} ins(%x : {x}) outs(%y : {y}) dimensions = [{axis}]
          return %r : {y}
        }}""")
    )
    data = np.random.default_rng(0).random(shape, np.float32)

    got = kernel(data, np.zeros(kept, "f4"))

    assert np.all(abs(got - data.sum(axis, dtype="f8")) <= 4 * np.spacing(got))


LENGTH = 70_001  # long enough for blocks, and it leaves a remainder


def passes_over(kernel, argument):
    """How many threaded stages read an argument. Remainders are too short to be threaded."""
    compiled = pipeline(kernel.program, cpu_like(Machine(), 2), Order.AS_WRITTEN)
    loops = compiled.specialise(compiled.only_instance).loops
    stages = [op for op in loops.body.ops if isinstance(op, Tasks)]
    return [
        n for n, op in enumerate(stages) if loops.arguments[argument].buffer in buffers_in([op])
    ]


def test_variance_keeps_its_accuracy_far_from_zero():
    kernel = sr.compile(resized("variance", 4194304, LENGTH))
    x = np.sort(np.random.default_rng(0).normal(1e4, 1, LENGTH)).astype("f4")
    centre = Fraction(float(x.sum(dtype="f8"))) / 2**22  # the program's own divisor

    assert passes_over(kernel, 0) == [0]
    for data, mean in (
        (x, centre),
        (x - np.float32(1e4), centre - Fraction(10**4 * LENGTH, 2**22)),
    ):
        want = math.fsum((data.astype("f8") - float(mean)) ** 2) / 2**22
        assert checked(kernel, data) == pytest.approx(want, rel=1e-6)


@pytest.mark.parametrize("name", ["variance", "logsumexp"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", [slice(0, 30000), slice(-1, None), slice(None)])
def test_a_chain_meets_special_values_as_the_original_does(name, special, where):
    program = resized(name, 4194304, LENGTH)
    x = np.random.default_rng(0).normal(0, 3, LENGTH).astype("f4")
    x[where] = special

    np.testing.assert_allclose(checked(sr.compile(program), x), sr.run(program, x), rtol=1e-4)


def test_attention_is_flash_decoding():
    kernel = sr.compile(resized("attention", 32768, LENGTH))
    rng = np.random.default_rng(0)
    query, keys, values = (
        rng.normal(size=s).astype("f4") for s in [64, (LENGTH, 64), (LENGTH, 64)]
    )
    scores = keys.astype("f8") @ query
    weights = np.exp(scores - scores.max())

    assert passes_over(kernel, 1)[0] == passes_over(kernel, 2)[0] == 0
    np.testing.assert_allclose(
        checked(kernel, query, keys, values), weights @ values / weights.sum(), atol=1e-4
    )


def test_a_reduction_that_needs_its_order_keeps_it():
    program = sr.parse("""func.func @main(%x: tensor<100000xi64>, %h: tensor<i64>) -> tensor<i64> {
      %r = linalg.reduce ins(%x : tensor<100000xi64>) outs(%h : tensor<i64>) dimensions = [0]
        (%e: i64, %acc: i64) {
          %c = arith.constant 31 : i64
          %scaled = arith.muli %acc, %c : i64
          %next = arith.addi %scaled, %e : i64
          linalg.yield %next : i64
        }
      return %r : tensor<i64>
    }""")
    want = 7
    for element in range(100_000):
        want = (want * 31 + element) % 2**64

    assert int(sr.compile(program)(np.arange(100_000), 7)) % 2**64 == want


def test_huge_values_under_a_mask_do_not_reach_attention_s_result():
    keys, values = np.zeros((LENGTH, 64), "f4"), np.ones((LENGTH, 64), "f4")
    keys[30000:], values[30000:] = -1e7, 1e36

    got = sr.compile(resized("attention", 32768, LENGTH))(np.ones(64, "f4"), keys, values)

    np.testing.assert_allclose(got, 1, rtol=1e-5)


def test_the_rows_of_a_matvec_share_the_loads_of_its_vector():
    loops = sr.lower(sr.load(BY_NAME["matvec"]), to="affine")

    matrix, vector = (re.search(rf"load %{name}\[(.*)\]", loops)[1] for name in ("in", "in_1"))
    assert (matrix.count("%lane"), vector.count("%lane")) == (2, 1)
