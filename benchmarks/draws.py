"""Calls of `reduce` and `einsum` with random shapes, types and layouts, in each engine."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

FLOATS, INTEGERS = ["f4"] * 3 + ["f8"] * 2 + ["f2"], ["i4", "i8", "i2", "u1"]
TYPES = {
    "sum": [*FLOATS, *INTEGERS, "c8"],
    "max": FLOATS + INTEGERS,
    "argmax": FLOATS + INTEGERS,
    "any": ["?"],
    **dict.fromkeys(["mean", "var", "logsumexp", "prod"], FLOATS),
}
# From a function that fills an array of a given shape, to a view of the wanted shape.
LAYOUTS = {
    "row-major": lambda fill, shape: fill(shape),
    "column-major": lambda fill, shape: fill(shape[::-1]).T,
    "rotated": lambda fill, shape: np.moveaxis(fill([*shape[1:], shape[0]]), -1, 0),
    "cropped": lambda fill, shape: fill([*shape[:-1], shape[-1] + 4])[..., 2:-2],
    "every other": lambda fill, shape: fill([*shape[:-1], 2 * shape[-1]])[..., ::2],
    "upside down": lambda fill, shape: fill(shape)[::-1],
}
SUBSCRIPTS = {
    "matrix products": ["ik,kj->ij", "ik,jk->ij", "ki,kj->ij", "bik,bkj->bij"],
    "attention": ["bhqd,bhkd->bhqk", "bhqk,bhkd->bhqd", "bqhd,bkhd->bhqk"],
    "tensor networks": ["ijk,jli->lk", "ijk,lki->jl", "ijkl,ljmi->mk", "ijkl,imjn->lnkm"],
    "with vectors": ["ik,k->i", "ki,k->i", "bik,bk->bi", "ijkl,kl->ij", "ikjl,kl->ij"],
    "elementwise": ["ik,ik->i", "ki,ki->i", "kil,kil->i", "bi,bj->bij"],
    "three operands": ["bi,ij,bj->b", "ij,jk,kl->il", "ijk,im,jn->mnk"],
}
LARGEST = 1 << 23  # elements of an array


def lopsided(rng, count, elements):
    """Extents with about that product. Most draws have a short one and a long one."""
    return [max(2, round(elements**share)) for share in rng.dirichlet([1.2] * count).tolist()]


def filled(dtype, shape):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind in "fc":
        return rng.standard_normal(shape, "f4").astype(dtype)
    # With nothing true, no engine can stop early.
    return np.zeros(shape, bool) if dtype == "?" else rng.integers(0, 100, shape).astype(dtype)


def by_numpy(name, x, axes):
    if name != "logsumexp":
        return getattr(np, name)(x, axes[0] if name == "argmax" else axes)
    top = x.max(axes, keepdims=True)
    return np.log(np.exp(x - top).sum(axes)) + np.squeeze(top, axes)


class Reduction(NamedTuple):
    name: str
    dtype: str
    shape: list[int]
    axes: tuple[int, ...]
    layout: str

    @staticmethod
    def drawn(rng):
        name, rank = str(rng.choice(["sum", *TYPES])), int(rng.choice([1, 2, 2, 2, 3, 3, 4]))
        count = 1 if name == "argmax" else rng.integers(1, rank + 1)
        axes = tuple(sorted(rng.permutation(rank)[:count].tolist()))
        shape = lopsided(rng, rank, LARGEST / 2 ** rng.uniform(0, 8))
        layout = str(rng.choice(["row-major", "row-major", *LAYOUTS]))
        return Reduction(name, str(rng.choice(TYPES[name])), shape, axes, layout)

    def __str__(self):
        return f"{self.name} of {self.layout} {self.dtype} {self.shape} over {list(self.axes)}"

    def operands(self):
        def fill(shape):
            x = filled(self.dtype, shape)
            return 1 + x / 4096 if self.name == "prod" else x

        return [LAYOUTS[self.layout](fill, self.shape)]

    def numpy(self, x):
        return partial(by_numpy, self.name, x, self.axes)

    def torch(self, torch, x):
        function = getattr(torch, "amax" if self.name == "max" else self.name)
        if self.name == "prod" and self.axes[1:]:
            raise NotImplementedError("PyTorch multiplies along one axis at a time")
        options = {"correction": 0} if self.name == "var" else {}
        return partial(function, x, self.axes if self.axes[1:] else self.axes[0], **options)

    def splitred(self, sr, x):
        names = "ijkl"[: x.ndim]
        kept = (name for axis, name in enumerate(names) if axis not in self.axes)
        return partial(sr.reduce, x, f"{' '.join(names)} -> {' '.join(kept)}", self.name)


class Einsum(NamedTuple):
    subscripts: str
    dtype: str
    shapes: list[list[int]]

    @staticmethod
    def drawn(rng):
        subscripts = str(rng.choice([own for kind in SUBSCRIPTS.values() for own in kind]))
        *inputs, output = subscripts.replace("->", ",").split(",")
        letters = sorted(set("".join(inputs)))
        while True:
            extents = dict(zip(letters, lopsided(rng, len(letters), 2 ** rng.uniform(20, 29))))
            *shapes, result = ([extents[x] for x in term] for term in (*inputs, output))
            if max(map(math.prod, (*shapes, result))) <= LARGEST:
                return Einsum(subscripts, str(rng.choice([*FLOATS[:5], "c8"])), shapes)

    def __str__(self):
        return f"{self.subscripts} of {self.dtype} {', '.join(map(str, self.shapes))}"

    def operands(self):
        return [filled(self.dtype, shape) for shape in self.shapes]

    def numpy(self, *arrays):
        return partial(np.einsum, self.subscripts, *arrays, optimize=True)

    def torch(self, torch, *arrays):
        return partial(torch.einsum, self.subscripts, *arrays)

    def splitred(self, sr, *arrays):
        return partial(sr.einsum, self.subscripts, *arrays)


KINDS = {"reduce": Reduction, "einsum": Einsum}
