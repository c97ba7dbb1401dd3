"""Drawing code for the notebooks, kept here so that their cells stay short.

Like the pictures of `sr.display`, these have a clear background and read on either theme.
"""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.patches import Patch, Rectangle

GREY, BLUE, ORANGE, GREEN, RED = "#7a7f87", "#3580d4", "#c4640e", "#23904f", "#dc4b4b"
COLOURS = (BLUE, ORANGE, GREEN)
FAINT = "2e"  # appended to a colour, as its opacity


def states(step, merge, neutral, strided=False, **elements):
    """Run `step` in three partials, `merge` their last states in order, and draw every state.

    `neutral` maps the names of a state's parts to their starting values. Each other keyword is
    an array, whose elements are passed to `step` after the state. A merged state that
    differs from that of the unsplit loop is marked as wrong.
    """
    columns = list(zip(*elements.values()))
    length = len(columns) // 3
    names, pitch = [*elements, *neutral], length + 1.6
    figure, axes = _figure(0.56 * 3 * pitch + 0.6, 0.36 * (len(names) + 4.6))
    top, bottom = len(elements) + 0.25, len(names) + 0.25
    merged = None
    for p, colour in enumerate(COLOURS):
        own = columns[p::3] if strided else columns[p * length : (p + 1) * length]
        left, state = p * pitch, tuple(neutral.values())
        axes.text(left + 0.55, -0.8, f"partial {p}", color=colour, weight="bold")
        axes.text(left, top - 0.75, "neutral", color=GREY, size=8, ha="center")
        _column(axes, left, top, state, GREY + FAINT, GREY)
        for n, element in enumerate(own, 1):
            state = step(state, *element)
            _column(axes, left + n, 0, element, "none", colour)
            is_last = n == length
            fill, ink = (colour, "white") if is_last else (colour + FAINT, colour)
            _column(axes, left + n, top, state, fill, ink)
        merged = state if merged is None else merge(merged, state)
        arrow = {"arrowstyle": "->", "color": colour, "linewidth": 1.5}
        end = pitch + length + 1.5 * (p - 1), bottom + 1.2
        axes.annotate("", end, (left + length, bottom - 0.45), arrowprops=arrow)
    text = ",  ".join(f"{name} = {_number(value)}" for name, value in zip(neutral, merged))
    wrong = _differences(step, neutral, columns, merged)
    box = {"boxstyle": "square,pad=0.5", "facecolor": RED if wrong else GREY, "linewidth": 0}
    where = pitch + length, bottom + 1.7
    _centred(axes, *where, f"merged:  {text}", color="white", weight="bold", bbox=box)
    if wrong:
        note = f"wrong: the unsplit loop\ngives {wrong}"
        axes.text(where[0] + 2.6, where[1], note, color=RED, weight="bold", va="center")
    for y, name in zip([*range(len(elements)), *top + np.arange(len(neutral))], names):
        axes.text(-0.7, y, name, color=GREY, weight="bold", ha="right", va="center")
    axes.set(xlim=(-1.7, 3 * pitch - 1), ylim=(bottom + 2.4, -1.5))
    axes.set_axis_off()
    return figure


def grid(rows, meanings, x_label):
    """A strip of squares for each entry of `rows`. `meanings` says what 0, 1 and 2 stand for."""
    width = len(next(iter(rows.values())))
    side = min(0.36, 7.6 / width)
    figure, axes = _figure(1.6 + max(side * width, 3), 1.1 + max(side, 0.24) * len(rows))
    fills = (GREY + FAINT, BLUE, RED)
    for y, values in enumerate(rows.values()):
        axes.bar(range(width), 0.84, 0.84, y - 0.42, color=[fills[int(n)] for n in values])
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_xticks(range(0, width, 1 if width <= 16 else 5))
    axes.set_xlabel(x_label, color=GREY)
    axes.set(xlim=(-0.6, width - 0.4), ylim=(len(rows) - 0.5, -0.5))
    axes.spines[:].set_visible(False)
    axes.tick_params(axis="y", length=0)
    _legend(figure, [Patch(facecolor=fill, label=text) for fill, text in zip(fills, meanings)])
    return figure


def series(x, curves, y_label):
    """A line for each entry of `curves`. Where the first is NaN, the chart is shaded."""
    figure, axes = _figure(8, 3)
    for (label, y), colour in zip(curves.items(), COLOURS):
        axes.plot(x, y, color=colour, linewidth=1.3, label=label)
    missing = np.isnan(next(iter(curves.values())))
    shade = {"color": RED, "alpha": 0.3, "linewidth": 0.6, "transform": axes.get_xaxis_transform()}
    axes.fill_between(x, 0, 1, where=missing, label="missing", **shade)
    axes.set_ylabel(y_label, color=GREY)
    _legend(figure, axes.get_legend_handles_labels()[0])
    return figure


def times(seconds):
    """A bar for each entry of `seconds`, with its speed beside that of the first."""
    figure, axes = _figure(7, 0.3 + 0.4 * len(seconds))
    first, *others = seconds.values()
    bars = axes.barh(list(seconds), [first, *others], 0.7, color=[GREY] + [BLUE] * len(others))
    texts = [f"{time * 1e3:.3g} ms, {first / time:.1f} times as fast" for time in others]
    axes.bar_label(bars, [f"{first * 1e3:.3g} ms", *texts], color=GREY, padding=5)
    axes.set(xlim=(0, 1.6 * max(seconds.values())), xticks=[])
    axes.invert_yaxis()
    axes.spines["bottom"].set_visible(False)
    return figure


def _differences(step, neutral, columns, merged):
    """The parts of the unsplit loop's last state that `merged` does not match, as text."""
    state = tuple(neutral.values())
    for element in columns:
        state = step(state, *element)
    parts = zip(neutral, state, merged)
    return ", ".join(f"{name} = {_number(a)}" for name, a, b in parts if not np.isclose(a, b))


def _figure(width, height):
    figure, axes = plt.subplots(figsize=(width, height), dpi=100, layout="constrained")
    plt.close(figure)  # or Jupyter would show it twice
    figure.set_facecolor("none")
    axes.set_facecolor("none")
    axes.tick_params(colors=GREY)
    axes.spines[:].set_color(GREY)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _legend(figure, handles):
    figure.legend(
        handles=handles, loc="outside upper right", ncols=3, labelcolor=GREY, frameon=False
    )


def _column(axes, x, top, values, fill, ink):
    for y, value in enumerate(values):
        axes.add_patch(Rectangle((x - 0.46, top + y - 0.45), 0.92, 0.9, facecolor=fill))
        text = _number(value)
        _centred(axes, x, top + y, text, color=ink, weight="bold", size=9 if len(text) < 6 else 7.5)


def _centred(axes, x, y, text, **style):
    axes.text(x, y, text, ha="center", va="center", **style)


def _number(value):
    return f"{float(value):.3g}"
