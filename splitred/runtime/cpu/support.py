"""The native code that all kernels share: the thread pool, and the functions that Python calls.

Those read Python's and NumPy's objects directly, as C code would: their layout is part of
each library's ABI. Going through their attributes would cost a microsecond for each array.
"""

from __future__ import annotations

import ctypes
import sys
import time
from importlib import resources
from string import Template

from splitred.limits import MAX_THREADS
from splitred.runtime import engine
from splitred.runtime.cpu.host import host
from splitred.runtime.formulas import LIMIT

_NO_PLACEMENT = """
define internal i32 @current.core() { ret i32 0 }
define internal void @leave(i32 %core) { ret void }
"""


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
    )


def support_code() -> bytes:
    cpu, files = host(), resources.files(__package__)
    source = "".join(files.joinpath(name).read_text() for name in ("pool.ll", "call.ll", "bind.ll"))
    is_linux = sys.platform == "linux"
    source += files.joinpath("placement.ll").read_text() if is_linux else _NO_PLACEMENT
    text = Template(source).substitute(
        {name.upper(): getattr(_Array, name).offset for name, *_ in _Array._fields_},
        ITEMS=tuple.__basicsize__,
        SET_IEEE=cpu.float_mode.set_ieee.replace("; ", "\n"),
        RESTORE=cpu.float_mode.restore.replace("; ", "\n"),
        LIMIT=LIMIT,
        MAX_THREADS=MAX_THREADS,
        SPINS=4096,  # about 0.2 ms, which spans the Python code between two calls
        SIGNAL_NANOSECONDS=100_000_000,  # between checks, each of which may wait 5 ms for the GIL
        PAUSE=cpu.pause,
        CLOCK=time.CLOCK_MONOTONIC,
    )
    return engine.object_code([text], cpu.processor)[0]
