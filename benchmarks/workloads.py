"""The workloads: for each program, its inputs, its exact result and its arithmetic work."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import sliding_window_view

PROGRAMS = Path(__file__).parent / "programs"
CACHE_LINE = 64


def aligned_empty(shape, dtype):
    """An array that starts on a cache line, so that no engine's time rests on malloc's luck."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


@dataclass(frozen=True)
class Input:
    """A random argument: integers fill their type's range, and floats are uniform in [low, high).

    Floats are centred on zero by default. A lost term then moves a sum by about 1/sqrt(n) of its
    size rather than 1/n, and a sum taken in order does not stall.
    """

    dtype: np.dtype
    shape: tuple[int, ...]
    low: float = -1.0
    high: float = 1.0

    @property
    def nbytes(self):
        return math.prod(self.shape) * self.dtype.itemsize

    def draw(self, rng):
        array = aligned_empty(self.shape, self.dtype)
        if self.dtype.kind == "i":
            limits = np.iinfo(self.dtype)
            array[...] = rng.integers(limits.min, limits.max, self.shape, self.dtype, endpoint=True)
        else:
            unit = rng.random(self.shape, np.float64 if self.dtype == np.float64 else np.float32)
            unit *= self.high - self.low
            np.add(unit, self.low, out=array, casting="unsafe")
        return array


@dataclass(frozen=True)
class Workload:
    """The program `programs/NAME.mlir`. `formula` computes the same from f64 or i64 arrays."""

    name: str
    inputs: tuple[Input, ...]
    formula: Callable[..., np.ndarray]
    flops: int | None = None  # None for a streaming workload, whose ceiling is the bandwidth

    @property
    def path(self):
        return PROGRAMS / f"{self.name}.mlir"

    @property
    def nbytes(self):
        return sum(argument.nbytes for argument in self.inputs)

    @property
    def is_double(self):
        return self.inputs[0].dtype == np.float64

    def draw_inputs(self):
        """The same arrays in every process."""
        rng = np.random.default_rng(0)
        return [argument.draw(rng) for argument in self.inputs]

    def exact_result(self):
        wide = [x.astype(np.int64 if x.dtype.kind == "i" else float) for x in self.draw_inputs()]
        return np.asarray(self.formula(*wide))


def _inputs_of(dtype):
    return lambda *shape, **bounds: Input(np.dtype(dtype), shape, **bounds)


f16, bf16, f32, f64, i8, i32 = map(
    _inputs_of, [np.float16, bfloat16, np.float32, np.float64, np.int8, np.int32]
)


def _attention(query, keys, values):
    weights = np.exp(keys @ query)
    return weights @ values / weights.sum()


def _min_plus(a, b):
    return np.stack([(row[:, None] + b).min(0) for row in a])


def _byte_matmul(a, b):
    # Every partial sum is far below 2**53, so f64 is exact, and much quicker than i64.
    return (a.astype(float) @ b.astype(float)).astype(np.int64)


def _conv(images, filters):
    windows = sliding_window_view(images, filters.shape[2:], axis=(2, 3))
    return np.einsum("nchwpq,fcpq->nfhw", windows, filters, optimize=True)


def _conv_weight_grad(images, grads):
    windows = sliding_window_view(images, grads.shape[1:3], axis=(1, 2))
    return np.einsum("npqchw,nhwf->pqcf", windows, grads, optimize=True)


def _flops(*extents):
    """A multiply and an add for each point of the iteration space."""
    return 2 * math.prod(extents)


_M = 1 << 20
_sum_axis_0, _sum_axis_1 = partial(np.sum, axis=0), partial(np.sum, axis=1)

# fmt: off
GROUPS = {
    "streaming": (
        Workload("sum_64k", (f32(65_536),), np.sum),
        Workload("sum_4m", (f32(4 * _M),), np.sum),
        Workload("sum_64m", (f32(64 * _M),), np.sum),
        Workload("dot_2m", (f32(2 * _M), f32(2 * _M)), np.dot),
        Workload("row_sum", (f32(64, 65_536),), _sum_axis_1),
        Workload("column_sum", (f32(_M, 3),), _sum_axis_0),
        Workload("argmax", (f32(4 * _M),), np.argmax),
        Workload("variance", (f32(4 * _M, high=3),), np.var),
        Workload("logsumexp", (f32(4 * _M, low=-16, high=-8),), lambda x: np.log(np.exp(x).sum())),
        Workload("sum_f16", (f16(4 * _M),), np.sum),
        Workload("dot_i8", (i8(4 * _M), i8(4 * _M)), np.dot),
        Workload("attention", (f32(64), f32(32_768, 64), f32(32_768, 64)), _attention),
    ),
    "streaming-extra": (
        Workload("sum_f64", (f64(2_000_003),), np.sum),
        Workload("row_sum_bf16", (bf16(1009, 4099),), _sum_axis_1),
        Workload("max_i32", (i32(4_000_037),), np.max),
        Workload("short_row_sum", (f32(200_003, 13),), _sum_axis_1),
        Workload("wide_column_sum", (f32(2003, 2011),), _sum_axis_0),
        Workload("middle_sum", (f32(61, 1021, 67),), _sum_axis_1),
        Workload("row_argmin", (f32(1021, 4093),), partial(np.argmin, axis=1)),
        Workload("row_norm", (f32(4001, 1031),), partial(np.linalg.norm, axis=1)),
    ),
    "contraction": (
        Workload("matmul", (f32(1024, 1024), f32(1024, 1024)), np.matmul, _flops(1024, 1024, 1024)),
        Workload("matvec", (f32(16, 262_144), f32(262_144)), np.matmul, _flops(16, 262_144)),
        Workload("gram", (f32(131_072, 16), f32(131_072, 16)),
                 lambda a, b: a.T @ b, _flops(16, 131_072, 16)),
        Workload("min_plus", (f32(256, 256), f32(256, 256)), _min_plus, _flops(256, 256, 256)),
    ),
    "contraction-extra": (
        Workload("matmul_f64", (f64(768, 768), f64(768, 768)), np.matmul, _flops(768, 768, 768)),
        Workload("matmul_i8", (i8(512, 1024), i8(1024, 768)), _byte_matmul, _flops(512, 1024, 768)),
        Workload("matmul_prime", (f32(509, 1021), f32(1021, 761)),
                 np.matmul, _flops(509, 1021, 761)),
        Workload("matmul_transposed", (f32(896, 640), f32(768, 896)),
                 lambda a, b: a.T @ b.T, _flops(640, 896, 768)),
        Workload("matmul_batched", (f32(48, 128, 64), f32(48, 64, 96)),
                 np.matmul, _flops(48, 128, 64, 96)),
        Workload("matmul_skinny", (f32(7, 100_003), f32(100_003, 24)),
                 np.matmul, _flops(7, 100_003, 24)),
        Workload("conv", (f32(4, 64, 58, 58), f32(64, 64, 3, 3)),
                 _conv, _flops(4, 64, 56, 56, 64, 3, 3)),
        Workload("conv_weight_grad", (f32(16, 34, 34, 32), f32(16, 32, 32, 64)),
                 _conv_weight_grad, _flops(3, 3, 32, 64, 16, 32, 32)),
    ),
}
# fmt: on

WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}
