"""Values across a band of lanes, and the loads and stores that suit each pattern of addresses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from splitred.affine import Binary, Const, Dim, Expr, Kind, Symbol
from splitred.codegen.code import Code, integers, vector
from splitred.ir import Array

_GROUP_BYTES = 16  # shuffles are quickest if they move whole groups, or stay within them
_DENSE = 4  # elements spanned per lane, up to which one load and a shuffle beat a gather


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

    def is_plain(self, lanes: Array) -> bool:
        """Whether these lanes are a constant distance apart."""
        return not any(np.ptp(factors[lanes]) for factors, _ in self.scaled)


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
    # For each vector, which lanes may touch memory; None if all. The band's first lane always may.
    masks: tuple[str, ...] | None = None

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
        return [
            self.code.value(
                f"add {vector(scalar, len(own))} {splat}, {self._steps(value, own, scalar)}"
            )
            for splat, own in zip(splats, self.chunks)
        ]

    def _steps(
        self, index: Stepped, lanes: Array, scalar: str = "i64", first: int | None = None
    ) -> str:
        """As a vector; if `first` is given, from that lane."""
        code, type_ = self.code, vector(scalar, len(lanes))

        def constants(own: Array) -> str:
            return integers((own[lanes] - (0 if first is None else own[first])).tolist(), scalar)

        total = constants(index.steps)
        for factors, stride in index.scaled:
            own = code.value(
                f"mul {type_} {code.splat(scalar, stride, len(lanes))}, {constants(factors)}"
            )
            total = code.value(f"add {type_} {own}, {total}")
        return total

    def near(self, at: Address, lane: int) -> Address:
        """Without dynamic strides. It is right for the lanes that are a constant distance away."""
        if not isinstance(at.offset, Stepped) or not at.offset.scaled:
            return at
        base = self.pointer(at.base, at.scalar, at.offset.ref)
        for factors, stride in at.offset.scaled:
            if factors[lane]:
                base = self.pointer(
                    base, at.scalar, self.code.value(f"mul i64 {stride}, {factors[lane]}")
                )
        return at._replace(
            base=base, offset=Stepped("0", at.offset.steps), alignment=min(at.alignment, at.size)
        )

    def where(self, condition: Stepped) -> tuple[Band, Varying]:
        """The band with only the lanes in which an index is not negative, and which those are."""
        is_narrow = -condition.steps.min() < 1 << 30
        scalar, first = "i32" if is_narrow else "i64", condition.ref
        if is_narrow:
            capped = self.code.value(f"call i64 @llvm.smin(i64 {first}, i64 {1 << 30})")
            first = self.code.value(f"trunc i64 {capped} to i32")
        holds = tuple(
            self.code.value(
                f"icmp sge {vector(scalar, len(own))} {self.code.splat(scalar, first, len(own))},"
                f" {integers((-condition.steps[own]).tolist(), scalar)}"
            )
            for own in self.chunks
        )
        masks = (
            holds
            if self.masks is None
            else tuple(
                self.code.value(f"and {vector('i1', width)} {a}, {b}")
                for a, b, width in zip(holds, self.masks, self.widths)
            )
        )
        return replace(self, masks=masks), Varying(holds)

    def _mask(self, n: int) -> str:
        return (
            f"{vector('i1', self.widths[n])} {self.masks[n] if self.masks else 'splat (i1 true)'}"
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
        left, right = (self.index(side, dims, symbols) for side in (expr.left, expr.right))
        constant = expr.right.value if isinstance(expr.right, Const) else None
        if expr.kind in (Kind.ADD, Kind.MUL) and (
            linear := self._linear(expr.kind, left, right, constant)
        ):
            return linear
        if constant is None and expr.kind not in (Kind.ADD, Kind.MUL):
            right = self.apply("call {t} @llvm.smax({t} {0}, {t} splat ({e} 1))", [right], ["i64"])
        return self.apply(_AFFINE[expr.kind], [left, right], ["i64"] * 2)

    def _linear(
        self, kind: Kind, left: Spread, right: Spread, constant: int | None
    ) -> Stepped | None:
        stepped = [side for side in (left, right) if isinstance(side, Stepped)]
        if not stepped or isinstance(left, Varying) or isinstance(right, Varying):
            return None
        ref = self.code.value(f"{'add' if kind is Kind.ADD else 'mul'} i64 {left.ref}, {right.ref}")
        steps, scaled = np.sum([x.steps for x in stepped], 0), sum((x.scaled for x in stepped), ())
        if kind is Kind.ADD:
            return Stepped(ref, steps, scaled)
        if constant is not None:
            return Stepped(ref, steps * constant, tuple((own * constant, x) for own, x in scaled))
        if stepped[1:]:
            return None
        factor = right.ref if stepped[0] is left else left.ref
        products = ((own, self.code.value(f"mul i64 {x}, {factor}")) for own, x in scaled)
        return Stepped(ref, steps * 0, ((steps, factor), *products))

    def load(self, at: Address) -> Spread:
        if isinstance(at.offset, Uniform):
            return Uniform(self.code.load(f"load {at.scalar}, {self._operand(at, 0)}"))
        loads = (self._load(at, n) for n in range(len(self.chunks)))
        return Varying(tuple(self._broadcasts(at) or loads))

    def _broadcasts(self, at: Address) -> list[str]:
        """If the vectors each repeat one of some consecutive elements, those can load together."""
        if not isinstance(at.offset, Stepped) or at.offset.scaled or self.masks:
            return []
        first = int(at.offset.steps[0])
        if any((at.offset.steps[own] != first + n).any() for n, own in enumerate(self.chunks)):
            return []
        row = self._row(at, first, len(self.chunks))
        return [self.code.splat(at.scalar, x, width) for x, width in zip(row, self.widths)]

    def _load(self, at: Address, n: int) -> str:
        code, scalar, lanes = self.code, at.scalar, self.chunks[n]
        width, type_ = len(lanes), vector(scalar, len(lanes))
        if isinstance(at.offset, Stepped) and at.offset.is_plain(lanes):
            steps, own = at.offset.steps[lanes], self.near(at, lanes[0])
            low, span = int(steps.min()), int(np.ptp(steps)) + 1
            if span == 1:
                pointer = self.stepped(own, low)
                if self.masks and n:  # if all these lanes are off, the band's first stands in
                    is_on = code.value(f"call i1 @llvm.vector.reduce.or({self._mask(n)})")
                    first = self.stepped(self.near(at, 0), at.offset.steps[0])
                    pointer = code.value(f"select i1 {is_on}, ptr {pointer}, ptr {first}")
                alignment = at.size if self.masks else own.aligned(low)
                only = code.load(
                    f"load {scalar}, ptr {pointer}, align {min(alignment, at.alignment)}"
                )
                return code.splat(scalar, only, width)
            # All of the span lies between two elements that are read.
            if span <= _DENSE * width and not (self.masks and len(set(steps)) < width):
                whole = self._span(own, n, steps - low, low)
                is_in_order = span == width and (np.diff(steps) == 1).all()
                return (
                    whole if is_in_order else code.shuffle(vector(scalar, span), whole, steps - low)
                )
        arguments = f"{self._pointers(at, n)}, {self._mask(n)}, {type_} zeroinitializer"
        return code.load(f"call {type_} @llvm.masked.gather({arguments})")

    def _span(self, at: Address, n: int, places: Array, low: int) -> str:
        """Consecutive elements, among which each lane has a place."""
        span = int(places.max()) + 1
        type_ = vector(at.scalar, span)
        if not self.masks:
            return self.code.load(f"load {type_}, {self._operand(at, low, span)}")
        lanes = np.full(span, len(places))
        lanes[places] = range(len(places))
        mask = self.code.shuffle(vector("i1", len(places)), self.masks[n], lanes, "zeroinitializer")
        pointer = f"ptr align {at.aligned(0)} {self.stepped(at, low)}"
        arguments = f"{pointer}, {vector('i1', span)} {mask}, {type_} zeroinitializer"
        return self.code.load(f"call {type_} @llvm.masked.load({arguments})")

    def columns(self, at: Address, count: int) -> list[Spread]:
        """The loads at `count` addresses from `at` on; none if they are cheap one by one."""
        if isinstance(at.offset, Varying) or self.masks:
            return []
        if isinstance(at.offset, Uniform):
            return list(map(Uniform, self._row(at, 0, count)))
        steps = at.offset.steps
        if not at.offset.scaled and not any(np.ptp(steps[own]) for own in self.chunks):
            columns = [
                [
                    self.code.splat(at.scalar, x, len(own))
                    for x in self._row(at, steps[own[0]], count)
                ]
                for own in self.chunks
            ]
        elif self.has_far_rows(at):
            columns = [self._transposed(at, own, count) for own in self.chunks]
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

    def _transposed(self, at: Address, lanes: Array, count: int) -> list[str]:
        offset = at.offset
        assert isinstance(offset, Stepped)
        code, scalar, side = self.code, at.scalar, 1 << (len(lanes) - 1).bit_length()
        type_, places, end = (
            vector(scalar, side),
            np.arange(side),
            int(offset.steps[lanes].max()) + count,
        )

        def loaded(own: Address, start: int, length: int) -> str:
            place = self._operand(own, start, length)
            return code.load(f"load {vector(scalar, length)}, {place}")

        def whole(own: Address, start: int) -> str:
            """In halves, so that loads can do the first round of shuffles."""
            if (half := side // 2) * at.size < _GROUP_BYTES:
                return loaded(own, start, side)
            low, high = (loaded(own, start + n, half) for n in (0, half))
            return code.shuffle(vector(scalar, half), low, places, high)

        def row(lane: int, column: int) -> str:
            start, own = int(offset.steps[lane]) + column, self.near(at, lane)
            if (wanted := count - column) >= side or (not offset.scaled and start + side <= end):
                return whole(own, start)
            if offset.scaled:  # nothing is known of what lies past this row
                return code.resize(scalar, loaded(own, start, wanted), wanted, side)
            first = end - side  # never past the last element that is wanted
            return code.shuffle(type_, loaded(at, first, side), (places + start - first) % side)

        columns: list[str] = []
        for column in range(0, count, side):
            square = [row(lane, column) for lane in lanes.tolist()]
            wanted = _transpose(code, at, square, side)[: count - column]
            columns += [code.resize(scalar, own, side, len(lanes)) for own in wanted]
        return columns

    def has_far_rows(self, at: Address) -> bool:
        """Whether each vector's lanes are too far apart for one load or store to span them."""
        return (
            isinstance(offset := at.offset, Stepped)
            and not self.masks
            and all(
                not offset.is_plain(x) or np.ptp(offset.steps[x]) >= _DENSE * len(x)
                for x in self.chunks
            )
        )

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
                for lane, row in zip(chunk, _transpose(code, at, square, side)):
                    typed = f"{vector(scalar, count)} {code.resize(scalar, row, side, count)}"
                    place = self._operand(self.near(at, lane), at.offset.steps[lane] + first, count)
                    stores.append(f"store {typed}, {place}")
        for store in stores:
            code.run(store)

    def store(self, at: Address, value: Spread) -> None:
        if isinstance(at.offset, Uniform):
            assert isinstance(value, Uniform), "lanes store to different elements"
            self.code.run(f"store {at.scalar} {value.ref}, {self._operand(at, 0)}")
            return
        for n, (chunk, ref) in enumerate(zip(self.chunks, self.vectors(value, at.scalar))):
            typed = f"{vector(at.scalar, len(chunk))} {ref}"
            steps = (
                at.offset.steps[chunk]
                if isinstance(at.offset, Stepped) and at.offset.is_plain(chunk)
                else None
            )
            if steps is None or (np.diff(steps) != 1).any():
                arguments = f"{typed}, {self._pointers(at, n)}, {self._mask(n)}"
                self.code.run(f"call void @llvm.masked.scatter({arguments})")
            elif self.masks:
                pointer = (
                    f"ptr align {at.aligned(0)} {self.stepped(self.near(at, chunk[0]), steps[0])}"
                )
                self.code.run(f"call void @llvm.masked.store({typed}, {pointer}, {self._mask(n)})")
            else:
                place = self._operand(self.near(at, chunk[0]), steps[0], len(chunk))
                self.code.run(f"store {typed}, {place}")

    def pointer(self, base: str, scalar: str, offset: str) -> str:
        return (
            base
            if offset == "0"
            else self.code.value(f"getelementptr {scalar}, ptr {base}, i64 {offset}")
        )

    def stepped(self, at: Address, step: int) -> str:
        assert not isinstance(at.offset, Varying)
        return self.pointer(self.pointer(at.base, at.scalar, at.offset.ref), at.scalar, str(step))

    def _operand(self, at: Address, step: int, count: int = 1) -> str:
        return f"ptr {self.stepped(at, step)}, align {at.aligned(step, count)}"

    def _pointers(self, at: Address, n: int) -> str:
        width = len(self.chunks[n])
        if isinstance(at.offset, Stepped):
            lanes = self.chunks[n]
            base = self.stepped(self.near(at, lanes[0]), at.offset.steps[lanes[0]])
            indices = self._steps(at.offset, lanes, first=lanes[0])
        else:
            base, indices = at.base, self.vectors(at.offset, "i64")[n]
        pointers = self.code.value(
            f"getelementptr {at.scalar}, ptr {base}, {vector('i64', width)} {indices}"
        )
        return f"{vector('ptr', width)} align {at.aligned(0)} {pointers}"


def _transpose(code: Code, at: Address, rows: Sequence[str], side: int) -> list[str]:
    """The columns of a square whose side is a power of two. Rows may be missing at its end.

    Whole groups are swapped, and then the elements within them are interleaved.
    """
    square, type_ = [*rows, *["poison"] * (side - len(rows))], vector(at.scalar, side)
    lanes, group = np.arange(side), min(side, _GROUP_BYTES // at.size)
    for gap in (side >> n for n in range(1, (side // group).bit_length())):
        is_high = lanes & gap != 0
        picks = np.where(is_high, lanes - gap + side, lanes)
        for low in lanes[~is_high]:
            a, b = square[low], square[low + gap]
            square[low], square[low + gap] = (
                code.shuffle(type_, a, picks + n, b) for n in (0, gap)
            )
    half, sources = group // 2, (lanes - lanes % group + lanes % group // 2).tolist()
    for _ in range(half.bit_length()):
        picks = sources + lanes % 2 * side
        square = [
            code.shuffle(type_, square[low], picks + n % 2 * half, square[low + half])
            for n, low in enumerate(sources)
        ]
    return square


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
