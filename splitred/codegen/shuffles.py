"""Moving elements between vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from splitred.codegen.code import Code, vector

GROUP_BYTES = 16  # shuffles are quickest if they move whole groups, or stay within them


def assembled(code: Code, scalar: str, width: int, picks: Sequence[tuple[str, int]]) -> str:
    """A vector of some elements, each given as a vector of `width` and a place in it."""
    first, *others = dict.fromkeys(source for source, _ in picks)
    type_, places = vector(scalar, width), [at if own == first else 0 for own, at in picks]
    if not others:
        is_whole = places == list(range(width))
        return first if is_whole else code.shuffle(type_, first, np.array(places))
    for other in others:
        places = [width + at if own == other else n for (own, at), n in zip(picks, places)]
        length = len(picks) if other is others[-1] else width
        first = code.shuffle(type_, first, np.resize(places, length), other)
        places = list(range(len(picks)))
    return first


def transposed(code: Code, scalar: str, size: int, rows: Sequence[str], side: int) -> list[str]:
    """The columns of a square whose side is a power of two. Rows may be missing at its end.

    Whole groups are swapped, and then the elements within them, of `size` bytes, are interleaved.
    """
    square, type_ = [*rows, *["poison"] * (side - len(rows))], vector(scalar, side)
    lanes, group = np.arange(side), min(side, GROUP_BYTES // size)
    for gap in (side >> n for n in range(1, (side // group).bit_length())):
        is_high = lanes & gap != 0
        picks = np.where(is_high, lanes - gap + side, lanes)
        for low in lanes[~is_high]:
            a, b = square[low], square[low + gap]
            square[low], square[low + gap] = (
                code.shuffle(type_, a, picks + n, b) for n in (0, gap)
            )
    half, sources = group // 2, (lanes - lanes % group + lanes % group // 2).tolist()
    for _ in range(half.bit_length()):
        picks = sources + lanes % 2 * side
        square = [
            code.shuffle(type_, square[low], picks + n % 2 * half, square[low + half])
            for n, low in enumerate(sources)
        ]
    return square
