"""The ways to a result that read the same in PyTorch, CuPy and JAX.

A few outputs may leave most of a GPU idle, so beside the plain spelling is one split by hand.
"""

from benchmarks.gpu.workloads import PARTS


def split_row_sum(x):
    return x.reshape(len(x), PARTS, -1).sum(2).sum(1)


def split_column_sum(x):
    return x.reshape(PARTS, -1).sum(0).reshape(-1, x.shape[1]).sum(0)


def split_gram(a, b):
    a, b = (x.reshape(PARTS, -1, x.shape[1]) for x in (a, b))
    return (a.swapaxes(1, 2) @ b).sum(0)


COMMON = {
    "sum": [lambda x: x.sum()],
    "dot": [lambda a, b: a @ b, lambda a, b: (a * b).sum()],
    "row_sum": [lambda x: x.sum(1), split_row_sum],
    "column_sum": [lambda x: x.sum(0), split_column_sum],
    "argmax": [lambda x: x.argmax()],
    "matmul": [lambda a, b: a @ b],
    "matvec": [lambda a, x: a @ x, lambda a, x: (a * x).sum(1)],
    "gram": [lambda a, b: a.T @ b, split_gram],
}
