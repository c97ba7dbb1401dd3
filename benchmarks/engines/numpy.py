"""NumPy: the plain spelling, then einsum or BLAS where a practised user would try them."""

from functools import cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


@cache
def ones(length):
    return np.ones(length, np.float32)


def variance(x):
    centred = x - x.mean()
    return centred @ centred / x.size


def logsumexp(x):
    peak = x.max()
    shifted = x - peak
    return peak + np.log(np.exp(shifted, out=shifted).sum())


def attention(query, keys, values):
    scores = keys @ query
    weights = np.exp(scores - scores.max())
    return weights @ values / weights.sum()


def min_plus(a, b):
    # A row at a time, which keeps the intermediate in cache.
    return np.stack([(row[:, None] + b).min(0) for row in a])


def byte_matmul(a, b):
    # Integers have no BLAS. f32 is exact here: K * 128 * 128 is at most 2**24.
    return (a.astype(np.float32) @ b.astype(np.float32)).astype(np.int32)


def conv(images, filters):
    windows = sliding_window_view(images, filters.shape[2:], axis=(2, 3))
    n, _, h, w, _, _ = windows.shape
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(n, -1, h * w)
    return (filters.reshape(len(filters), -1) @ columns).reshape(n, -1, h, w)


def conv_weight_grad(images, grads):
    windows = sliding_window_view(images, grads.shape[1:3], axis=(1, 2))
    _, p, q, c, _, _ = windows.shape
    rows = windows.transpose(0, 4, 5, 1, 2, 3).reshape(-1, p * q * c)
    return (rows.T @ grads.reshape(len(rows), -1)).reshape(p, q, c, -1)


SUM = [np.sum, partial(np.einsum, "i->")]
ROW_SUM = [lambda x: x.sum(1), partial(np.einsum, "ik->i"), lambda x: x @ ones(x.shape[1])]
COLUMN_SUM = [lambda x: x.sum(0), partial(np.einsum, "ki->i"), lambda x: ones(len(x)) @ x]

IMPLEMENTATIONS = {
    "sum_64k": SUM,
    "sum_4m": SUM,
    "sum_64m": SUM,
    "dot_2m": [np.dot],
    "row_sum": ROW_SUM,
    "column_sum": COLUMN_SUM,
    "argmax": [np.argmax],
    "variance": [np.var, variance],
    "logsumexp": [logsumexp],
    "sum_f16": [lambda x: x.sum(dtype=np.float32)],
    "dot_i8": [partial(np.einsum, "i,i->", dtype=np.int32)],
    "attention": [attention],
    "sum_f64": SUM,
    "row_sum_bf16": [lambda x: x.sum(1, dtype=np.float32)],
    "max_i32": [np.max],
    "short_row_sum": ROW_SUM,
    "wide_column_sum": COLUMN_SUM,
    "middle_sum": [lambda x: x.sum(1), lambda x: ones(x.shape[1]) @ x],
    "row_argmin": [lambda x: x.argmin(1)],
    "row_norm": [lambda x: np.sqrt(np.vecdot(x, x))],
    "matmul": [np.matmul],
    "matvec": [np.matmul],
    "gram": [lambda a, b: a.T @ b],
    "min_plus": [min_plus],
    "matmul_f64": [np.matmul],
    "matmul_i8": [byte_matmul],
    "matmul_prime": [np.matmul],
    "matmul_transposed": [lambda a, b: a.T @ b.T],
    "matmul_batched": [np.matmul],
    "matmul_skinny": [np.matmul],
    "conv": [conv],
    "conv_weight_grad": [conv_weight_grad],
}


def prepare(workload, inputs):
    return [partial(function, *inputs) for function in IMPLEMENTATIONS[workload.name]]
