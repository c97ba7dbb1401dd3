"""Random affine expressions, as plain trees that owe nothing to the code under test."""

import operator
import random
from dataclasses import dataclass

from splitred.affine import Const, Dim, Symbol

NUM_DIMS = 3
NUM_SYMBOLS = 2
INPUTS = "(d0, d1, d2)[s0, s1]"

_CONSTANTS = (-16, -8, -4, -3, -2, -1, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8, 16)
_DIVISORS = (1, 2, 2, 3, 4, 4, 6, 8, 16)
_ON_INTEGERS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": lambda x, y: (x + y - 1) // y,
}
_ON_EXPRESSIONS = _ON_INTEGERS | {"ceildiv": lambda x, y: x.ceildiv(y)}


@dataclass(frozen=True)
class Tree:
    """`op` is an operator of MLIR with two trees, or "d", "s" or "const" with one integer."""

    op: str
    args: tuple

    def __str__(self):
        """MLIR text, with every operation in brackets."""
        if self.op in _ON_INTEGERS:
            return f"({self.args[0]} {self.op} {self.args[1]})"
        return f"{'' if self.op == 'const' else self.op}{self.args[0]}"

    def value(self, dims, symbols):
        """The value in Python's integers."""
        if self.op in _ON_INTEGERS:
            return _ON_INTEGERS[self.op](*(arg.value(dims, symbols) for arg in self.args))
        (n,) = self.args
        return n if self.op == "const" else {"d": dims, "s": symbols}[self.op][n]

    def build(self):
        """The `Expr`, built through its operators."""
        if self.op in _ON_EXPRESSIONS:
            return _ON_EXPRESSIONS[self.op](*(arg.build() for arg in self.args))
        return {"d": Dim, "s": Symbol, "const": Const}[self.op](*self.args)


def random_trees(count, *, seed=0, depth=4, semi_affine=False, symbols=True):
    """`count` trees over `INPUTS`. Every divisor is at least 1 where the symbols are."""
    grower = _Grower(random.Random(seed), semi_affine, symbols)
    return [grower.tree(depth) for _ in range(count)]


def random_point(rng):
    """`(dims, symbols)`, with dimensions of both signs and positive symbols."""
    dims = tuple(rng.randint(-40, 40) for _ in range(NUM_DIMS))
    return dims, tuple(rng.randint(1, 7) for _ in range(NUM_SYMBOLS))


def _node(op, *args):
    return Tree(op, args)


@dataclass
class _Grower:
    rng: random.Random
    semi_affine: bool
    symbols: bool

    def tree(self, depth):
        if depth == 0 or self.rng.random() < 0.1:
            return self.leaf()
        op = self.rng.choice(["+", "+", "-", "*", "*", "mod", "floordiv", "ceildiv", "idiom"])
        x = self.tree(depth - 1)
        if op == "idiom":
            return self.idiom(x)
        if op in ("+", "-"):
            return _node(op, x, self.tree(depth - 1))
        if op == "*":
            return _node(op, *self.rng.sample([x, self.factor(_CONSTANTS)], 2))
        return _node(op, x, self.factor(_DIVISORS))

    def leaf(self):
        return self.rng.choice(
            [_node("d", self.rng.randrange(NUM_DIMS))] * 4
            + [self.symbol()] * self.symbols
            + [_node("const", self.rng.choice(_CONSTANTS))]
        )

    def symbol(self):
        return _node("s", self.rng.randrange(NUM_SYMBOLS))

    def factor(self, constants):
        if not self.semi_affine or self.rng.random() < 0.5:
            return _node("const", self.rng.choice(constants))
        if self.rng.random() < 0.8:
            return self.symbol()
        return _node(self.rng.choice("+*"), self.symbol(), self.factor(_DIVISORS))

    def idiom(self, x):
        """A shape that a rule looks for, or one just like it. Chance alone rarely repeats `x`."""
        q = self.factor(_DIVISORS)
        r = q if self.rng.random() < 0.7 else self.factor(_DIVISORS)
        rounded, remainder = _node("*", _node("floordiv", x, q), r), _node("mod", x, q)
        digit = _node("*", _node("mod", _node("floordiv", x, q), self.factor(_DIVISORS)), r)
        return self.rng.choice(
            [
                _node("-", x, rounded),
                _node("-", _node("+", self.leaf(), x), rounded),
                _node("+", rounded, remainder),
                _node("+", digit, remainder),
                _node("-", x, remainder),
                _node("+", _node("*", x, q), _node("*", x, r)),
                _node("floordiv", _node("+", _node("*", x, q), self.leaf()), r),
                _node(self.rng.choice(["mod", "floordiv", "ceildiv"]), _node("*", x, q), r),
            ]
        )
