"""Values across a band of lanes, and the loads and stores that suit each pattern of addresses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from splitred.affine import Binary, Const, Dim, Expr, Kind, Symbol
from splitred.codegen.code import Code, integers, vector
from splitred.ir import Array

_DENSE = 4  # elements spanned per lane, up to which one load and a shuffle beat a gather


@dataclass(frozen=True, eq=False)
class Uniform:
    """One scalar for all lanes."""

    ref: str


@dataclass(frozen=True, eq=False)
class Stepped:
    """An index: one scalar, plus a constant for each lane."""

    ref: str
    steps: Array


@dataclass(frozen=True, eq=False)
class Varying:
    """One vector for each chunk of lanes."""

    refs: tuple[str, ...]


Spread = Uniform | Stepped | Varying


class Address(NamedTuple):
    """Where each lane's element is."""

    base: str
    scalar: str
    size: int  # of an element, in bytes
    offset: Spread
    alignment: int  # in bytes, at the offset without its steps

    def aligned(self, step: int, count: int = 1) -> int:
        """Never more than the access spans, or LLVM would widen it past the end of the buffer."""
        return math.gcd(self.alignment, int(step) * self.size, count * self.size)


@dataclass(frozen=True)
class Band:
    """The lanes in flight. Outside any band there are none, and every value is `Uniform`."""

    code: Code
    chunks: tuple[Array, ...] = ()  # the lanes of each vector

    @staticmethod
    def of(code: Code, extents: tuple[int, ...], vector_rank: int, width: int) -> Band:
        rows = np.arange(math.prod(extents)).reshape(
            -1, math.prod(extents[len(extents) - vector_rank :])
        )
        return Band(
            code, tuple(row[at : at + width] for row in rows for at in range(0, len(row), width))
        )

    @property
    def widths(self) -> list[int]:
        return [len(chunk) for chunk in self.chunks]

    def vectors(self, value: Spread, scalar: str) -> list[str]:
        if isinstance(value, Varying):
            return list(value.refs)
        splats = [self.code.splat(scalar, value.ref, width) for width in self.widths]
        if isinstance(value, Uniform):
            return splats
        steps = (value.steps[chunk].tolist() for chunk in self.chunks)
        return [
            self.code.value(f"add {vector(scalar, len(own))} {splat}, {integers(own, scalar)}")
            for splat, own in zip(splats, steps)
        ]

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
        left, right = (self.index(side, dims, symbols) for side in (expr.left, expr.right))
        constant = expr.right.value if isinstance(expr.right, Const) else None
        steps = [side.steps for side in (left, right) if isinstance(side, Stepped)]
        is_linear = expr.kind is Kind.ADD or (expr.kind is Kind.MUL and constant is not None)
        if steps and is_linear and not isinstance(left, Varying) and not isinstance(right, Varying):
            base = self.code.value(
                f"{'add' if expr.kind is Kind.ADD else 'mul'} i64 {left.ref}, {right.ref}"
            )
            return Stepped(
                base, np.sum(steps, axis=0) if expr.kind is Kind.ADD else steps[0] * constant
            )
        if constant is None and expr.kind not in (Kind.ADD, Kind.MUL):
            right = self.apply("call {t} @llvm.smax({t} {0}, {t} splat ({e} 1))", [right], ["i64"])
        return self.apply(_AFFINE[expr.kind], [left, right], ["i64"] * 2)

    def load(self, at: Address) -> Spread:
        if isinstance(at.offset, Uniform):
            return Uniform(self.code.load(f"load {at.scalar}, {self._operand(at, 0)}"))
        loads = (self._load(at, n) for n in range(len(self.chunks)))
        return Varying(tuple(self._broadcasts(at) or loads))

    def _broadcasts(self, at: Address) -> list[str]:
        """If the vectors each repeat one of some consecutive elements, those can load together."""
        if not isinstance(at.offset, Stepped):
            return []
        first = int(at.offset.steps[0])
        if any((at.offset.steps[own] != first + n).any() for n, own in enumerate(self.chunks)):
            return []
        row = self._row(at, first, len(self.chunks))
        return [self.code.splat(at.scalar, x, width) for x, width in zip(row, self.widths)]

    def _load(self, at: Address, n: int) -> str:
        code, scalar, width = self.code, at.scalar, len(self.chunks[n])
        if isinstance(at.offset, Stepped):
            steps = at.offset.steps[self.chunks[n]]
            low, span = int(steps.min()), int(np.ptp(steps)) + 1
            if span == 1:
                only = code.load(f"load {scalar}, {self._operand(at, low)}")
                return code.splat(scalar, only, width)
            if span <= _DENSE * width:  # all of it lies between two elements that are read
                whole = code.load(f"load {vector(scalar, span)}, {self._operand(at, low, span)}")
                is_in_order = span == width and (np.diff(steps) == 1).all()
                return (
                    whole if is_in_order else code.shuffle(vector(scalar, span), whole, steps - low)
                )
        type_ = vector(scalar, width)
        arguments = f"{self._pointers(at, n)}, {_all(width)}, {type_} poison"
        return code.load(f"call {type_} @llvm.masked.gather({arguments})")

    def columns(self, at: Address, count: int) -> list[Spread]:
        """The loads at `count` addresses from `at` on; none if they are cheap one by one."""
        if isinstance(at.offset, Varying):
            return []
        if isinstance(at.offset, Uniform):
            return list(map(Uniform, self._row(at, 0, count)))
        rows = [at.offset.steps[chunk] for chunk in self.chunks]
        if not any(np.ptp(own) for own in rows):
            columns = [
                [self.code.splat(at.scalar, x, len(own)) for x in self._row(at, own[0], count)]
                for own in rows
            ]
        elif self.has_far_rows(at):
            columns = [self._transposed(at, own, count) for own in rows]
        else:
            return []
        return [Varying(refs) for refs in zip(*columns)]

    def _row(self, at: Address, start: int, count: int) -> list[str]:
        """Consecutive scalars, by aligned vector loads; none if those are not to be had."""
        width = at.aligned(start, count) // at.size
        if width < 2:
            return []
        type_ = vector(at.scalar, width)
        wholes = (
            self.code.load(f"load {type_}, {self._operand(at, first, width)}")
            for first in range(start, start + count, width)
        )
        return [
            self.code.value(f"extractelement {type_} {whole}, i32 {n}")
            for whole in wholes
            for n in range(width)
        ]

    def _transposed(self, at: Address, rows: Array, count: int) -> list[str]:
        code, scalar, side = self.code, at.scalar, 1 << (len(rows) - 1).bit_length()
        type_, lanes, end = vector(scalar, side), np.arange(side), int(rows.max()) + count

        def row(start: int) -> str:
            first = min(start, end - side)  # never past the last element that is wanted
            whole = code.load(f"load {type_}, {self._operand(at, first, side)}")
            if first == start:
                return whole
            return code.shuffle(type_, whole, (lanes + start - first) % side)

        columns: list[str] = []
        for column in range(0, count, side):
            square = [row(start + column) for start in rows.tolist()]
            wanted = _transpose(code, scalar, square, side)[: count - column]
            columns += [code.resize(scalar, own, side, len(rows)) for own in wanted]
        return columns

    def has_far_rows(self, at: Address) -> bool:
        """Whether each vector's lanes are too far apart for one load or store to span them."""
        steps = at.offset.steps if isinstance(at.offset, Stepped) else None
        return steps is not None and all(np.ptp(steps[x]) >= _DENSE * len(x) for x in self.chunks)

    def store_columns(self, at: Address, columns: Sequence[Spread]) -> None:
        """The stores at consecutive addresses from `at` on, as a vector along each lane's row."""
        assert isinstance(at.offset, Stepped)
        code, scalar, stores = self.code, at.scalar, []
        for chunk, refs in zip(self.chunks, zip(*(self.vectors(x, scalar) for x in columns))):
            side = 1 << (len(chunk) - 1).bit_length()
            for first in range(0, len(refs), side):
                square = [
                    code.resize(scalar, x, len(chunk), side) for x in refs[first : first + side]
                ]
                count = len(square)
                for start, row in zip(
                    at.offset.steps[chunk], _transpose(code, scalar, square, side)
                ):
                    typed = f"{vector(scalar, count)} {code.resize(scalar, row, side, count)}"
                    stores.append(f"store {typed}, {self._operand(at, start + first, count)}")
        for store in stores:
            code.run(store)

    def store(self, at: Address, value: Spread) -> None:
        if isinstance(at.offset, Uniform):
            assert isinstance(value, Uniform), "lanes store to different elements"
            self.code.run(f"store {at.scalar} {value.ref}, {self._operand(at, 0)}")
            return
        for n, (chunk, ref) in enumerate(zip(self.chunks, self.vectors(value, at.scalar))):
            typed = f"{vector(at.scalar, len(chunk))} {ref}"
            steps = at.offset.steps[chunk] if isinstance(at.offset, Stepped) else None
            if steps is not None and (np.diff(steps) == 1).all():
                self.code.run(f"store {typed}, {self._operand(at, steps[0], len(chunk))}")
            else:
                arguments = f"{typed}, {self._pointers(at, n)}, {_all(len(chunk))}"
                self.code.run(f"call void @llvm.masked.scatter({arguments})")

    def pointer(self, base: str, scalar: str, offset: str) -> str:
        return (
            base
            if offset == "0"
            else self.code.value(f"getelementptr {scalar}, ptr {base}, i64 {offset}")
        )

    def _stepped(self, at: Address, step: int) -> str:
        assert not isinstance(at.offset, Varying)
        return self.pointer(self.pointer(at.base, at.scalar, at.offset.ref), at.scalar, str(step))

    def _operand(self, at: Address, step: int, count: int = 1) -> str:
        return f"ptr {self._stepped(at, step)}, align {at.aligned(step, count)}"

    def _pointers(self, at: Address, n: int) -> str:
        width = len(self.chunks[n])
        if isinstance(at.offset, Stepped):
            steps = at.offset.steps[self.chunks[n]]
            base, indices = (
                self._stepped(at, steps[0]),
                integers((steps - steps[0]).tolist(), "i64"),
            )
        else:
            base, indices = at.base, self.vectors(at.offset, "i64")[n]
        pointers = self.code.value(
            f"getelementptr {at.scalar}, ptr {base}, {vector('i64', width)} {indices}"
        )
        return f"{vector('ptr', width)} align {at.aligned(0)} {pointers}"


def _transpose(code: Code, scalar: str, rows: Sequence[str], side: int) -> list[str]:
    """The columns of a square whose side is a power of two. Rows may be missing at its end."""
    square, type_, lanes = (
        [*rows, *["poison"] * (side - len(rows))],
        vector(scalar, side),
        np.arange(side),
    )
    for gap in (1 << n for n in reversed(range(side.bit_length() - 1))):
        is_high = lanes & gap != 0
        for low in lanes[~is_high]:
            a, b = square[low], square[low + gap]
            square[low] = code.shuffle(type_, a, np.where(is_high, lanes - gap + side, lanes), b)
            square[low + gap] = code.shuffle(
                type_, a, np.where(is_high, lanes + side, lanes + gap), b
            )
    return square


def _all(width: int) -> str:
    return f"{vector('i1', width)} splat (i1 true)"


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
