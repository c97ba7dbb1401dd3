"""Dynamic sizes as a flat list of steps, which is quick to evaluate and plain to store."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "min": min,
    "max": max,
}
LIMIT = 1 << 62


class Formulas(NamedTuple):
    """The values are the inputs, the constants, and then the result of each step."""

    constants: Sequence[int]
    steps: Sequence[tuple[str, int, int]]  # an operation, and the positions of its operands
    conditions: Sequence[int]  # the positions of values that must not be negative

    def evaluator(self) -> Callable[[Sequence[int]], list[int] | None]:
        """From the inputs to the values; None if a condition fails, or one is too large."""
        steps = [(_OPERATIONS[name], left, right) for name, left, right in self.steps]
        constants, conditions = self.constants, self.conditions

        def evaluate(inputs: Sequence[int]) -> list[int] | None:
            values = [*inputs, *constants]
            for operation, left, right in steps:
                values.append(operation(values[left], values[right]))
            for position in conditions:
                if values[position] < 0:
                    return None
            return values if min(values) > -LIMIT and max(values) < LIMIT else None

        return evaluate
