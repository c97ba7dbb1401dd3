"""JAX, jitted."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.gpu.engines.spellings import COMMON

jax.config.update("jax_default_matmul_precision", "highest")  # its default is TF32

IMPLEMENTATIONS = COMMON | {
    "variance": [jnp.var],
    "logsumexp": [jax.nn.logsumexp],
    "sum_f16": [lambda x: x.sum(dtype=jnp.float32)],
    "dot_i8": [
        partial(jnp.matmul, preferred_element_type=jnp.int32),
        lambda a, b: (a.astype(jnp.int32) * b).sum(dtype=jnp.int32),
    ],
    "attention": [
        lambda q, k, v: jax.nn.softmax(k @ q) @ v,
        lambda q, k, v: (jax.nn.softmax((k * q).sum(1))[:, None] * v).sum(0),
    ],
    "min_plus": [lambda a, b: (a[:, :, None] + b).min(1)],
}

to_host, wait = np.asarray, jax.block_until_ready


def prepare(workload, inputs):
    # By name, since JAX would fall back to the CPU with only a warning.
    arrays = wait(jax.device_put(inputs, jax.devices("cuda")[0]))
    return [partial(jax.jit(function), *arrays) for function in IMPLEMENTATIONS[workload.name]]
