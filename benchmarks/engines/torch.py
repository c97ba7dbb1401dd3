"""PyTorch in eager mode. The first spelling of each row is the plain one."""

from functools import cache, partial

import numpy as np
import torch
from ml_dtypes import bfloat16

torch.set_grad_enabled(False)


@cache
def ones(length):
    return torch.ones(length)


def variance(x):
    centred = x - x.mean()
    return centred @ centred / len(x)


def min_plus(a, b):
    return (a[:, :, None] + b).amin(1)


def min_plus_in_blocks(a, b):
    return torch.cat([min_plus(rows, b) for rows in a.split(8)])


def fused_attention(query, keys, values):
    one_head = (x.view(1, 1, -1, len(query)) for x in (query, keys, values))
    return torch.nn.functional.scaled_dot_product_attention(*one_head, scale=1.0).view(-1)


def conv_weight_grad(images, grads):
    images, grads = images.permute(0, 3, 1, 2), grads.permute(0, 3, 1, 2)  # channels-last views
    window = [size - steps + 1 for size, steps in zip(images.shape[2:], grads.shape[2:])]
    filters = torch.nn.grad.conv2d_weight(images, (grads.shape[1], images.shape[1], *window), grads)
    return filters.permute(2, 3, 1, 0).contiguous()


ROW_SUM = [lambda x: x.sum(1), lambda x: x @ ones(x.shape[1])]
COLUMN_SUM = [lambda x: x.sum(0), lambda x: ones(len(x)) @ x]

IMPLEMENTATIONS = {
    "sum_64k": [torch.sum],
    "sum_4m": [torch.sum],
    "sum_64m": [torch.sum],
    "dot_2m": [torch.dot],
    "row_sum": ROW_SUM,
    "column_sum": COLUMN_SUM,
    "argmax": [torch.argmax],
    "variance": [lambda x: x.var(correction=0), variance],
    "logsumexp": [lambda x: x.logsumexp(0)],
    "sum_f16": [lambda x: x.sum(dtype=torch.float32)],
    "dot_i8": [
        lambda a, b: (a.int() * b.int()).sum(dtype=torch.int32),
        lambda a, b: a.int() @ b.int(),
    ],
    "attention": [lambda q, k, v: (k @ q).softmax(0) @ v, fused_attention],
    "sum_f64": [torch.sum],
    "row_sum_bf16": [lambda x: x.sum(1, dtype=torch.float32)],
    "max_i32": [torch.amax],
    "short_row_sum": ROW_SUM,
    "wide_column_sum": COLUMN_SUM,
    "middle_sum": [lambda x: x.sum(1), lambda x: ones(x.shape[1]) @ x],
    "row_argmin": [lambda x: x.argmin(1), lambda x: x.min(1).indices],
    "row_norm": [lambda x: torch.linalg.vector_norm(x, dim=1)],
    "matmul": [torch.matmul],
    "matvec": [torch.matmul],
    "gram": [lambda a, b: a.T @ b],
    "min_plus": [min_plus, min_plus_in_blocks],
    "matmul_f64": [torch.matmul],
    "matmul_i8": [torch._int_mm],  # what PyTorch's own quantisation calls
    "matmul_prime": [torch.matmul],
    "matmul_transposed": [lambda a, b: a.T @ b.T],
    "matmul_batched": [torch.bmm],
    "matmul_skinny": [torch.matmul],
    "conv": [torch.nn.functional.conv2d],
    "conv_weight_grad": [conv_weight_grad],
}


def as_tensor(array):
    if array.dtype == bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def prepare(workload, inputs):
    tensors = [as_tensor(array) for array in inputs]
    return [partial(function, *tensors) for function in IMPLEMENTATIONS[workload.name]]
