"""A policy decides which splits a target gets.

It reads shapes and types alone, never the machine, so a plan has the same bits everywhere.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, cast

from splitred.ir import GenericOp, Value
from splitred.ir.draft import Draft
from splitred.ir.footprint import Footprint
from splitred.layouts import FEW_ROWS, LONG_ROW, Hints
from splitred.split.loop_split import Form, Layout
from splitred.split.tree import Tree

_LEAST_RUNS = 8
_MERGE_STEPS = 16
Chooser = Callable[[Draft], "Step | Tree | None"]  # None leaves the op whole


@dataclass(frozen=True)
class Step:
    """One split of an op, and what chooses the splits of the three ops that it yields."""

    layout: Layout
    partial: Chooser
    merge: Chooser
    tail: Chooser
    widens: bool = False  # whether the partials of float sums are merged in a wider type


class Policy(Protocol):
    @property
    def hints(self) -> Hints: ...

    def split(self, op: Draft) -> Step | Tree | None: ...

    def split_in_order(self, op: Draft) -> Step | None:
        """For a scan, or a merge that does not commute."""

    def search_blocks(self, op: Draft) -> Tree | None:
        """Given the reduction that finds the best key of an argmax: a tree with its blocks."""

    def scan_block(self, op: Draft, layout: Layout) -> int | None:
        """The fewest steps in a block of a scan, which is read twice before the next one."""

    def chain_block(self, first: GenericOp) -> int | None:
        """The block size for a chain of dependent reductions, given the first of them."""


def hinted(policy: Policy, hints: Hints) -> Policy:
    return cast(Policy, replace(cast(Any, policy), hints=hints))


def hinted_footprint(op: Draft, hints: Hints) -> Footprint:
    shape = Footprint.of(op)
    if len(hints.extents) == len(shape.extents):
        pairs = enumerate(zip(shape.extents, hints.extents))
        shape = replace(shape, extents=tuple(own[d in shape.dynamic] for d, own in pairs))
    told = dict.fromkeys(shape.inner_to_outer[:1], hints.row) if hints.row else {}
    told |= dict.fromkeys(shape.ordered, FEW_ROWS) if hints.has_few_rows else {}
    extents = (told.get(d, n) if d in shape.dynamic else n for d, n in enumerate(shape.extents))
    bounded = {dim for dim, extent in told.items() if extent != LONG_ROW}
    return replace(shape, extents=tuple(extents), dynamic=shape.dynamic - bounded)


def leave_whole(_: Draft) -> None:
    return None


def in_runs(op: Draft, steps: int, most_outputs: float, levels: int = 3) -> Step | None:
    """Cut the first reduction loop into runs of about `steps`, which lanes take side by side.

    An op with `most_outputs` has enough independent work as it is.
    """
    shape, (dim, *inner) = Footprint.of(op), op.dims("reduction")
    chunk = max(1, steps // shape.count(inner))
    is_long = isinstance(op.extents[dim], Value) or shape.extents[dim] >= _LEAST_RUNS * chunk
    if not levels or not is_long or shape.count(shape.independent) >= most_outputs:
        return None
    rank = min(len(value.type.shape) for value, _ in op.outputs)
    index = rank if shape.inner_to_outer[0] in shape.ordered else 0
    merge = partial(in_runs, steps=_MERGE_STEPS, most_outputs=most_outputs, levels=levels - 1)
    return Step(Layout(Form.SCALING, chunk, dim, index), leave_whole, merge, leave_whole)
