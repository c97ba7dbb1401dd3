"""Numba: loops with `parallel` and `fastmath`, and BLAS for plain float matmuls.

Like most Numba code, these loops take NaN to be absent. The programs that splitred runs do not.
"""

from functools import partial

import numba
import numpy as np
from llvmlite import ir
from ml_dtypes import bfloat16
from numba import float32, int32, prange, uint16
from numba.extending import intrinsic

from benchmarks.machine import usable_cores

serial = numba.njit(fastmath=True, cache=True)
parallel = numba.njit(fastmath=True, cache=True, parallel=True)

ARGMAX_BLOCK = 256


@intrinsic
def f16_from_bits(_typing_context, _bits):
    """Numba has no 16-bit floats on the CPU, so they arrive as uint16."""

    def emit(_context, builder, _signature, arguments):
        return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), ir.FloatType())

    return float32(uint16), emit


@intrinsic
def larger(_typing_context, _a, _b):
    """A loop over Numba's own `max` of floats is not vectorised, even with fastmath."""

    def emit(_context, builder, _signature, arguments):
        f32 = ir.FloatType()
        maxnum = builder.module.declare_intrinsic(
            "llvm.maxnum", [f32], ir.FunctionType(f32, [f32] * 2)
        )
        return builder.call(maxnum, arguments, fastmath=["fast"])

    return float32(float32, float32), emit


@serial
def bf16_from_bits(bits):
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@serial
def serial_total(x):
    result = x.dtype.type(0)
    for i in range(len(x)):
        result += x[i]
    return result


@parallel
def total(x):
    return x.sum()


@parallel
def total_f16(bits):
    result = float32(0)
    for i in prange(len(bits)):
        result += f16_from_bits(bits[i])
    return result


@serial
def serial_dot(a, b):
    result = float32(0)
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@parallel
def dot(a, b):
    result = float32(0)
    for i in prange(len(a)):
        result += a[i] * b[i]
    return result


@numba.njit(cache=True, locals={"result": int32})  # or the sum is widened to 64 bits
def serial_dot_i8(a, b):
    result = 0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@serial
