"""A simulated GPU that executes PTX on the CPU, behind a stand-in for NVIDIA's driver.

It is written from the PTX ISA and the driver API, and knows nothing of the code that it judges.
It fails where a GPU would fail, or would not promise the same bits on every run.

    driver.py        the driver API: contexts, modules, memory and streams
    ptx.py           a PTX module, translated to C
    instructions.py  what each instruction means, as C over the helpers in machine.h
    machine.py       builds that C and launches it
    machine.c        runs the threads, and checks bounds, alignment, barriers and races
    tools.py         what this computer has: a real GPU, a C compiler, ptxas

Races, and stores to memory that is read by ld.global.nc, are found only in shared memory and in
allocations below 4 MiB. Operand types go unchecked: `assemble` does that. A kernel that never ends
hangs its test.
"""

import functools

from tests.support.gpu.tools import (
    PtxasError,
    assemble,
    has_real_gpu,
    needs_ptxas,
    needs_real_gpu,
    needs_simulator,
    why_no_simulator,
)

__all__ = [
    "PtxasError",
    "assemble",
    "has_real_gpu",
    "needs_ptxas",
    "needs_real_gpu",
    "needs_simulator",
    "simulated_gpu",
    "why_no_simulator",
]


@functools.cache
def simulated_gpu():
    """This process's simulated GPU. From the first call on, `cuda.bindings` talks to it."""
    from tests.support.gpu.driver import SimulatedGpu  # it needs the bindings

    gpu = SimulatedGpu()
    gpu.install()
    return gpu
