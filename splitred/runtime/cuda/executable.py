"""A GPU module, loaded on one device and launched."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial

from splitred.codegen.gpu import WORKSPACE, GpuModule, Launch, Parameter, Repeat
from splitred.errors import Trap, Unsupported
from splitred.reference.arguments import Results, as_results
from splitred.runtime.cuda import driver
from splitred.runtime.cuda.calls import BYTE, Call
from splitred.runtime.cuda.libraries import DEFAULT_STREAM
from splitred.runtime.cuda.ptx import to_ptx
from splitred.sizes import Dynamic, Extent

Sizes = Mapping[Extent, int]  # the value of each that a module needs


class Executable:
    """Make it while its device is current."""

    def __init__(self, module: GpuModule, device: driver.Device) -> None:
        self._module, self._constants = module, dict[Parameter, int]()
        with ExitStack() as owned:
            loaded = driver.load_module(to_ptx(module.text, device.capability))
            owned.callback(driver.unload_module, loaded)
            self._kernel = cache(partial(driver.function, loaded))
            for buffer in module.memory.passed:
                if buffer.data is not None:
                    self._constants[buffer] = pointer = driver.allocate(buffer.data.nbytes)
                    owned.callback(driver.free, pointer)
                    driver.upload(pointer, buffer.data, DEFAULT_STREAM)
            if self._constants:
                driver.wait(DEFAULT_STREAM)
            weakref.finalize(self, _release, device, owned.pop_all().close).atexit = False

    def run(self, call: Call, arguments: Sequence[int], sizes: Sizes) -> Results:
        module = self._module
        checks, used = module.checks, sizes[module.memory.shared_bytes]
        shapes = {x: tuple(sizes[n] for n in shape) for x, shape in module.results.items()}
        results = {x: call.allocate(shape, x.element.dtype) for x, shape in shapes.items()}
        workspace, _ = call.allocate((used + len(checks),), BYTE)
        if checks:
            driver.clear(workspace + used, len(checks), call.stream)
        values: dict[Parameter, int] = {WORKSPACE: workspace, **self._constants}
        values.update(zip(module.arguments, arguments))
        values.update((buffer, result.pointer) for buffer, result in results.items())
        values.update((size, n % 2**64) for size, n in sizes.items() if isinstance(size, Dynamic))
        self._queue(module.steps, values, call.stream)
        if checks:
            flags = driver.download(workspace + used, (len(checks),), BYTE, call.stream)
            if flags.any():
                failed = checks[flags.argmax()]
                raise Trap(failed.message, failed.place)
        return as_results([result.fetch() for result in results.values()])

    def _queue(
        self, steps: Sequence[Launch | Repeat], values: dict[Parameter, int], stream: int
    ) -> None:
        for step in steps:
            if isinstance(step, Repeat):
                for counter in step.trips:
                    values[step.counter] = counter % 2**64
                    self._queue(step.steps, values, stream)
            elif blocks := step.blocks if isinstance(step.blocks, int) else values[step.blocks]:
                own = [values[key] for key in step.parameters]
                driver.launch(self._kernel(step.kernel), blocks, step.threads, own, stream)


def _release(device: driver.Device, close: Callable[[], None]) -> None:
    """Launches may still be queued. A finaliser has nobody to report a broken context to."""
    with suppress(Unsupported), device.current():
        driver.wait_for_all()
        close()
