"""Splitting a reduction into several levels at once, in an order that is anchored at index 0.

Each reduction index is written in digits, such as `k = 8192 * block + 16 * step + lane`. One op
sums over the steps, the next over the lanes, and the last over the blocks. Where the digits reach
past the loop's end, the first op reads padded inputs, and its body skips the padding. So an
element's place in the tree follows from its index alone, and the last block is a partial like any
other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from splitred.affine import AffineMap, Dim, Expr, as_expr, linear_form
from splitred.combiners.rule import Literal, choose
from splitred.ir import Block, Builder, If, IteratorType, Size, Value
from splitred.ir.draft import Body, Draft, Indices, Operand
from splitred.ir.footprint import floor_power_of_two
from splitred.ir.simplification import is_total
from splitred.ir.tracing import Traced, traced
from splitred.layouts import LONGEST_CHAIN
from splitred.split.loop_split import Merging, Results, as_body, filled
from splitred.split.wide_sums import WideSums

STEPS, CHAINS, LANES, BLOCKS = range(4)  # the levels, in the order in which they are reduced


class Digit(NamedTuple):
    dim: int
    stride: int
    radix: int | None  # None for a loop's highest digit, which has as many as the extent needs
    level: int
    axis: int = 0  # of the outputs, before which a tensor of partials has this digit's


@dataclass(frozen=True)
class Tree:
    """Digits are listed as a tensor of partials has them, outermost first."""

    digits: tuple[Digit, ...]
    widens: bool = False  # whether the partials of float sums are merged in a wider type
    chain: int | None = None  # the most steps of a float sum in one partial
    is_kept: bool = False  # even if it has one leaf, so that any extent gives the same order
    has_long_rows: bool = False  # each of which is cut into chains, even if its merge is exact
    has_short_rows: bool = False  # each of which stays one chain in each lane
    layout: tuple[int, ...] = ()  # the parallel loops as partials have them, if not as the inits do
    top: Callable[[Draft], Tree | None] | None = None  # splits the last op, if its merge rounds

    def divides(self, extents: Sequence[Size]) -> bool:
        """Whether every partial gets an element."""
        strides = ((extents[digit.dim], digit.stride) for digit in self.digits)
        return all(isinstance(n, int) and (n <= stride or n % stride == 0) for n, stride in strides)

    def cuts(self, extents: Sequence[Size], merging: Merging) -> bool:
        """Whether it changes the op at all."""
        upper = (x for x in self.chained(merging).digits if x.level > STEPS)
        sizes = ((extents[x.dim], x.stride) for x in upper)
        return self.is_kept or any(isinstance(n, Value) or n > stride for n, stride in sizes)

    def counts(self, b: Builder, extents: Sequence[Size]) -> list[list[Size]]:
        """For each level, how many values each of its digits takes."""
        levels = ([x for x in self.digits if x.level == n] for n in range(BLOCKS + 1))
        return [[_count(b, x, extents[x.dim]) for x in own] for own in levels]

    def chained(self, merging: Merging) -> Tree:
        """The innermost steps are cut into chains, which need not wait for each other.

        That bounds the error of a sum. An exact merge takes it to be quicker, if it is light.
        """
        is_light = merging.is_exact and len(merging.neutral) <= 2
        if not self.chain or not (merging.sums or (self.has_long_rows and is_light)):
            return self
        *places, last = (n for n, digit in enumerate(self.digits) if digit.level == STEPS)
        digits, room = (
            [x._replace(level=CHAINS) if x.level == STEPS else x for x in self.digits],
            self.chain,
        )
        if self.has_short_rows:
            digits[last] = self.digits[last]
            return replace(self, digits=tuple(digits))
        if places and (radix := self.digits[last].radix) and 2 * radix <= room:  # it goes in whole
            digits[last], last, room = (
                self.digits[last],
                places[-1],
                floor_power_of_two(room // radix),
            )
        own = self.digits[last]
        chains = digits[last]._replace(
            stride=own.stride * room, radix=own.radix and own.radix // room
        )
        assert not own.radix or own.radix % room == 0
        digits[last : last + 1] = chains, own._replace(radix=room)
        return replace(self, digits=tuple(digits))


def split_as_tree(b: Builder, op: Draft, merging: Merging, tree: Tree) -> Results:
    if not tree.cuts(op.extents, merging):
        return op.emit(b, "merged")
    wide = WideSums(merging if tree.widens else replace(merging, sums=()))
    levels = _Levels(b, op, tree.chained(merging))
    upper = sorted({digit.level for digit in levels.extents} - {STEPS})
    partials = levels.first(merging)
    is_wide = bool(wide.merging.sums and upper)
    for level in upper if is_wide else upper[:-1]:
        starts = levels.blank(level, wide.owners, wide.neutral)
        partials = levels.emitted(level, partials, starts, as_body(wide.merge))
    if is_wide:
        return levels.draft(BLOCKS + 1, partials, levels.inits, wide.finish).emit(b, "merged")
    top = levels.draft(max(upper, default=BLOCKS), partials, levels.inits, merging.body)
    if upper and tree.top and not merging.is_exact and (further := tree.top(top)):
        return split_as_tree(b, top, merging, further)
    return top.emit(b, "merged")


def block_results(b: Builder, op: Draft, merging: Merging, tree: Tree) -> Results:
    """What the last level would merge. It must be exact, so that no sum is widened."""
    levels = _Levels(b, op, tree.chained(merging))
    partials = levels.first(merging)
    for level in sorted({digit.level for digit in levels.extents} - {STEPS, BLOCKS}):
        starts = levels.blank(level, range(len(partials)), merging.neutral)
        partials = levels.emitted(level, partials, starts, merging.body)
    return tuple(value for value, _ in partials)


class _Levels:
    """The op in loops where each reduction loop has given way to its digits, highest first."""

    def __init__(self, b: Builder, op: Draft, tree: Tree) -> None:
        self.b, self.op, self.layout = b, op, tree.layout
        counts = {digit: _count(b, digit, op.extents[digit.dim]) for digit in tree.digits}
        self.extents = {digit: count for digit, count in counts.items() if count != 1}
        missed = set(op.dims("reduction")).difference(digit.dim for digit in tree.digits)
        assert all(op.extents[dim] == 1 for dim in missed)
        self.loops: list[int | Digit] = []
        for dim, kind in enumerate(op.iterators):
            own = sorted((x for x in self.extents if x.dim == dim), key=lambda x: -x.stride)
            self.loops += own if kind == "reduction" else [dim]
        self.old_indices = [self._old_index(dim) for dim in range(len(op.extents))]
        self.inits = [Operand(value, self._moved(indexing)) for value, indexing in op.outputs]

    def _old_index(self, dim: int) -> Expr:
        digits = (Dim(self.loops.index(x)) * x.stride for x in self.extents if x.dim == dim)
        return Dim(self.loops.index(dim)) if dim in self.loops else as_expr(sum(digits))

    def _moved(self, indexing: AffineMap) -> AffineMap:
        return indexing.substitute(self.old_indices, num_dims=len(self.loops))

    def blank(self, level: int, owners: Sequence[int], neutral: Sequence[Literal]) -> list[Operand]:
        """Outputs with an axis for each digit above `level`."""
        blanks, above = [], [digit for digit in self.extents if digit.level > level]
        order = [self.old_indices[dim] for dim in self.layout]
        for (init, indexing), start in zip(map(self.inits.__getitem__, owners), neutral):
            axes: list[tuple[Size, Expr]] = list(zip(self.b.sizes(init), indexing.results))
            if set(indexing.results) == set(order):
                axes.sort(key=lambda axis: order.index(axis[1]))
            for digit in sorted(above, key=lambda digit: digit.axis)[::-1]:
                axes.insert(digit.axis, (self.extents[digit], Dim(self.loops.index(digit))))
            value = filled(self.b, [size for size, _ in axes], start)
            blanks.append(Operand(value, AffineMap.of(len(self.loops), *(at for _, at in axes))))
        return blanks

    def draft(
        self, level: int, inputs: Sequence[Operand], outputs: Sequence[Operand], body: Body
    ) -> Draft:
        """It reduces the digits of `level`. Those below are gone."""
        gone = [n for n, x in enumerate(self.loops) if isinstance(x, Digit) and x.level < level]
        kept = [x for n, x in enumerate(self.loops) if n not in gone]
        kinds: list[IteratorType] = [
            "reduction" if isinstance(x, Digit) and x.level == level else "parallel" for x in kept
        ]
        extents = (self.extents[x] if isinstance(x, Digit) else self.op.extents[x] for x in kept)
        ins, outs = (
            tuple(Operand(v, m.compress_dims(gone)) for v, m in own) for own in (inputs, outputs)
        )
        return Draft(ins, outs, tuple(kinds), tuple(extents), body)

    def emitted(
        self, level: int, inputs: Sequence[Operand], outputs: Sequence[Operand], body: Body
    ) -> list[Operand]:
        results = self.draft(level, inputs, outputs, body).emit(self.b, "partial")
        return [Operand(value, output.map) for value, output in zip(results, outputs)]

    def first(self, merging: Merging) -> list[Operand]:
        op, excess = self.op, {dim: self._excess(dim) for dim in self.op.dims("reduction")}
        padded = [dim for dim, size in excess.items() if size != 0]
        for dim in padded:
            if not all(_rises(r, dim) for _, indexing in op.inputs for r in indexing.results):
                op = op.gathering(dim)
        inputs = [Operand(_padded(self.b, x, excess), self._moved(x.map)) for x in op.inputs]

        def old_index(b: Builder, at: Indices, dim: int) -> Size:
            used = sorted(self.old_indices[dim].used_dims)
            renumbered = self.old_indices[dim].replace({Dim(d): Dim(n) for n, d in enumerate(used)})
            return b.affine(lambda *_: renumbered, dims=list(map(at, used)))

        body = op.with_indices(old_index).body
        for dim in padded:
            body = _below(partial(old_index, dim=dim), op.extents[dim], body)
        outputs = self.blank(STEPS, range(len(self.inits)), merging.neutral)
        return self.emitted(STEPS, inputs, outputs, body)

    def _excess(self, dim: int) -> Size:
        """How far the digits reach past the loop's end."""
        own = {x.stride: count for x, count in self.extents.items() if x.dim == dim}
        if list(own.values()) == [self.op.extents[dim]]:
            return 0

        def excess(extent: Expr, *counts: Expr) -> Expr:
            return sum(((n - 1) * stride for stride, n in zip(own, counts)), 1 - extent)

        size = self.b.affine(excess, self.op.extents[dim], *own.values())
        return self.b.extreme("max", lambda n: (n, 0), size)  # for an empty loop they fall short


