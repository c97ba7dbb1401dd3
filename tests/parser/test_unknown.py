"""Ops and types that are not modelled pass through, and the Linalg ops among them are found."""

import numpy as np
import pytest

from splitred.errors import InvalidProgram, Unsupported
from splitred.ir import GenericOp, Opaque
from splitred.parser import parse, parse_type
from splitred.parser.attributes import parse_dictionary
from splitred.parser.lexer import Cursor
from splitred.reference import run
from tests.parser.samples import RUNNABLE, UNMODELLED, function, opaque_names, ops_of

DOT = "linalg.dot ins(%v, %v : tensor<4xf32>, tensor<4xf32>) outs(%t : tensor<f32>) -> tensor<f32>"
PIPELINE = f"""
acme.global private @device = #acme.device<"cpu", [{{lanes = 8 : i64}}]> : !acme.device
acme.kernel public @entry(%v: !acme.buffer, %n: index) -> !acme.buffer attributes {{acme.stub}} {{
  %t = acme.import %v "input" : !acme.buffer -> tensor<?xf32>{{%n}}
  %r = acme.launch[%n](%t) : (tensor<?xf32>{{%n}}) -> %t{{%n}} =
      (%v: tensor<4xf32>, %out: !acme.ref<writeonly:tensor<f32>>) {{
    %t = tensor.empty() : tensor<f32>
    %0 = {DOT}
    acme.store %0, %out, offsets = [] : tensor<f32> -> !acme.ref<writeonly:tensor<f32>>
    acme.return
  }} count(%size: index) -> (index, index) {{
    %x, %y = acme.grid %size => !acme.event
    acme.return %x, %y : index, index
  }}
  acme.return %r : tensor<?xf32>
}}
"""


@pytest.mark.parametrize("text", [PIPELINE, PIPELINE.replace("\n", " ")])
def test_unknown_ops_end_where_the_next_starts(text):
    program = parse(text)

    found = [(op.name, [value.name for value in op.operands]) for op in ops_of(program, Opaque)]
    assert found == [
        ("acme.global", []),
        ("acme.kernel", []),
        ("acme.import", ["v", "n"]),
        ("acme.launch", ["n", "t", "n", "t", "n", "v"]),
        ("acme.store", ["0", "out"]),
        ("acme.return", []),
        ("acme.grid", ["size"]),
        ("acme.return", ["x", "y"]),
        ("acme.return", ["r"]),
    ]
    assert [op.extents for op in program.reductions] == [(4,)]
    assert str(program) == text


def test_an_unknown_op_whose_end_is_ambiguous_is_refused():
    with pytest.raises(InvalidProgram, match=r"cannot tell.*acme\.wait") as caught:
        parse(function("acme.wait %x acme.fence\nreturn", "%x: f32"))

    assert (caught.value.line, caught.value.column) == (2, 14)


def test_names_of_an_unknown_region_end_with_it():
    with pytest.raises(InvalidProgram, match="%i is not defined"):
        parse(function("acme.loop %i = 0 { acme.use %i }\nreturn %i : index", results="index"))


def test_a_shadowed_value_is_visible_again_after_the_region():
    body = "acme.task { %x = arith.constant 1 : i8 }\nreturn %x : f32"

    assert parse(function(body, "%x: f32", "f32")).function.result_types == (parse_type("f32"),)


def test_known_ops_that_are_not_modelled_are_opaque():
    types = parse(UNMODELLED).functions["types"]

    assert [op.name for op in types.body.ops if isinstance(op, Opaque)] == [
        *["arith.constant"] * 2,
        *["arith.cmpf", "arith.select", "arith.truncf"],
        *["tensor.dim", "tensor.cast", "tensor.pad", "memref.load"],
    ]


def test_linalg_ops_on_foreign_types_keep_their_loops():
    reductions = parse(UNMODELLED).reductions

    assert [op.extents for op in reductions] == [(4,)] * 5
    assert [str(op.inputs[0].type) for op in reductions if not op.inputs[0].type.is_modelled] == [
        "memref<4xf32, strided<[?], offset: ?>>",
        "tensor<4xf32, #sparse>",
        "tensor<4xf128>",
    ]


def test_a_foreign_type_may_be_spelt_through_an_alias():
    text = "!e = i32\n" + function("return %x : tuple<i32>", "%x: tuple<!e>", "tuple< i32 >")

    assert opaque_names(parse(text)) == ["!e"]


def test_executing_an_unknown_op_names_it_and_its_line():
    program = parse(function("%y = acme.relu %x : f32\nreturn %y : f32", "%x: f32", "f32"))

    with pytest.raises(Unsupported, match=r"acme\.relu") as caught:
        run(program, np.float32(1))

    assert caught.value.line == 2


def test_the_users_attributes_are_kept_as_text():
    matmul, *others = ops_of(parse(RUNNABLE["linalg"]), GenericOp)

    assert matmul.attributes == (("test.tag", "7 : i8"),)
    assert [op.attributes for op in others if op.attributes] == [(("test.a", "unit"),)]


def test_an_opaque_ops_attributes_can_be_read_from_its_spelling():
    (split,) = [op for op in ops_of(parse(UNMODELLED), Opaque) if "split_reduction" in op.name]
    cursor = Cursor("script", split.spelling[0])
    cursor.at = cursor.tokens.index("{")

    options = parse_dictionary(cursor)

    assert list(options) == ["split_factor", "inner_parallel"]
    assert options["split_factor"].literal == "2"
