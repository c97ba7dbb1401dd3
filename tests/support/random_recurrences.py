"""Random steps of loops: recurrences that have a merge, and near misses that may have none.

A formula is a number, a name, or a tuple of a NumPy function and formulas. The elements are "x"
and "y", and the parts of the state "a", "b" and "c". Nothing here uses splitred.
"""

from dataclasses import dataclass

import numpy as np
from numpy import add, divide, exp, greater, maximum, minimum, multiply, subtract, where

TYPES = np.float64, np.float64, np.int8, np.int32, np.int64, np.uint8
_COUNT, _GAP, _PEAK = (add, "a", 1), (subtract, "x", "b"), (maximum, "a", "x")
_MEAN = add, "b", (divide, _GAP, _COUNT)
_SCALED = multiply, "b", (exp, (subtract, "a", _PEAK))
_ENDING, _RUN = (maximum, (add, "a", "x"), 0), (where, (greater, "x", 0), (add, "a", 1), 0)
ON_FLOATS = [
    (_COUNT, _MEAN),
    (_COUNT, _MEAN, (add, "c", (multiply, _GAP, (subtract, "x", _MEAN)))),
    (_PEAK, (add, _SCALED, (exp, (subtract, "x", _PEAK)))),
    ((add, _PEAK, (np.log1p, (exp, (subtract, (minimum, "a", "x"), _PEAK)))),),
]
ON_ANY_TYPE = [
    (_PEAK, (maximum, "b", (minimum, "a", "x"))),
    (_PEAK, (maximum, "b", (subtract, _PEAK, "x"))),
    (_ENDING, (maximum, "b", _ENDING)),
    (_RUN, (maximum, "b", _RUN)),
    ("x", (add, "b", (np.abs, (subtract, "x", "a")))),
    ((add, "x", (subtract, "a", "b")), "a"),
    ((where, (np.equal, "x", 1), 1, (where, (np.equal, "x", 2), 0, "a")), (add, "b", "a")),
]


def evaluate(formula, values):
    if not isinstance(formula, tuple):
        return values.get(formula, formula)
    function, *operands = formula
    return function(*(evaluate(own, values) for own in operands))


@dataclass(frozen=True)
class Recurrence:
    formulas: tuple
    dtype: type

    @property
    def init(self):
        return (self.dtype(0),) * len(self.formulas)

    def step(self, state, x, y):
        values = dict(zip("abc", state)) | {"x": x, "y": y}
        results = (evaluate(own, values) for own in self.formulas)
        return tuple(own.astype(self.dtype) if hasattr(own, "astype") else own for own in results)

    def draw(self, rng, shape):
        """Small whole numbers and halves, so that sums and products are exact."""
        doubles = rng.integers(-6, 7, shape)
        return doubles / 2 if self.dtype is np.float64 else (doubles // 2).astype(self.dtype)


def through_f16(x):
    return x.astype(np.float16).astype(x.dtype)


def _term(random):
    return random.choice(("x", "x", "x", "y", "y", 0, 1, 3, (np.negative, "x")))


def _test(random):
    return random.choice(
        (
            (greater, "x", 0),
            (greater, "x", "y"),
            (np.equal, (add, "y", "y"), 2),
            (np.not_equal, "x", "x"),
        )
    )


def _update(random, own, others, depth):
    """A formula that reads the state as some family can follow."""
    if not depth:
        return random.choice((own, own, own, *others))
    inner = _update(random, own, others, depth - 1)
    other = random.choice((_term(random), _term(random), *others))
    return random.choice(
        (
            (add, inner, other),
            (add, inner, other),
            (random.choice((maximum, minimum)), inner, other),
            (random.choice((maximum, minimum)), inner, other),
            (subtract, *random.sample((inner, other), 2)),
            (multiply, inner, random.choice((2, "y"))),
            (where, _test(random), inner, random.choice((own, other))),
        )
    )


def _mutated(random, formula, names, dtype):
    """One node is replaced, or wrapped in something that breaks its algebra."""
    if isinstance(formula, tuple) and random.random() < 0.6:
        at = random.randrange(1 + (formula[0] is where), len(formula))
        return *formula[:at], _mutated(random, formula[at], names, dtype), *formula[at + 1 :]
    name = random.choice(names)
    formula = formula if isinstance(formula, tuple | str) else name
    return random.choice(
        (
            name,
            (add, formula, 1),
            (multiply, formula, name),
            (np.abs, formula),
            (minimum, formula, 100),
            (random.choice((np.fmax, np.fmin)), formula, name),
            (where, (greater, formula, 4), name, formula),
            (where, _test(random), name, formula),
            (through_f16, formula) if dtype is np.float64 else (np.bitwise_and, formula, 63),
        )
    )


def random_recurrence(random):
    dtype = random.choice(TYPES)
    if random.random() < 0.35:
        formulas = list(random.choice(ON_ANY_TYPE + ON_FLOATS * (dtype is np.float64)))
    else:
        names = "ab"[: random.choice((1, 1, 2))]
        formulas = [
            _update(random, own, names.replace(own, ""), random.randint(1, 4 - len(names)))
            for own in names
        ]
    if random.random() < 0.5:
        at = random.randrange(len(formulas))
        formulas[at] = _mutated(random, formulas[at], "abc"[: len(formulas)] + "x", dtype)
    return Recurrence(tuple(formulas), dtype)
