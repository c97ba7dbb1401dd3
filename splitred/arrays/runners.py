"""From a request to a function on arrays. The compiler is imported only if no code is cached."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from splitred.arrays.requests import Request
from splitred.arrays.stored import Stored, adapted, target_of
from splitred.dtypes import Array
from splitred.forking import NO_FORK
from splitred.layouts import Extents
from splitred.limits import CACHED_CALLS

if TYPE_CHECKING:
    from splitred.runtime.cpu.routine import Routine, Site

Call = Callable[[tuple[Any, ...]], Array]


@cache
def late(module: str) -> Any:
    """One that needs the compiler."""
    with NO_FORK:
        return import_module(f"splitred.arrays.{module}")


class Runner:
    """For all arrays of some kinds."""

    def __init__(self, request: Request, stored: Sequence[Stored]) -> None:
        self._stored, self._adapts = stored, not all(x.is_as_given for x in stored)
        self._new_call: Callable[[], Call]
        if (target := target_of(stored)) == "cpu":
            routine = _routine(request)
            self._new_call = lambda: _OnCpu(routine).run
        else:
            self._new_call = lambda: late("programs").kernel_elsewhere(request, target)

    def call(self, shapes: Sequence[Extents]) -> Call:
        """For those of these very shapes."""
        run = self._new_call()
        if not self._adapts:
            return run
        adapters = list(map(Stored.adapter, self._stored, shapes))
        return lambda arrays: run(adapted(adapters, arrays))


@lru_cache(CACHED_CALLS)
def _routine(request: Request) -> Routine:
    with NO_FORK:
        from splitred.runtime.cpu.cores import thread_count
        from splitred.runtime.cpu.routine import Routine, Source

    source = Source(
        lambda layouts: late("programs").binary_for(request, layouts),
        [operand.shape for operand in request.operands],
        f"{thread_count(request.options.threads)} {request}",
        always_strided=not request.hints.joins_loops,
    )
    return Routine(source)


class _OnCpu:
    """Equal dtypes may be different objects, which native code tells apart. Then it binds anew."""

    def __init__(self, routine: Routine) -> None:
        self._routine = routine
        self._site: Site | None = None

    def run(self, arrays: tuple[Array, ...]) -> Any:
        if self._site is None or (result := self._site.run(arrays)) is None:
            self._site = site = self._routine.site(arrays)
            return site.run(arrays)
        return result
