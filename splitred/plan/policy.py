"""A policy chooses one split for an op, and the policies for the three ops that it yields."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from splitred.ir.draft import Draft
from splitred.split.loop_split import Layout

Policy = Callable[[Draft], "Step | None"]


def leave_whole(_: Draft) -> None:
    return None


@dataclass(frozen=True)
class Step:
    layout: Layout
    partial: Policy
    merge: Policy
    tail: Policy
