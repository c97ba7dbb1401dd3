"""The function that Python calls. It takes one tuple of arrays, checks them, and runs the kernel
without the GIL, in IEEE's floating-point mode.

Checking through ctypes and NumPy's attributes would cost a microsecond for each array. So it
reads the objects directly, as C code would: their layout is part of each library's ABI.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np

from splitred.bufferise.ops import Tensor
from splitred.codegen.code import Code
from splitred.codegen.processors import FloatMode

MISMATCH = -1  # returned if an argument is not exactly what the kernel takes; nothing has run
_C_CONTIGUOUS = 1
_DECLARATIONS = "declare ptr @PyEval_SaveThread()\ndeclare void @PyEval_RestoreThread(ptr)\n"


class _Array(ctypes.Structure):
    """NumPy's `PyArrayObject_fields`."""

    _fields_ = (
        ("header", ctypes.c_char * (object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p))),
        ("type", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("nd", ctypes.c_int),
        ("dimensions", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("base", ctypes.c_void_p),
        ("descr", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


def entry_function(arguments: Sequence[Tensor], count: int, mode: FloatMode) -> str:
    """The tuple has `count` items: the arguments, then arrays that need no check."""
    code = Code()

    def read(base: str, offset: int, type_: str = "ptr") -> str:
        field = code.value(f"getelementptr i8, ptr {base}, i64 {offset}")
        return code.load(f"load {type_}, ptr {field}")

    def require(type_: str, value: str, expected: int) -> None:
        matches, label = code.value(f"icmp eq {type_} {value}, {expected}"), code.name("fits")
        code.run(f"br i1 {matches}, label %{label}, label %mismatch")
        code.begin(label)

    table = code.at_entry(f"alloca [{count} x ptr]")
    for n in range(count):
        array = read("%arrays", tuple.__basicsize__ + n * tuple.__itemsize__)
        for _, type_ in arguments[n : n + 1]:
            require("i64", read(array, _Array.type.offset, "i64"), id(np.ndarray))
            require("i64", read(array, _Array.descr.offset, "i64"), id(type_.element.dtype))
            require("i32", read(array, _Array.nd.offset, "i32"), len(type_.shape))
            for axis, extent in enumerate(type_.shape):
                extents = read(array, _Array.dimensions.offset)
                require("i64", read(extents, 8 * axis, "i64"), extent or 0)
            flags = read(array, _Array.flags.offset, "i32")
            require("i32", code.value(f"and i32 {flags}, {_C_CONTIGUOUS}"), _C_CONTIGUOUS)
        slot = code.value(f"getelementptr ptr, ptr {table}, i64 {n}")
        code.run(f"store ptr {read(array, _Array.data.offset)}, ptr {slot}")
    code.prologue.append("  %mode = alloca i64")
    code.run("%thread = call ptr @PyEval_SaveThread()")  # the tuple keeps every array alive
    call = f"{mode.set_ieee}; %failed = call i64 @kernel(ptr {table}) noinline; {mode.restore}"
    for instruction in call.split("; "):
        code.run(instruction)
    code.run("call void @PyEval_RestoreThread(ptr %thread)")
    code.run("ret i64 %failed")
    code.begin("mismatch")
    code.run(f"ret i64 {MISMATCH}")
    return _DECLARATIONS + code.text("i64 @entry(ptr %arrays)")
