"""JAX: jitted for the CPU, with the inputs already on the device."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
# Every call is waited for, so handing it to another thread would only add latency.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def conv(images, filters):
    return lax.conv(images, filters, (1, 1), "VALID")


def conv_weight_grad(images, grads):
    # The batch takes the role of the channels, as in JAX's own derivative of a convolution.
    layouts = ("CHWN", "IHWO", "HWNC")
    return lax.conv_general_dilated(images, grads, (1, 1), "VALID", dimension_numbers=layouts)


ROW_SUM = [lambda x: x.sum(1), lambda x: x @ jnp.ones(x.shape[1], x.dtype)]
COLUMN_SUM = [lambda x: x.sum(0), lambda x: jnp.ones(len(x), x.dtype) @ x]
BYTE_PRODUCT = partial(jnp.matmul, preferred_element_type=jnp.int32)

IMPLEMENTATIONS = {
    "sum_64k": [jnp.sum],
    "sum_4m": [jnp.sum],
    "sum_64m": [jnp.sum],
    "dot_2m": [jnp.dot, lambda a, b: (a * b).sum()],
    "row_sum": ROW_SUM,
    "column_sum": COLUMN_SUM,
    "argmax": [lambda x: lax.argmax(x, 0, jnp.int32)],
    "variance": [jnp.var],
    "logsumexp": [jax.nn.logsumexp],
    "sum_f16": [lambda x: x.sum(dtype=jnp.float32)],
    "dot_i8": [BYTE_PRODUCT, lambda a, b: (a.astype(jnp.int32) * b).sum(dtype=jnp.int32)],
    "attention": [lambda q, k, v: jax.nn.softmax(k @ q) @ v],
    "sum_f64": [jnp.sum],
    "row_sum_bf16": [lambda x: x.sum(1, dtype=jnp.float32)],
    "max_i32": [jnp.max],
    "short_row_sum": ROW_SUM,
    "wide_column_sum": COLUMN_SUM,
    "middle_sum": [lambda x: x.sum(1)],
    "row_argmin": [lambda x: lax.argmin(x, 1, jnp.int32)],
    "row_norm": [lambda x: jnp.linalg.norm(x, axis=1)],
    "matmul": [jnp.matmul],
    "matvec": [jnp.matmul, lambda a, x: (a * x).sum(1)],
    "gram": [lambda a, b: a.T @ b],
    "min_plus": [lambda a, b: (a[:, :, None] + b).min(1)],
    "matmul_f64": [jnp.matmul],
    "matmul_i8": [BYTE_PRODUCT],
    "matmul_prime": [jnp.matmul],
    "matmul_transposed": [lambda a, b: a.T @ b.T],
    "matmul_batched": [jnp.matmul],
    "matmul_skinny": [jnp.matmul],
    "conv": [conv],
    "conv_weight_grad": [conv_weight_grad],
}


def _call_and_wait(function, *arrays):
    return function(*arrays).block_until_ready()


def prepare(workload, inputs):
    arrays = jax.block_until_ready(jax.device_put(inputs))
    return [partial(_call_and_wait, jax.jit(f), *arrays) for f in IMPLEMENTATIONS[workload.name]]
