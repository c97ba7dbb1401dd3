"""Complex sums and products that are written out on the real and imaginary parts."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from splitred.combiners.families.monoids import BY_OP
from splitred.combiners.families.reading import Task
from splitred.combiners.families.replay import own_state, variants
from splitred.combiners.rule import Literal
from splitred.combiners.summary import Summary
from splitred.combiners.update import State


def complex_parts(task: Task) -> Iterator[Summary]:
    update, types = task.update, task.update.state_types
    if [type_.kind for type_ in types] == ["complex"]:
        for monoid in (BY_OP["complex.add"], BY_OP["complex.mul"]):
            neutral = [Literal.of(monoid.neutral(types[0], frozenset()), types[0])]
            yield from variants(
                task.prover, own_state(update, monoid.name, neutral, monoid.merge())
            )
    elif len(types) == 2 and types[0] is types[1] and types[0].kind == "float":
        for order in (1, -1):
            neutral = [Literal.of(value, types[0]) for value in (1, 0)[::order]]
            product = own_state(update, "product", neutral, partial(_product, order))
            yield from variants(task.prover, product)


def _product(order: int, earlier: State, later: State) -> State:
    (a, b), (c, d) = earlier[::order], later[::order]
    return (a * c - b * d, a * d + b * c)[::order]
