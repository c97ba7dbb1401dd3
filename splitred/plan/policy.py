"""A policy decides which splits a target gets.

It reads shapes and types alone, never the machine, so a plan has the same bits everywhere.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from splitred.ir import GenericOp
from splitred.ir.draft import Draft
from splitred.split.loop_split import Layout

Chooser = Callable[[Draft], "Step | None"]  # None leaves the op whole


@dataclass(frozen=True)
class Step:
    """One split of an op, and what chooses the splits of the three ops that it yields."""

    layout: Layout
    partial: Chooser
    merge: Chooser
    tail: Chooser


class Policy(Protocol):
    def split(self, op: Draft) -> Step | None: ...

    def chain_block(self, first: GenericOp) -> int | None:
        """The block size for a chain of dependent reductions, given the first of them."""


def leave_whole(_: Draft) -> None:
    return None
