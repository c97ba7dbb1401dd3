"""Affine maps from text."""

import random
import re

import pytest

from splitred.errors import BadArgument, InvalidProgram
from splitred.parser import affine_map
from tests.support.expressions import INPUTS, random_point, random_trees
from tests.support.mlir import mlir_opt, needs_mlir

UNBRACKETED = [
    "-d0 floordiv 2",
    "d0 -5 floordiv 2",
    "d0 - d1 - d2",
    "d0 * 3 mod 4 * 2",
    "d0 + d1 ceildiv 2 * s0",
    "- -d0 - -(d1 + 0x10)",
    "2 * d0 + 3 * -d1",
]


@pytest.mark.parametrize("semi_affine", [False, True])
def test_expressions_keep_their_values_through_parse_simplify_print_and_parse(semi_affine):
    rng = random.Random(0)
    for tree in random_trees(1500, semi_affine=semi_affine):
        parsed = affine_map(f"{INPUTS} -> ({tree})")
        again = affine_map(f"affine_map<{parsed.simplify()}>")
        for point in (random_point(rng), random_point(rng)):
            assert parsed.evaluate(*point) == again.evaluate(*point) == (tree.value(*point),), tree


@needs_mlir
@pytest.mark.parametrize("expression", UNBRACKETED)
def test_precedence_is_mlirs(expression):
    text = f"affine_map<{INPUTS} -> ({expression})>"

    printed = mlir_opt(f"module attributes {{test.map = {text}}} {{}}")

    assert str(affine_map(text)) == re.search("affine_map<(.*)>", printed)[1]


def test_names_spaces_and_comments_are_free():
    text = "affine_map < (row, k.1) [n] // a comment\n -> (row * n + k.1, 0) >"

    assert str(affine_map(text)) == "(d0, d1)[s0] -> (d0 * s0 + d1, 0)"


def test_a_function_gives_the_same_map_as_text():
    assert affine_map(lambda i, k: (k, i // 2)) == affine_map("(i, k) -> (k, i floordiv 2)")


@pytest.mark.parametrize(
    ("text", "message", "column"),
    [
        ("(i, i) -> (i)", "declares i twice", 5),
        ("(i) -> (i mod 0)", "at least 1", 11),
        ("(i) -> (i / 2)", r"expected `\)`", 11),
        ("(i) -> (i +)", "expected an affine expression", 12),
        ("(i) -> (1.5)", "expected an integer", 9),
        ("(i) -> (9223372036854775808)", "at most 64 bits", 9),
        ("(i) -> (i) i", "nothing more", 12),
        ("", "end of the text", 1),
    ],
)
def test_errors_have_a_column(text, message, column):
    with pytest.raises(InvalidProgram, match=message) as caught:
        affine_map(text)

    assert caught.value.column == column


def test_other_values_are_refused():
    with pytest.raises(BadArgument, match="not int"):
        affine_map(3)
