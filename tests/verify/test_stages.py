"""Later stages, which MLIR compiles, and logs of the passes that lead to them."""

import json
import re
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner

import splitred as sr
from splitred.cli import main
from tests.support import oracle
from tests.support.mlir import mlir_opt, needs_mlir
from tests.verify.conftest import module

pytestmark = needs_mlir

X, Y = "tensor<3x23xf32>", "tensor<3xf32>"
SUM = f"""func.func @main(%x: {X}, %init: {Y}) -> {Y} {{
  %r = linalg.reduce {{ arith.addf }} ins(%x : {X}) outs(%init : {Y}) dimensions = [1]
  return %r : {Y}
}}"""
BOUNDARIES = "--one-shot-bufferize=bufferize-function-boundaries"
LOOPS = "--convert-linalg-to-loops"
STAGES = {
    "affine": ["--one-shot-bufferize", "--convert-linalg-to-affine-loops"],
    "strided_boundaries": [BOUNDARIES, LOOPS],
    "out_parameters": [BOUNDARIES, LOOPS, "--buffer-results-to-out-params=modify-public-functions"],
    "llvm": [BOUNDARIES, LOOPS, "--convert-scf-to-cf", "--convert-to-llvm"],
}
ROWS = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
COLUMN = "memref<?xf32, strided<[3], offset: 2>>"
ON_MEMREFS = f"""func.func @kernel(%x: {ROWS}, %y: {COLUMN}) {{
  linalg.reduce {{ arith.addf }} ins(%x : {ROWS}) outs(%y : {COLUMN}) dimensions = [1]
  return
}}"""


@pytest.fixture(autouse=True)
def _few_probes(monkeypatch):
    monkeypatch.setattr(module("black_box.verifier"), "PROBING", 0.05)
    monkeypatch.setattr(module("black_box.verifier"), "SHRINKING", 0.1)


def verify(before, after):
    return sr.verify(sr.parse(before), sr.parse(after))


def in_place(*ops):
    """The stage of `SUM` that has dropped its result."""
    head = "func.func @main(%x: memref<3x23xf32>, %y: memref<3xf32>) {"
    constants = "%c0 = arith.constant 0 : index\n%c3 = arith.constant 3 : index"
    add = "linalg.reduce {arith.addf} ins(%x: memref<3x23xf32>) outs(%y: memref<3xf32>)"
    return "\n".join([head, constants, f"{add} dimensions = [1]", *ops, "return\n}"])


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_is_equal_until_it_loses_a_term(stage):
    after = mlir_opt(SUM, *STAGES[stage], "--reconcile-unrealized-casts")
    assert verify(SUM, after).status == "equal"
    verdict = verify(SUM, re.sub(r"(to |constant |constant\()23\b", r"\g<1>22", after))
    assert verdict.status == "differs"
    assert verdict.counterexample[0][:, 22].any()


def test_a_vectorised_stage_is_run():
    after = oracle.transform(SUM, "transform.structured.vectorize %op : !transform.any_op").text
    assert verify(SUM, after).status == "equal"
    assert verify(SUM, after.replace("<add>", "<maximumf>")).status == "differs"


def test_a_result_may_be_left_in_its_init():
    assert verify(SUM, in_place()).status == "equal"


def test_the_memref_arguments_of_an_original_are_its_outputs():
    loops = mlir_opt(ON_MEMREFS, LOOPS)
    assert verify(ON_MEMREFS, loops).status == "equal"
    assert verify(ON_MEMREFS, loops.replace("addf", "subf")).reason.startswith("out1[")
    sr.assert_equivalent(sr.parse(ON_MEMREFS), lambda x, y: np.copyto(y, y + x[:, ::-1].sum(1)))


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        (
            [
                "%v = memref.load %y[%c3] : memref<3xf32>",
                "memref.store %v, %y[%c0] : memref<3xf32>",
            ],
            "<string>:5:6: out-of-bounds access",
        ),
        (
            [
                "%v = arith.constant dense<1.0> : vector<2xf32>",
                "vector.store %v, %y[%c3] : memref<3xf32>, vector<2xf32>",
            ],
            "writes outside the elements of argument 1",
        ),
        (
            [
                "%p = llvm.mlir.zero : !llvm.ptr",
                "%v = arith.constant 1 : i32",
                "llvm.store volatile %v, %p : i32, !llvm.ptr",
            ],
            "crashed: Segmentation fault",
        ),
        (["cf.br ^again\n^again:\ncf.br ^again\n^never:"], "still running"),
    ],
)
def test_a_crash_or_a_hang_is_a_verdict(monkeypatch, ops, message):
    monkeypatch.setattr(module("black_box.stages"), "SECONDS", 0.3)
    verdict = verify(SUM, in_place(*ops))
    assert verdict.status == "differs"
    assert message in verdict.reason


def test_memory_that_was_never_written_is_junk():
    fresh = "%t = memref.alloc() : memref<3xf32>"
    add = "linalg.add ins(%t, %y : memref<3xf32>, memref<3xf32>) outs(%y : memref<3xf32>)"
    assert verify(SUM, in_place(fresh, add)).status == "differs"


@pytest.mark.parametrize(
    ("after", "error", "message"),
    [
        (SUM.replace("return", '"acme.blur"() : () -> ()\nreturn'), sr.Unsupported, "acme.blur"),
        (
            "func.func private @getpid() -> i32\n" + in_place("%n = call @getpid() : () -> i32"),
            sr.Unsupported,
            "@getpid has no body",
        ),
        (in_place().replace("f32", "f64"), sr.BadArgument, "signatures differ"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(after, error, message):
    with pytest.raises(error, match=message):
        verify(SUM, after)


def test_without_mlir_the_error_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(sr.Unsupported, match="mlir-22-tools"):
        verify(SUM, in_place())


@pytest.mark.parametrize("flags", ["after-all", "before-all", "after-all after-change"])
def test_a_log_names_the_first_pass_that_differs(tmp_path, flags):
    passes = "func.func(cse,linalg-generalize-named-ops),one-shot-bufferize"
    passes += ",func.func(convert-linalg-to-affine-loops,lower-affine)"
    printing = [f"--mlir-print-ir-{flag}" for flag in flags.split()]
    command = ["mlir-opt-22", f"--pass-pipeline=builtin.module({passes})", *printing]
    done = subprocess.run(command, input=SUM, capture_output=True, text=True, check=True)
    log, path = done.stderr + done.stdout, tmp_path / "log.mlir"
    path.write_text(log.replace("to 23", "to 22"))

    report = CliRunner().invoke(main, ["verify", str(path), "--json"], catch_exceptions=False)

    fields = json.loads(report.stdout)
    assert (report.exit_code, fields["status"]) == (1, "differs")
    assert "convert-linalg-to-affine-loops" in fields["reason"]
    banner = log.rfind("// -----//", 0, log.index("to 23"))
    assert fields["passes"][-1]["line"] == log.count("\n", 0, banner) + 1
