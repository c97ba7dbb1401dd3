"""Labels for the axes of a pattern. Reading one needs none of the IR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from splitred.errors import BadArgument, InvalidProgram

Labels = tuple[int, ...]
Shape = tuple[int | None, ...]
BROADCAST = -1  # labels an axis of extent 1 that is always read at 0


@contextmanager
def blaming(pattern: object, shapes: Sequence[object]) -> Iterator[None]:
    """Errors name the user's pattern and shapes, since there is no source text to point at."""
    try:
        yield
    except (BadArgument, InvalidProgram) as error:
        given = f"{'shape' if len(shapes) == 1 else 'shapes'} {', '.join(map(str, shapes))}"
        raise BadArgument(
            f"{pattern!r} on {given if shapes else 'nothing'}: {error.message}"
        ) from None
