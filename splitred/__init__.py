"""Split the reductions of MLIR Linalg programs, check each split, and run the result fast."""

import importlib
import types
import typing

from splitred.affine import insert_parallel_dim, scale_reduction_dim
from splitred.arrays.functions import einsum, reduce
from splitred.arrays.loops import fold, scan
from splitred.arrays.topk import topk
from splitred.builders.einsum import from_einsum
from splitred.builders.generic import generic
from splitred.builders.reduce import from_einops
from splitred.combiners.user import Combiner
from splitred.dispatch import compile, lower
from splitred.errors import BadArgument, Error, InvalidProgram, Refused, Unsupported
from splitred.ir import Program
from splitred.parser import affine_map, load, parse
from splitred.reference import run
from splitred.split.explain import Explanation as _Explanation
from splitred.split.explain import explain
from splitred.split.transform import (
    Split,
    split_reduction,
    split_reduction_by_scaling,
    split_reductions,
)
from splitred.tuning.results import Tuning as _Tuning
from splitred.tuning.results import tune
from splitred.verify import Verdict, assert_equivalent, verify


def _repr_html_(value: object) -> str:
    from splitred.display.html import to_html

    return to_html(value)


# Attached here, so that nothing below display/ has to import it.
for _shown in (Program, _Explanation, _Tuning, Verdict):
    setattr(_shown, _repr_html_.__name__, _repr_html_)

if typing.TYPE_CHECKING:
    from splitred import display
else:

    def __getattr__(name: str) -> types.ModuleType:
        if name != "display":
            raise AttributeError(f"module 'splitred' has no attribute {name!r}")
        return importlib.import_module("splitred.display")


__all__ = [
    "BadArgument",
    "Combiner",
    "Error",
    "InvalidProgram",
    "Program",
    "Refused",
    "Split",
    "Unsupported",
    "Verdict",
    "affine_map",
    "assert_equivalent",
    "compile",
    "display",
    "einsum",
    "explain",
    "fold",
    "from_einops",
    "from_einsum",
    "generic",
    "insert_parallel_dim",
    "load",
    "lower",
    "parse",
    "reduce",
    "run",
    "scale_reduction_dim",
    "scan",
    "split_reduction",
    "split_reduction_by_scaling",
    "split_reductions",
    "topk",
    "tune",
    "verify",
]
