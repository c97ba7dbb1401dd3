import random
import re

import pytest

from splitred.affine import Const, Dim, Symbol, simplify
from tests.support.expressions import INPUTS, random_point, random_trees
from tests.support.mlir import mlir_opt, needs_mlir

d0, d1 = map(Dim, range(2))
s0 = Symbol(0)


def through_mlir(expressions, *flags):
    """The text that MLIR prints for each expression."""
    ops = "".join(
        f'"t.m"() {{m = affine_map<{INPUTS} -> ({e})>}} : () -> ()\n' for e in expressions
    )
    printed = mlir_opt(
        f"func.func @f() {{\n{ops}return\n}}",
        "--allow-unregistered-dialect",
        "--mlir-print-local-scope",
        *flags,
    )
    texts = re.findall(r"affine_map<.*? -> \((.*)\)>", printed)
    assert len(texts) == len(expressions)
    return texts


@needs_mlir
@pytest.mark.parametrize("semi_affine", [False, True])
def test_construction_prints_as_mlir_does(semi_affine):
    trees = random_trees(3000, seed=4, semi_affine=semi_affine)
    for tree, text in zip(trees, through_mlir(trees)):
        assert str(tree.build()) == text, str(tree)


@needs_mlir
def test_flattening_prints_as_mlir_does():
    trees = random_trees(3000, seed=5)
    for tree, text in zip(trees, through_mlir(trees, "--affine-simplify-structures")):
        assert str(simplify(tree.build())) == text, str(tree)


@needs_mlir
def test_mlir_reads_the_same_value_from_printed_text():
    rng = random.Random(6)
    expressions = [tree.build() for tree in random_trees(1500, seed=6, semi_affine=True)]
    expressions += [
        d0 + (d0 // s0 * s0 - 1),
        d0 + (d0 // 4 * 4 - 1),
        -(d0 // 2),
        (-d0) // 2,
        d1 - (-d0) % 3,
        d1 - (d0 - s0),
        Const(-7) % s0,
        d0 - (2**63 - 1) + 64,
    ]
    points = [random_point(rng) for _ in expressions]

    # MLIR parses each map as printed, then folds it at its point.
    functions = []
    for n, (expr, (dims, symbols)) in enumerate(zip(expressions, points)):
        constants = "".join(
            f"%{i} = arith.constant {x} : index\n" for i, x in enumerate(dims + symbols)
        )
        apply = f"affine.apply affine_map<{INPUTS} -> ({expr})>(%0, %1, %2)[%3, %4]"
        functions.append(
            f"func.func @f{n}() -> index {{\n{constants}%r = {apply}\nreturn %r : index }}"
        )
    folded = mlir_opt("\n".join(functions), "--sccp")
    values = re.findall(r"return %c(-?\d+)", folded)

    assert list(map(int, values)) == [e.evaluate(*point) for e, point in zip(expressions, points)]
