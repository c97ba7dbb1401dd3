"""Control flow, computed indices and failures in native code."""

import numpy as np
import pytest

import splitred as sr
from tests.support import oracle
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.native import checked
from tests.support.random_ops import assert_same

LOOKUP = """func.func @main(%table: tensor<5xi32>, %at: tensor<70xi64>, %by: tensor<70xi32>)
    -> tensor<70xi32> {
  %r = linalg.map ins(%at, %by : tensor<70xi64>, tensor<70xi32>) outs(%by : tensor<70xi32>)
    (%i: i64, %d: i32, %unused: i32) {
      %c99 = arith.constant 99 : i32
      %allowed = arith.cmpi ne, %d, %c99 : i32
      cf.assert %allowed, "99 is \\22taken\\22"
      %n = arith.index_cast %i : i64 to index
      %x = tensor.extract %table[%n] : tensor<5xi32>
      %q = arith.divsi %x, %d : i32
      linalg.yield %q : i32
    }
  return %r : tensor<70xi32>
}"""
GUARDED_DIVISION = """func.func @main(%x: tensor<40xi32>) -> tensor<40xi32> {
  %r = linalg.map ins(%x : tensor<40xi32>) outs(%x : tensor<40xi32>) (%d: i32, %unused: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c60 = arith.constant 60 : i32
    %nonzero = arith.cmpi ne, %d, %c0 : i32
    %q = scf.if %nonzero -> (i32) {
      %quotient = arith.divsi %c60, %d : i32
      scf.yield %quotient : i32
    } else {
      scf.yield %c1 : i32
    }
    %total = scf.for %n = %c0 to %d step %c1 iter_args(%sum = %q) -> (i32) : i32 {
      %next = arith.addi %sum, %n : i32
      scf.yield %next : i32
    }
    linalg.yield %total : i32
  }
  return %r : tensor<40xi32>
}"""
FIBONACCI = """func.func @main(%a: tensor<9xi64>, %b: tensor<9xi64>, %n: index, %swap: i1)
    -> (tensor<9xi64>, tensor<9xi64>, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b, %sum = %c0)
      -> (tensor<9xi64>, tensor<9xi64>, index) {
    %z = arith.addi %x, %y : tensor<9xi64>
    %next = arith.addi %sum, %i : index
    scf.yield %y, %z, %next : tensor<9xi64>, tensor<9xi64>, index
  }
  %s:2 = scf.if %swap -> (tensor<9xi64>, tensor<9xi64>) {
    scf.yield %r#1, %r#0 : tensor<9xi64>, tensor<9xi64>
  } else {
    scf.yield %r#0, %r#1 : tensor<9xi64>, tensor<9xi64>
  }
  return %s#0, %s#1, %r#2 : tensor<9xi64>, tensor<9xi64>, index
}"""
WINDOW = """func.func @main(%x: tensor<10xf32>, %at: index, %step: index, %size: index)
    -> (tensor<?xf32>, tensor<10xf32>) {
  %part = tensor.extract_slice %x[%at] [%size] [%step] : tensor<10xf32> to tensor<?xf32>
  %moved = tensor.insert_slice %part into %x[0] [%size] [1] : tensor<?xf32> into tensor<10xf32>
  return %part, %moved : tensor<?xf32>, tensor<10xf32>
}"""


def lookup_arguments():
    table = np.array([-(2**31), 7, -7, 100, 0], "i4")
    return [table, np.arange(70) % 5, np.resize(np.array([-1, 2, -3], "i4"), 70)]


def test_a_gather_divides_toward_zero_and_wraps(compile):
    table, at, by = lookup_arguments()

    got = checked(compile(sr.parse(LOOKUP)), table, at, by)

    assert_same(got, np.trunc(table[at] / by).astype("i8").astype("i4"))


@pytest.mark.parametrize(
    ("argument", "value", "message", "line"),
    [
        (1, 5, "outside", 9),
        (1, -1, "outside", 9),
        (1, 2**60, "outside", 9),
        (2, 0, "division by zero", 10),
        (2, 99, 'assertion failed: 99 is "taken"', 7),
    ],
)
@pytest.mark.parametrize("position", [0, 69])
def test_bad_data_is_an_error_with_its_line(compile, argument, value, message, line, position):
    arguments = lookup_arguments()
    arguments[argument][position] = value
    program = sr.parse(LOOKUP)

    for execute in (compile(program), lambda *xs: sr.run(program, *xs)):
        with pytest.raises(sr.BadArgument, match=message) as caught:
            execute(*arguments)
        assert caught.value.line == line


