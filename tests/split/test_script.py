import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import splitred as sr
from splitred.split.script import apply_script
from tests.support import scripts
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.oracle import reductions
from tests.support.scripts import ANY, applied, match, split

PAYLOAD = """
#tag = {level = 2, scale = 1.5 : f32}
func.func @product(%a: tensor<3x24xi32>, %b: tensor<24x5xi32>, %c: tensor<3x5xi32>)
    -> tensor<3x5xi32> {
  // kept
  %r = linalg.matmul {hot, tag = #tag} ins(%a, %b : tensor<3x24xi32>, tensor<24x5xi32>)
      outs(%c : tensor<3x5xi32>) -> tensor<3x5xi32>
  return %r : tensor<3x5xi32>
}
func.func @sums(%x: tensor<7x36xi32>, %s: tensor<7xi32>) -> tensor<7xi32> attributes {chosen} {
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<7x36xi32>) outs(%s : tensor<7xi32>) attrs = {rank = 1} {
  ^bb0(%v: i32, %acc: i32):
    %next = arith.addi %acc, %v : i32
    linalg.yield %next : i32
  } -> tensor<7xi32>
  return %r : tensor<7xi32>
}
"""


scripted = partial(scripts.scripted, payload=PAYLOAD)


def extents(program):
    return [op.extents for op in program.reductions]


MATMUL, GENERIC = match('ops{["linalg.matmul"]}'), match('ops{["linalg.generic"]}')
FUNCTION = 'ops{["func.func"]}'
ITERATORS = "[#linalg.iterator_type<parallel>, #linalg.iterator_type<reduction>]"
SCRIPTS = {
    "contiguous": [MATMUL, split("{split_factor = 4, insert_split_dimension = 1}")],
    "inner": [GENERIC, split("{split_factor = 3, insert_split_dimension = 1, inner_parallel}")],
    "scaling": [
        MATMUL,
        split("{split_factor = 6, insert_split_dimension = 2, use_scaling_algorithm, use_alloc}"),
    ],
    "interface": [match("interface{LinalgOp}"), split()],
    "two names": [match('ops{["linalg.generic", "linalg.matmul"]}'), split()],
    "unit attribute": [match("attributes{hot}"), split()],
    "number attribute": [match("attributes {rank = 1 : i64}"), split()],
    "other number": [match("attributes {rank = 1 : i32}"), split()],
    "aliased attribute": [match("attributes{tag = {scale = 1.50e0 : f32, level = 2}}"), split()],
    "iterators": [match(f"attributes{{iterator_types = {ITERATORS}}}"), split()],
    "named function": [
        match(f'{FUNCTION} attributes{{sym_name = "sums"}}', "%f"),
        match("interface{LinalgOp}", within="%f"),
        split(),
    ],
    "tagged function, after a split in it": [
        match(f"{FUNCTION} attributes{{chosen}}", "%f"),
        GENERIC,
        split("{split_factor = 4}"),
        match('ops{["linalg.generic"]}', "%again", "%f"),
        split("{split_factor = 2}", "%t:4", "%s#3"),
    ],
    "partial and merge": [
        MATMUL,
        split("{split_factor = 4}", "%e, %f, %partial, %merge"),
        split("{split_factor = 3, inner_parallel}", "%t:4", "%partial"),
        split("{split_factor = 2}", "%u:4", "%merge"),
    ],
    "matches first": [
        MATMUL,
        match('ops{["linalg.generic"]}', "%g"),
        split(),
        split("{split_factor = 2}", "%t:4", "%g"),
    ],
    "match after a split": [
        MATMUL,
        split(),
        match('ops{["linalg.generic"]}', "%g"),
        split("{split_factor = 2}", "%t:4", "%g"),
    ],
}


@needs_mlir
@pytest.mark.parametrize("steps", SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_gives_the_reductions_that_mlir_does(steps):
    text = scripted(*steps)
    theirs, ours = mlir_opt(text, "--transform-interpreter"), applied(text)
    generic = applied(mlir_opt(text, "--mlir-print-op-generic", "--mlir-print-debuginfo"))

    assert reductions(str(ours)) == reductions(theirs)
    assert str(ours).count("alloc_tensor") == theirs.count("alloc_tensor")
    assert extents(generic) == extents(ours)
    assert "transform." not in str(ours) + mlir_opt(str(generic))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.sampled_from("23"),
            st.integers(2, 7),
            st.integers(0, 2),
            st.sampled_from(["", ", inner_parallel", ", use_scaling_algorithm", ", use_alloc"]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_any_chain_of_splits_keeps_the_product(chain):
    steps, target = [MATMUL], "%m"
    for n, (handle, factor, index, flag) in enumerate(chain):
        options = f"{{split_factor = {factor}, insert_split_dimension = {index}{flag}}}"
        steps.append(split(options, f"%s{n}:4", target))
        target = f"%s{n}#{handle}"
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(1, 9, s, np.int32) for s in [(3, 24), (24, 5), (3, 5)])

    result = apply_script(sr.parse(scripted(*steps), "product"))

    assert [count for _, count in result.transforms] == [1] * len(chain)
    assert_array_equal(sr.run(result.program, a, b, c), c + a @ b)


@pytest.mark.parametrize(
    "options",
    [
        "{split_factor = 4 : i64, inner_parallel}",
        "<split_factor = 4, inner_parallel>",
        "<{inner_parallel, split_factor = 0x4}>",
        "<split_factor = 4> {inner_parallel = unit}",
    ],
)
def test_spellings_of_the_options(options):
    program = applied(scripted(MATMUL, split(options)))
    assert extents(program) == [(3, 5, 6, 4), (4, 3, 5), (7, 36)]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: re.sub(r"//.*|\s+", " ", text),
        lambda text: f"!h = {ANY}\n" + text.replace(ANY, "!h"),
        lambda text: text.replace("func.func @product", "module {\nfunc.func @product") + "}",
        lambda text: text.replace("@__transform_main", 'public @"__transform_main"'),
        lambda text: re.sub(
            r"transform.named_sequence.*",
            f"transform.sequence failures(propagate) {{\n^bb0(%root: {ANY}):",
            text.replace("    transform.yield\n", ""),
        ),
    ],
    ids=["one line", "type alias", "outer module", "quoted symbol", "transform.sequence"],
)
def test_layouts_of_the_script(change):
    program = applied(change(scripted(MATMUL, split())))
    assert extents(program) == [(4, 3, 5, 6), (4, 3, 5), (7, 36)]
    assert "transform" not in str(program)


