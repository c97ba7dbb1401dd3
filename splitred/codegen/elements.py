"""The elements of a buffer that a band's lanes touch, and loads and stores of runs of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitred.codegen.code import vector
from splitred.codegen.lanes import Band, Needs, Spread, Stepped, Varying

Row = tuple[int, ...]  # a factor for each dynamic stride; within a row, distances are constant
Element = tuple[Row, int]


class Address(NamedTuple):
    """Where each lane's element is."""

    base: str
    scalar: str
    size: int  # of an element, in bytes
    offset: Spread
    alignment: int  # in bytes, at the offset without its steps
    has_masks: bool  # as `Module` has it


class Run(NamedTuple):
    """Consecutive elements."""

    row: Row
    start: int
    length: int

    @property
    def elements(self) -> list[Element]:
        return [(self.row, self.start + n) for n in range(self.length)]


class Elements:
    """Those at an address and at some `shifts` from it. `vectors` has each shift's chunks."""

    def __init__(self, band: Band, at: Address, shifts: Sequence[int]) -> None:
        self.band, self.code, self.at = band, band.code, at
        offset, count = at.offset, sum(band.widths)
        assert not isinstance(offset, Varying)
        stepped = offset if isinstance(offset, Stepped) else Stepped("", np.zeros(count, int))
        self._start, self._strides = offset.ref, [stride for _, stride in stepped.scaled]
        rows = list(zip(*(own.tolist() for own, _ in stepped.scaled))) or [()] * count
        steps, lanes = stepped.steps.tolist(), [own.tolist() for own in band.chunks]
        self.vectors = [[(rows[n], steps[n] + by) for n in own] for by in shifts for own in lanes]
        # Lanes may share an element, which then needs what the least of them does.
        self.needs: dict[Element, Needs] = {}
        self.has_exact_needs = True
        needs = list(map(band.needs, range(count)))
        for elements, own in zip(self.vectors, lanes * len(shifts)):
            for element, lane in zip(elements, own):
                if (old := self.needs.setdefault(element, needs[lane])) != needs[lane]:
                    self.needs[element] = least = tuple(map(min, old, needs[lane]))
                    self.has_exact_needs &= least in (old, needs[lane])

    def runs(self, longest_step: int) -> list[Run]:
        """All the elements, with any gaps that so long a step crosses."""
        rows, found = defaultdict[Row, list[int]](list), []
        for row, step in sorted(self.needs):
            rows[row].append(step)
        for row, steps in rows.items():
            cuts = [n for n in range(1, len(steps)) if steps[n] - steps[n - 1] > longest_step]
            for first, end in zip([0, *cuts], [*cuts, len(steps)]):
                found.append(Run(row, steps[first], steps[end - 1] - steps[first] + 1))
        return found

    def pointer(self, element: Element) -> str:
        (row, step), pointer = element, self._moved(self.at.base, self._start)
        for factor, stride in zip(row, self._strides):
            if factor:
                pointer = self._moved(pointer, self.code.hoisted(f"mul i64 {stride}, {factor}"))
        return self._moved(pointer, str(step))

    def _moved(self, pointer: str, by: str) -> str:
        move = f"getelementptr {self.at.scalar}, ptr {pointer}, i64 {by}"
        return pointer if by == "0" else self.code.value(move)

    def alignment(self, run: Run) -> int:
        """Never more than the access spans, or LLVM would widen it past the end of the buffer."""
        own = self.at.size * (1 if any(run.row) else math.gcd(run.start, run.length))
        return math.gcd(self.at.alignment, own)

    def _operand(self, run: Run) -> str:
        return f"ptr {self.pointer((run.row, run.start))}, align {self.alignment(run)}"

    def _mask(self, run: Run, width: int) -> str | None:
        """As operands, with the pointer. None if a plain access is both safe and as quick."""
        needs = [self.needs.get(own) for own in run.elements]
        is_ragged = self.at.has_masks and run.length.bit_count() > 1
        if not is_ragged and (not self.band.guards or all(x and not any(x) for x in needs)):
            return None
        mask = self.band.mask([*needs, *[None] * (width - run.length)])
        pointer = self._within_reach(run)
        return (
            f"ptr align {self.alignment(run._replace(length=1))} {pointer}, <{width} x i1> {mask}"
        )

    def _within_reach(self, run: Run) -> str:
        """If all its lanes are off, the band's first element stands in.

        Even under a mask, an address that is not mapped takes a CPU hundreds of cycles.
        """
        pointer = self.pointer((run.row, run.start))
        least = tuple(map(min, zip(*(self.needs[x] for x in run.elements if x in self.needs))))
        if not any(least):
            return pointer
        is_on, first = self.band.has_room(least), self.pointer(self.vectors[0][0])
        return self.code.value(f"select i1 {is_on}, ptr {pointer}, ptr {first}")

    def load(self, run: Run, width: int) -> str:
        """Into the first lanes of a vector. The run lies between elements that are read."""
        code, scalar, type_ = self.code, self.at.scalar, vector(self.at.scalar, width)
        if mask := self._mask(run, width):
            return code.load(f"call {type_} @llvm.masked.load({mask}, {type_} zeroinitializer)")
        loaded = code.load(f"load {vector(scalar, run.length)}, {self._operand(run)}")
        return code.resize(scalar, loaded, run.length, width)

    def load_scalar(self, element: Element) -> str:
        pointer, alignment = self._within_reach(run := Run(*element, 1)), self.alignment(run)
        return self.code.load(f"load {self.at.scalar}, ptr {pointer}, align {alignment}")

    def store(self, run: Run, value: str, width: int) -> str:
        """The instruction that stores the first lanes of a vector."""
        scalar = self.at.scalar
        if mask := self._mask(run, width):
            return f"call void @llvm.masked.store({vector(scalar, width)} {value}, {mask})"
        value = self.code.resize(scalar, value, width, run.length)
        return f"store {vector(scalar, run.length)} {value}, {self._operand(run)}"
