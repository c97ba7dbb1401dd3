"""Between the indices of a row-major array and its flat offsets."""

from __future__ import annotations

from collections.abc import Sequence

from splitred.affine.expr import Dim, Expr, as_expr


def loop_dims(count: int) -> list[Expr]:
    """`[d0, d1, ...]`."""
    return [Dim(dim) for dim in range(count)]


def row_major_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    return strides


def flat_index(indices: Sequence[Expr], shape: Sequence[int]) -> Expr:
    return as_expr(sum(index * stride for index, stride in zip(indices, row_major_strides(shape))))


def unflatten(flat: Expr, shape: Sequence[int]) -> list[Expr]:
    return [flat // stride % extent for stride, extent in zip(row_major_strides(shape), shape)]
