"""Arrays beside pages that cannot be read, so that a stray load is a segmentation fault."""

import ctypes
import mmap

import numpy as np


def between_guard_pages(x, at_end=True):
    """A copy that ends at one such page, or else starts at one."""
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for offset in (0, size + mmap.PAGESIZE):
        guard = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (size - x.nbytes) * at_end
    copy = memory[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy
