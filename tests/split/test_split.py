"""Options, refusals, `explain`, and the structure of what a split emits."""

from math import inf

import numpy as np
import pytest

import splitred as sr
from tests.support import oracle
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.reductions import FORMS, assert_splits, reduction, refusal_codes, run_row

MATMUL = """
func.func @main(%a: tensor<2x12xf32>, %b: tensor<12x5xf32>, %c: tensor<2x5xf32>)
    -> tensor<2x5xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<2x12xf32>, tensor<12x5xf32>)
      outs(%c : tensor<2x5xf32>) -> tensor<2x5xf32>
  return %r : tensor<2x5xf32>
}"""


def generic(source, maps, result, kinds, body="%r = arith.addf %acc, %x : f32"):
    dims = ", ".join("ijk"[: len(kinds)])
    maps = ", ".join(f"affine_map<({dims}) -> ({results})>" for results in maps)
    iterators = ", ".join({"p": '"parallel"', "r": '"reduction"'}[kind] for kind in kinds)
    return sr.parse(f"""
    func.func @main(%in: {source}, %init: {result}) -> {result} {{
      %out = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}
          ins(%in : {source}) outs(%init : {result}) {{
      ^bb0(%x: f32, %acc: f32):
        {body}
        linalg.yield %r : f32
      }} -> {result}
      return %out : {result}
    }}""")


TWO_LOOPS = generic("tensor<4x6xf32>", ["i, j", ""], "tensor<f32>", "rr")


@needs_mlir
@pytest.mark.parametrize(
    ("form", "index"), [("contiguous", 0), ("contiguous", 2), ("strided", 1), ("scaling", 2)]
)
def test_the_ops_are_those_that_mlir_emits(form, index):
    theirs = oracle.upstream_split(MATMUL, 3, index, form == "strided", form == "scaling")
    ours = FORMS[form](sr.parse(MATMUL), 3, index=index)
    assert oracle.reductions(str(ours)) == oracle.reductions(theirs.text)


@needs_mlir
def test_mlir_accepts_the_split_of_an_empty_operand():
    program = generic("tensor<0x7xf32>", ["i, j", "i"], "tensor<0xf32>", "pr")
    mlir_opt("\n// -----\n".join(str(s(program, 2)) for s in FORMS.values()), "--split-input-file")


def test_the_default_loop_is_the_longest_but_for_scaling_the_first():
    assert sr.split_reduction(TWO_LOOPS, 2).reductions[0].extents == (2, 4, 3)
    assert sr.split_reduction(TWO_LOOPS, 2, dim=0).reductions[0].extents == (2, 2, 6)
    assert sr.split_reduction_by_scaling(TWO_LOOPS, 4).reductions[0].extents == (1, 4, 6)


def test_control_is_asked_about_each_reduction_in_order():
    program, asked = sr.split_reduction(sr.parse(MATMUL), 4), []

    def control(op):
        asked.append(op)
        return sr.Split(chunk=2) if len(asked) == 2 else None

    split = sr.split_reductions(program, control)
    assert asked == list(program.reductions)
    assert str(split) == str(sr.split_reduction_by_scaling(program, 2, op=1))
    assert split.reductions[0] == program.reductions[0] and len(split.reductions) == 3


def test_an_element_that_the_op_leaves_alone_meets_no_neutral_element():
    body = "%r = arith.maximumf %acc, %x fastmath<ninf> : f32"  # whose neutral element is finite
    program = generic("tensor<2x4xf32>", ["i, j", "i * 2"], "tensor<4xf32>", "pr", body)
    got = sr.run(sr.split_reduction(program, 2), [[1, 2, 3, 4], [8, 7, 6, 5]], [0, -inf] * 2)
    assert got.tolist() == [4, -inf, 8, -inf]


@pytest.mark.parametrize("op", ["addi", "muli", "maxui", "minsi"])
def test_wider_integer_partials_change_nothing(op):
    pool = (-128, -3, 0, 5, 127)
    program = reduction("x: i8", "a: i8", f"%r = {op} %a, %x : i8; %r")
    assert_splits(program, [pool, pool], partial_type="i32")


def test_a_wider_type_holds_the_partials_and_is_rounded_once():
    program = reduction("x: f16", "a: f16", "%r = addf %a, %x : f16; %r", length=4099)
    split = sr.split_reduction(program, 2, partial_type=np.float32)
    assert {str(op.result.type.element) for op in split.reductions} == {"f32"}
    assert (run_row(program, [1] * 4099, 1), run_row(split, [1] * 4099, 1)) == (2048, 4100)


OBSERVED = """%ok = arith.cmpf olt, %acc, %x : f32
    cf.assert %ok, "too large"
    %r = arith.addf %acc, %x : f32"""
ROWS = "tensor<2x4xf32>", ["i, j", "i"], "tensor<2xf32>", "pr"


@pytest.mark.parametrize(
    ("code", "program", "options"),
    [
        ("output-uses-reduction", generic(ROWS[0], ["i, j", "i, j"], ROWS[0], "pr"), {}),
        ("output-misses-parallel", generic(ROWS[0], ["i, j", ""], "tensor<f32>", "pr"), {}),
        ("not-a-reduction", generic(*ROWS), {"dim": 0}),
        ("not-a-reduction", generic(*ROWS), {"dim": 5}),
        ("index-out-of-range", generic(*ROWS), {"index": 2}),
        ("partial-type", generic(*ROWS), {"partial_type": "f16"}),
        ("partial-type", generic(*ROWS), {"partial_type": "i64"}),
        ("accumulator-observed", generic(*ROWS, OBSERVED), {}),
        ("unknown-op", generic(*ROWS, '%r = "my.add"(%acc, %x) : (f32, f32) -> f32'), {}),
        ("memref-operand", generic("memref<2x4xf32>", *ROWS[1:]), {}),
        ("encoded-operand", generic('tensor<2x4xf32, "tiled">', *ROWS[1:]), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(code, program, options):
    assert refusal_codes(program, **options) == {code}


@pytest.mark.parametrize(
    "options",
    [
        {"ratio": 1},
        {"ratio": 2.0},
        {"ratio": True},
        {"ratio": None},
        {"ratio": 2, "index": -1},
        {"ratio": 2, "op": 1},
        {"ratio": 2, "partial_type": "float"},
    ],
    ids=str,
)
def test_bad_options(options):
    with pytest.raises(sr.BadArgument):
        sr.split_reduction(TWO_LOOPS, **options)


def test_a_split_past_the_limit_of_loops_is_refused():
    source = f"tensor<{'1x' * 31}4xf32>"
    program = sr.parse(f"""
    func.func @main(%x: {source}, %init: tensor<f32>) -> tensor<f32> {{
      %r = linalg.reduce {{ arith.addf }} ins(%x : {source}) outs(%init : tensor<f32>)
          dimensions = {list(range(32))}
      return %r : tensor<f32>
    }}""")
    assert refusal_codes(program) == {"too-large"}


def test_explain():
    rows = [
        sr.explain(generic(*ROWS, f"%r = arith.{op} %x, %acc : f32"))
        for op in ("addf", "minimumf", "remf")
    ]
    (add,), (least,), (refused,) = rows
    assert (add.line, add.iterator_types, add.extents) == (3, ("parallel", "reduction"), (2, 4))
    assert (add.combiner, add.neutral, add.exact, add.refusal) == ("sum", "-0.0", False, None)
    assert (least.combiner, least.neutral, least.exact) == ("min", "inf", True)
    assert (refused.refusal.code, refused.refusal.line) == ("order-dependent", 3)
    assert "bit-exact" in repr(rows[1]) and refused.refusal.message in repr(rows[2])
