"""The kernels that `compile` returns for a GPU."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from splitred.bufferise.instance import Instance
from splitred.codegen.gpu import GpuModule, require_no_libm
from splitred.float_mode import generating_code
from splitred.ir import Array, Type
from splitred.limits import MAX_GPU_BYTES
from splitred.loops.memory import require_room
from splitred.plan.gpu_policy import LOAD_BYTES
from splitred.reference.arguments import Results, checked_argument, require_count, require_fit
from splitred.runtime.cuda import driver
from splitred.runtime.cuda.arrays import GpuArray
from splitred.runtime.cuda.calls import Call, call_on
from splitred.runtime.cuda.executable import Executable
from splitred.runtime.kernel import CACHED_SHAPES, Compiled, Kernel, Specialised


class CudaKernel(Kernel):
    """Code is generated for each shape and alignment, and loaded on each GPU, when first needed."""

    def __init__(self, compiled: Compiled, recompile: Callable[[], object] | None = None) -> None:
        driver.require_gpu()
        super().__init__(compiled, recompile)
        require_no_libm(self.program.function.body)
        specialise = lru_cache(CACHED_SHAPES)(compiled.specialise)
        self._module = lru_cache(CACHED_SHAPES)(partial(_emit, specialise))
        self._loaded = lru_cache(CACHED_SHAPES)(Executable)
        if only := compiled.only_instance:  # so that what cannot be compiled is reported now
            self._module(only, (LOAD_BYTES,) * len(only.shapes))

    def __call__(self, *arrays: Any) -> Results:
        function = self.program.function
        require_count(function, arrays)
        arguments = list(map(_checked, range(len(arrays)), arrays, function.arg_types))
        with call_on([x for x in arguments if isinstance(x, GpuArray)]) as call:
            pointers = list(map(call.pointer, arguments))
            contents = tuple((n, _contents(call, arguments[n])) for n in self._compiled.sizing)
            module = self._module(
                Instance(tuple(x.shape for x in arguments), contents),
                tuple(math.gcd(pointer, LOAD_BYTES) for pointer in pointers),
            )
            return self._loaded(module, call.device).run(call, pointers)


@generating_code()
def _emit(
    specialise: Callable[[Instance], Specialised], instance: Instance, alignments: tuple[int, ...]
) -> GpuModule:
    specialised = specialise(instance)
    module: GpuModule = specialised.emit(alignments)
    require_room(specialised.loops, module.memory.shared_bytes, MAX_GPU_BYTES)
    return module


def _checked(position: int, given: Any, type_: Type) -> GpuArray | Array:
    if (resident := GpuArray.of(given)) is None:
        return np.asarray(checked_argument(position, given, type_), order="C")
    require_fit(position, resident.dtype, resident.shape, type_)
    return resident.contiguous()


def _contents(call: Call, argument: GpuArray | Array) -> bytes:
    if isinstance(argument, GpuArray):
        argument = driver.download(argument.pointer, argument.shape, argument.dtype, call.stream)
    return argument.tobytes()
