"""Split the reductions of MLIR Linalg programs, check each split, and run the result fast."""

import importlib
import sys
import types
import typing

from splitred.forking import NO_FORK as _NO_FORK

if typing.TYPE_CHECKING:
    from splitred import display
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
    from splitred.split.explain import explain
    from splitred.split.transform import (
        Split,
        split_reduction,
        split_reduction_by_scaling,
        split_reductions,
    )
    from splitred.tuning.results import tune
    from splitred.verify import Verdict, assert_equivalent, verify

# Each name is imported when it is first used, since a cached kernel needs none of the compiler.
_NAMES = {
    "errors": ("BadArgument", "Error", "InvalidProgram", "Refused", "Unsupported"),
    "arrays.functions": ("einsum", "reduce"),
    "affine": ("insert_parallel_dim", "scale_reduction_dim"),
    "arrays.loops": ("fold", "scan"),
    "arrays.topk": ("topk",),
    "builders.einsum": ("from_einsum",),
    "builders.generic": ("generic",),
    "builders.reduce": ("from_einops",),
    "combiners.user": ("Combiner",),
    "dispatch": ("compile", "lower"),
    "ir": ("Program",),
    "parser": ("affine_map", "load", "parse"),
    "reference": ("run",),
    "split.explain": ("explain",),
    "split.transform": (
        "Split",
        "split_reduction",
        "split_reduction_by_scaling",
        "split_reductions",
    ),
    "tuning.results": ("tune",),
    "verify": ("Verdict", "assert_equivalent", "verify"),
}
_SHOWN = {
    "ir": "Program",
    "split.explain": "Explanation",
    "tuning.results": "Tuning",
    "verify": "Verdict",
}


def _repr_html_(value: object) -> str:
    from splitred.display.html import to_html

    return to_html(value)


class _Package(types.ModuleType):
    def __getattr__(self, name: str) -> typing.Any:
        if name not in __all__:
            raise AttributeError(f"module 'splitred' has no attribute {name!r}")
        home = next((module for module, names in _NAMES.items() if name in names), "display")
        with _NO_FORK:
            found = importlib.import_module(f"splitred.{home}")
            # Attached here, so that nothing below display/ has to import it.
            for module, shown in _SHOWN.items():
                if loaded := sys.modules.get(f"splitred.{module}"):
                    getattr(loaded, shown)._repr_html_ = _repr_html_
        globals()[name] = found if name == "display" else getattr(found, name)
        return globals()[name]

    def __setattr__(self, name: str, value: object) -> None:
        """Importing the folder verify/ must not hide the function of that name."""
        if name != "verify" or not isinstance(value, types.ModuleType):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*globals(), *__all__})


sys.modules[__name__].__class__ = _Package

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
