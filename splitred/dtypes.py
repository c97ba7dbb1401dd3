"""NumPy's arrays and dtypes, with those of ml_dtypes, whose import is slow enough to put off."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from splitred.forking import NO_FORK

Array = npt.NDArray[Any]


def as_dtype(given: Any) -> np.dtype[Any]:
    """`np.dtype`, with the names of ml_dtypes too."""
    if isinstance(given, str) and given.startswith(("bfloat16", "float8_", "float6_", "float4_")):
        with NO_FORK:
            import ml_dtypes  # noqa: F401
    dtype: np.dtype[Any] = np.dtype(given)
    return dtype
