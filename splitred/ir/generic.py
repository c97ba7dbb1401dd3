"""The one op that has loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from splitred.affine import AffineMap, Dim, linear_form, value_range
from splitred.errors import InvalidProgram
from splitred.ir.core import Block, Op, require, require_types, types_of
from splitred.ir.scalar_ops import LoopIndex
from splitred.ir.types import Shape, TensorType, Value
from splitred.limits import MAX_LOOPS

IteratorType = Literal["parallel", "reduction"]
PARALLEL: IteratorType = "parallel"


@dataclass(frozen=True, slots=True)
class GenericOp(Op):
    """`linalg.generic`, or a named op expanded to it. Operands are the inputs, then the inits."""

    indexing_maps: tuple[AffineMap, ...]
    iterator_types: tuple[IteratorType, ...]
    num_inputs: int
    name: str = "linalg.generic"
    attributes: tuple[tuple[str, str], ...] = ()  # the user's own, as text, for matching

    def __post_init__(self) -> None:
        require(len(self.regions) == 1, "a Linalg op has one region")
        require(0 <= self.num_inputs < len(self.operands), "a Linalg op needs an `outs` operand")
        require(
            {"parallel", "reduction"}.issuperset(self.iterator_types),
            'each iterator type is "parallel" or "reduction"',
        )
        loops = len(self.extents)
        elements = [operand.type.element for operand in self.operands]
        require_types("the body's arguments", self.body.args, elements)
        require_types("the yielded values", self.body.yields, elements[self.num_inputs :])
        for init in self.inits:
            require(isinstance(init.type, TensorType), "an `outs` operand should be a tensor")
        tensors = [init for init in self.inits if not is_memref(init)]
        require_types("the results", self.results, types_of(tensors))
        for dim in indexed_loops(self.body):
            require(dim < loops, f"linalg.index {dim} is in an op with {loops} loop(s)")

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.operands[: self.num_inputs]

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.operands[self.num_inputs :]

    @property
    def input_maps(self) -> tuple[AffineMap, ...]:
        return self.indexing_maps[: self.num_inputs]

    @property
    def output_maps(self) -> tuple[AffineMap, ...]:
        return self.indexing_maps[self.num_inputs :]

    @property
    def accumulators(self) -> tuple[Value, ...]:
        """The body's arguments that hold the outputs' current values."""
        return self.body.args[self.num_inputs :]

    @property
    def extents(self) -> Shape:
        """The trip count of each loop; `None` where only the run-time shapes tell."""
        shapes = tuple([operand.type.shape for operand in self.operands])
        return loop_extents(self.indexing_maps, shapes, len(self.iterator_types))

    @property
    def reduction_dims(self) -> tuple[int, ...]:
        """The positions of the reduction loops."""
        return tuple(d for d, kind in enumerate(self.iterator_types) if kind == "reduction")

    @property
    def parallel_dims(self) -> tuple[int, ...]:
        return tuple(d for d, kind in enumerate(self.iterator_types) if kind == "parallel")

    @property
    def independent_dims(self) -> tuple[int, ...]:
        """The loops whose iterations write different elements, whatever their iterator type.

        Each has, in every output, an axis that it alone moves along. Only these loops may run
        out of lexicographic order.
        """
        own = [_loops_with_own_axis(output) for output in self.output_maps]
        return tuple(sorted(frozenset.intersection(*own)))


def is_memref(value: Value) -> bool:
    return isinstance(value.type, TensorType) and (value.type.foreign or "").startswith("memref")


def loop_key(dim: int) -> str:
    """Where an environment holds a loop's index; no SSA name looks like this."""
    return f"#{dim}"


def indexed_loops(body: Block) -> Iterator[int]:
    """The loop of each `linalg.index` in a body."""
    for op in body.ops:
        if isinstance(op, LoopIndex):
            yield op.dim
        elif op.regions and not isinstance(op, GenericOp):
            for region in op.regions:
                yield from indexed_loops(region)


@lru_cache(maxsize=4096)
def _loops_with_own_axis(output: AffineMap) -> frozenset[int]:
    forms = filter(None, map(linear_form, output.results))
    return frozenset(d for form in forms if len(form.coefficients) == 1 for d in form.coefficients)


@lru_cache(maxsize=4096)
def loop_extents(maps: tuple[AffineMap, ...], shapes: tuple[Shape, ...], loops: int) -> Shape:
    """Read each loop's extent off the operands, and check that the others agree with it."""
    require(loops <= MAX_LOOPS, f"{loops} loops in one op are above the limit of {MAX_LOOPS}")
    require(len(maps) == len(shapes), f"{len(shapes)} operands have {len(maps)} indexing maps")
    extents: dict[int, int | None] = {}
    for n, (indexing, shape) in enumerate(zip(maps, shapes)):
        if (indexing.num_dims, indexing.num_symbols, len(indexing.results)) != (
            loops,
            0,
            len(shape),
        ):
            raise InvalidProgram(
                f"the map of operand {n}, {indexing}, should have {loops} dimension(s),"
                f" no symbol and {len(shape)} result(s)"
            )
        for result, extent in zip(indexing.results, shape):
            if not isinstance(result, Dim):
                continue
            known = extents.get(result.position)
            if None not in (known, extent) and known != extent:
                raise InvalidProgram(
                    f"loop {result} has extent {known}, but operand {n} gives it {extent}"
                )
            extents[result.position] = extent if known is None else known
    for dim in range(loops):
        require(
            dim in extents, f"no operand has an axis indexed by d{dim} alone, to give its extent"
        )
    found = tuple(extents[dim] for dim in range(loops))
    if all(found):
        _check_bounds(maps, shapes, [(0, (extent or 0) - 1) for extent in found])
    return found


def _check_bounds(
    maps: Sequence[AffineMap], shapes: Sequence[Shape], ranges: Sequence[tuple[int, int]]
) -> None:
    """Only a linear index has exact bounds; the others are checked as they are executed."""
    for n, (indexing, shape) in enumerate(zip(maps, shapes)):
        for axis, (result, extent) in enumerate(zip(indexing.results, shape)):
            if extent is None or isinstance(result, Dim) or linear_form(result) is None:
                continue
            low, high = value_range(result, ranges)
            if low < 0 or high >= extent:
                raise InvalidProgram(
                    f"the index {result} runs from {low} to {high},"
                    f" outside axis {axis} of operand {n}, whose extent is {extent}"
                )
