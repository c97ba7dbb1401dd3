"""Splits on memrefs, executed by MLIR. SPLITRED_MLIR_RUNS sets the number of random ones."""

import re

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import splitred as sr
from splitred.plan.choice import split_by_plan
from splitred.verify import random_arguments
from tests.support import oracle
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.random_ops import assert_same, random_ops
from tests.support.random_splits import random_options, runs
from tests.support.reductions import FORMS, IN_ORDER, refusal_codes
from tests.support.scripts import applied, match, scripted, split

LAYOUTS = ("identity-layout-map", "fully-dynamic-layout-map")


def bufferised(text, layout):
    options = f"bufferize-function-boundaries function-boundary-type-conversion={layout}"
    passes = "--empty-tensor-to-alloc-tensor", f"--one-shot-bufferize={options}"
    return sr.parse(mlir_opt(text, *passes, "--mlir-print-local-scope").replace("@main", "@kernel"))


def called(kernel, like):
    """A function on tensors, as the oracle takes, that calls the one on memrefs."""
    body = mlir_opt(str(kernel), "--mlir-print-local-scope").strip()[len("module {") : -1]
    header = re.search(r"@kernel(.*)", body)[1]
    memrefs = re.findall(r"memref<(?:[^<>]|<[^<>]*>)*>", header)
    args, results = like.function.arg_types, like.function.result_types
    inner = [memrefs.pop(0) if "tensor" in str(t) else str(t) for t in args]
    lines = [
        f"%b{n} = bufferization.to_buffer %a{n} : {t} to {own}"
        for n, (t, own) in enumerate(zip(args, inner))
        if own != str(t)
    ]
    passed = [f"%{'ab'[own != str(t)]}{n}" for n, (t, own) in enumerate(zip(args, inner))]
    listed = lambda items: ", ".join(map(str, items))  # noqa: E731
    lines.append(
        f"%r:{len(results)} = func.call @kernel({listed(passed)})"
        f" : ({listed(inner)}) -> ({listed(memrefs)})"
    )
    lines += [
        f"%t{n} = bufferization.to_tensor %r#{n} restrict : {own} to {t}"
        for n, (own, t) in enumerate(zip(memrefs, results))
    ]
    lines.append(f"return {listed(f'%t{n}' for n in range(len(results)))} : {listed(results)}")
    signature = f"({listed(f'%a{n}: {t}' for n, t in enumerate(args))}) -> ({listed(results)})"
    return "\n".join([f"func.func @main{signature} {{", *lines, "}", body])


def assert_on_memrefs_only(program):
    text = str(program)
    assert "tensor" not in text
    assert text.count("memref.dealloc") >= text.count("memref.alloc(") - text.count("alignment")


@needs_mlir
@runs("SPLITRED_MLIR_RUNS", 4)
@given(random_ops(), st.sampled_from(LAYOUTS), st.randoms(use_true_random=True))
def test_a_random_op_is_split_after_bufferisation(op, layout, random):
    original, kernel = sr.parse(op.text), bufferised(op.text, layout)
    assume(str(kernel).count("linalg.index") == op.text.count("linalg.index"))  # none was folded
    after = sr.split_reductions(kernel, lambda own: random_options(random, own))
    assert len(after.reductions) > len(kernel.reductions)
    assert_on_memrefs_only(after)
    for arguments, got in zip(op.inputs, oracle.run_many(called(after, original), op.inputs)):
        op.assert_same(got, sr.run(original, *arguments))


@needs_mlir
@pytest.mark.parametrize("name", ["welford", "moving_average", "prefix_sum"])
@pytest.mark.parametrize("form", [*IN_ORDER, "planned"])
def test_states_guards_and_scans_have_the_bits_of_the_split_on_tensors(name, form):
    def transform(program):
        return split_by_plan(program)[0] if form == "planned" else FORMS[form](program, 5)

    original = sr.load(f"ops/{name}.mlir")
    after = transform(bufferised(str(original), LAYOUTS[form == "scaling"]))
    assert_on_memrefs_only(after)
    plain, spoiled = random_arguments(original), random_arguments(original)
    spoiled[0].flat[3] = np.inf if spoiled[0].dtype.kind == "f" else 0
    for arguments, got in zip(
        (plain, spoiled), oracle.run_many(called(after, original), [plain, spoiled])
    ):
        assert_same(got, sr.run(transform(original), *arguments))


WHOLE = "memref<200xi32>"


def summing(view, strides, offset):
    """Adds the rows of a 3 x 14 view of a flat buffer to %s."""
    return f"""#layout = affine_map<(i, k)[n] -> (i * n + k * 2 + 5)>
    func.func @kernel(%x: {WHOLE}, %s: memref<3xi32>) -> memref<3xi32> {{
      %n = arith.constant {strides[0]} : index
      %v = memref.reinterpret_cast %x to offset: [{offset}], sizes: [3, 14],
          strides: [{"%n" if "#" in view or "[?" in view else strides[0]}, {strides[1]}]
          : {WHOLE} to {view}
      linalg.reduce {{ arith.addi }} ins(%v : {view}) outs(%s : memref<3xi32>) dimensions = [1]
      return %s : memref<3xi32>
    }}"""


