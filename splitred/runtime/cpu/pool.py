"""Loads the native thread pool of `pool.ll`. Its workers spin briefly, then sleep."""

from __future__ import annotations

import ctypes
import os
import threading
import time
from functools import cache
from importlib import resources
from string import Template

import llvmlite.binding as llvm

from splitred.codegen.cpu import PARALLEL, POLL
from splitred.limits import MAX_THREADS
from splitred.runtime import engine
from splitred.runtime.cpu.host import host

_CONSTANTS = {
    "MAX_THREADS": MAX_THREADS,
    "SPINS": 4096,  # about 0.2 ms, which spans the Python code between two calls
    "SIGNAL_NANOSECONDS": 100_000_000,  # between checks, each of which may wait 5 ms for the GIL
}


@cache
def install() -> None:
    """Make the pool's functions known to kernels. Call it while generating code."""
    source = Template(resources.files(__package__).joinpath("pool.ll").read_text())
    text = source.substitute(_CONSTANTS, PAUSE=host().pause, CLOCK=time.CLOCK_MONOTONIC)
    code = engine.load(text, host().processor)
    code.keep_forever()  # workers outlive the interpreter
    reset = ctypes.CFUNCTYPE(None, ctypes.c_ulong)(code.address("splitred_reset"))
    reset(threading.main_thread().ident)
    os.register_at_fork(after_in_child=lambda: reset(threading.get_ident()))
    for name in (PARALLEL, POLL):
        llvm.add_symbol(name, code.address(name))
