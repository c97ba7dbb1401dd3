"""The kernels that `compile` returns for a GPU."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from splitred.bufferise.instance import Instance
from splitred.bufferise.views import known
from splitred.codegen.gpu import GpuModule, require_no_libm
from splitred.errors import Error, Unsupported, require_room
from splitred.float_mode import generating_code
from splitred.forking import cached_property
from splitred.ir import Array, Type
from splitred.layouts import dense_layouts, dense_strides
from splitred.limits import MAX_GPU_BYTES
from splitred.plan.gpu_policy import LOAD_BYTES
from splitred.reference.arguments import Results, checked_argument, require_count, require_fit
from splitred.runtime.cuda import driver
from splitred.runtime.cuda.arrays import GpuArray
from splitred.runtime.cuda.calls import Call, call_on
from splitred.runtime.cuda.executable import Executable, Sizes
from splitred.runtime.formulas import Formulas
from splitred.runtime.kernel import Compiled, Kernel, Specialised
from splitred.sizes import Flattened, least

_CACHED = 32  # modules of one program, and shapes
_HOT_CALLS = 1000  # of one shape, which then gets the wide loads and shared memory of its own code


class CudaKernel(Kernel):
    """Code is generated for each class of shapes and alignments, and loaded when first needed."""

    def __init__(
        self, compiled: Compiled, recompile: Callable[[], object] | None = None, _: object = None
    ) -> None:
        driver.require_gpu()
        super().__init__(compiled, recompile)
        require_no_libm(self.program.function.body)
        self._module = lru_cache(_CACHED)(partial(_emit, lru_cache(_CACHED)(compiled.specialise)))
        self._loaded = lru_cache(_CACHED)(Executable)
        self._sized = lru_cache(_CACHED)(partial(_sized, self._module))
        self._calls = lru_cache(_CACHED)(lambda _: itertools.count())
        if only := compiled.only_instance:  # so that what cannot be compiled is reported now
            shapes = tuple(known(shape) or () for shape in only.shapes)
            self._sized(only, shapes, (LOAD_BYTES,) * len(shapes))

    def __call__(self, *arrays: Any) -> Results:
        function = self.program.function
        require_count(function, arrays)
        arguments = list(map(_checked, range(len(arrays)), arrays, function.arg_types))
        with call_on([x for x in arguments if isinstance(x, GpuArray)]) as call:
            pointers, shapes = list(map(call.pointer, arguments)), tuple(x.shape for x in arguments)
            contents = tuple((n, _contents(call, arguments[n])) for n in self._compiled.sizing)
            alignments = tuple(math.gcd(pointer, LOAD_BYTES) for pointer in pointers)
            found = None
            if not contents and all(map(all, shapes)) and next(self._calls(shapes)) < _HOT_CALLS:
                with suppress(Error):  # the code for these very shapes will report it
                    found = self._sized(self._general, shapes, alignments)
            module, sizes = found or self._sized(Instance(shapes, contents), shapes, alignments)
            return self._loaded(module, call.device).run(call, pointers, sizes)

    @cached_property
    def _general(self) -> Instance:
        shapes = [type_.shape for type_ in self.program.function.arg_types]
        return Instance.for_layouts(dense_layouts(shapes))


@generating_code()
def _emit(
    specialise: Callable[[Instance], Specialised], instance: Instance, alignments: tuple[int, ...]
) -> GpuModule:
    module: GpuModule = specialise(instance).emit(alignments)
    return module


def _sized(
    emit: Callable[[Instance, tuple[int, ...]], GpuModule],
    instance: Instance,
    shapes: tuple[tuple[int, ...], ...],
    alignments: tuple[int, ...],
) -> tuple[GpuModule, Sizes]:
    module = emit(instance, alignments)
    needed = sum((buffer.nbytes for buffer in module.results), module.memory.shared_bytes)
    require_room(least(needed), MAX_GPU_BYTES)
    flat = Flattened([needed, *module.sizes, *module.conditions], 2 * sum(map(len, shapes)))
    conditions = [flat.positions[size] for size in module.conditions]
    inputs = [n for shape in shapes for n in shape + dense_strides(shape)]
    if (values := Formulas(flat.constants, flat.steps, conditions).evaluator()(inputs)) is None:
        raise Unsupported("the kernel's sizes are out of range")
    require_room(values[flat.positions[needed]], MAX_GPU_BYTES)
    return module, {size: values[position] for size, position in flat.positions.items()}


def _checked(position: int, given: Any, type_: Type) -> GpuArray | Array:
    if (resident := GpuArray.of(given)) is None:
        return np.asarray(checked_argument(position, given, type_), order="C")
    require_fit(position, resident.dtype, resident.shape, type_)
    return resident.contiguous()


def _contents(call: Call, argument: GpuArray | Array) -> bytes:
    if isinstance(argument, GpuArray):
        argument = driver.download(argument.pointer, argument.shape, argument.dtype, call.stream)
    return argument.tobytes()
