"""From the arrays that a user gives to those that a kernel takes."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral, Number
from typing import Any

from splitred.builders.dimension_names import require_same_order
from splitred.errors import BadArgument
from splitred.ir.elements import warn_if_ambiguous as warn_if_ambiguous
from splitred.reference.arrays import as_array, is_lazy
from splitred.reference.arrays import dimension_names as dimension_names
from splitred.reference.arrays import unlabelled as unlabelled
from splitred.runtime.cuda.arrays import GpuArray


def as_operand(given: Any, position: int, pattern: str | None, *, is_einops: bool = True) -> Any:
    """An array that stays where it is. `pattern` is None if the user named no axes."""
    if isinstance(pattern, str):
        for names in _names_within(given):
            require_same_order(names, pattern, position, is_einops=is_einops)
    if is_lazy(array := unlabelled(given)):
        from splitred.distributed.arrays import checked_chunks

        return checked_chunks(array, position)
    return GpuArray.of(array) or as_array(array, position)


def _names_within(given: Any) -> Iterator[tuple[Any, ...]]:
    """Those of each labelled array, after a blank for each list that it is in."""
    if names := dimension_names(given):
        yield names
    elif isinstance(given, list | tuple) and given and not isinstance(given[0], Number):
        yield from (("_", *names) for item in given for names in _names_within(item))


def as_result(array: Any) -> Any:
    if is_lazy(array):
        from splitred.distributed.arrays import in_users_backend

        return in_users_backend(array)
    return array


def axis_of(given: Any, rank: int) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral) or not -rank <= int(given) < rank:
        raise BadArgument(f"there is no axis {given!r} in an array of {rank} dimension(s)")
    return int(given) % rank
