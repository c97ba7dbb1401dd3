"""`scf.while`, in the reference and in native code, against Python's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import splitred as sr
from tests.parser.samples import function, without_spelling
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.support.native import checked

V, M = "tensor<?xi32>", "tensor<?x?xi32>"
CONSTANTS = """%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32"""
# Both regions compute, the tensors change places, and the results are not what the loop carries.
GROW = function(
    f"""{CONSTANTS}
  %r:3 = scf.while (%u = %x, %v = %y, %n = %zero) : ({V}, {V}, i32) -> (i32, {V}, {V}) {{
    %w = linalg.matvec ins(%a, %v : {M}, {V}) outs(%u : {V}) -> {V}
    %first = tensor.extract %w[%c0] : {V}
    %more = arith.cmpi slt, %first, %limit : i32
    scf.condition(%more) %n, %v, %w : i32, {V}, {V}
  }} do {{
  ^bb0(%n: i32, %v: {V}, %w: {V}):
    %next = arith.addi %n, %one : i32
    scf.yield %v, %w, %next : {V}, {V}, i32
  }}
  return %r#0, %r#1, %r#2 : i32, {V}, {V}""",
    f"%a: {M}, %x: {V}, %y: {V}, %limit: i32",
    f"i32, {V}, {V}",
)
A, X = np.int32([[1, 0, 2], [1, 1, 0], [0, 3, 1]]), np.int32([1, 2, 3])
# For each start, the steps that it takes through `links` to reach 0.
CHASE = function(
    f"""{CONSTANTS}
  %r = linalg.map ins(%starts : {V}) outs(%starts : {V}) (%start: i32, %out: i32) {{
    %end:2 = scf.while (%at = %start, %n = %zero) : (i32, i32) -> (i32, i32) {{
      %more = arith.cmpi ne, %at, %zero : i32
      scf.condition(%more) %at, %n : i32, i32
    }} do {{
    ^bb0(%at: i32, %n: i32):
      %i = arith.index_cast %at : i32 to index
      %next = tensor.extract %links[%i] : {V}
      %steps = arith.addi %n, %one : i32
      scf.yield %next, %steps : i32, i32
    }}
    linalg.yield %end#1 : i32
  }}
  return %r : {V}""",
    f"%links: {V}, %starts: {V}",
    V,
)


def grow(a, u, v, limit):
    n = 0
    while (w := u + a @ v)[0] < limit:
        u, v, n = v, w, n + 1
    return n, v, w


def expect_growth(execute):
    for limit in 0, 9999:
        for got, want in zip(
            execute(A, X, X[::-1].copy(), np.int32(limit)), grow(A, X, X[::-1], limit)
        ):
            assert_array_equal(got, want)


def test_a_loop_on_tensors(compile):
    kernel = compile(sr.parse(GROW))

    expect_growth(lambda *arguments: checked(kernel, *arguments))


@needs_mlir
def test_a_loop_that_is_printed_anew_means_the_same_to_mlir():
    text = str(without_spelling(sr.parse(CHASE)))

    assert oracle.run(text, [np.int32([0, 0, 1, 2]), np.int32([3, 0, 2])])[0].tolist() == [3, 0, 2]


def test_a_split_in_a_loop_is_verified():
    program = sr.parse(GROW)
    split = sr.parse(str(sr.split_reduction(program, 2)))

    expect_growth(lambda *arguments: sr.run(split, *arguments))
    assert sr.verify(program, split).status == "equal"
    assert (
        sr.verify(program, sr.parse(str(split).replace("arith.addi", "arith.subi", 1))).status
        == "differs"
    )


def test_a_loop_in_a_body_ends_at_each_point_s_own_trip(compile):
    links, starts = np.int32([9, *range(40)]), np.arange(41, dtype="i4")[::-1].copy()

    assert_array_equal(checked(compile(sr.parse(CHASE)), links, starts), starts)


def test_a_failed_check_ends_a_loop_that_would_go_on_for_ever(compile):
    with pytest.raises(sr.BadArgument, match="outside"):
        compile(sr.parse(CHASE))(np.int32([7, 0]), np.int32([1, 5]))


def test_the_reference_reports_a_loop_that_is_stuck():
    for text, arguments in (CHASE, [X - 1, X[:2]]), (GROW, [0 * A, X, X, 9]):
        with pytest.raises(sr.BadArgument, match="never ends"):
            sr.run(sr.parse(text), *arguments)
