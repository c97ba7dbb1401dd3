"""PyTorch in eager mode."""

from functools import partial

import torch

from benchmarks.gpu.engines.spellings import COMMON

torch.set_grad_enabled(False)
torch.set_float32_matmul_precision("highest")

IMPLEMENTATIONS = COMMON | {
    "variance": [lambda x: x.var(correction=0)],
    "logsumexp": [lambda x: x.logsumexp(0)],
    "sum_f16": [lambda x: x.sum(dtype=torch.float32)],
    # CUDA has no dot of integers. A product of two bytes fits in 16 bits.
    "dot_i8": [
        lambda a, b: (a.int() * b).sum(dtype=torch.int32),
        lambda a, b: (a.short() * b).sum(dtype=torch.int32),
    ],
    # Not scaled_dot_product_attention: in f32 it gives each query's keys to a single block.
    "attention": [
        lambda q, k, v: (k @ q).softmax(0) @ v,
        lambda q, k, v: _weighted_mean(k @ q, v),
    ],
    "min_plus": [lambda a, b: (a[:, :, None] + b).amin(1)],
}


def _weighted_mean(scores, values):
    # Eager softmax gives a row to a single block too, where these reductions use the whole GPU.
    weights = (scores - scores.amax()).exp()
    return weights @ values / weights.sum()


def card():
    return torch.cuda.get_device_name()


def to_device(array):
    return torch.from_numpy(array).cuda()


def to_host(result):
    return result.cpu().numpy()


def copy(target, source):
    target.copy_(source)


def wait(_results):
    torch.cuda.synchronize()


def prepare(workload, inputs):
    tensors = [to_device(array) for array in inputs]
    return [partial(function, *tensors) for function in IMPLEMENTATIONS[workload.name]]
