"""One program's machine code: general code for each class of layouts, and more for hot shapes.

All of it has the same bits. Only `build` needs the compiler, and it is not called on a cache hit.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from time import perf_counter
from typing import Any

from splitred.dtypes import Array
from splitred.errors import Error, Trap, Unsupported, WrongGuess
from splitred.float_mode import generating_code
from splitred.layouts import (
    Declared,
    Extents,
    Layout,
    Layouts,
    Reshaping,
    array_strides,
    dense_strides,
    exact_layout,
    general_layouts,
    rough_class,
)
from splitred.runtime.cache import cached
from splitred.runtime.cpu.binary import Binary
from splitred.runtime.cpu.executable import Bound, Executable, FailedCheck

LOADED = 32  # executables of one program
_LEAST_HOT_SECONDS = 0.05


@dataclass(frozen=True)
class Source:
    """`build` raises an `Error` for layouts that it cannot serve."""

    build: Callable[[Layouts], Binary]
    declared: Sequence[Declared]  # each argument's shape
    # All that decides the code but the layouts; None to keep it off disk.
    request: str | None = None
    sizing: Sequence[int] = ()  # the arguments whose values decide sizes
    always_strided: bool = False  # whether contiguous arrays share the code of other ones
    bounds: Extents = ()  # as `general_layouts` takes them
    guesses: bool = False  # whether a check that fails is a `WrongGuess`, and no error


class Routine:
    def __init__(self, source: Source) -> None:
        if os.name != "posix":
            raise Unsupported("native kernels need POSIX threads; sr.run works everywhere")
        self.source, self.loaded = source, lru_cache(LOADED)(partial(_load, source))
        self.general = lru_cache(LOADED)(partial(_general, self.loaded))
        self._is_static = all(isinstance(n, int) for shape in source.declared for n in shape)
        self._latest: dict[object, Executable] = {}

    def site(
        self, given: Sequence[Array], reshaping: Reshaping | None = None, kind: object = None
    ) -> Site:
        """For arrays of the program's types, whose strides are whole elements.

        Arrays of one `kind` have about the same shapes, so their class is found only once.
        """
        arrays = reshaping.views(given) if reshaping else given
        if (latest := self._latest.get(kind)) is None or (bound := latest.bound(arrays)) is None:
            if (bound := self._roughly(arrays)) is None:
                return Site(self, self.exactly(given, reshaping), reshaping, is_exact=True)
            if kind is not None:
                self._latest[kind] = bound.executable
        bound = bound.reshaped(given, reshaping.result) if reshaping else bound
        return Site(self, bound, reshaping, is_exact=False)

    def _roughly(self, arrays: Sequence[Array]) -> Bound | None:
        """Any code that fits has the same bits, so the latest will do if it is about as quick."""
        latest = self._latest.get(kind := rough_class(arrays, self.source.bounds))
        bound = (latest and latest.bound(arrays)) or self._generally(arrays)
        if bound and not self.source.sizing and not self._is_static:
            self._latest[kind] = bound.executable
        return bound

    def _generally(self, arrays: Sequence[Array]) -> Bound | None:
        shapes, strides = [x.shape for x in arrays], list(map(array_strides, arrays))
        declared, always_strided = self.source.declared, self.source.always_strided
        is_dense = not always_strided and strides == list(map(dense_strides, shapes))
        if (self._is_static and is_dense) or not all(map(all, shapes)):
            return None
        layouts = general_layouts(
            declared, shapes, strides, always_strided=always_strided, bounds=self.source.bounds
        )
        executable = self.general(self._with_contents(layouts, arrays))
        return executable.bound(arrays) if executable else None

    def exactly(
        self, given: Sequence[Array], reshaping: Reshaping | None, *, is_fresh: bool = False
    ) -> Bound:
        """With code for just these shapes and strides, which may have to be compiled afresh."""
        arrays = reshaping.views(given) if reshaping else given
        load = partial(_load, replace(self.source, request=None)) if is_fresh else self.loaded
        layouts = [exact_layout(x.shape, array_strides(x)) for x in arrays]
        if (bound := load(self._with_contents(layouts, arrays)).bound(arrays)) is None:
            raise Unsupported("the kernel would need more memory than can be addressed")
        return bound.reshaped(given, reshaping.result) if reshaping else bound

    def _with_contents(self, layouts: Sequence[Layout], arrays: Sequence[Array]) -> Layouts:
        return tuple(
            Layout(arrays[n].shape, contents=arrays[n].tobytes())
            if n in self.source.sizing
            else own
            for n, own in enumerate(layouts)
        )


class Site:
    """Runs arrays of one set of shapes and strides.

    It gets code of its own once the general code has run about as long as compiling would take.
    """

    def __init__(
        self, routine: Routine, bound: Bound, reshaping: Reshaping | None, *, is_exact: bool
    ) -> None:
        self._reshaping = reshaping
        self._routine, self.bound, self._is_exact = routine, bound, is_exact
        self._seconds_left = max(_LEAST_HOT_SECONDS, bound.executable.binary.seconds / 2)

    def run(self, arrays: tuple[Any, ...]) -> Any:
        """As `Bound.run`."""
        is_exact, bound = self._is_exact, self.bound  # another thread may replace them
        try:
            if is_exact:
                return bound.run(arrays)
            start = perf_counter()
            results = bound.run(arrays)
        except FailedCheck as failed:
            if self._routine.source.guesses:
                raise WrongGuess from None
            checks = bound.executable.binary.checks if is_exact else ()
            raise self._trap(arrays, checks, *failed.args) from None
        self._seconds_left -= perf_counter() - start
        if self._seconds_left < 0 and results is not None:
            self._seconds_left = math.inf  # other threads go on with the general code
            with suppress(Error):
                self.bound = self._routine.exactly(arrays, self._reshaping)
                self._is_exact = True
        return results

    def _trap(self, arrays: tuple[Array, ...], checks: Sequence[Any], check: int) -> Trap:
        """Only code that was just built for these very shapes knows its checks' messages."""
        if not checks:
            self.bound = self._routine.exactly(arrays, self._reshaping, is_fresh=True)
            self._is_exact = True
            self.run(arrays)
            return Trap("a check failed, but an argument has changed since")
        return Trap(checks[check].message, checks[check].place)


@generating_code()
def _load(source: Source, layouts: Layouts) -> Executable:
    build = cache(partial(source.build, layouts))
    if source.request is None:
        return Executable(build())
    data = cached(f"{source.request} {layouts}", lambda: build().to_bytes())
    return Executable(build() if build.cache_info().currsize else Binary.from_bytes(data))


def _general(load: Callable[[Layouts], Executable], layouts: Layouts) -> Executable | None:
    """None if each shape needs code of its own. Building that reports any real error."""
    try:
        return load(layouts)
    except Error:
        return None
