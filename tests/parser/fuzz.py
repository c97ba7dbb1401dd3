"""Seeded mutations of valid programs. Reading one may raise a splitred error, and nothing else.

python -m tests.parser.fuzz COUNT [FIRST_SEED]
"""

import random
import re
import sys
from collections import Counter

from splitred.errors import Error
from splitred.parser import parse
from tests.parser.samples import ALL
from tests.support.mlir import mlir_opt

_PIECE = re.compile(r"\s+|[%#@^!]?[\w.]+|.")
_ODD = [
    *'{}()[]<>,:=%#!^@"\\?*-\0\né',
    *["->", "{-#", "#-}", "//", "0x", "-1", "0", "1.5", "9" * 19, "9" * 5000, "[]", "{}", "unit"],
    *["-9223372036854775808", "tensor<*xf32>", "tensor<0xi1>", "memref<?xf32>", "complex<f32>"],
]


def generic_forms():
    return [mlir_opt(text, "--mlir-print-op-generic") for text in ALL.values()]


def _kind(piece):
    """Pieces of one kind can often stand for each other, and so get past the grammar."""
    return piece[0] if not piece[0].isalnum() else ("." in piece, re.sub(r"\D+", "", piece) != "")


class Mutator:
    def __init__(self, texts):
        self.programs = [_PIECE.findall(text) for text in texts]
        self.alike = {}
        for piece in sorted({piece for program in self.programs for piece in program}):
            self.alike.setdefault(_kind(piece), []).append(piece)

    def mutant(self, seed):
        rng = random.Random(seed)
        pieces = list(rng.choice(self.programs))
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            at, other = rng.randrange(len(pieces)), rng.randrange(len(pieces))
            piece, span = pieces[at], rng.choice([1, 1, 2, 3, 4, 8, 40])
            end, replacement = rng.choice(
                [
                    *[(at + 1, [rng.choice(self.alike.get(_kind(piece), _ODD))])] * 4,
                    (at + span, [" "]),
                    (at + 1, [rng.choice(_ODD)]),
                    (at, [rng.choice(_ODD)]),
                    (at, pieces[at : at + span]),
                    (at + span, pieces[other : other + span]),
                    (len(pieces) if span == 40 else at + 1, [piece[: rng.randint(1, len(piece))]]),
                ]
            )
            pieces[at:end] = replacement
        return "".join(pieces)


def outcome(text):
    try:
        program = parse(text)
    except Error as error:
        assert error.line is not None and str(error)
        return type(error).__name__
    assert str(program) == text
    return "read"


def fuzz(texts, seeds):
    mutator, outcomes = Mutator(texts), Counter()
    for seed in seeds:
        text = mutator.mutant(seed)
        try:
            outcomes[outcome(text)] += 1
        except Exception as error:
            error.add_note(f"seed {seed}:\n{text}")
            raise
    return outcomes


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    print(dict(fuzz([*ALL.values(), *generic_forms()], range(first, first + count))))
