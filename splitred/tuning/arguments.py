"""The arguments that the tuner measures on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from splitred.errors import BadArgument, Error
from splitred.ir import Array, Program
from splitred.reference import run
from splitred.reference.arguments import checked_arguments
from splitred.verify import data
from splitred.verify.domain import MAX_DYNAMIC_ELEMENTS, Domain, generator
from splitred.verify.facts import Facts

_DYNAMIC_LENGTH = 1 << 17  # a dynamic reduction is made twice as long, if memory allows
_COMMON_LENGTHS = (4096, 1024, 256)
_SHORT = 256


def generated_arguments(facts: Facts) -> list[Array]:
    domain = Domain(facts, generator(0), [_DYNAMIC_LENGTH])
    if domain.failure:
        raise BadArgument(
            f"found no arguments that the program accepts, so give inputs: {domain.failure}"
        )
    return given_arguments(facts.program, _lengthened(domain) or domain.example)


def _lengthened(domain: Domain) -> list[Array] | None:
    """Where extents must agree in ways that are not seen, the example makes them all short."""
    free, sizing = domain.extents.free, domain.extents.sizing
    sizings = (sizing(dict.fromkeys(free, length)) for length in _COMMON_LENGTHS)
    longer = next((own for own in sizings if own.elements <= MAX_DYNAMIC_ELEMENTS), None)
    is_short = any(domain.sizing == sizing(dict.fromkeys(free, n)) for n in range(_SHORT))
    if not free or not is_short or longer is None:
        return None
    fills = [data.whole if type_.is_integer else data.normal for type_ in domain.types]
    arguments = domain.draw(fills, longer)
    try:
        run(domain.facts.program, *arguments)
    except Error:
        return None
    return arguments


def given_arguments(program: Program, inputs: Sequence[Any]) -> list[Array]:
    """Contiguous, so that no copy is timed."""
    if not isinstance(inputs, list | tuple):
        raise BadArgument("inputs should be a list with an array for each argument")
    return [np.asarray(array, order="C") for array in checked_arguments(program.function, inputs)]
