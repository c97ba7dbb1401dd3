"""The streaming and contraction workloads, each stretched along its long axis to a given size."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.workloads import WORKLOADS, Workload

GIB = 1 << 30
PARTS = 1024  # long extents are multiples of this, so that a peer can split them by hand
_SLICE = 1 << 16  # steps of the long axis that are widened at a time, for an exact result

# splitred merges in a tree, so its error hardly grows with the size. At 1 GiB this is less than
# what one typical lost term does to a sum.
TREE_TOLERANCE = 2e-5
_F32_ROUNDING = 2.0**-24


@dataclass(frozen=True)
class _Recipe:
    """How to stretch one of the CPU's workloads, and to find its result a slice at a time."""

    source: str
    extent: int | None  # of the source's long axis, which no other axis has; None keeps its size
    sums: Callable | None = None  # what adds up over slices, if the source's formula does not
    finish: Callable | None = None  # from those totals to the result
    is_sum: bool = True  # False for a comparison, which is exact without widening


def _attention_sums(query, keys, values):
    weights = np.exp(keys @ query)
    return np.append(weights @ values, weights.sum())


_M = 1 << 20

# fmt: off
_RECIPES = {
    "streaming": {
        "sum": _Recipe("sum_64m", 64 * _M),
        "dot": _Recipe("dot_2m", 2 * _M),
        "row_sum": _Recipe("row_sum", 65_536),
        "column_sum": _Recipe("column_sum", _M),
        "argmax": _Recipe("argmax", 4 * _M, is_sum=False),
        "variance": _Recipe("variance", 4 * _M, lambda x: np.array([x.size, x.sum(), x @ x]),
                            lambda sums: sums[2] / sums[0] - (sums[1] / sums[0]) ** 2),
        "logsumexp": _Recipe("logsumexp", 4 * _M, lambda x: np.exp(x).sum(), np.log),
        "sum_f16": _Recipe("sum_f16", 4 * _M),
        "dot_i8": _Recipe("dot_i8", 4 * _M),
        "attention": _Recipe("attention", 32_768, _attention_sums,
                             lambda sums: sums[:-1] / sums[-1]),
    },
    # The square ones only need to be right. Scaled, they would take minutes to check on a CPU,
    # and a peer's min-plus would not fit in memory.
    "contraction": {
        "matmul": _Recipe("matmul", None),
        "matvec": _Recipe("matvec", 262_144),
        "gram": _Recipe("gram", 131_072),
        "min_plus": _Recipe("min_plus", None),
    },
}
# fmt: on

NAMES = {group: list(recipes) for group, recipes in _RECIPES.items()}


@dataclass(frozen=True, kw_only=True)
class Scaled(Workload):
    """A workload whose long axis has `extent` steps; None for one that keeps the CPU's size."""

    recipe: _Recipe
    extent: int | None

    @property
    def path(self):
        """The program before scaling."""
        return WORKLOADS[self.recipe.source].path

    @property
    def text(self):
        """The program, as MLIR."""
        text, old, new = self.path.read_text(), self.recipe.extent, self.extent
        if new is None:
            return text
        text = re.sub(rf"(?<=[<x]){old}(?=x)", str(new), text)
        return text.replace(_f32_constant(old), _f32_constant(new))  # a mean's count

    def exact_result(self):
        """Needs little more memory than the inputs: widened whole, they would be up to 8x."""
        recipe = self.recipe
        if self.extent is None:
            return super().exact_result()
        inputs = self.draw_inputs()
        if not recipe.is_sum:
            return np.asarray(self.formula(*inputs))
        sums = recipe.sums or self.formula
        totals = sum(sums(*self._wide_slices(inputs, at)) for at in range(0, self.extent, _SLICE))
        return np.asarray(recipe.finish(totals) if recipe.finish else totals)

    def tolerance(self, exact, *, any_order):
        """The error past which a result is wrong, relative to the largest exact magnitude.

        With `any_order`, it allows for adding all the terms in one chain, as a peer may.
        """
        terms = self.extent or 0
        chain = 4 * _F32_ROUNDING * math.sqrt(terms) if any_order else 0
        tolerance = max(TREE_TOLERANCE, chain)
        if exact.dtype.kind == "i" or self.recipe.finish:
            return tolerance
        # Terms of both signs may cancel by luck, while their rounding errors do not.
        usual_magnitude = math.sqrt(terms) / 3
        return tolerance * max(1, usual_magnitude / float(np.abs(exact).max()))

    def _wide_slices(self, inputs, start):
        for array, before in zip(inputs, WORKLOADS[self.recipe.source].inputs):
            part = slice(start, start + _SLICE)
            index = tuple(part if n == self.recipe.extent else slice(None) for n in before.shape)
            yield array[index].astype(np.int64 if array.dtype.kind == "i" else float)


def scaled_workloads(size=GIB):
    """The workloads by name. Their inputs total `size` bytes, to the nearest `PARTS` steps."""
    return {
        name: _scaled(name, recipe, size)
        for recipes in _RECIPES.values()
        for name, recipe in recipes.items()
    }


def _scaled(name, recipe, size):
    source, old = WORKLOADS[recipe.source], recipe.extent
    if old is None:
        return Scaled(name, source.inputs, source.formula, source.flops, recipe=recipe, extent=None)
    step_bytes = sum(each.nbytes for each in source.inputs if old in each.shape) // old
    new = PARTS * max(1, round(size / step_bytes / PARTS))
    inputs = tuple(
        replace(each, shape=tuple(new if n == old else n for n in each.shape))
        for each in source.inputs
    )
    flops = source.flops and source.flops // old * new
    return Scaled(name, inputs, source.formula, flops, recipe=recipe, extent=new)


def _f32_constant(value):
    return f"arith.constant 0x{np.float32(value).view(np.uint32):08X} : f32"
