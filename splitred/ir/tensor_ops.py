"""Ops that make, view or index a tensor without computing on its elements."""

from __future__ import annotations

import math
from dataclasses import dataclass

from splitred.ir.core import Op, mixed, require, require_indices, require_tensor, require_types
from splitred.ir.types import Shape, Size, TensorType, Value, shapes_agree

Groups = tuple[tuple[int, ...], ...]


def _tensor_result(op: Op, name: str) -> TensorType:
    require(len(op.results) == 1, f"{name} has one result")
    return require_tensor(f"the result of {name}", op.results)


def _source_and_result(op: Op, name: str) -> tuple[TensorType, TensorType]:
    source, result = require_tensor(f"the source of {name}", op.operands), _tensor_result(op, name)
    require(source.element is result.element, f"{name} cannot turn {source} into {result}")
    return source, result


@dataclass(frozen=True, slots=True)
class Empty(Op):
    """`tensor.empty`, or with `alloc`, `bufferization.alloc_tensor`. Its elements are junk."""

    alloc: bool = False

    def __post_init__(self) -> None:
        result = _tensor_result(self, "tensor.empty")
        require_indices("the sizes of an empty tensor", self.operands, result.shape.count(None))

    @property
    def sizes(self) -> tuple[Size, ...]:
        return mixed(self.result.type.shape, iter(self.operands))


@dataclass(frozen=True, slots=True)
class Extent(Op):
    """`tensor.dim`. Operands are the tensor and the axis."""

    def __post_init__(self) -> None:
        require(
            require_tensor("the source of tensor.dim", self.operands).shape, "rank 0 has no axis"
        )
        require_indices("the axis of tensor.dim", self.operands[1:], 1)
        require_indices("the result of tensor.dim", self.results, 1)


@dataclass(frozen=True, slots=True)
class Cast(Op):
    """`tensor.cast`."""

    def __post_init__(self) -> None:
        source, result = _source_and_result(self, "tensor.cast")
        fits = len(self.operands) == 1 and shapes_agree(source.shape, result.shape)
        require(fits, f"tensor.cast cannot turn {source} into {result}")


@dataclass(frozen=True, slots=True)
class Extract(Op):
    """`tensor.extract`. Operands are the tensor and the indices."""

    def __post_init__(self) -> None:
        source = require_tensor("the source of tensor.extract", self.operands)
        require_indices("the indices of tensor.extract", self.operands[1:], len(source.shape))
        require_types("the result of tensor.extract", self.results, (source.element,))


@dataclass(frozen=True, slots=True)
class Insert(Op):
    """`tensor.insert`. Operands are the scalar, the tensor and the indices."""

    def __post_init__(self) -> None:
        result = _tensor_result(self, "tensor.insert")
        require_types("the operands of tensor.insert", self.operands[:2], (result.element, result))
        require_indices("the indices of tensor.insert", self.operands[2:], len(result.shape))


@dataclass(frozen=True, slots=True)
class SliceOp(Op):
    """Each `None` in the three lists stands for the next of the trailing operands."""

    offsets: Shape
    sizes: Shape
    strides: Shape

    @property
    def window(self) -> tuple[tuple[Size, ...], tuple[Size, ...], tuple[Size, ...]]:
        """Offsets, sizes and strides."""
        rest = iter(self.operands[len(self.operands) - self._dynamic_count :])
        return mixed(self.offsets, rest), mixed(self.sizes, rest), mixed(self.strides, rest)

    @property
    def _dynamic_count(self) -> int:
        return (self.offsets + self.sizes + self.strides).count(None)

    def _check(self, whole: TensorType, part: TensorType, rest: tuple[Value, ...]) -> None:
        rank = len(whole.shape)
        lengths = {len(self.offsets), len(self.sizes), len(self.strides)}
        require(lengths == {rank}, f"a slice of {whole} needs {rank} offsets, sizes and strides")
        require_indices("the dynamic offsets, sizes and strides", rest, self._dynamic_count)
        fits = kept_axes(self.sizes, part.shape) is not None and part.element is whole.element
        require(fits, f"a slice of {whole} with the sizes {self.sizes} is not a {part}")
        for axis, bounds in enumerate(zip(whole.shape, self.offsets, self.sizes, self.strides)):
            require(slice_fits(*bounds), f"the slice leaves axis {axis} of {whole}")


def slice_fits(
    extent: int | None, offset: int | None, size: int | None, stride: int | None
) -> bool:
    """False if what is known shows that the slice leaves the axis. An empty one reads nothing."""
    if min(offset or 0, size or 0) < 0:
        return False
    if extent is None or offset is None or size is None or stride is None or size == 0:
        return True
    return offset < extent and 0 <= offset + (size - 1) * stride < extent


def kept_axes(sizes: Shape, shape: Shape) -> tuple[int, ...] | None:
    """The axes of `sizes` that remain in `shape`, if it is `sizes` less some unit axes."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(shape) and shape[len(kept)] == size:
            kept.append(axis)
        elif size != 1:
            return None
    return tuple(kept) if len(kept) == len(shape) else None


@dataclass(frozen=True, slots=True)
class ExtractSlice(SliceOp):
    """`tensor.extract_slice`. The first operand is the source."""

    def __post_init__(self) -> None:
        self._check(*_source_and_result(self, "tensor.extract_slice"), self.operands[1:])


@dataclass(frozen=True, slots=True)
class InsertSlice(SliceOp):
    """`tensor.insert_slice`. The first operands are the source and the destination."""

    def __post_init__(self) -> None:
        source, result = _source_and_result(self, "tensor.insert_slice")
        require_types("the destination of tensor.insert_slice", self.operands[1:2], (result,))
        self._check(result, source, self.operands[2:])


def _check_groups(groups: Groups, collapsed: TensorType, expanded: TensorType) -> None:
    if collapsed.shape:
        axes = [axis for group in groups for axis in group]
        fits = axes == list(range(len(expanded.shape))) and len(groups) == len(collapsed.shape)
        fits = fits and all(groups) and collapsed.shape == collapse(expanded.shape, groups)
    else:
        fits = not groups and all(extent == 1 for extent in expanded.shape)
    require(fits, f"the groups {list(map(list, groups))} do not relate {collapsed} to {expanded}")


def collapse(shape: Shape, groups: Groups) -> Shape:
    parts = [[shape[axis] for axis in group] for group in groups]
    return tuple(None if None in part else math.prod(n or 0 for n in part) for part in parts)


@dataclass(frozen=True, slots=True)
class ExpandShape(Op):
    """`tensor.expand_shape`. Operands are the source and the result's dynamic extents."""

    groups: Groups

    def __post_init__(self) -> None:
        source, result = _source_and_result(self, "tensor.expand_shape")
        _check_groups(self.groups, source, result)
        require_indices("the output_shape", self.operands[1:], result.shape.count(None))

    @property
    def sizes(self) -> tuple[Size, ...]:
        return mixed(self.result.type.shape, iter(self.operands[1:]))


@dataclass(frozen=True, slots=True)
class CollapseShape(Op):
    """`tensor.collapse_shape`."""

    groups: Groups

    def __post_init__(self) -> None:
        source, result = _source_and_result(self, "tensor.collapse_shape")
        require(len(self.operands) == 1, "tensor.collapse_shape has one operand")
        _check_groups(self.groups, result, source)


VIEWS = Cast, CollapseShape, ExpandShape, ExtractSlice  # each only renumbers its first operand
