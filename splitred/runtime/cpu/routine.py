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
from splitred.errors import Error, Trap, Unsupported
from splitred.float_mode import generating_code
from splitred.layouts import (
    Declared,
    Layout,
    Layouts,
    dense_strides,
    exact_layout,
    general_layouts,
    rough_class,
    size_inputs,
    strides_of,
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


class Routine:
    def __init__(self, source: Source) -> None:
        if os.name != "posix":
            raise Unsupported("native kernels need POSIX threads; sr.run works everywhere")
        self.source, self.loaded = source, lru_cache(LOADED)(partial(_load, source))
        self.general = lru_cache(LOADED)(partial(_general, self.loaded))
        self._is_static = all(isinstance(n, int) for shape in source.declared for n in shape)
        self._latest: dict[object, Executable | None] = {}

    def site(self, arrays: Sequence[Array]) -> Site:
        """For arrays of the program's types, whose strides are whole elements."""
        source, shapes = self.source, [x.shape for x in arrays]
        strides = list(map(strides_of, arrays))
        inputs = size_inputs(shapes, strides)
        is_static = (
            self._is_static
            and not source.always_strided
            and strides == list(map(dense_strides, shapes))
        )
        if all(map(all, shapes)) and not is_static:
            # Any code that fits has the same bits, so the latest will do if it is about as quick.
            executable = self._latest.get(kind := rough_class(shapes, strides))
            values = executable and not source.sizing and executable.evaluate(inputs)
            if not values:
                layouts = general_layouts(
                    source.declared, shapes, strides, always_strided=source.always_strided
                )
                self._latest[kind] = executable = self.general(self._with_contents(layouts, arrays))
                values = executable and executable.evaluate(inputs)
            if executable and values:
                return Site(self, Bound(executable, values, arrays), is_exact=False)
        return Site(self, self.exactly(arrays, self.loaded), is_exact=True)

    def exactly(self, arrays: Sequence[Array], load: Callable[[Layouts], Executable]) -> Bound:
        shapes, strides = [x.shape for x in arrays], list(map(strides_of, arrays))
        executable = load(self._with_contents(list(map(exact_layout, shapes, strides)), arrays))
        if (values := executable.evaluate(size_inputs(shapes, strides))) is None:
            raise Unsupported("the kernel would need more memory than can be addressed")
        return Bound(executable, values, arrays)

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

    def __init__(self, routine: Routine, bound: Bound, *, is_exact: bool) -> None:
        self._routine, self.bound, self._is_exact = routine, bound, is_exact
        self._seconds_left = max(_LEAST_HOT_SECONDS, bound.executable.binary.seconds / 2)

    def run(self, arrays: tuple[Any, ...]) -> Any:
        """As `Bound.run`."""
        try:
            if self._is_exact:
                return self.bound.run(arrays)
            start = perf_counter()
            results = self.bound.run(arrays)
        except FailedCheck as failed:
            raise self._trap(arrays, *failed.args) from None
        self._seconds_left -= perf_counter() - start
        if self._seconds_left < 0 and results is not None:
            self._seconds_left = math.inf  # other threads go on with the general code
            with suppress(Error):
                self.bound = self._routine.exactly(arrays, self._routine.loaded)
                self._is_exact = True
        return results

    def _trap(self, arrays: tuple[Array, ...], check: int) -> Trap:
        """Only code that was just built for these very shapes knows its checks' messages."""
        checks = self.bound.executable.binary.checks
        if not (self._is_exact and checks):
            fresh = partial(_load, replace(self._routine.source, request=None))
            self.bound, self._is_exact = self._routine.exactly(arrays, fresh), True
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
