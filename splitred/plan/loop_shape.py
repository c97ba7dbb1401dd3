"""How an op walks memory, as far as its shapes and types tell. The splits follow from this."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from splitred.affine import linear_form
from splitred.affine.row_major import row_major_strides
from splitred.ir import Block, Builder, Value
from splitred.ir.draft import Draft, Operand
from splitred.ir.traversal import captured
from splitred.ir.types import Size

LEAST_TILE = 8  # a contraction with fewer rows or columns than this streams instead
_DYNAMIC_EXTENT = 1 << 12  # stands in for an unknown extent


@dataclass(frozen=True)
class LoopShape:
    extents: list[int]
    reductions: list[int]
    strides: list[dict[int, int]]  # of each input that is read, largest input first
    input_size: int  # bytes in an element of that largest input
    state_size: int  # of the widest accumulator

    @staticmethod
    def of(op: Draft) -> LoopShape:
        extents = [assumed(extent) for extent in op.extents]
        read = [(s, _size(o)) for o in _read_inputs(op) if (s := _strides(o))]
        read.sort(key=lambda walk: -math.prod(extents[dim] for dim in walk[0]))
        widest = max(map(_size, op.outputs))
        reductions = [dim for dim in op.dims("reduction") if extents[dim] > 1]
        strides = [own for own, _ in read]
        return LoopShape(extents, reductions, strides, read[0][1] if read else widest, widest)

    def count(self, dims: Sequence[int]) -> int:
        return math.prod(self.extents[dim] for dim in dims)

    @property
    def parallels(self) -> list[int]:
        return [
            d for d, extent in enumerate(self.extents) if d not in self.reductions and extent > 1
        ]

    @property
    def inner_to_outer(self) -> list[int]:
        """The loops as the largest input is laid out. Those that it ignores come last."""
        strides = self.strides[0] if self.strides else {}
        dims = self.reductions[::-1] + self.parallels[::-1]
        return sorted(dims, key=lambda dim: abs(strides.get(dim, math.inf)))

    @property
    def ignored(self) -> list[list[int]]:
        """For each input that a reduction loop moves, the parallel loops that reuse it."""
        streamed = [strides for strides in self.strides if strides.keys() & set(self.reductions)]
        return [[dim for dim in self.parallels if dim not in strides] for strides in streamed]

    @property
    def is_contraction(self) -> bool:
        """Whether two inputs are each reused enough to be worth a register tile."""
        reuse, ignored = sorted(map(self.count, self.ignored)), list(map(set, self.ignored))
        is_crossed = any(a and b and not a & b for a in ignored for b in ignored)
        streams_along_k = self.inner_to_outer[0] in self.reductions
        return is_crossed and (reuse[0] >= LEAST_TILE or not streams_along_k)


def assumed(extent: Size | None) -> int:
    return extent if isinstance(extent, int) else _DYNAMIC_EXTENT


def _size(operand: Operand) -> int:
    return operand.value.type.element.part.dtype.itemsize


def _read_inputs(op: Draft) -> list[Operand]:
    """Without those that only give a loop its extent."""
    b = Builder()
    args = [
        Value(f"?{n}", value.type.element) for n, (value, _) in enumerate(op.inputs + op.outputs)
    ]
    yields = op.body(b, args[: len(op.inputs)], args[len(op.inputs) :], b.loop_index)
    read = captured(Block((), tuple(b.ops), tuple(yields)))
    return [operand for operand, arg in zip(op.inputs, args) if arg in read]


def _strides(operand: Operand) -> dict[int, int]:
    value, indexing = operand
    strides = Counter[int]()
    axes = row_major_strides([max(1, assumed(extent)) for extent in value.type.shape])
    for result, stride in zip(indexing.results, axes):
        form = linear_form(result)
        steps = form.coefficients if form else dict.fromkeys(result.used_dims, 1)
        strides.update({dim: step * stride for dim, step in steps.items()})
    return {dim: stride for dim, stride in strides.items() if stride}
