"""Loads the native code that all kernels share. The pool's workers spin briefly, then sleep."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from splitred.runtime import engine
from splitred.runtime.cache import cached
from splitred.runtime.cpu.cores import usable_cores

MISMATCH = -1  # what a call returns if an argument does not fit; nothing has run
_METH_O = 8


class Entries(NamedTuple):
    """The functions of `call.ll` and `bind.ll`."""

    call: Callable[[tuple[Any, ...]], int]
    bind: Callable[[tuple[Any, ...]], int]


@cache
def entries() -> Entries:
    """Ask for them while generating code, before loading a kernel."""
    code = engine.load([cached("support", _compiled)])
    code.keep_forever()  # workers outlive the interpreter
    reset = ctypes.CFUNCTYPE(None, ctypes.c_ulong, ctypes.c_int64)(code.address("splitred_reset"))
    reset(threading.main_thread().ident, usable_cores())
    os.register_at_fork(after_in_child=lambda: reset(threading.get_ident(), usable_cores()))
    for name in ("splitred_parallel", "splitred_poll"):
        llvm.add_symbol(name, code.address(name))
    return Entries(*(_builtin(name, code.address(f"python_{name}")) for name in Entries._fields))


class _MethodDef(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _builtin(name: str, address: int) -> Any:
    """A function of one argument, which is several times quicker to call than one of ctypes."""
    types = ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    new = ctypes.PYFUNCTYPE(*types)(("PyCFunction_NewEx", ctypes.pythonapi))
    definition = _MethodDef(name.encode(), address, _METH_O)
    return new(ctypes.addressof(definition), definition, None)  # as `self`, it is kept alive


def _compiled() -> bytes:
    from splitred.runtime.cpu.support import support_code

    return support_code()
