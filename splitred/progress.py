"""A progress bar: on standard error if that is a terminal, or as an output of a notebook's cell."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence
from html import escape
from typing import TypeVar

_T = TypeVar("_T")


def progress(
    steps: Sequence[_T], label: str, *, delay: float = 0, notebook: bool = True
) -> Iterator[_T]:
    """The bar appears at the first step that ends after `delay` seconds, and goes at the end."""
    stream = sys.stderr
    if notebook and type(stream).__module__.startswith("ipykernel."):
        return _in_notebook(steps, label, delay)
    if stream is None or not stream.isatty():
        return iter(steps)
    from tqdm import tqdm

    return iter(tqdm(steps, label, leave=False, file=stream, delay=delay))


def _in_notebook(steps: Sequence[_T], label: str, delay: float) -> Iterator[_T]:
    """Jupyter shows standard error in red, like a failure. tqdm's other bar needs ipywidgets."""
    from IPython.display import display

    output, due = None, time.monotonic() + delay
    try:
        for done, step in enumerate(steps):
            if output is not None:
                output.update(_bar(label, done, len(steps)), raw=True)
            elif time.monotonic() >= due:
                bar = _bar(label, done, len(steps))
                output = display(bar, raw=True, display_id=True)  # type: ignore[no-untyped-call]
            yield step
    finally:
        if output is not None:
            output.update({"text/plain": ""}, raw=True)  # an output cannot be removed


def _bar(label: str, done: int, total: int) -> dict[str, str]:
    text = f"{label} {done}/{total}"
    html = f'<progress value="{done}" max="{total}"></progress> {escape(text)}'
    return {"text/plain": text, "text/html": html}
