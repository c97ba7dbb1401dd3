"""Every spelling of a program gives one IR, and prints back as it was written."""

import re
from dataclasses import replace

import pytest

from splitred.ir import Builder, GenericOp, Names, Program
from splitred.ir.copier import Copier
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import names_in
from splitred.parser import parse
from tests.parser.samples import (
    ALL,
    RUNNABLE,
    UNMODELLED,
    function,
    ops_of,
    structure,
    without_spelling,
)
from tests.support.mlir import mlir_opt, needs_mlir

IN_SPELLING = ["name", "attributes", "resource"]  # an op that is printed anew loses these
REPRINTS = {
    "custom": [],
    "generic": ["--mlir-print-op-generic"],
    "local scope": ["--mlir-print-local-scope"],
    "locations": ["--mlir-print-debuginfo"],
    "all": ["--mlir-print-op-generic", "--mlir-print-local-scope", "--mlir-print-debuginfo"],
}


def on_one_line(text):
    return re.sub(r'("(?:[^"\\]|\\.)*")|//.*', r"\1", text).replace("\n", " ")


def reductions(program):
    return [(op.name, op.indexing_maps, op.iterator_types, op.extents) for op in program.reductions]


@pytest.mark.parametrize("name", ALL)
def test_text_prints_back_exactly(name):
    assert str(parse(ALL[name])) == ALL[name]


@pytest.mark.parametrize("name", ALL)
def test_windows_text_prints_back_plain(name):
    assert str(parse("\ufeff" + ALL[name].replace("\n", "\r\n"))) == ALL[name]


@pytest.mark.parametrize("name", ALL)
def test_line_breaks_mean_nothing(name):
    text = on_one_line(ALL[name])
    program = parse(text)

    assert str(program) == text
    assert program == parse(ALL[name])


@pytest.mark.parametrize("text", ["", "\n", "// nothing", "module {}", "module{\n}//end"])
def test_a_file_without_functions_prints_back(text):
    assert str(parse(text)) == text


@needs_mlir
@pytest.mark.parametrize("form", REPRINTS)
@pytest.mark.parametrize("name", RUNNABLE)
def test_mlirs_reprint_gives_the_same_ir(name, form):
    text = mlir_opt(RUNNABLE[name], *REPRINTS[form])
    program = parse(text)

    loses_resources = "dense_resource" in text and "dialect_resources" not in text
    ignored = ["data"] if loses_resources else []
    assert str(program) == text
    assert structure(program, ignored) == structure(parse(RUNNABLE[name]), ignored)


@needs_mlir
@pytest.mark.parametrize("form", REPRINTS)
def test_reductions_are_found_in_mlirs_reprint_of_unmodelled_ops(form):
    text = mlir_opt(UNMODELLED, *REPRINTS[form])

    for spelling in (text, on_one_line(text)):
        program = parse(spelling)
        assert str(program) == spelling
        assert reductions(program) == reductions(parse(UNMODELLED))


@needs_mlir
@pytest.mark.parametrize("name", RUNNABLE)
def test_the_ir_alone_prints_as_valid_mlir_that_reads_back(name):
    program = parse(RUNNABLE[name])
    text = str(without_spelling(program))

    mlir_opt(text)
    assert structure(parse(text), IN_SPELLING) == structure(program, IN_SPELLING)


def rebuilt(program, target):
    """With one op built anew after a new constant, as a transform would."""
    b = Builder(Names(names_in(program.top)))
    b.index(0)
    new = Copier().copy(b, target)
    b.ops.append(replace(new, results=target.results))
    top = replace_ops(program.top, lambda op: b.ops if op is target else None)
    return Program(top, trailer=program.trailer)


@needs_mlir
@pytest.mark.parametrize("name", RUNNABLE)
def test_the_text_follows_when_any_linalg_op_is_replaced(name):
    program = parse(RUNNABLE[name])
    targets = ops_of(program, GenericOp)
    changed = [rebuilt(program, target) for target in targets]

    mlir_opt("\n// -----\n".join(map(str, changed or [program])), "--split-input-file")
    for after in changed:
        assert structure(parse(str(after)), IN_SPELLING) == structure(after, IN_SPELLING)


@needs_mlir
def test_an_op_is_replaced_inside_unknown_ops():
    program = parse(UNMODELLED)

    for target in program.reductions[-2:]:
        text = str(rebuilt(program, target))
        assert mlir_opt(text).count("linalg.generic") == 1


def test_replacing_an_op_in_a_forall_changes_only_its_lines():
    program = parse(RUNNABLE["loops"])
    (matmul,) = program.reductions

    before, after = RUNNABLE["loops"].split(matmul.spelling[0])
    text = str(rebuilt(program, matmul))

    assert text.startswith(before)
    assert text.endswith(after)
    assert "linalg.generic" in text


@needs_mlir
def test_a_reduction_in_the_body_of_a_composite_op_is_replaced_in_the_text():
    body = """
      %r = tensor.generate {
      ^bb0(%i: index):
        %d = linalg.dot ins(%v, %v : tensor<4xf32>, tensor<4xf32>) outs(%t : tensor<f32>)
            -> tensor<f32>
        %x = tensor.extract %d[] : tensor<f32>
        tensor.yield %x : f32
      } : tensor<2xf32>
      return %r : tensor<2xf32>"""
    program = parse(function(body, "%v: tensor<4xf32>, %t: tensor<f32>", "tensor<2xf32>"))

    assert "linalg.dot" not in mlir_opt(str(rebuilt(program, *program.reductions)))