@needs_mlir
@pytest.mark.parametrize(
    ("view", "strides", "offset", "form"),
    [
        ("memref<3x14xi32, strided<[1, 3]>>", (1, 3), 0, "contiguous"),
        ("memref<3x14xi32, strided<[-50, -2], offset: 190>>", (-50, -2), 190, "strided"),
        ("memref<3x14xi32, strided<[0, 1], offset: 7>>", (0, 1), 7, "contiguous"),
        ("memref<3x14xi32, strided<[?, 1], offset: 7>>", (20, 1), 7, "scaling"),
        ("memref<3x14xi32, #layout>", (30, 2), 5, "strided"),
    ],
)
def test_any_strided_layout(view, strides, offset, form):
    x, s = np.arange(200, dtype="i4") ** 2, np.array([1, 2, 3], "i4")
    after = FORMS[form](sr.parse(summing(view, strides, offset)), 4)
    like = sr.parse("""func.func @main(%x: tensor<200xi32>, %s: tensor<3xi32>) -> tensor<3xi32> {
        return %s : tensor<3xi32> }""")
    want = [
        s[i] + sum(x[offset + i * strides[0] + k * strides[1]] for k in range(14)) for i in range(3)
    ]
    assert_array_equal(oracle.run(called(after, like), [x, s])[0], want)


M, ROW = "memref<4x4xf32>", "memref<4xf32, strided<[1], offset: 4>>"
PRODUCT = f"linalg.matmul ins(%a, %a : {M}, {M}) outs(%out : {M})"


def kernel(body, rest=""):
    return sr.parse(f"func.func @f(%a: {M}, %b: {M}, %c: i1) {{\n{body}\nreturn\n}}\n{rest}")


def calling(first, second):
    return f"""func.func @g(%p: {M}, %q: {M}, %c: i1) {{
      %view = memref.cast %p : {M} to {M}
      call @f({first}, {second}, %c) : ({M}, {M}, i1) -> ()
      return
    }}"""


def looping(yielded):
    return f"""%n = arith.constant 2 : index
    %r:2 = scf.for %i = %n to %n step %n iter_args(%out = %b, %in = %a) -> ({M}, {M}) {{
      {PRODUCT}
      scf.yield {yielded} : {M}, {M}
    }}"""


INTO_B = PRODUCT.replace("%out", "%b")
GLOBAL = f"%a1 = memref.get_global @one : {M}\n%out = memref.get_global @{{}} : {M}\n"


@pytest.mark.parametrize(
    ("program", "code"),
    [
        (kernel(INTO_B), None),
        (kernel(INTO_B, calling("%p", "%q")), None),
        (kernel(f"%out = memref.alloc() : {M}\n{PRODUCT}"), None),
        (kernel(GLOBAL.format("two") + PRODUCT.replace("%a,", "%a1,")), None),
        (kernel(GLOBAL.format("one") + PRODUCT.replace("%a,", "%a1,")), "aliased-output"),
        (kernel(PRODUCT.replace("%out", "%a")), "aliased-output"),
        (kernel(INTO_B, calling("%p", "%view")), "aliased-output"),
        (kernel(looping("%out, %in")), None),
        (kernel(looping("%in, %out")), "aliased-output"),
        (kernel(f"%out = arith.select %c, %a, %b : {M}\n{PRODUCT}"), "aliased-output"),
        (
            kernel(f"""%out = scf.if %c -> {M} {{ scf.yield %a : {M} }}
                else {{ scf.yield %b : {M} }}
            {PRODUCT}"""),
            "aliased-output",
        ),
        (
            kernel(f"""%row = memref.subview %a[1, 0] [1, 4] [1, 1] : {M} to {ROW}
            linalg.reduce {{ arith.addf }} ins(%a : {M}) outs(%row : {ROW}) dimensions = [1]"""),
            "aliased-output",
        ),
    ],
)
def test_an_output_that_is_seen_to_share_memory_is_refused(program, code):
    assert refusal_codes(program) == {code}
    assert getattr(sr.explain(program)[0].refusal, "code", None) == code


@pytest.mark.parametrize(
    ("output", "code"),
    [
        ("memref<4x4xf32, strided<[2, 1]>>", "aliased-output"),
        ("memref<4x4xf32, strided<[0, 1]>>", "aliased-output"),
        ("memref<4x4xf32, strided<[1, 4]>, 3>", None),
        ("memref<4x4xf32, affine_map<(i, j) -> (i floordiv 2, j, i mod 2)>>", "memref-operand"),
    ],
)
def test_the_layout_of_an_output(output, code):
    product = PRODUCT.replace(f"%out : {M}", f"%out : {output}")
    program = sr.parse(f"func.func @f(%a: {M}, %out: {output}) {{\n{product}\nreturn\n}}")
    assert refusal_codes(program) == {code}


@needs_mlir
def test_a_script_splits_a_split_on_memrefs_again():
    text = summing("memref<3x14xi32, strided<[1, 3]>>", (1, 3), 0)
    steps = (
        match('ops{["linalg.reduce"]}'),
        split("{split_factor = 4}"),
        split("{split_factor = 2}", "%t:4", "%s#3"),
        split("{split_factor = 3}", "%u:4", "%s#2"),
    )
    after = applied(scripted(*steps, payload=text))
    assert len(oracle.reductions(str(after))) == 5
