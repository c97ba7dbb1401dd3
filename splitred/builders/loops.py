"""A Python step as a loop: a reduction whose body is the step, and which may record every state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from splitred.builders.labelled import Labelled, emitted, size_of
from splitred.builders.labels import Labels
from splitred.builders.scalars import Record, Scalar, replayed
from splitred.errors import BadArgument
from splitred.ir import Builder
from splitred.ir.elements import Element, kind_rank
from splitred.ir.tracing import Traced

Pack = Callable[[Sequence[Any]], Any]  # from the state's parts to the form that the user gave it


class Step(NamedTuple):
    """What a function computed from the elements and the state. Equal steps share a kernel."""

    records: tuple[Record, ...]
    results: tuple[int, ...]  # the positions of the next state
    states: tuple[np.dtype[Any], ...]

    @staticmethod
    def of(
        function: Callable[..., Any],
        pack: Pack,
        states: Sequence[np.dtype[Any]],
        arrays: Sequence[np.dtype[Any]],
    ) -> Step:
        recording: list[Any] = [*arrays, *states]
        arguments = [Scalar(recording, n, dtype) for n, dtype in enumerate(recording)]
        elements, before = arguments[: len(arrays)], arguments[len(arrays) :]
        try:
            after = function(pack(before), *elements)
            parts = (
                list(after) if isinstance(after, tuple | list) else [after] * (after is not None)
            )
            if len(parts) != len(before):
                raise BadArgument(
                    f"the step returns {len(parts)} value(s), but the init has {len(before)}"
                )
            results = tuple(map(_next, before, parts))
        except (TypeError, IndexError, AttributeError, OverflowError, ValueError) as error:
            raise BadArgument(
                f"cannot trace step(state, {len(arrays)} element(s)): {error}. The state is one"
                " scalar unless the init is a tuple, and a step may use operators, NumPy's ufuncs,"
                " np.where, np.clip and .astype"
            ) from error
        return Step(tuple(recording[len(arguments) :]), results, tuple(states))

    def replay(self, *elements_and_state: Traced) -> list[Traced]:
        values = replayed(self.records, elements_and_state)
        return [values[n] for n in self.results]


def merged_as_numpy(
    merge: Callable[[Any, Any], Any], dtypes: Sequence[np.dtype[Any]], earlier: Any, later: Any
) -> Any:
    """A user's merge on traced states, with NumPy's types, as the step has them."""
    is_tuple = isinstance(earlier, tuple)
    pack: Pack = tuple if is_tuple else itemgetter(0)
    step = Step.of(lambda state, *other: merge(state, pack(other)), pack, dtypes, dtypes)
    return pack(step.replay(*((*later, *earlier) if is_tuple else (later, earlier))))


def _next(old: Scalar, new: Any) -> int:
    given = new.dtype if isinstance(new, Scalar) else np.asarray(new).dtype
    if given != old.dtype and kind_rank(Element.of(given).type) > kind_rank(
        Element.of(old.dtype).type
    ):
        raise BadArgument(
            f"the step gives {given} for a state that its init makes {old.dtype};"
            f" give an init of that kind, or write .astype(np.{old.dtype})"
        )
    return old.like(new, old.dtype).position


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
        return step.replay(*args[: len(inputs) + len(inits)]) * (len(outputs) // len(inits))

    return list(emitted(b, inputs, outputs, body, "state")[-len(inits) :])
