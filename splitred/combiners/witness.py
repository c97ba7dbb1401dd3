"""Saying why a body cannot be split, with a real sequence of elements that shows it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from splitred.combiners.derivation import blocker
from splitred.combiners.proof import samples
from splitred.combiners.proof.laws import Law, Variables
from splitred.combiners.rule import show
from splitred.combiners.update import Update
from splitred.errors import Refused, Trap
from splitred.ir import Array, ScalarType
from splitred.ir.printer import op_name

_REMEDY = "if partial results can be merged, pass combiner=sr.Combiner(neutral, merge) in Python"


def refusal(update: Update, places: ScalarType) -> Refused:
    return Refused(*_reason(update, places))


@lru_cache(maxsize=256)
def _reason(update: Update, places: ScalarType) -> tuple[str, str]:
    op = blocker(update, places)
    cause = (
        f"none follows the state through {op_name(op)}"
        if op
        else "none that was tried could be proved"
    )
    unknown = f"no merge is known for this body, since {cause}"
    if witness := _reordered(update, places):
        return (
            "order-dependent",
            f"{unknown}. The result depends on the order: {witness}; {_REMEDY}",
        )
    return "unknown-combiner", f"{unknown}; {_REMEDY}"


def needs_order(update: Update, places: ScalarType, name: str) -> Refused:
    """For a body that does split, but only into runs of consecutive elements."""
    witness = _reordered(update, places)
    cause = (
        f"the result depends on the order: {witness}" if witness else "the merge may not commute"
    )
    return Refused(
        "order-dependent",
        f"{cause} ({name}); split its first reduction loop contiguously, or by scaling",
    )


def _reordered(update: Update, places: ScalarType) -> str | None:
    if not update.is_scalar_code or not update.terms:
        return None
    v = Variables(update, None, places)
    s, a, b = v.state(), v.element().terms, v.element().terms
    ours, theirs = update(b, update(a, s)), update(a, update(b, s))
    law = v.law(True, list(zip(ours, theirs)))
    if (found := shown_by(law, samples.drawn(law.block), update)) is None:
        return None
    init, (first, second), in_order, swapped = found
    return (
        f"from {init}, the elements {first} and {second} give {in_order},"
        f" but in the other order they give {swapped}"
    )


def shown_by(
    law: Law, arguments: Sequence[Array], update: Update, *, has_init: bool = True
) -> tuple[str, list[str], str, str] | None:
    """The init, the elements and the two results, of a sample that breaks a law of sequences."""
    bits = samples.precision(update)
    wrong = np.logical_or.reduce(np.broadcast_arrays(*samples.failures(law, arguments, bits)))
    try:
        sides = samples.evaluated(replace(law.block, yields=law.block.yields[1:]), arguments, bits)
    except Trap:
        return None
    # NaN mostly means that the samples left the body's domain, so others are better witnesses.
    is_plain = np.logical_and.reduce([x == x for x in sides])
    if not wrong.any():
        return None
    at, size = int((wrong + (wrong & is_plain) * 1).argmax()), len(update.accumulators) * has_init

    def text(arrays: Sequence[Array], types: Sequence[ScalarType]) -> str:
        shown = [show(np.ravel(x)[at % x.size], type_) for x, type_ in zip(arrays, types)]
        return shown[0] if len(shown) == 1 else f"({', '.join(shown)})"

    starts = range(size, len(arguments), update.num_terms or 1)
    elements = [text(arguments[n:], update.term_types) for n in starts]
    init, in_order, other = (
        text(own, update.state_types) for own in (arguments[:size], sides[::2], sides[1::2])
    )
    return init, elements, in_order, other
