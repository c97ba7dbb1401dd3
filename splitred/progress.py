"""A progress bar on standard error, if that is a terminal or a notebook."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import TypeVar

_T = TypeVar("_T")


def progress(
    steps: Sequence[_T], label: str, *, delay: float = 0, notebook: bool = True
) -> Iterator[_T]:
    """The bar appears at the first step that ends after `delay` seconds."""
    stream = sys.stderr
    is_notebook = notebook and type(stream).__module__.startswith("ipykernel.")
    if stream is None or not (is_notebook or stream.isatty()):
        return iter(steps)
    from tqdm import tqdm

    return iter(tqdm(steps, label, leave=False, file=stream, delay=delay))
