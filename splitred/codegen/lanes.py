"""Values across a band of lanes, and which of those lanes are on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from splitred.affine import Binary, Const, Dim, Expr, Kind, Symbol
from splitred.codegen.code import Code, integers, vector
from splitred.ir import Array


@dataclass(frozen=True, eq=False)
class Uniform:
    """One scalar for all lanes."""

    ref: str


@dataclass(frozen=True, eq=False)
class Stepped:
    """An index: one scalar, plus a constant for each lane, plus constants times dynamic strides."""

    ref: str
    steps: Array
    scaled: tuple[tuple[Array, str], ...] = ()


@dataclass(frozen=True, eq=False)
class Varying:
    """One vector for each chunk of lanes."""

    refs: tuple[str, ...]


Spread = Uniform | Stepped | Varying
Needs = tuple[int, ...]  # the least room under each of a band's guards


class Guard(NamedTuple):
    """A lane is on if there is as much room as it needs. The first lane needs none."""

    room: str
    needs: Sequence[int]


@dataclass(frozen=True)
class Band:
    """The lanes in flight. Outside any band there are none, and every value is `Uniform`."""

    code: Code
    chunks: tuple[Array, ...] = ()  # the lanes of each vector
    guards: tuple[Guard, ...] = ()  # only the lanes that are on may touch memory

    @staticmethod
    def of(code: Code, extents: tuple[int, ...], vector_rank: int, width: int) -> Band:
        rows = np.arange(math.prod(extents)).reshape(
            -1, math.prod(extents[len(extents) - vector_rank :])
        )
        return Band(
            code, tuple(row[at : at + width] for row in rows for at in range(0, len(row), width))
        )

    @staticmethod
    def single(code: Code) -> Band:
        return Band(code, (np.arange(1),))

    @property
    def widths(self) -> list[int]:
        return [len(chunk) for chunk in self.chunks]

    def vectors(self, value: Spread, scalar: str) -> list[str]:
        if isinstance(value, Varying):
            return list(value.refs)
        splats = [self.code.splat(scalar, value.ref, width) for width in self.widths]
        if isinstance(value, Uniform):
            return splats
        return [
            self.code.value(
                f"add {vector(scalar, len(own))} {splat}, {self.steps(value, own, scalar)}"
            )
            for splat, own in zip(splats, self.chunks)
        ]

    def steps(self, index: Stepped, lanes: Array, scalar: str = "i64") -> str:
        """As a vector."""
        code, type_ = self.code, vector(scalar, len(lanes))
        total = integers(index.steps[lanes].tolist(), scalar)
        for factors, stride in index.scaled:
            strides = code.splat(scalar, stride, len(lanes))
            own = code.value(f"mul {type_} {strides}, {integers(factors[lanes].tolist(), scalar)}")
            total = code.value(f"add {type_} {own}, {total}")
        return total

    def where(self, condition: Stepped) -> tuple[Band, Varying]:
        """The band with only the lanes in which an index is not negative, and which those are."""
        assert not condition.scaled
        guard = Guard(condition.ref, (-condition.steps).tolist())
        holds = tuple(map(replace(self, guards=(guard,)).chunk_mask, range(len(self.chunks))))
        return replace(self, guards=(*self.guards, guard)), Varying(holds)

    def needs(self, lane: int) -> Needs:
        return tuple([guard.needs[lane] for guard in self.guards])

    def chunk_mask(self, chunk: int) -> str:
        return self.mask(list(map(self.needs, self.chunks[chunk].tolist())))

    def mask(self, elements: Sequence[Needs | None]) -> str:
        """A vector of i1, for elements with these needs. None is always off."""
        type_ = vector("i1", len(elements))
        masks = [
            self._each_has_room(guard.room, needs)
            for n, guard in enumerate(self.guards)
            if any(needs := [own[n] if own else 0 for own in elements])
        ]
        if None in elements or not masks:
            masks.append(integers((int(own is not None) for own in elements), "i1"))
        return reduce(lambda a, b: self.code.value(f"and {type_} {a}, {b}"), masks)

    def has_room(self, needs: Needs) -> str:
        """An i1, for needs that are not all zero."""
        pairs = [(guard.room, need) for guard, need in zip(self.guards, needs) if need]
        tests = (self.code.value(f"icmp sge i64 {room}, {need}") for room, need in pairs)
        return reduce(lambda a, b: self.code.value(f"and i1 {a}, {b}"), tests)

    def _each_has_room(self, room: str, needs: Sequence[int]) -> str:
        """Compared in so few bits that one instruction will do, if the needs allow."""
        code, least = self.code, max(max(needs).bit_length() + 1, 512 // max(16, len(needs)))
        bits = next((n for n in (8, 16, 32) if n >= least), 64)
        if bits < 64:
            capped = code.value(f"call i64 @llvm.smin(i64 {room}, i64 {(1 << bits - 1) - 1})")
            room = code.value(f"trunc i64 {capped} to i{bits}")
        rooms, scalar = code.splat(f"i{bits}", room, len(needs)), f"i{bits}"
        return code.value(
            f"icmp sge {vector(scalar, len(needs))} {rooms}, {integers(needs, scalar)}"
        )

    def apply(
        self, template: str, operands: list[Spread], scalars: list[str], **fields: object
    ) -> Spread:
        """`scalars` are the operands' element types. A field that is callable gets the width."""

        def at_width(refs: list[str], width: int) -> str:
            given = {k: v(width) if callable(v) else v for k, v in fields.items()}
            types = {"t": vector(scalars[0], width), "c": vector("i1", width), "e": scalars[0]}
            return self.code.template(template, refs, width, **types, **given)

        if all(isinstance(operand, Uniform) for operand in operands):
            return Uniform(at_width([x.ref for x in operands if isinstance(x, Uniform)], 0))
        columns = zip(*map(self.vectors, operands, scalars))
        return Varying(
            tuple(at_width(list(refs), width) for refs, width in zip(columns, self.widths))
        )

    def index(self, expr: Expr, dims: list[Spread], symbols: list[Spread]) -> Spread:
        if isinstance(expr, Dim | Symbol):
            return (dims if isinstance(expr, Dim) else symbols)[expr.position]
        if isinstance(expr, Const):
            return Uniform(str(expr.value))
        assert isinstance(expr, Binary)
        if expr.kind is Kind.ADD:
            # Terms of outer loops come first, so that their sum is hoisted.
            terms = sorted((self.index(x, dims, symbols) for x in _terms(expr)), key=self._depth)
            return reduce(partial(self._arithmetic, Kind.ADD), terms)
        left, right = (self.index(side, dims, symbols) for side in (expr.left, expr.right))
        constant = expr.right.value if isinstance(expr.right, Const) else None
        if expr.kind is Kind.MUL:
            return self._arithmetic(Kind.MUL, left, right, constant)
        if constant is None:
            right = self.apply("call {t} @llvm.smax({t} {0}, {t} splat ({e} 1))", [right], ["i64"])
        return self.apply(_AFFINE[expr.kind], [left, right], ["i64"] * 2)

    def _depth(self, value: Spread) -> float:
        return math.inf if isinstance(value, Varying) else self.code.depth(value.ref)

    def _arithmetic(
        self, kind: Kind, left: Spread, right: Spread, constant: int | None = None
    ) -> Spread:
        """A sum or a product. It stays `Stepped` where it can."""
        stepped = [side for side in (left, right) if isinstance(side, Stepped)]
        is_square = kind is Kind.MUL and len(stepped) == 2
        if is_square or isinstance(left, Varying) or isinstance(right, Varying):
            return self.apply(_AFFINE[kind], [left, right], ["i64"] * 2)
        ref = self.code.hoisted(_AFFINE[kind].format(left.ref, right.ref, t="i64"))
        if not stepped:
            return Uniform(ref)
        steps, scaled = np.sum([x.steps for x in stepped], 0), sum((x.scaled for x in stepped), ())
        if kind is Kind.ADD:
            return Stepped(ref, steps, scaled)
        if constant is not None:
            return Stepped(ref, steps * constant, tuple((own * constant, x) for own, x in scaled))
        factor = right.ref if stepped[0] is left else left.ref
        products = ((own, self.code.hoisted(f"mul i64 {x}, {factor}")) for own, x in scaled)
        return Stepped(ref, steps * 0, ((steps, factor), *products))


def _terms(expr: Expr) -> list[Expr]:
    if isinstance(expr, Binary) and expr.kind is Kind.ADD:
        return [*_terms(expr.left), *_terms(expr.right)]
    return [expr]


# Divisors are positive. LLVM's division truncates, so it is corrected toward minus infinity.
_AFFINE = {
    Kind.ADD: "add {t} {0}, {1}",
    Kind.MUL: "mul {t} {0}, {1}",
    Kind.FLOORDIV: (
        "ashr {t} {0}, splat ({e} 63); xor {t} {0}, {a}; udiv {t} {b}, {1}; xor {t} {d}, {a}"
    ),
    Kind.MOD: "srem {t} {0}, {1}; ashr {t} {a}, splat ({e} 63); and {t} {b}, {1}; add {t} {a}, {d}",
    Kind.CEILDIV: (
        "sdiv {t} {0}, {1}; srem {t} {0}, {1}; icmp sgt {t} {b}, zeroinitializer;"
        " zext {c} {d} to {t}; add {t} {a}, {f}"
    ),
}
