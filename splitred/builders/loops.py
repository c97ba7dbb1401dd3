"""A Python step as a loop: a reduction whose body is the step, and which may record every state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from splitred.builders.labelled import Labelled, Labels, emitted, size_of
from splitred.builders.scalars import Scalar
from splitred.errors import BadArgument
from splitred.ir import Block, Builder
from splitred.ir.elements import Element, kind_rank
from splitred.ir.tracing import Traced, call, trace

Pack = Callable[[Sequence[Any]], Any]  # from the state's parts to the form that the user gave it


@dataclass(frozen=True)
class Step:
    """A block from the elements and the state to the next state."""

    block: Block
    states: tuple[Element, ...]

    @staticmethod
    def of(
        function: Callable[..., Any],
        pack: Pack,
        states: Sequence[Element],
        arrays: Sequence[Element],
    ) -> Step:
        def build(elements: Sequence[Traced], state: Sequence[Traced]) -> list[Traced]:
            before = [Scalar(x, own.dtype) for x, own in zip(state, states)]
            after = function(
                pack(before), *(Scalar(x, own.dtype) for x, own in zip(elements, arrays))
            )
            parts = (
                list(after) if isinstance(after, tuple | list) else [after] * (after is not None)
            )
            if len(parts) != len(before):
                raise BadArgument(
                    f"the step returns {len(parts)} value(s), but the init has {len(before)}"
                )
            return list(map(_next, before, parts))

        try:
            block = trace(build, *([own.type for own in group] for group in (arrays, states)))
        except (TypeError, IndexError, AttributeError, OverflowError, ValueError) as error:
            raise BadArgument(
                f"cannot trace step(state, {len(arrays)} element(s)): {error}. It may use"
                " operators, NumPy's ufuncs, np.where, np.clip and .astype; index no table"
            ) from error
        return Step(block, tuple(states))


def _next(old: Scalar, new: Any) -> Traced:
    given = new.dtype if isinstance(new, Scalar) else np.asarray(new).dtype
    if kind_rank(Element.of(given).type) > kind_rank(old.traced.type):
        raise BadArgument(
            f"the step gives {given} for a state that its init makes {old.dtype};"
            f" give an init of that kind, or write .astype(np.{old.dtype})"
        )
    return old.like(new, old.dtype).traced


def looped(
    b: Builder,
    step: Step,
    inputs: Sequence[Labelled],
    inits: Sequence[Labelled],
    traces: Labels | None,
) -> list[Labelled]:
    """The last state; or, given their labels, the tensors of all states."""
    outputs = list(inits)
    if traces is not None:
        sizes = [size_of(b, inputs, label) for label in traces]
        outputs += [Labelled(b.empty(sizes, x.element.type), traces, x.is_unsigned) for x in inits]

    def body(*args: Traced) -> Sequence[Traced]:
        return call(step.block, args[: len(step.block.args)]) * (len(outputs) // len(inits))

    return list(emitted(b, inputs, outputs, body, "state")[-len(inits) :])
