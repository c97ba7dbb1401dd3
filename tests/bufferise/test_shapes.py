"""Sizes that are known only when a kernel is called, and views of views."""

import numpy as np
import pytest

import splitred as sr
from splitred.ir import F32, Builder, Program, TensorType
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.native import checked


def total(shape, kept=()):
    extents = shape.split("x")
    x, y = f"tensor<{shape}xf32>", f"tensor<{''.join(f'{extents[d]}x' for d in kept)}f32>"
    dims = [d for d in range(len(extents)) if d not in kept]
    return sr.parse(f"""func.func @main(%x: {x}, %y: {y}) -> {y} {{
      %r = linalg.reduce {{ arith.addf }} ins(%x : {x}) outs(%y : {y}) dimensions = {dims}
      return %r : {y}
    }}""")


@pytest.mark.parametrize(
    ("shape", "kept", "called"),
    [("?x?", (1,), (-1, 2)), ("?x?x?", (), (2, -1, 2)), ("?x?x?x?x?x?", (), (2, 2, 2, 2, 2, -1))],
)
def test_a_dynamic_sum_is_merged_in_a_tree_too(target, shape, kept, called):
    x = np.random.default_rng(0).random(2**23, np.float32).reshape(called)
    want = x.sum(tuple(d for d in range(x.ndim) if d not in kept), "f8")

    got = sr.compile(total(shape, kept), target=target)(x, np.zeros(want.shape, "f4"))

    assert np.all(abs(got - want) <= 4 * np.spacing(got))


def test_an_operand_that_is_never_read_must_still_fit(compile):
    kernel = compile(
        sr.parse("""func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
          %r = linalg.map ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>)
            (%a: f32, %b: f32, %c: f32) { linalg.yield %a : f32 }
          return %r : tensor<?xf32>
        }""")
    )

    with pytest.raises(sr.BadArgument, match="extent 4"):
        kernel(np.ones(4, "f4"), np.ones(3, "f4"))


def test_a_slice_that_does_not_fit_fails_only_if_its_branch_is_taken(compile):
    kernel = compile(
        sr.parse("""func.func @main(%x: tensor<?xf32>, %is_long: i1) -> tensor<4xf32> {
          %r = scf.if %is_long -> tensor<4xf32> {
            %head = tensor.extract_slice %x[0] [4] [1] : tensor<?xf32> to tensor<4xf32>
            scf.yield %head : tensor<4xf32>
          } else {
            %ones = arith.constant dense<1.0> : tensor<4xf32>
            scf.yield %ones : tensor<4xf32>
          }
          return %r : tensor<4xf32>
        }""")
    )

    assert kernel([5, 6], False).tolist() == [1] * 4
    assert kernel([5, 6, 7, 8, 9], True).tolist() == [5, 6, 7, 8]
    with pytest.raises(sr.BadArgument, match="slice"):
        kernel([5, 6], True)


def test_a_tensor_may_grow_in_a_loop(compile):
    kernel = compile(
        sr.parse("""func.func @main(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %r = scf.for %i = %c0 to %n step %c1 iter_args(%part = %x) -> tensor<?xf32> {
            %more = tensor.concat dim(0) %part, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
            scf.yield %more : tensor<?xf32>
          }
          return %r : tensor<?xf32>
        }""")
    )

    assert [kernel([1, 2], n).tolist() for n in (3, 0)] == [[1, 2] * 4, [1, 2]]


def test_a_long_tiled_loop_has_only_its_last_trip_peeled(compile):
    kernel = compile(
        sr.parse("""func.func @main(%x: tensor<?xi32>, %start: tensor<i32>) -> tensor<i32> {
          %c0 = arith.constant 0 : index
          %c8 = arith.constant 8 : index
          %n = tensor.dim %x, %c0 : tensor<?xi32>
          %r = scf.for %i = %c0 to %n step %c8 iter_args(%sum = %start) -> tensor<i32> {
            %left = arith.subi %n, %i : index
            %size = arith.minsi %left, %c8 : index
            %tile = tensor.extract_slice %x[%i] [%size] [1] : tensor<?xi32> to tensor<?xi32>
            %next = linalg.reduce { arith.addi } ins(%tile : tensor<?xi32>)
                outs(%sum : tensor<i32>) dimensions = [0]
            scf.yield %next : tensor<i32>
          }
          return %r : tensor<i32>
        }""")
    )

    assert kernel(np.arange(20003, dtype="i4"), 1) == sum(range(20003)) + 1


def test_a_body_may_hold_a_table(compile):
    program = sr.parse("""func.func @main(%at: tensor<3xindex>, %y: tensor<3xf32>)
        -> tensor<3xf32> {
      %r = linalg.map ins(%at : tensor<3xindex>) outs(%y : tensor<3xf32>) (%i: index, %old: f32) {
        %table = arith.constant dense<[1.0, 2.0, 3.0, 5.0]> : tensor<4xf32>
        %x = tensor.extract %table[%i] : tensor<4xf32>
        linalg.yield %x : f32
      }
      return %r : tensor<3xf32>
    }""")

    assert checked(compile(program), [3, 0, 2], [0, 0, 0]).tolist() == [5, 1, 3]


def test_views_of_views_do_not_pile_up(compile):
    def body(b, args):
        x = args[0]
        for _ in range(100):
            x = b.slice(x, [1], [x.type.shape[0] - 1])
        return [x]

    program = Program.of(Builder().block([("x", TensorType((103,), F32))], body))

    assert compile(program)(np.arange(103, dtype="f4")).tolist() == [100, 101, 102]


@needs_mlir
def test_the_plan_of_a_concatenation_with_an_empty_part_is_valid():
    program = sr.parse("""func.func @main(%x: tensor<3xf32>, %y: tensor<0xf32>) -> tensor<3xf32> {
      %r = tensor.concat dim(0) %x, %y : (tensor<3xf32>, tensor<0xf32>) -> tensor<3xf32>
      return %r : tensor<3xf32>
    }""")

    assert "tensor<3xf32>" in mlir_opt(sr.lower(program, to="plan"))
