"""A GPU module, loaded on one device and launched."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial

from splitred.backends.cuda import driver
from splitred.backends.cuda.calls import BYTE, Call
from splitred.backends.cuda.emitter import GpuModule, Launch, Repeat
from splitred.backends.cuda.libraries import DEFAULT_STREAM
from splitred.errors import Trap, Unsupported
from splitred.reference.arguments import Results, as_results


class Executable:
    """Make it while its device is current."""

    def __init__(self, module: GpuModule, device: driver.Device) -> None:
        self._module, self._constants = module, list[int]()
        with ExitStack() as owned:
            loaded = driver.load_module(module.ptx(device.capability))
            owned.callback(driver.unload_module, loaded)
            self._kernel = cache(partial(driver.function, loaded))
            for data in (x.data for x in module.memory.passed if x.data is not None):
                self._constants.append(pointer := driver.allocate(data.nbytes))
                owned.callback(driver.free, pointer)
                driver.upload(pointer, data, DEFAULT_STREAM)
            if self._constants:
                driver.wait(DEFAULT_STREAM)
            weakref.finalize(self, _release, device, owned.pop_all().close).atexit = False

    def run(self, call: Call, arguments: Sequence[int]) -> Results:
        checks, used = self._module.checks, self._module.memory.shared_bytes
        results = [call.allocate(shape, dtype) for shape, dtype in self._module.results]
        workspace, _ = call.allocate((used + len(checks),), BYTE)
        if checks:
            driver.clear(workspace + used, len(checks), call.stream)
        pointers = [*arguments, *(result.pointer for result in results), *self._constants]
        self._queue(self._module.steps, [*pointers, workspace], call.stream)
        if checks:
            flags = driver.download(workspace + used, (len(checks),), BYTE, call.stream)
            if flags.any():
                failed = checks[flags.argmax()]
                raise Trap(failed.message, failed.place)
        return as_results([result.fetch() for result in results])

    def _queue(self, steps: Sequence[Launch | Repeat], words: list[int], stream: int) -> None:
        for step in steps:
            if isinstance(step, Repeat):
                for counter in step.trips:
                    self._queue(step.steps, [*words, counter % 2**64], stream)
            else:
                own = [words[n] for n in step.words]
                driver.launch(self._kernel(step.kernel), step.blocks, step.threads, own, stream)


def _release(device: driver.Device, close: Callable[[], None]) -> None:
    """Launches may still be queued. A finaliser has nobody to report a broken context to."""
    with suppress(Unsupported), device.current():
        driver.wait_for_all()
        close()
