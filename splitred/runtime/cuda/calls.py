"""Where one call of a kernel runs: the GPU, the stream, and who provides the memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from splitred.errors import BadArgument, Unsupported
from splitred.ir import Array
from splitred.runtime.cuda import driver
from splitred.runtime.cuda.arrays import GpuArray
from splitred.runtime.cuda.libraries import DEFAULT_STREAM, Library

BYTE = np.dtype(np.uint8)


class Allocation(NamedTuple):
    pointer: int
    fetch: Callable[[], Any]  # gives the caller's array, once the launches are queued


@dataclass
class Call:
    """Without a library, memory comes from the driver, and results go back as NumPy arrays."""

    device: driver.Device
    stream: int
    library: Library | None
    cleanup: ExitStack
    held: list[Any] = field(default_factory=list)  # what the queued work reads or writes
    must_wait: bool = False  # some of that has an owner that does not know the stream

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Allocation:
        if self.library is None:
            pointer = driver.allocate(math.prod(shape) * dtype.itemsize)
            self.cleanup.callback(driver.free, pointer)
            return Allocation(pointer, lambda: driver.download(pointer, shape, dtype, self.stream))
        try:
            array = self.library.empty(shape, self.library.dtype(dtype))
        except (AttributeError, TypeError, ValueError) as error:
            raise Unsupported(
                f"the arguments' library cannot hold a {dtype} result: {error}"
            ) from None
        self.held.append(array)
        return Allocation(self.library.pointer(array), lambda: array)

    def pointer(self, argument: GpuArray | Array) -> int:
        self.held.append(argument)
        if isinstance(argument, GpuArray):
            argument.make_ready_on(self.stream)
            self.must_wait |= argument.stream != self.stream or argument.library is None
            return argument.pointer
        pointer, _ = self.allocate((argument.nbytes,), BYTE)
        driver.upload(pointer, argument, self.stream)
        self.must_wait = True
        return pointer


@contextmanager
def call_on(resident: Sequence[GpuArray]) -> Iterator[Call]:
    """The first argument that is on a GPU, and of a known library if any is, decides."""
    if len(ordinals := sorted({x.ordinal for x in resident})) > 1:
        raise BadArgument(f"the arguments should be on one GPU, but are on {ordinals}")
    device = driver.device(ordinals[0] if ordinals else driver.current_ordinal())
    leader = next((x for x in resident if x.library), None)
    with ExitStack() as cleanup:
        if leader:
            cleanup.enter_context(leader.using())
        cleanup.enter_context(device.current())
        stream, library = (leader.stream, leader.library) if leader else (DEFAULT_STREAM, None)
        call = Call(device, stream, library, cleanup)
        try:
            yield call
        finally:
            if call.must_wait or library is None:
                driver.wait(stream)
