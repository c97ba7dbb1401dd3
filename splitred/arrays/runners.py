"""From a request to a function on arrays. The compiler is imported only if no code is cached."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from splitred.arrays.requests import Request
from splitred.arrays.stored import Stored, adapted, target_of
from splitred.dtypes import Array
from splitred.errors import WrongGuess
from splitred.forking import NO_FORK
from splitred.layouts import NARROW_ROW, Extents, Reshaping
from splitred.limits import CACHED_CALLS

if TYPE_CHECKING:
    from splitred.runtime.cpu.routine import Routine, Site

Call = Callable[[tuple[Any, ...]], Any]  # it gives an array, or a tuple of several


@cache
def late(module: str) -> Any:
    """One that needs the compiler."""
    with NO_FORK:
        return import_module(f"splitred.arrays.{module}")


class Runner:
    """For all arrays of some kinds."""

    def __init__(self, request: Request, stored: Sequence[Stored]) -> None:
        self._stored, self._adapts = stored, not all(x.is_as_given for x in stored)
        self._request, self._target = request, target_of(stored)
        self._routines = list(map(_routine, request.attempts)) if self._target == "cpu" else []
        self._kinds = repr([x.kind for x in stored])  # text keeps its hash
        self._copies = any(x.is_copied for x in stored)

    def call(self, shapes: Sequence[Extents], result: Extents | None = None) -> Call:
        """For those of these very shapes. `result` is a shape to give the kernel's results."""
        if not self._adapts and result is None and self._routines:
            return _OnCpu(self._routines, self._kinds, None).run
        views = partial(adapted, list(map(Stored.adapter, self._stored, shapes)))
        if self._routines and not self._copies:
            return _OnCpu(self._routines, self._kinds, Reshaping(views, result)).run
        if self._routines:
            run = _OnCpu(self._routines, self._kinds, None).run
        else:
            run = late("programs").kernel_elsewhere(self._request, self._target)
        if result is None:
            return lambda arrays: run(views(arrays))
        return lambda arrays: _reshaped(run(views(arrays)), result)


def _reshaped(found: Any, shape: Extents) -> Any:
    return (
        tuple(x.reshape(shape) for x in found) if isinstance(found, tuple) else found.reshape(shape)
    )


@lru_cache(CACHED_CALLS)
def _routine(request: Request) -> Routine:
    with NO_FORK:
        from splitred.runtime.cpu.cores import thread_count
        from splitred.runtime.cpu.routine import Routine, Source

    source = Source(
        lambda layouts: late("programs").binary_for(request, layouts),
        [operand.shape for operand in request.operands],
        f"{thread_count(request.options.threads)} {request}",
        always_strided=not request.may_join_loops,
        guesses=request.is_optimistic,
        bounds=(NARROW_ROW,) if request.rank > 2 else (),
    )
    return Routine(source)


class _OnCpu:
    """It runs the first of some routines. One whose guess fails is dropped, for all later calls."""

    def __init__(self, routines: list[Routine], kind: object, reshaping: Reshaping | None) -> None:
        self._routines, self._kind, self._reshaping = routines, kind, reshaping
        self._site: Site | None = None

    def run(self, arrays: tuple[Array, ...]) -> Any:
        try:
            # Equal dtypes may be different objects, which native code tells apart.
            if self._site is None or (result := self._site.run(arrays)) is None:
                self._site = site = self._routines[0].site(arrays, self._reshaping, self._kind)
                return site.run(arrays)
        except WrongGuess:
            del self._routines[:-1]  # the runner's list, so its other shapes stop guessing too
            self._site = None
            return self.run(arrays)
        return result
