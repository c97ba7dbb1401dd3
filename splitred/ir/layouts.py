"""The loops and maps of contractions, convolutions and pooling, from their layout letters."""

from __future__ import annotations

from dataclasses import dataclass

from splitred.affine import AffineMap, Dim, Expr
from splitred.ir.generic import IteratorType

_SPATIAL = "dhw"


@dataclass(frozen=True, slots=True)
class Layout:
    """One letter for each loop, and for each axis of each operand; the output comes last.

    A capital is a loop over a window. It moves along the first operand's axis of the same letter.
    """

    loops: str
    operands: tuple[str, ...]

    @property
    def window(self) -> str:
        return "".join(filter(str.isupper, self.loops))

    @property
    def iterator_types(self) -> tuple[IteratorType, ...]:
        return tuple("parallel" if c in self.operands[-1] else "reduction" for c in self.loops)

    def with_zero_points(self) -> Layout:
        return Layout(self.loops, (*self.operands[:-1], "", "", self.operands[-1]))


def layout_maps(
    layout: Layout, strides: tuple[int, ...], dilations: tuple[int, ...]
) -> tuple[AffineMap, ...]:
    plain: dict[str, Expr] = {letter: Dim(n) for n, letter in enumerate(layout.loops)}
    sliding = plain | {
        tap.lower(): plain[tap.lower()] * stride + plain[tap] * dilation
        for tap, stride, dilation in zip(layout.window, strides, dilations, strict=True)
    }
    return tuple(
        AffineMap.of(len(plain), *((plain if n else sliding)[axis] for axis in axes))
        for n, axes in enumerate(layout.operands)
    )


def contraction(loops: str, operands: str) -> Layout:
    """`operands` is written as for einsum."""
    return Layout(loops, tuple(operands.replace("->", ",").split(",")))


def _capitalise_window(kernel: str) -> str:
    return "".join(c.upper() if c in _SPATIAL else c for c in kernel)


def _spatial(image: str) -> str:
    return "".join(c for c in image if c in _SPATIAL)


def convolution(image: str, kernel: str) -> Layout:
    """Channels `c` are summed, and filters `f` take their place. Groups `g` stay apart."""
    kernel, output = _capitalise_window(kernel), image.replace("c", "f")
    summed = "".join(c for c in kernel if c not in output)
    return Layout(output + summed, (image, kernel, output))


def depthwise_convolution(image: str, kernel: str) -> Layout:
    """Each channel is convolved alone, with `m` kernels if there is that letter."""
    spatial, multiplier = _spatial(image), "m" * ("m" in kernel)
    inner = multiplier + spatial.upper()
    # In three dimensions, and only there, MLIR makes the channel the last loop.
    loops = f"n{spatial}{inner}c" if len(spatial) == 3 else f"n{spatial}c{inner}"
    return Layout(loops, (image, _capitalise_window(kernel), image + multiplier))


def pooling(image: str) -> Layout:
    """The second operand gives the window's shape; its elements are not used."""
    window = _spatial(image).upper()
    return Layout(image + window, (image, window, image))
