"""IEEE's default floating-point mode, for the arithmetic that Python and NumPy do for us.

Another library may have set this thread to flush subnormals to zero, as PyTorch can and JAX does.
Native kernels set the mode themselves.
"""

from __future__ import annotations

import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from splitred.forking import NO_FORK

_Environment = ctypes.c_int64 * 8  # room for any C library's `fenv_t`
# PyDLL keeps the GIL, which calls this short would wait to get back.
_LIBC = ctypes.PyDLL(None) if os.name == "posix" else None


@contextmanager
def ieee_mode() -> Iterator[None]:
    """Round to nearest and keep subnormals; then restore the thread's mode. Also a decorator."""
    if _LIBC is None:
        yield
        return
    _LIBC.fegetenv(found := _Environment())
    _LIBC.fesetenv(_LIBC._FE_DFL_ENV if sys.platform == "darwin" else ctypes.c_void_p(-1))
    try:
        yield
    finally:
        _LIBC.fesetenv(found)


@contextmanager
def generating_code() -> Iterator[None]:
    """Constants fold in IEEE's mode, and no child is forked while a library is half imported.

    The cycle collector waits meanwhile. It would take a tenth of the time, and free little.
    """
    with NO_FORK, ieee_mode():
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_collecting:
                gc.enable()
