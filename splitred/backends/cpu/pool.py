"""Loads the native thread pool of `pool.ll`. Its workers spin briefly, then sleep."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from importlib import resources
from string import Template

import llvmlite.binding as llvm

from splitred.backends import engine
from splitred.backends.cpu.emitter import PARALLEL
from splitred.backends.cpu.targets import host
from splitred.limits import MAX_THREADS

_SPINS = 4096  # about 0.2 ms, which spans the Python code between two calls


@cache
def install() -> None:
    """Make the pool's entry known to kernels. Call it under the engine's lock."""
    source = Template(resources.files(__package__).joinpath("pool.ll").read_text())
    text = source.substitute(MAX_THREADS=MAX_THREADS, SPINS=_SPINS, PAUSE=host().pause)
    code = engine.load(text, host())
    code.keep_forever()  # workers outlive the interpreter
    reset = ctypes.CFUNCTYPE(None)(code.address("splitred_reset"))
    reset()
    os.register_at_fork(after_in_child=reset)
    llvm.add_symbol(PARALLEL, code.address(PARALLEL))
