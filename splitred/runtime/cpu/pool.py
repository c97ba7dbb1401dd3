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

MISMATCH = -1  # what a call returns if an argument does not fit; nothing has run


class Entries(NamedTuple):
    """The functions of `call.ll` and `bind.ll`."""

    call: Callable[[tuple[Any, ...]], int]
    bind: Callable[[tuple[Any, ...]], int]


@cache
def entries() -> Entries:
    """Ask for them while generating code, before loading a kernel."""
    code = engine.load([cached("support", _compiled)])
    code.keep_forever()  # workers outlive the interpreter
    reset = ctypes.CFUNCTYPE(None, ctypes.c_ulong)(code.address("splitred_reset"))
    reset(threading.main_thread().ident)
    os.register_at_fork(after_in_child=lambda: reset(threading.get_ident()))
    for name in ("splitred_parallel", "splitred_poll"):
        llvm.add_symbol(name, code.address(name))
    # PYFUNCTYPE raises the exception that a signal handler left, such as KeyboardInterrupt.
    entry = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object)
    return Entries(*(entry(code.address(f"splitred_{name}")) for name in Entries._fields))


def _compiled() -> bytes:
    from splitred.runtime.cpu.support import support_code

    return support_code()
