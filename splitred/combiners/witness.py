"""Saying why a body cannot be split, with values that show it."""

from __future__ import annotations

import numpy as np

from splitred.combiners.proof.samples import Probe, describe, mismatches
from splitred.combiners.update import Update
from splitred.errors import Refused, Trap

_REMEDY = "if partial results can be merged, pass combiner=sr.Combiner(neutral, merge) in Python"


def refusal(update: Update) -> Refused:
    try:
        witness = _witness(update) if update.is_scalar_code and update.terms else None
    except Trap:
        witness = None
    if witness:
        return Refused("order-dependent", f"the result depends on the order: {witness}; {_REMEDY}")
    return Refused("unknown-combiner", f"no merge rule is known for this body; {_REMEDY}")


def _witness(update: Update) -> str | None:
    probe, rng = Probe.of(update), np.random.default_rng(0)
    init, (a, b) = probe.init(rng), probe.elements(2, rng)
    in_order = probe.fold(init, a, b)
    rivals = {"in the other order": probe.fold(init, b, a)}
    depends_on_order = mismatches(in_order, *rivals.values())
    for values in in_order:  # NaN mostly means that the samples left the body's domain
        depends_on_order = depends_on_order & (values == values)
    if probe.term_types == probe.state_types:
        rivals = {"combined with each other first": probe.fold(init, probe.fold(a, b)), **rivals}
    for how, rival in rivals.items():
        # Regrouping alone shows nothing: the body need not be its own merge.
        if (wrong := depends_on_order & mismatches(in_order, rival)).any():
            at, states, terms = int(wrong.argmax()), probe.state_types, probe.term_types
            return (
                f"from {describe(init, states, at)}, the elements {describe(a, terms, at)} and"
                f" {describe(b, terms, at)} give {describe(in_order, states, at)},"
                f" but {how} they give {describe(rival, states, at)}"
            )
    return None
