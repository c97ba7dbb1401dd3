"""The ops that make, view or update a tensor, and the memory that a run may use."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from splitred import limits
from splitred.errors import Trap, Unsupported
from splitred.ir import (
    Array,
    Cast,
    CollapseShape,
    Empty,
    ExpandShape,
    ExtractSlice,
    Insert,
    InsertSlice,
    Op,
    ScalarType,
    Size,
    Value,
)
from splitred.ir.arithmetic import from_bits, wrap
from splitred.ir.tensor_ops import SliceOp, collapse, slice_fits
from splitred.ir.types import shapes_agree
from splitred.reference.scalars import Environment, check_indices

DEFAULT_JUNK = 0x5A


class Memory:
    """Hands out arrays, and refuses before those alive would pass the limit."""

    def __init__(self, junk: int = DEFAULT_JUNK, limit: float | None = None) -> None:
        self._limit = limit or limits.MAX_RUN_BYTES
        self._junk = junk
        self._alive = 0

    def require(self, shape: Sequence[int], itemsize: int) -> None:
        needed = self._alive + math.prod(max(1, extent) for extent in shape) * itemsize
        if needed > self._limit:
            raise Unsupported(
                f"a tensor of shape {tuple(shape)} would take this run to {needed / 2**30:.3g} GiB,"
                f" above the limit of {self._limit / 2**30:g} GiB"
            )

    def copy(self, array: Array) -> Array:
        self.require(array.shape, array.itemsize)
        copy = np.array(array, order="C")
        self._account(copy.nbytes)
        weakref.finalize(copy, self._account, -copy.nbytes)
        return copy

    def _account(self, change: int) -> None:
        self._alive += change

    def junk(self, shape: tuple[int, ...], element: ScalarType) -> Array:
        """Every byte is the junk byte. It takes no memory."""
        if min(shape, default=0) < 0:
            raise Trap(f"a tensor cannot have the shape {shape}")
        self.require(shape, element.dtype.itemsize)
        raw = np.full(element.dtype.itemsize, self._junk, np.uint8)
        value = raw < 0x80 if element.bits == 1 else raw.view(element.dtype)
        value = from_bits(raw, element) if element.saturates else value
        return np.broadcast_to((wrap(value, element) if element.is_integer else value)[0], shape)

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        self.require(shape, array.itemsize)  # it may have to copy
        return array.reshape(shape)


def _integers(sizes: Sequence[Size], env: Environment) -> tuple[int, ...]:
    return tuple(int(env[size.name]) if isinstance(size, Value) else size for size in sizes)


def slice_window(
    op: SliceOp, shape: tuple[int, ...], env: Environment
) -> tuple[Any, tuple[int, ...]]:
    """The NumPy index of a slice, and its sizes."""
    offsets, sizes, strides = (_integers(part, env) for part in op.window)
    index: list[slice | Array] = []
    for axis, (extent, offset, size, stride) in enumerate(zip(shape, offsets, sizes, strides)):
        if not slice_fits(extent, offset, size, stride) or (stride == 0 and size > 1):
            raise Trap(
                f"a slice of {size} from {offset} with stride {stride}"
                f" does not fit axis {axis}, whose extent is {extent}"
            )
        stop = offset + size * (stride or 1)
        index.append(slice(offset, stop if stop >= 0 else None, stride or 1))
    return (*index, ...), sizes


def _part_shape(op: SliceOp, part: Value, sizes: tuple[int, ...]) -> tuple[int, ...]:
    dynamic = iter(size for size, static in zip(sizes, op.sizes) if static is None)
    return tuple(next(dynamic) if extent is None else extent for extent in part.type.shape)


def _empty(op: Empty, env: Environment, memory: Memory) -> Array:
    return memory.junk(_integers(op.sizes, env), op.result.type.element)


def _cast(op: Cast, env: Environment, _: Memory) -> Array:
    source = env[op.operands[0].name]
    if not shapes_agree(op.result.type.shape, source.shape):
        raise Trap(f"a tensor of shape {source.shape} is not a {op.result.type}")
    return source


def _insert(op: Insert, env: Environment, memory: Memory) -> Array:
    scalar, whole, *indices = (env[value.name] for value in op.operands)
    check_indices("tensor.insert", indices, whole.shape)
    result = memory.copy(whole)
    result[tuple(indices)] = scalar
    return result


def _extract_slice(op: ExtractSlice, env: Environment, _: Memory) -> Array:
    source = env[op.operands[0].name]
    index, sizes = slice_window(op, source.shape, env)
    part: Array = source[index].reshape(_part_shape(op, op.result, sizes))
    return part


def _insert_slice(op: InsertSlice, env: Environment, memory: Memory) -> Array:
    part, whole = (env[value.name] for value in op.operands[:2])
    index, sizes = slice_window(op, whole.shape, env)
    if part.shape != _part_shape(op, op.operands[0], sizes):
        raise Trap(f"a tensor of shape {part.shape} does not fill a slice of sizes {sizes}")
    result = memory.copy(whole)
    result[index] = part.reshape(sizes)
    return result


def _expand(op: ExpandShape, env: Environment, memory: Memory) -> Array:
    source, sizes = env[op.operands[0].name], _integers(op.sizes, env)
    if min(sizes, default=0) < 0 or collapse(sizes, op.groups) != source.shape:
        raise Trap(f"a tensor of shape {source.shape} cannot be expanded to {sizes}")
    return memory.reshape(source, sizes)


def _collapse(op: CollapseShape, env: Environment, memory: Memory) -> Array:
    source = env[op.operands[0].name]
    return memory.reshape(source, tuple(n or 0 for n in collapse(source.shape, op.groups)))


TENSOR_HANDLERS: dict[type[Op], Callable[[Any, Environment, Memory], Array]] = {
    Empty: _empty,
    Cast: _cast,
    Insert: _insert,
    ExtractSlice: _extract_slice,
    InsertSlice: _insert_slice,
    ExpandShape: _expand,
    CollapseShape: _collapse,
}
