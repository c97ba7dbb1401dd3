"""Colours for pages of either theme, and the names of the forms.

No view can know the colour of its page. So each has a clear background, and colours whose
luminance lies midway between white and black.
"""

GREY = "#7a7f87"
BLUE = "#3580d4"
ORANGE = "#c4640e"
GREEN = "#23904f"
PURPLE = "#a062d0"
RED = "#dc4b4b"
TEAL = "#0f8b99"
OLIVE = "#8c7f14"
PINK = "#cf4f96"

SERIES = (BLUE, ORANGE, GREEN, PURPLE, RED, TEAL, OLIVE, PINK)


def series(n: int) -> str:
    return SERIES[n % len(SERIES)]


def tint(colour: str) -> str:
    """A wash of `colour` through which the page shows."""
    return colour + "2e"
