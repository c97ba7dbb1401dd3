"""Labels for the axes of a pattern. Reading one needs none of the IR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from splitred.errors import BadArgument, Error, InvalidProgram

Labels = tuple[int, ...]
Shape = tuple[int | None, ...]
BROADCAST = -1  # labels an axis of extent 1 that is always read at 0


def broadcast_labels(shape: Sequence[int], whole: Sequence[int]) -> Labels:
    """For an array that broadcasts to the shape `whole`, whose axes are labelled from 0."""
    axes = enumerate(shape, len(whole) - len(shape))
    return tuple(n if extent == whole[n] else BROADCAST for n, extent in axes)


def blamed(error: Error, pattern: object, shapes: Sequence[object]) -> BadArgument:
    """It names the user's pattern and shapes, since there is no source text to point at."""
    given = f"{'shape' if len(shapes) == 1 else 'shapes'} {', '.join(map(str, shapes))}"
    return BadArgument(f"{pattern!r} on {given if shapes else 'nothing'}: {error.message}")


@contextmanager
def blaming(pattern: object, shapes: Sequence[object]) -> Iterator[None]:
    try:
        yield
    except (BadArgument, InvalidProgram) as error:
        raise blamed(error, pattern, shapes) from None
