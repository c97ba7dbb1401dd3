"""Labels for the points of a chart, placed so that they cover no point and no other label."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from splitred.display.theme import GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Lengths are in points, and a position is a complex number.
_SIZE = 8  # of the font
_MARGIN = 1.5  # around a label's text
# From a marker's centre to the edge of its label. Past the first, a line joins the two.
_GAPS = (5, *range(12, 120, 4))
_TURNS = sorted(range(24), key=lambda n: (n % 6 > 0, n % 3 > 0))  # sides first, then corners


@dataclass(frozen=True)
class Marker:
    """A point that is already drawn. One with no label is only kept clear."""

    xy: tuple[float, float]  # in the axes' data
    radius: float
    label: str = ""
    colour: str = GREY


@dataclass(frozen=True)
class _Box:
    centre: complex
    half: complex  # from the centre to the top right corner

    def overlaps(self, other: _Box) -> bool:
        apart, reach = self.centre - other.centre, self.half + other.half
        return abs(apart.real) < reach.real and abs(apart.imag) < reach.imag

    def holds(self, other: _Box) -> bool:
        return _Box(self.centre, self.half - 2 * other.half).overlaps(other)

    def distance(self, point: complex) -> float:
        apart = point - self.centre
        x, y = abs(apart.real) - self.half.real, abs(apart.imag) - self.half.imag
        return math.hypot(max(x, 0), max(y, 0))


def add_labels(figure: Figure, axes: Axes, markers: Sequence[Marker]) -> None:
    """Call it last, since the places depend on the axes' limits and on the room they are given."""
    figure.draw_without_rendering()  # settles the layout
    scale = 72 / figure.dpi
    finite = [marker for marker in markers if all(map(math.isfinite, marker.xy))]
    spots = [complex(*axes.transData.transform(marker.xy)) * scale for marker in finite]
    half = complex(*axes.bbox.size) * scale / 2
    frame = _Box(complex(*axes.bbox.p0) * scale + half, half)
    points = [_Box(spot, marker.radius * (1 + 1j)) for marker, spot in zip(finite, spots)]
    labels: list[_Box] = []
    lines: list[_Box] = []
    for marker, spot in zip(finite, spots):
        if not marker.label:
            continue
        text = axes.annotate(
            marker.label,
            marker.xy,
            (0, 0),
            textcoords="offset points",
            color=marker.colour,
            size=_SIZE,
            ha="center",
            va="center",
            in_layout=False,
        )
        half = complex(*text.get_window_extent().size) * scale / 2 + _MARGIN * (1 + 1j)
        box, line = _place(spot, half, frame, points, labels, lines)
        labels.append(box)
        lines += line
        offset = box.centre - spot
        text.xyann = offset.real, offset.imag
        if line:
            style = {"arrowstyle": "-", "color": marker.colour, "linewidth": 0.6, "shrinkA": 0}
            end = line[-1].centre - spot
            axes.annotate(
                "",
                marker.xy,
                (end.real, end.imag),
                textcoords="offset points",
                arrowprops=style,
                in_layout=False,
            )


def _place(
    spot: complex,
    half: complex,
    frame: _Box,
    points: Sequence[_Box],
    labels: Sequence[_Box],
    lines: Sequence[_Box],
) -> tuple[_Box, list[_Box]]:
    """The nearest free place for a label, and dots along its line if it needs one."""
    crossing = None
    for box, gap in _around(spot, half):
        if not frame.holds(box) or any(map(box.overlaps, [*points, *labels])):
            continue
        if gap == _GAPS[0]:
            # With no line, it must be plain which marker the label belongs to.
            if any(box.distance(x.centre) < gap + 4 for x in points if x.centre != spot):
                continue
            line = []
        else:
            dots = (_Box(spot + (box.centre - spot) * n / 40, 0j) for n in range(40))
            line = [dot for dot in dots if not box.overlaps(dot)]
        if not any(map(box.overlaps, lines)) and not any(
            dot.overlaps(label) for dot in line for label in labels
        ):
            return box, line
        crossing = crossing or (box, line)
    return crossing or (next(_around(spot, half))[0], [])


def _around(spot: complex, half: complex) -> Iterator[tuple[_Box, int]]:
    for gap in _GAPS:
        for turn in _TURNS:
            way = cmath.rect(1, math.tau * turn / len(_TURNS))
            edge = min(half.real / (abs(way.real) + 1e-9), half.imag / (abs(way.imag) + 1e-9))
            yield _Box(spot + way * (gap + edge), half), gap
