"""Holding an array's own names for its axes against those that a pattern gives them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from splitred.errors import BadArgument

_EINOPS_AXIS = re.compile(r"\([^()]*\)|\.\.\.|\w+")
_NUMPY_AXIS = re.compile(r"\.\.\.|[A-Za-z]")


def require_same_order(
    own: Sequence[Any], pattern: str, position: int, *, is_einops: bool = True
) -> None:
    """Axes go by position, so a name of operand `position` must not stand for another axis of it.

    A pattern that does not fit the operand passes: reading it will say what is wrong.
    """
    terms = pattern.partition("->")[0].split(",")
    term = terms[position].strip() if position < len(terms) else ""
    axes = (_EINOPS_AXIS if is_einops else _NUMPY_AXIS).findall(term)
    if "..." in axes:
        at = axes.index("...")
        axes[at : at + 1] = [""] * (len(own) - len(axes) + 1)
    written = [re.findall(r"\w+", axis) for axis in axes]
    named = {name for names in written for name in names}
    if len(own) == len(axes) and any(n in named and n not in here for n, here in zip(own, written)):
        raise BadArgument(
            f"argument {position} has the dimensions ({', '.join(map(str, own))}), but the pattern"
            f" orders them as {term!r}, and axes go by position; transpose it, or reorder the"
            " pattern"
        )
