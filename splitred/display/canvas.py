"""Blank figures. matplotlib is optional, and slow to import, so only this file loads it."""

from __future__ import annotations

import io
from functools import partial
from typing import TYPE_CHECKING

from splitred.display.theme import GREY
from splitred.errors import Unsupported

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def diagram(width: float, height: float) -> tuple[Figure, Axes]:
    """A figure of this many inches, with no axes drawn."""
    figure, axes = _blank(width, height)
    axes.set_axis_off()
    return figure, axes


def chart(
    x_label: str, y_label: str, size: tuple[float, float] = (6.4, 3.2)
) -> tuple[Figure, Axes]:
    figure, axes = _blank(*size)
    axes.set_xlabel(x_label, color=GREY)
    axes.set_ylabel(y_label, color=GREY)
    axes.tick_params(which="both", colors=GREY)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.grid(color=GREY, alpha=0.2)
    axes.set_axisbelow(True)
    return figure, axes


def add_legend(figure: Figure) -> None:
    """Beside the axes, where it hides no data."""
    figure.legend(loc="outside right upper", labelcolor=GREY, frameon=False)


def _blank(width: float, height: float) -> tuple[Figure, Axes]:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise Unsupported("drawing needs matplotlib: pip install 'splitred[notebook]'") from None

    figure = Figure((width, height), dpi=100, facecolor="none", layout="constrained")
    # Jupyter shows figures only once pyplot has started, and pyplot would keep each one alive.
    figure._repr_png_ = partial(_png, figure)  # type: ignore[attr-defined]
    return figure, figure.add_subplot(facecolor="none")


def _png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return stream.getvalue()
