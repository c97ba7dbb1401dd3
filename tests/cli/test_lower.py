import llvmlite.binding as llvm
import numpy as np
import pytest

import splitred as sr


@pytest.mark.parametrize("to", ["plan", "affine", "llvm", "asm"])
@pytest.mark.parametrize("plan", [True, False])
def test_each_stage_is_that_of_the_api(splitred, to, plan):
    done = splitred(f"lower ops/row_sum.mlir --to {to} {'' if plan else '--no-plan'}")
    expected = sr.lower(sr.load("ops/row_sum.mlir"), to=to, plan=plan)
    assert (done.exit_code, done.stderr) == (0, "")
    assert done.stdout.strip() == str(expected).strip()


def test_batch_invariant_is_that_of_the_api(splitred, tmp_path):
    program, x = sr.from_einsum("k,k->", (5000,), (5000,)), np.linspace(0, 9, 5000, dtype="f4")
    (tmp_path / "dot.mlir").write_text(str(program))
    np.savez(tmp_path / "in.npz", in0=x, in1=x)
    kernel = sr.compile(program, batch_invariant=True)
    assert str(kernel.program) != str(sr.compile(program).program)

    plan = splitred(f"lower {tmp_path}/dot.mlir --to plan --batch-invariant")
    run = splitred(f"run {tmp_path}/dot.mlir --inputs {tmp_path}/in.npz --batch-invariant")

    assert plan.stdout.strip() == str(kernel.program).strip()
    assert np.float32(run.stdout.split()[-1]) == kernel(x, x)


def test_llvm_accepts_what_is_printed(splitred):
    module = llvm.parse_assembly(splitred("lower ops/matmul.mlir --to llvm").stdout)
    module.verify()
    assert any(not function.is_declaration for function in module.functions)


def test_the_stage_must_be_named(splitred):
    done = splitred("lower ops/matmul.mlir")
    assert done.exit_code == 2
    assert "--to" in done.stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--to plan --target cuda", "linalg.generic"),
        ("--to affine --target cuda", '{role = "thread"}'),
        ("--to llvm --target cuda", "define ptx_kernel"),
        ("--to asm --target cuda", ".visible .entry"),
        ("--to ptx", ".visible .entry"),
    ],
)
def test_a_gpu_s_stages_need_no_gpu(splitred, options, expected):
    done = splitred(f"lower ops/matmul.mlir {options}")
    assert (done.exit_code, done.stderr) == (0, "")
    assert expected in done.stdout
