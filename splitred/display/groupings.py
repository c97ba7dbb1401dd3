"""Pictures of how a split groups elements. They are traced from the programs that it emits."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from numbers import Integral
from statistics import fmean
from typing import TYPE_CHECKING, Any

from splitred.display.canvas import diagram
from splitred.display.dataflow import Element, Node, Step, depth_of, first_result, reachable
from splitred.display.theme import GREY, series
from splitred.errors import BadArgument, Unsupported
from splitred.ir import Program
from splitred.parser import parse
from splitred.split.transform import split_reduction, split_reduction_by_scaling

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_DRAWN = 64  # elements in one picture
MAX_DRAWN_STEPS = 512
_MAX_NAME = 8  # characters of an argument's name in a label

_SUM = """
func.func @main(%x: tensor<{extent}xf32>, %init: tensor<f32>) -> tensor<f32> {{
  %sum = linalg.reduce {{ arith.addf }} ins(%x : tensor<{extent}xf32>) outs(%init : tensor<f32>)
      dimensions = [0]
  return %sum : tensor<f32>
}}"""


def partials(extent: int, factor: int) -> Figure:
    """Which partial takes each of `extent` elements, in each form of split.

    `factor` is the ratio of the contiguous and strided forms, and the chunk of scaling.
    """
    if not isinstance(extent, Integral) or not 1 <= int(extent) <= MAX_DRAWN:
        raise BadArgument(f"extent should be a whole number from 1 to {MAX_DRAWN}, not {extent!r}")
    rows = owners_by_form(int(extent), factor)
    figure, axes = diagram(max(4.0, 0.42 * extent), 2.9)
    for row, (title, owners) in enumerate(rows.items()):
        y = -1.9 * row
        axes.text(-0.45, y + 0.62, title, color=GREY, weight="bold")
        colours = [GREY if owner is None else series(owner) for owner in owners]
        axes.bar(range(extent), 0.9, 0.9, y - 0.45, color=colours)
        for k, owner in enumerate(owners):
            label, size = ("tail", 9) if owner is None else (f"p{owner}", 10)
            _centred(axes, k, y, label, color="white", weight="bold", size=size)
    for k in range(extent):
        _centred(axes, k, y - 0.85, f"x{k}", color=GREY, size=9)
    axes.set(xlim=(-0.5, max(extent, 9) - 0.5), ylim=(y - 1.1, 1.1))
    return figure


def owners_by_form(extent: int, factor: int) -> dict[str, list[int | None]]:
    """For each form, the partial that takes each element; `None` stands for the tail."""
    whole = parse(_SUM.format(extent=extent))
    splits = {
        f"contiguous, ratio {factor}": split_reduction(whole, factor),
        f"strided, ratio {factor}": split_reduction(whole, factor, inner_parallel=True),
        f"scaling, chunk {factor}": split_reduction_by_scaling(whole, factor),
    }
    return {title: _owners(split, extent) for title, split in splits.items()}


def _owners(split: Program, extent: int) -> list[int | None]:
    """A partial is an element of a vector. The tail is a scalar of its own."""
    readers = _readers(reachable(first_result(split)))
    return [next(iter(readers[Element(0, (k,))].target), None) for k in range(extent)]


def _readers(nodes: list[Node]) -> dict[Node, Step]:
    return {source: node for node in nodes if isinstance(node, Step) for source in node.sources}


def summation_tree(program: Program) -> Figure:
    """The steps that compute the first element of a small program's first result.

    Each dot is one run of a body, and must wait for the dots above it. A partial has one colour.
    """
    root = first_result(program)
    nodes = reachable(root)
    leaves = [node for node in nodes if isinstance(node, Element)]
    steps = [node for node in nodes if isinstance(node, Step)]
    if len(leaves) > MAX_DRAWN or len(steps) > MAX_DRAWN_STEPS:
        raise Unsupported(
            f"a tree takes up to {MAX_DRAWN} elements and {MAX_DRAWN_STEPS} steps,"
            f" not {len(leaves)} and {len(steps)}"
        )
    labels, colours = _labels(leaves, _argument_names(program)), _colours(steps)
    across: dict[Node, float] = {leaf: n for n, leaf in enumerate(leaves)}
    widest_pair = max(len(a + b) for a, b in pairwise(["", *labels]))
    pitch, height = 0.14 + 0.035 * widest_pair, depth_of(root)
    figure, axes = diagram(max(3.5, pitch * len(leaves)), 0.9 + min(0.17 * height, 5))
    for step in steps:
        across[step] = fmean(across[source] for source in step.sources)
        for source in step.sources:
            xs, ys = (across[source], across[step]), (depth_of(source), step.depth)
            axes.plot(xs, ys, color=colours.get(source, colours[step]), linewidth=1.2)
    axes.scatter(
        [across[step] for step in steps],
        [step.depth for step in steps],
        s=26,
        color=[colours[step] for step in steps] or GREY,
        zorder=3,
    )
    for n, label in enumerate(labels):
        axes.text(n, -0.15, label, color=GREY, size=9, ha="center", va="bottom")
    axes.set(xlim=(-0.6, len(leaves) - 0.4), ylim=(height + 0.5, -1.3))
    axes.set_title(f"the longest chain has {height} step{'s' * (height != 1)}", color=GREY, size=10)
    return figure


def _argument_names(program: Program) -> list[str]:
    """The program's own names or, if one is long or a number, in0, in1 and so on."""
    names = [argument.name for argument in program.function.body.args]
    if all(name.isidentifier() and len(name) <= _MAX_NAME for name in names):
        return names
    return [f"in{n}" for n in range(len(names))]


def _labels(leaves: list[Element], names: list[str]) -> list[str]:
    """Such as x3 or arg0[3]. An index shows only the axes along which it varies."""
    bracketed = any(names[leaf.argument][-1].isdigit() for leaf in leaves)
    labels = []
    for leaf in leaves:
        siblings = [other.index for other in leaves if other.argument == leaf.argument]
        shown = [str(i) for i, axis in zip(leaf.index, zip(*siblings)) if len(set(axis)) > 1]
        index = ",".join(shown)
        labels.append(names[leaf.argument] + (f"[{index}]" if index and bracketed else index))
    return labels


def _colours(steps: list[Step]) -> Mapping[Node, str]:
    """A colour for each accumulator. An op with only one, such as a last merge, is grey."""
    targets: dict[int, dict[tuple[int, ...], None]] = {}
    for step in steps:
        targets.setdefault(id(step.op), {})[step.target] = None
    several = [(op, target) for op, found in targets.items() if len(found) > 1 for target in found]
    colours = {accumulator: series(n) for n, accumulator in enumerate(several)}
    return {step: colours.get((id(step.op), step.target), GREY) for step in steps}


def _centred(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    axes.text(x, y, text, ha="center", va="center", **style)