def part(x, task, tasks):
    return x[len(x) * task // tasks : len(x) * (task + 1) // tasks]


@parallel
def dot_i8(a, b, tasks):
    result = 0
    for task in prange(tasks):
        result += serial_dot_i8(part(a, task, tasks), part(b, task, tasks))
    return result


@parallel
def maximum(x):
    result = x[0]
    for i in prange(len(x)):
        result = max(result, x[i])
    return result


@parallel
def row_sum(x):
    result = np.empty(len(x), float32)
    for i in prange(len(x)):
        result[i] = serial_total(x[i])
    return result


@parallel
def row_sum_bf16(bits):
    result = np.empty(len(bits), float32)
    for i in prange(len(bits)):
        row = float32(0)
        for k in range(bits.shape[1]):
            row += bf16_from_bits(bits[i, k])
        result[i] = row
    return result


@parallel
def row_norm(x):
    result = np.empty(len(x), float32)
    for i in prange(len(x)):
        result[i] = np.sqrt(serial_dot(x[i], x[i]))
    return result


@serial
def serial_column_sum(x):
    result = np.zeros(x.shape[1], float32)
    for k in range(len(x)):
        for j in range(x.shape[1]):
            result[j] += x[k, j]
    return result


@parallel
def column_sum(x, tasks):
    partials = np.empty((tasks, x.shape[1]), float32)
    for task in prange(tasks):
        partials[task] = serial_column_sum(part(x, task, tasks))
    return serial_column_sum(partials)


@serial
def narrow_column_sum(x, tasks):
    # 64 rows side by side make one that is wide enough for vectors.
    wide = column_sum(x.reshape(-1, 64 * x.shape[1]), tasks)
    return serial_column_sum(wide.reshape(64, -1))


@parallel
def middle_sum(x):
    result = np.empty((len(x), x.shape[2]), float32)
    for i in prange(len(x)):
        result[i] = serial_column_sum(x[i])
    return result


@serial
def serial_argmax(x, sign):
    # A loop that carries a place is not vectorised, so find the best block, then look inside it.
    best, place = sign * x[0], 0
    for start in range(0, len(x), ARGMAX_BLOCK):
        block, peak = x[start : start + ARGMAX_BLOCK], best
        for i in range(len(block)):
            peak = larger(peak, sign * block[i])
        if peak > best:
            best, place = peak, start
    while sign * x[place] != best:
        place += 1
    return place


@parallel
def argmax(x, tasks):
    places = np.empty(tasks, np.int64)
    for task in prange(tasks):
        places[task] = len(x) * task // tasks + serial_argmax(part(x, task, tasks), float32(1))
    return places[serial_argmax(x[places], float32(1))]


@parallel
def row_argmin(x):
    result = np.empty(len(x), int32)
    for i in prange(len(x)):
        result[i] = serial_argmax(x[i], float32(-1))
    return result


@parallel
def variance(x):
    mean = float32(x.sum() / len(x))
    squares = float32(0)
    for i in prange(len(x)):
        squares += (x[i] - mean) * (x[i] - mean)
    return squares / len(x)


@parallel
def logsumexp(x, tasks):
    peak, result = x[argmax(x, tasks)], float32(0)
    for i in prange(len(x)):
        result += np.exp(x[i] - peak)
    return peak + np.log(result)


@serial
def weighted_rows(weights, rows):
    result = np.zeros(rows.shape[1], float32)
    for k in range(len(rows)):
        weight = weights[k]
        for j in range(rows.shape[1]):
            result[j] += weight * rows[k, j]
    return result


@parallel
def attention(query, keys, values, tasks):
    scores = np.empty(len(keys), float32)
    for k in prange(len(keys)):
        scores[k] = serial_dot(keys[k], query)
    weights = np.exp(scores - scores[serial_argmax(scores, float32(1))])
    partials = np.empty((tasks, values.shape[1]), float32)
    for task in prange(tasks):
        partials[task] = weighted_rows(part(weights, task, tasks), part(values, task, tasks))
    return serial_column_sum(partials) / weights.sum()


@parallel
def matvec(a, x):
    result = np.empty(len(a), float32)
    for i in prange(len(a)):
        result[i] = serial_dot(a[i], x)
    return result


@serial
def matmul(a, b):
    return a @ b


@parallel
def gram(a, b, tasks):
    partials = np.empty((tasks, a.shape[1], b.shape[1]), float32)
    for task in prange(tasks):
        partials[task] = part(a, task, tasks).T @ part(b, task, tasks)
    return partials.sum(0)


@parallel
def matmul_batched(a, b):
    result = np.empty((len(a), a.shape[1], b.shape[2]), float32)
    for i in prange(len(a)):
        np.dot(a[i], b[i], result[i])
    return result


@parallel
def matmul_i8(a, b):
    columns = np.ascontiguousarray(b.T)
    result = np.empty((len(a), len(columns)), int32)
    for i in prange(len(a)):
        for j in range(len(columns)):
            result[i, j] = serial_dot_i8(a[i], columns[j])
    return result


@parallel
def min_plus(a, b):
    result = np.empty((len(a), b.shape[1]), float32)
    for i in prange(len(a)):
        row = a[i, 0] + b[0]
        for k in range(1, len(b)):
            step = a[i, k]
            for j in range(len(row)):
                row[j] = min(row[j], step + b[k, j])
        result[i] = row
    return result


@serial
def conv(images, filters):
    # Serial around BLAS, here and below: two spinning thread pools would fight for the cores.
    count, channels, height, width = images.shape
    _, _, rows, columns = filters.shape
    h, w = height - rows + 1, width - columns + 1
    result = np.empty((count, len(filters), h * w), float32)
    patches = np.empty((channels, rows, columns, h, w), float32)
    for n in range(count):
        for c in range(channels):
            for p, q, y in np.ndindex(rows, columns, h):
                source, target = images[n, c, y + p, q:], patches[c, p, q, y]
                for x in range(w):
                    target[x] = source[x]
        np.dot(filters.reshape(len(filters), -1), patches.reshape(-1, h * w), result[n])
    return result.reshape(count, len(filters), h, w)


@serial
def conv_weight_grad(images, grads):
    count, height, width, channels = images.shape
    _, h, w, features = grads.shape
    rows, columns = height - h + 1, width - w + 1
    lines = images.reshape(count, height, width * channels)
    patches = np.empty((count, h, w, rows, columns * channels), float32)
    for n in range(count):
        for y, x, p in np.ndindex(h, w, rows):
            source, target = lines[n, y + p, x * channels :], patches[n, y, x, p]
            for i in range(len(target)):
                target[i] = source[i]
    result = patches.reshape(count * h * w, -1).T @ grads.reshape(-1, features)
    return result.reshape(rows, columns, channels, features)


def with_tasks(function):
    # Passed in, since Numba cannot cache a function that asks for the thread count.
    tasks = usable_cores()
    return lambda *arrays: function(*arrays, tasks)


IMPLEMENTATIONS = {
    "sum_64k": [total, serial_total],
    "sum_4m": [total],
    "sum_64m": [total],
    "dot_2m": [dot],
    "row_sum": [row_sum],
    "column_sum": [with_tasks(narrow_column_sum)],
    "argmax": [with_tasks(argmax)],
    "variance": [variance],
    "logsumexp": [with_tasks(logsumexp)],
    "sum_f16": [total_f16],
    "dot_i8": [with_tasks(dot_i8)],
    "attention": [with_tasks(attention)],
    "sum_f64": [total],
    "row_sum_bf16": [row_sum_bf16],
    "max_i32": [maximum],
    "short_row_sum": [row_sum],
    "wide_column_sum": [with_tasks(column_sum)],
    "middle_sum": [middle_sum],
    "row_argmin": [row_argmin],
    "row_norm": [row_norm],
    "matmul": [matmul],
    "matvec": [matvec, matmul],
    "gram": [lambda a, b: matmul(a.T, b), with_tasks(gram)],
    "min_plus": [min_plus],
    "matmul_f64": [matmul],
    "matmul_i8": [matmul_i8],
    "matmul_prime": [matmul],
    "matmul_transposed": [lambda a, b: matmul(a.T, b.T)],
    "matmul_batched": [matmul_batched],
    "matmul_skinny": [matmul],
    "conv": [conv],
    "conv_weight_grad": [conv_weight_grad],
}


def prepare(workload, inputs):
    arrays = [x.view(np.uint16) if x.dtype in (np.float16, bfloat16) else x for x in inputs]
    return [partial(function, *arrays) for function in IMPLEMENTATIONS[workload.name]]
