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
from splitred.ir import Array, Type
from splitred.layouts import (
    Extents,
    Layout,
    Layouts,
    array_strides,
    dense_strides,
    exact_layout,
    general_layouts,
    size_inputs,
)
from splitred.limits import MAX_GPU_BYTES
from splitred.plan.gpu_policy import LOAD_BYTES
from splitred.reference.arguments import Results, checked_argument, require_count, require_fit
from splitred.runtime.cuda import driver
from splitred.runtime.cuda.arrays import GpuArray
from splitred.runtime.cuda.calls import BYTE, Call, call_on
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
            inputs = size_inputs(shapes, list(map(dense_strides, shapes)))
            self._sized(tuple(map(Layout, shapes)), tuple(inputs), (LOAD_BYTES,) * len(shapes))

    def __call__(self, *arrays: Any) -> Results:
        function = self.program.function
        require_count(function, arrays)
        arguments = list(map(_checked, range(len(arrays)), arrays, function.arg_types))
        shapes, strides = [x.shape for x in arguments], list(map(array_strides, arguments))
        inputs, exact = (
            tuple(size_inputs(shapes, strides)),
            list(map(exact_layout, shapes, strides)),
        )
        with call_on([x for x in arguments if isinstance(x, GpuArray)]) as call:
            pointers, found = list(map(call.pointer, arguments)), None
            alignments = tuple(math.gcd(pointer, LOAD_BYTES) for pointer in pointers)
            for n in self._compiled.sizing:
                exact[n] = exact[n]._replace(contents=_contents(call, arguments[n]))
            is_cold = next(self._calls(inputs)) < _HOT_CALLS
            if is_cold and all(map(all, shapes)) and not self._compiled.sizing:
                declared = [type_.shape for type_ in function.arg_types]
                general = general_layouts(declared, shapes, strides, always_strided=False)
                with suppress(Error):  # the code for these very shapes will report it
                    found = self._sized(general, inputs, alignments)
            module, sizes = found or self._sized(tuple(exact), inputs, alignments)
            return self._loaded(module, call.device).run(call, pointers, sizes)


@generating_code()
def _emit(
    specialise: Callable[[Instance], Specialised], layouts: Layouts, alignments: Extents
) -> GpuModule:
    module: GpuModule = specialise(Instance.for_layouts(layouts)).emit(alignments)
    return module


def _sized(
    emit: Callable[[Layouts, Extents], GpuModule],
    layouts: Layouts,
    inputs: Extents,
    alignments: Extents,
) -> tuple[GpuModule, Sizes]:
    module = emit(layouts, alignments)
    needed = sum((buffer.nbytes for buffer in module.results), module.memory.shared_bytes)
    require_room(least(needed), MAX_GPU_BYTES)
    flat = Flattened([needed, *module.sizes, *module.conditions], len(inputs))
    conditions = [flat.positions[size] for size in module.conditions]
    if (values := Formulas(flat.constants, flat.steps, conditions).evaluator()(inputs)) is None:
        raise Unsupported("the kernel's sizes are out of range")
    require_room(values[flat.positions[needed]], MAX_GPU_BYTES)
    return module, {size: values[position] for size, position in flat.positions.items()}


def _checked(position: int, given: Any, type_: Type) -> GpuArray | Array:
    if (resident := GpuArray.of(given)) is None:
        return np.asarray(checked_argument(position, given, type_), order="C")
    require_fit(position, resident.dtype, resident.shape, type_)
    return resident


def _contents(call: Call, argument: GpuArray | Array) -> bytes:
    if not isinstance(argument, GpuArray):
        return argument.tobytes()
    if not all(argument.shape):
        return b""
    reaches = [(n - 1) * stride for n, stride in zip(argument.shape, argument.strides)]
    low, length = sum(min(0, n) for n in reaches), sum(map(abs, reaches)) + argument.dtype.itemsize
    span = driver.download(argument.pointer + low, (length,), BYTE, call.stream)
    return np.ndarray(argument.shape, argument.dtype, span, -low, argument.strides).tobytes()