def test_what_is_not_split_keeps_its_text():
    text = str(applied(scripted(GENERIC, split())))
    assert text.startswith(PAYLOAD.partition("  %r = linalg.generic")[0])


def test_an_entry_limits_the_splits():
    program = sr.parse(scripted(match("interface{LinalgOp}"), split()), "sums")
    whole = sr.parse(str(apply_script(program).program))
    assert extents(whole) == [(3, 5, 24), (4, 7, 9), (4, 7)]


def test_the_merge_handle_is_the_merge_and_not_the_tail():
    steps = MATMUL, split("{split_factor = 9}"), split("{split_factor = 3}", "%t:4", "%s#3")
    partial, merge_partial, merge, tail, _ = extents(applied(scripted(*steps)))
    assert (partial, tail) == ((9, 3, 5, 2), (3, 5, 6))
    assert (merge_partial, merge) == ((3, 3, 3, 5), (3, 3, 5))


def test_the_ops_that_model_softmax_are_not_matched():
    payload = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %r = linalg.softmax dimension(0) ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>)
          -> tensor<8xf32>
      return %r : tensor<8xf32>
    }"""
    for filters in ("interface{LinalgOp}", 'ops{["linalg.generic", "linalg.fill"]}'):
        result = apply_script(sr.parse(scripted(match(filters), split(), payload=payload)))
        assert [count for _, count in result.transforms] == [0]
    with pytest.raises(sr.Refused, match=r"holds this linalg\.softmax"):
        applied(scripted(match('ops{["linalg.softmax"]}'), split(), payload=payload))


@pytest.mark.parametrize(
    ("steps", "error", "words"),
    [
        ([MATMUL, f"transform.print %m : {ANY}"], sr.Unsupported, "cannot apply transform.print"),
        ([match("filter_result_type = f32")], sr.Unsupported, "`filter_result_type`"),
        ([match("interface{TilingInterface}")], sr.Unsupported, "interface{TilingInterface}"),
        ([match("attributes{strides = 1}")], sr.Unsupported, "cannot match on `strides`"),
        ([match("ops{[1]}")], sr.InvalidProgram, "a list of op names"),
        ([MATMUL, split("{split_factor = 4, inner_paralel}")], sr.Unsupported, "`inner_paralel`"),
        ([MATMUL, split("")], sr.InvalidProgram, "split_factor from 2 up"),
        ([MATMUL, split('{split_factor = "4"}')], sr.InvalidProgram, "`split_factor`"),
        ([MATMUL, split("{split_factor = 4, use_alloc = false}")], sr.InvalidProgram, "a value"),
        (
            [MATMUL, split("{split_factor = 4, inner_parallel, use_scaling_algorithm}")],
            sr.InvalidProgram,
            "cannot have both",
        ),
        ([MATMUL, split(result="%s:2")], sr.InvalidProgram, "takes 4 result(s), not 2"),
        ([split(target="%nothing")], sr.InvalidProgram, "%nothing is not defined"),
        ([MATMUL, split(), split(result="%t:4")], sr.InvalidProgram, "consumed %m"),
        (
            [MATMUL, match("attributes{hot}", "%h"), split(), split(result="%t:4", target="%h")],
            sr.InvalidProgram,
            "consumed %h",
        ),
    ],
)
def test_a_faulty_step_is_named_with_its_line(steps, error, words):
    text = scripted(*steps)
    with pytest.raises(error, match=re.escape(words)) as raised:
        applied(text)
    assert text.splitlines()[raised.value.line - 1].strip() == steps[-1]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([MATMUL, split(), split(result="%t:4", target="%s#0")], "holds this tensor.empty"),
        ([MATMUL, split(), split(result="%t:4", target="%s#1")], "holds this linalg.fill"),
        ([split(target="%root")], "holds this builtin.module"),
        ([MATMUL, split("{split_factor = 4, insert_split_dimension = 3}")], "index 3 is past"),
    ],
)
def test_what_cannot_be_split_is_refused(steps, words):
    with pytest.raises(sr.Refused, match=re.escape(words)):
        applied(scripted(*steps))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PAYLOAD, "no transform.named_sequence @__transform_main"),
        (scripted().replace("__transform_main", "other"), "no transform.named_sequence"),
        (scripted(payload=scripted()), "--split-input-file"),
        (f"transform.sequence failures(suppress) {{\n^bb0(%r: {ANY}):\n}}", "failures(suppress)"),
        (f"transform.with_pdl_patterns {{\n^bb0(%r: {ANY}):\n}}", "transform.with_pdl_patterns"),
    ],
)
def test_a_file_needs_one_script_that_can_be_applied(text, words):
    with pytest.raises(sr.Error, match=re.escape(words)):
        applied(text)
