"""IREE's functions, globals and buffer views, and the error for all that cannot be executed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import splitred as sr
from tests.parser.samples import function
from tests.support.native import checked

VIEW, FENCE, ROWS, SUMS = "!hal.buffer_view", "!hal.fence", "tensor<?x4xi32>", "tensor<?xi32>"
WRAPPED = f"""module {{
  util.func private @weigh(%x: {ROWS}, %sums: {SUMS}) -> %sums {{
    %w = util.global.load immutable @weights : tensor<4xi32>
    %r = linalg.matvec ins(%x, %w : {ROWS}, tensor<4xi32>) outs(%sums : {SUMS}) -> {SUMS}
    util.return %r : {SUMS}
  }}
  util.func public @main$async(%a: {VIEW}, %ready: {FENCE}, %done: {FENCE}) -> ({VIEW}, {VIEW}) {{
    %n = hal.buffer_view.dim<%a : {VIEW}>[0] : index
    %x = hal.tensor.import wait(%ready) => %a "x" : {VIEW} -> tensor<?x4xui32> as {ROWS}{{%n}}
    %bias = ml_program.global_load_const @bias : tensor<i32>
    %start = tensor.extract %bias[] : tensor<i32>
    %init = tensor.splat %start[%n] : {SUMS}
    %r = util.call @weigh(%x, %init) : ({ROWS}, {SUMS}) -> %init
    %all:2 = hal.tensor.barrier join(%r, %r : {SUMS}, {SUMS}) => %done : {FENCE}
    %b = hal.tensor.export %all#1 "sums" : {SUMS}{{%n}} -> {VIEW}
    util.return %b, %a : {VIEW}, {VIEW}
  }}
  util.func public @main(%a: {VIEW}, %unread: {VIEW}) -> ({VIEW}, {VIEW}) attributes {{
      iree.reflection = {{iree.abi.declaration = "func @main(%a: {ROWS}, %b: tensor<f16>)"}}}} {{
    %none = util.null : {FENCE}
    %c0 = arith.constant 0 : index
    %forever = arith.constant -1 : i32
    %device = hal.devices.get %c0 : !hal.device
    %done = hal.fence.create device(%device : !hal.device) flags("None") : {FENCE}
    %r:2 = util.call @main$async(%a, %none, %done) : ({VIEW}, {FENCE}, {FENCE}) -> ({VIEW}, {VIEW})
    %status = hal.fence.await until([%done]) timeout_millis(%forever) flags("None") : i32
    util.return %r#0, %r#1 : {VIEW}, {VIEW}
  }}
  util.global private @weights {{noinline}} = dense<[1, 10, 100, 1000]> : tensor<4xi32>
  ml_program.global private @bias(dense<7> : tensor<i32>) : tensor<i32>
}}
"""
X = np.arange(12, dtype="i4").reshape(3, 4)
WANTED = X @ [1, 10, 100, 1000] + 7


def test_a_wrapped_function_takes_and_returns_tensors(compile):
    program = sr.parse(WRAPPED)

    sums, x = checked(compile(program), X, 0.0)

    assert str(program) == WRAPPED
    assert_array_equal(sums, WANTED)
    assert_array_equal(x, X)
    assert_array_equal(sr.run(sr.parse(WRAPPED, entry="main$async"), X)[0], WANTED)


def test_a_split_keeps_the_wrapper_and_is_verified():
    program = sr.parse(WRAPPED)

    text = str(sr.split_reduction(program, 2))

    assert text.endswith(WRAPPED[WRAPPED.index("    util.return %r :") :])
    assert sr.verify(program, sr.parse(text)).status == "equal"
    assert sr.verify(program, sr.parse(text.replace("1000]", "999]"))).status == "differs"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("private @weights", "private mutable @weights", "@weights, which is no constant"),
        ("dense<[1, 10, 100, 1000]>", '#flow.parameter.named<"w">', "@weights, which is no const"),
        ("tensor<?x4xui32> as", "tensor<?x2x2xi32> as", "hal.tensor.import"),
        ("iree.abi.declaration", "note", "it has a !hal.buffer_view"),
        ("module {", "module { util.func @weigh() { util.return } } module {", "which @weigh"),
    ],
)
def test_another_form_is_split_but_not_executed(old, new, message):
    program = sr.parse(text := WRAPPED.replace(old, new))

    assert str(program) == text
    assert len(sr.split_reduction(program, 2).reductions) == 2
    with pytest.raises(sr.Unsupported, match=message):
        sr.run(program, X, 0.0)


def test_a_public_func_func_stays_the_entry_beside_a_util_func():
    text = "util.func public @f() { util.return }\nfunc.func @g() { return }"

    assert sr.parse(text).function.symbol == "g"


@pytest.mark.parametrize("execute", [sr.run, sr.compile])
def test_one_error_lists_each_op_that_cannot_be_executed(execute):
    body = "acme.first()\nacme.first()\ncall @other() : () -> ()\ncall @absent() : () -> ()\nreturn"
    other = "func.func @other() {\nacme.loop {\nacme.yield %n\n}\nreturn\n}\n"
    program = sr.parse(f"{function(body)}{other}func.func private @absent()")

    with pytest.raises(sr.Unsupported) as caught:
        execute(program)

    assert str(caught.value) == (
        "<string>:2:1: cannot execute acme.first; nor @absent, which has no body (line 5);"
        " nor acme.loop (line 9)"
    )


def test_the_list_is_bounded():
    program = sr.parse(function("\n".join([*(f"acme.op{n}()" for n in range(99)), "return"])))

    with pytest.raises(sr.Unsupported, match=r"op39 \(line 41\); nor 59 more$"):
        sr.run(program)
