"""Deriving a merge: each family proposes summaries, and the first that is proved wins."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial

from splitred.combiners.families.clamps import clamps
from splitred.combiners.families.complex_parts import complex_parts
from splitred.combiners.families.finite import finite
from splitred.combiners.families.forgetful import forgetful
from splitred.combiners.families.linear import linear
from splitred.combiners.families.masks import masked, restarting
from splitred.combiners.families.moments import moments
from splitred.combiners.families.reading import Blocked, Family, Task
from splitred.combiners.families.replay import monoid, replay
from splitred.combiners.families.rescaled import rescaled
from splitred.combiners.families.tropical import tropical
from splitred.combiners.proof.prover import Prover, overflow_test
from splitred.combiners.summary import Summary
from splitred.combiners.update import Update
from splitred.ir import ScalarOp, ScalarType

MAX_OPS, MAX_STATES = 256, 16
# Those whose summaries are smaller, or need no guard, go first.
FAMILIES: tuple[Family, ...] = (
    monoid, masked, complex_parts, linear, replay, restarting, tropical, clamps, moments, rescaled,
    forgetful, finite,
)  # fmt: skip
# These build on summaries that are proved already, in one way for any body. Tests prove those ways.
CONSTRUCTIONS = masked, restarting, forgetful, finite


@lru_cache(maxsize=1024)
def derive(update: Update, places: ScalarType) -> Summary | None:
    """A summary that is proved right for splits that keep order."""
    if update.is_scalar_code and overflow_test(update):
        return None
    prover = Prover(update, places)
    for family, own in _proposals(prover):
        if not isinstance(own, Summary) or not prover.is_plausible(own):
            continue
        if family in CONSTRUCTIONS or prover.is_right(own):
            return own
    return None


def blocker(update: Update, places: ScalarType) -> ScalarOp | None:
    """The op at which the family that read furthest had to stop."""
    if not update.is_scalar_code or (test := overflow_test(update)):
        return test if update.is_scalar_code else None
    stops = [own for _, own in _proposals(Prover(update, places)) if isinstance(own, ScalarOp)]
    results = [op.result for op in update.block.ops]
    return max(stops, key=lambda op: results.index(op.result), default=None)


def _proposals(prover: Prover) -> Iterator[tuple[Family, Summary | ScalarOp]]:
    update = prover.update
    if (
        not update.is_scalar_code
        or len(update.block.ops) > MAX_OPS
        or update.state_types[MAX_STATES:]
    ):
        return
    task = Task(prover, partial(derive, places=prover.places))
    for family in FAMILIES:
        try:
            yield from ((family, own) for own in family(task))
        except Blocked as blocked:
            yield family, blocked.op
