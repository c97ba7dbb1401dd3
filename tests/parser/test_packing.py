"""`linalg.pack`, `linalg.unpack` and `tensor.reshape`, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import splitred as sr
from tests.parser.samples import function
from tests.support.exports import tensor
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.native import checked

X = np.arange(70, dtype="i4").reshape(5, 2, 7)
# Tiles of 3 along the last axis, then of 2 along the first; the outer axes in the order 1, 2, 0.
PADDED = np.pad(X, [(0, 1), (0, 0), (0, 2)], constant_values=-1)
TILES = PADDED.reshape(3, 2, 2, 3, 3).transpose(2, 3, 0, 4, 1)


def round_trip(dialect, is_static):
    plain, packed = (tensor(x.shape if is_static else "?" * x.ndim, "i32") for x in (X, TILES))
    tiles = "3, 2" if is_static else "%three, %two"
    layout = f"outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [{tiles}]"
    body = f"""%three = tensor.dim %room, %c3 : {packed}
      %two = tensor.dim %room, %c4 : {packed}
      %p = {dialect}.pack %x padding_value(%pad : i32) {layout} into %room : {plain} -> {packed}
      %u = {dialect}.unpack %p {layout} into %blank : {packed} -> {plain}
      return %p, %u : {packed}, {plain}"""
    constants = "%c3 = arith.constant 3 : index\n%c4 = arith.constant 4 : index\n"
    arguments = f"%x: {plain}, %pad: i32, %room: {packed}, %blank: {plain}"
    return function(constants + body, arguments, f"{packed}, {plain}")


def expect_round_trip(execute):
    packed, unpacked = execute(X, np.int32(-1), 0 * TILES, 0 * X)
    assert_array_equal(packed, TILES)
    assert_array_equal(unpacked, X)


@pytest.mark.parametrize(("dialect", "is_static"), [("linalg", False), ("tensor", True)])
def test_pack_and_unpack(dialect, is_static, compile):
    program = sr.parse(text := round_trip(dialect, is_static))

    assert str(program) == text
    expect_round_trip(lambda *arguments: checked(compile(program), *arguments))


@needs_mlir
def test_their_generic_syntax():
    program = sr.parse(mlir_opt(round_trip("linalg", False), "--mlir-print-op-generic"))

    expect_round_trip(lambda *arguments: sr.run(program, *arguments))


def reshape(source, result, shape, before="", argument=""):
    op = f"%r = tensor.reshape %x(%shape) : ({source}, {shape}) -> {result}"
    return sr.parse(
        function(f"{before}\n{op}\nreturn %r : {result}", f"%x: {source}{argument}", result)
    )


def test_a_reshape_to_extents_that_are_computed(compile):
    before = """%c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : tensor<?x2x7xi32>
      %rows = arith.index_cast %n : index to i32
      %seven = arith.constant 7 : i32
      %columns = arith.addi %rows, %rows : i32
      %shape = tensor.from_elements %seven, %columns : tensor<2xi32>"""
    kernel = compile(reshape("tensor<?x2x7xi32>", "tensor<?x?xi32>", "tensor<2xi32>", before))

    for x in X, X[:3]:
        assert_array_equal(checked(kernel, x), x.reshape(7, -1))


@pytest.mark.parametrize(("old", "new"), [((5, 2, 7), (7, 10)), ((), (1, 1)), ((1, 1), ())])
def test_a_reshape_to_extents_that_are_given(old, new):
    shape, x = tensor([len(new)], "i64"), np.resize(X + 1, old)
    types = tensor(old, "i32"), tensor("?" * len(new), "i32")
    program = reshape(*types, shape, argument=f", %shape: {shape}")

    assert_array_equal(checked(sr.compile(program), x, np.int64(new)), x.reshape(new), strict=True)
    if new:
        with pytest.raises(sr.BadArgument, match="cannot be expanded"):
            sr.run(program, x, np.int64(new) + 1)