def _count(b: Builder, digit: Digit, extent: Size) -> Size:
    stride, radix = digit.stride, digit.radix
    if radix is None:
        return b.affine(lambda k: k.ceildiv(stride), extent)
    is_fixed = (digit.level, stride) == (LANES, 1) or (
        digit.level == STEPS and radix <= LONGEST_CHAIN
    )
    if radix == 1 or (isinstance(extent, Value) and is_fixed):
        return radix  # whole vectors, and chains that can be unrolled
    return b.extreme("min", lambda k: (k.ceildiv(stride), radix), extent)


def _rises(index: Expr, dim: int) -> bool:
    form = linear_form(index)
    return dim not in index.used_dims or bool(form and form.coefficients.get(dim, 0) > 0)


def _padded(b: Builder, operand: Operand, excess: dict[int, Size]) -> Value:
    """With junk after the end of each axis, as far as the digits reach."""
    value, sizes = operand.value, list[Size]()
    for size, index in zip(b.sizes(value), operand.map.results):
        form = linear_form(index)
        for dim, factor in form.coefficients.items() if form else ():
            size = b.affine(
                lambda n, more, times: n + more * times, size, excess.get(dim, 0), factor
            )
        sizes.append(size)
    if tuple(sizes) == b.sizes(value):
        return value
    padded = b.insert_slice(value, b.empty(sizes, value.type.element, "padding"), [0] * len(sizes))
    b.note_sizes(padded, sizes)
    return padded


def _below(index: Callable[[Builder, Indices], Size], extent: Size, body: Body) -> Body:
    """The body where the index is below the extent. Elsewhere the accumulators stay as they are."""

    def guarded(
        b: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
    ) -> Sequence[Value]:
        is_inside = Traced(b, b.index(index(b, at))) < Traced(b, b.index(extent))
        step = b.block((), lambda inner, _: body(inner, ins, accs, at))
        if all(map(is_total, step.ops)):
            b.ops += step.ops
            return [x.value for x in choose(is_inside, traced(b, step.yields), traced(b, accs))]
        results = b.values("stepped", [value.type for value in accs])
        b.ops.append(If((is_inside.value,), results, regions=(step, Block((), (), tuple(accs)))))
        return results

    return guarded
