"""CuPy: the plain spelling, then cuBLAS or a fused ReductionKernel where a user would try them.

Outside CUB's sums and extrema, CuPy gives each output to a single block. So the fused kernels
reduce `PARTS` rows, and a plain sum adds those up.
"""

from functools import partial

import cupy
from cupy import cublas

from benchmarks.gpu.engines.spellings import COMMON
from benchmarks.gpu.workloads import PARTS


def _sum_of(name, term, operand="float32", result="float32"):
    operands = f"{operand} x, {operand} y"
    return cupy.ReductionKernel(operands, f"{result} z", term, "a + b", "z = a", "0", name)


products = _sum_of("products", "x * y")
byte_products = _sum_of("byte_products", "(int)x * (int)y", "int8", "int32")
squared_distances = _sum_of("squared_distances", "(x - y) * (x - y)")
shifted_exponentials = _sum_of("shifted_exponentials", "expf(x - y)")


def rows(x):
    return x.reshape(PARTS, -1)


def gemv(transpose, matrix, vector):
    result = cupy.empty(matrix.shape[0 if transpose == "N" else 1], matrix.dtype)
    cublas.gemv(transpose, 1.0, matrix, vector, 0.0, result)
    return result


def variance(x):
    return squared_distances(rows(x), x.sum() / x.size, axis=1).sum() / x.size


def logsumexp(x):
    peak = x.max()
    return peak + cupy.log(shifted_exponentials(rows(x), peak, axis=1).sum())


def attention(query, keys, values):
    scores = gemv("N", keys, query)
    weights = cupy.exp(scores - scores.max())
    return gemv("T", values, weights) / weights.sum()


def plain_attention(query, keys, values):
    scores = keys @ query
    weights = cupy.exp(scores - scores.max())
    return weights @ values / weights.sum()


def split_matvec(a, x):
    return products(a.reshape(len(a), PARTS, -1), rows(x), axis=2).sum(1)


IMPLEMENTATIONS = COMMON | {
    "dot": [cupy.dot, cublas.dot],
    "variance": [cupy.var, variance],
    "logsumexp": [logsumexp],
    "sum_f16": [
        lambda x: x.astype(cupy.float32).sum(),
        lambda x: rows(x).sum(1, dtype=cupy.float32).sum(),
    ],
    "dot_i8": [
        lambda a, b: cupy.multiply(a, b, dtype=cupy.int32).sum(dtype=cupy.int32),
        lambda a, b: byte_products(rows(a), rows(b), axis=1).sum(dtype=cupy.int32),
    ],
    "attention": [plain_attention, attention],
    "matvec": [cupy.matmul, partial(gemv, "N"), split_matvec],
    "min_plus": [lambda a, b: (a[:, :, None] + b).min(1)],
}

to_device, to_host, copy = cupy.asarray, cupy.asnumpy, cupy.copyto


def card():
    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()


def wait(_results):
    cupy.cuda.runtime.deviceSynchronize()


def prepare(workload, inputs):
    arrays = [to_device(array) for array in inputs]
    return [partial(function, *arrays) for function in IMPLEMENTATIONS[workload.name]]
