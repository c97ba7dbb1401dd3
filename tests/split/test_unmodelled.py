"""A reduction that is carried as text is named in a warning, and no other op is."""

import pytest
from click.testing import CliRunner

import splitred as sr
from splitred.cli import main

SUM = """%sum = linalg.reduce { arith.addf } ins(%x : tensor<8xf32>) outs(%init : tensor<f32>)
      dimensions = [0]"""
REDUCTIONS = [
    "linalg.matmul_transpose_a", "linalg.batch_matmul_transpose_b", "linalg.matmul_unsigned",
    "linalg.scaled_contract", "linalg.conv_2d_input_nhwc_filter_hwcf", "linalg.pooling_sum",
    "iree_linalg_ext.attention", "iree_linalg_ext.online_attention", "iree_linalg_ext.scan",
    "iree_linalg_ext.arg_compare", "iree_linalg_ext.topk", "iree_linalg_ext.exp_reduction",
    "tm_tensor.scan", "vector.multi_reduction", "tosa.reduce_sum", "tosa.max_pool2d",
    "stablehlo.dot_general", "torch.aten.sum.dim_IntList", "onnx.MatMul", "onnx.ReduceMean",
]  # fmt: skip
OTHERS = [
    "util.optimization_barrier", "linalg.pack", "linalg.elemwise_binary",
    "linalg.winograd_input_transform", "iree_linalg_ext.gather", "iree_linalg_ext.im2col",
    "stablehlo.convert", "stablehlo.reduce_precision", "transform.structured.split_reduction",
    "llvm.intr.assume", "iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier",
]  # fmt: skip


def function(*ops, name="main"):
    lines = "\n  ".join(ops)
    return f"func.func @{name}(%x: tensor<8xf32>, %init: tensor<f32>) {{\n  {lines}\n  return\n}}\n"


def unknown(name, result="r", attributes=""):
    return f"%{result} = {name} {attributes}ins(%x : tensor<8xf32>) -> tensor<f32>"


def looping(kind):
    return function(unknown("iree_linalg_ext.custom_op", "r", f"{{iterator_types = [{kind}]}} "))


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("form", [unknown, '%r = "{}"(%x) : (tensor<8xf32>) -> f32'.format])
def test_a_reduction_is_named_with_its_place(name, form):
    with pytest.warns(UserWarning, match=f":2:8: skipped {name}, a reduction"):
        assert len(sr.explain(sr.parse(function(form(name), SUM)))) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", OTHERS)
def test_another_unknown_op_passes_in_silence(name):
    assert name in str(sr.split_reduction(sr.parse(function(unknown(name), SUM)), 2))


def test_an_op_s_own_loops_tell_whether_it_reduces():
    assert not sr.explain(sr.parse(looping("#iree_linalg_ext.iterator_type<parallel>")))
    with pytest.warns(UserWarning, match="custom_op"):
        sr.explain(sr.parse(looping("#iree_linalg_ext.iterator_type<reduction>")))


@pytest.mark.parametrize(
    "call",
    [
        lambda program: sr.explain(program),
        lambda program: sr.split_reduction(program, 2),
        lambda program: sr.split_reduction_by_scaling(program, 2, op=0),
        lambda program: sr.split_reductions(program, lambda _: None),
    ],
)
def test_each_function_warns_its_caller_once_for_each_name(call):
    program = sr.parse(function(SUM, *(unknown("tosa.argmax", f"r{n}") for n in range(13))))

    with pytest.warns(UserWarning, match=r":4:9: .* also at \S+:5:9, .*, and 3 more") as caught:
        call(program)

    assert [(w.filename, w.lineno) for w in caught] == [(__file__, call.__code__.co_firstlineno)]


def test_only_what_a_named_entry_reaches_counts():
    text = function(SUM) + function(unknown("tosa.argmax"), name="other")

    assert len(sr.explain(sr.parse(text, entry="main"))) == 1
    with pytest.warns(UserWarning, match="tosa.argmax"):
        sr.explain(sr.parse(text))


@pytest.mark.parametrize(
    "command", ["split - --ratio 2", "split -", "explain -", "explain - --json"]
)
def test_commands_warn_on_standard_error(command):
    done = CliRunner().invoke(main, command, function(unknown("linalg.matmul_transpose_b"), SUM))

    assert done.exit_code == 0
    assert done.stderr.startswith("warning: <stdin>:2:8: skipped linalg.matmul_transpose_b")


def test_split_does_not_deny_a_reduction_that_it_skipped():
    done = CliRunner().invoke(main, "split -", function(unknown("linalg.matmul_transpose_b")))

    assert done.exit_code == 3
    assert done.stderr.endswith("does not model\nerror: nothing could be split\n")


def test_a_script_that_targets_one_is_told_why_it_cannot():
    script = """module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !transform.any_op) {
        %op = transform.structured.match ops{["linalg.matmul_transpose_b"]} in %root
            : (!transform.any_op) -> !transform.any_op
        %r:4 = transform.structured.split_reduction %op {split_factor = 2} : (!transform.any_op)
            -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
        transform.yield
      }
    }"""

    done = CliRunner().invoke(
        main, "opt -", function(unknown("linalg.matmul_transpose_b")) + script
    )

    assert done.stderr.count("warning:") == 1
    assert "linalg.matmul_transpose_b, which splitred does not model" in done.stderr