def test_a_branch_that_is_not_taken_does_not_fail(compile):
    x = np.arange(40, dtype="i4") % 7

    got = checked(compile(sr.parse(GUARDED_DIVISION)), x)

    assert got.tolist() == [(60 // d if d else 1) + sum(range(d)) for d in x.tolist()]


@pytest.mark.parametrize(("trips", "pair"), [(0, (0, 1)), (1, (1, 1)), (10, (55, 89))])
@pytest.mark.parametrize("swap", [False, True])
def test_carried_tensors_can_trade_places(compile, trips, pair, swap):
    scale = np.arange(9)

    *got, total = checked(compile(sr.parse(FIBONACCI)), 0 * scale, scale, trips, swap)

    assert_same(got, [n * scale for n in (pair[::-1] if swap else pair)])
    assert total == sum(range(trips))


def test_a_slice_may_be_placed_and_sized_by_arguments():
    kernel, x = sr.compile(sr.parse(WINDOW)), np.arange(10, dtype="f4")

    assert checked(kernel, x, 1, 3, 3)[1].tolist() == [1, 4, 7, *range(3, 10)]
    assert checked(kernel, x, 9, -2, 4)[0].tolist() == [9, 7, 5, 3]
    for at, step, size in [(8, 1, 3), (-1, 1, 2), (0, 2**62, 5), (0, 1, 11), (0, 1, -1), (0, 0, 2)]:
        with pytest.raises(sr.BadArgument):
            kernel(x, at, step, size)


@needs_mlir
@pytest.mark.parametrize(
    "step",
    [
        "%r:4 = transform.structured.tile_reduction_using_for %op by tile_sizes = [0, 0, 4]",
        "%r:4 = transform.structured.tile_reduction_using_forall %op by num_threads = [0, 0, 4]",
    ],
)
def test_mlir_s_tiled_reductions_compile_with_their_short_last_tile(compile, step):
    a, b, c = "tensor<3x23xi32>", "tensor<23x5xi32>", "tensor<3x5xi32>"
    text = f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""
    tiled = oracle.transform(
        text, f"{step} : (!transform.any_op) -> ({', '.join(['!transform.any_op'] * 4)})"
    )
    x, y, z = (np.arange(m * n, dtype="i4").reshape(m, n) for m, n in [(3, 23), (23, 5), (3, 5)])

    assert_same(checked(compile(sr.parse(tiled.text)), x, y, z), z + x @ y)


@needs_mlir
@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (LOOKUP, [np.arange(5, dtype="i4"), *lookup_arguments()[1:]]),
        (GUARDED_DIVISION, [np.arange(40, dtype="i4") % 7]),
        (FIBONACCI, [np.arange(9), np.arange(9) * 2, np.array(6), np.array(True)]),
    ],
    ids=["lookup", "branches", "loop"],
)
def test_mlir_computes_the_same_from_the_loops(text, arguments):
    loops = sr.lower(sr.parse(text), to="affine")

    mlir_opt(loops)
    assert_same(oracle.run(loops, arguments), sr.run(sr.parse(text), *arguments))


def test_a_narrow_accumulator_survives_two_loops(compile):
    """Its bits go through casts that LLVM miscompiles if one of them changes no type."""
    x, y = "tensor<2x9xbf16>", "tensor<bf16>"
    program = sr.parse(f"""func.func @main(%x: {x}, %y: {y}) -> {y} {{
      %r = linalg.reduce {{ arith.minimumf }} ins(%x : {x}) outs(%y : {y}) dimensions = [0, 1]
      return %r : {y}
    }}""")

    assert compile(program, plan=False)([list(range(3, 12))] * 2, 99) == 3


SCAN = """func.func @main(%x: tensor<6x400x400xi32>, %h: tensor<400xi32>) -> tensor<400xi32> {
  %c0 = arith.constant 0 : index
  %first = arith.constant -2 : i16
  %stop = arith.constant 4 : i16
  %step = arith.constant 2 : i16
  %r = scf.for %n = %first to %stop step %step iter_args(%state = %h) -> (tensor<400xi32>) : i16 {
    %row = arith.subi %n, %first : i16
    %i = arith.index_cast %row : i16 to index
    %w = tensor.extract_slice %x[%i, 0, 0] [1, 400, 400] [1, 1, 1]
      : tensor<6x400x400xi32> to tensor<400x400xi32>
    %next = linalg.matvec ins(%w, %state : tensor<400x400xi32>, tensor<400xi32>)
      outs(%h : tensor<400xi32>) -> tensor<400xi32>
    %head = tensor.extract %next[%c0] : tensor<400xi32>
    %marked = tensor.insert %head into %next[%i] : tensor<400xi32>
    scf.yield %marked : tensor<400xi32>
  }
  return %r : tensor<400xi32>
}"""


def test_a_scan_hands_scalars_and_tensors_from_trip_to_trip(compile):
    x = np.random.default_rng(0).integers(-9, 10, (6, 400, 400), "i4")
    state = h = x[5, 0]
    for i in (0, 2, 4):
        state = h + x[i] @ state
        state[i] = state[0]

    assert_same(checked(compile(sr.parse(SCAN)), x, h), state)


def test_the_host_counts_a_loop_so_that_each_trip_has_a_whole_grid(simulator):
    sr.compile(sr.parse(SCAN), target="cuda")(np.zeros((6, 400, 400), "i4"), np.zeros(400, "i4"))

    assert sum(launch.blocks > 1 for launch in simulator.launches) == 3
