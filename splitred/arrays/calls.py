"""What the functions on arrays share, between a built program and its results."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import cast

from splitred.builders.labelled import Labelled
from splitred.builders.labels import Labels, Shape
from splitred.dispatch import compile
from splitred.ir import Array, Block, Builder, Program, TensorType
from splitred.ir.elements import DType, Element
from splitred.limits import CACHED_CALLS
from splitred.reference.arrays import is_lazy
from splitred.runtime.cuda.libraries import viewed

# Calls that differ in spelling, or in the strides of an array that is copied, share a kernel.
cached_kernel = lru_cache(CACHED_CALLS)(compile)


def program_of(b: Builder, args: Sequence[Labelled], results: Sequence[Labelled]) -> Program:
    values, yields = (tuple(x.value for x in own) for own in (args, results))
    return Program.of(Block(values, tuple(b.ops), yields))


def argument(b: Builder, labels: Labels, shape: Shape, dtype: DType) -> Labelled:
    element = Element.of(dtype)
    return Labelled(b.value("x", TensorType(shape, element.type)), labels, element.is_unsigned)


def with_sign(result: Array, element: Element) -> Array:
    """A kernel's integers are all signed."""
    dtype = element.dtype
    return result.astype(dtype) if is_lazy(result) else cast(Array, viewed(result, dtype))
