"""What this computer has: a real GPU, a C compiler, NVIDIA's assembler."""

import functools
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

IN_CI = bool(os.environ.get("CI"))
COUNT_DEVICES = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""


@functools.cache
def real_device_count():
    """None without a driver. Another process asks, as a loaded driver can never be replaced."""
    done = subprocess.run([sys.executable, "-IS", "-c", COUNT_DEVICES], capture_output=True)
    return None if done.returncode else int(done.stdout)


def has_real_gpu():
    return bool(real_device_count())


def find_ptxas():
    try:
        wheel = importlib.metadata.distribution("nvidia-cuda-nvcc-cu12")
    except importlib.metadata.PackageNotFoundError:
        return None
    return wheel.locate_file("nvidia/cuda_nvcc/bin/ptxas")


def why_no_simulator():
    """Empty if it can run. In CI a missing tool is a failure, not a reason."""
    if real_device_count() is not None:
        return "the simulated GPU cannot replace a real driver"
    if not IN_CI and not (shutil.which("cc") and importlib.util.find_spec("cuda")):
        return "the simulated GPU needs a C compiler, and the cuda extra"
    return ""


needs_real_gpu = pytest.mark.skipif(not has_real_gpu(), reason="needs an NVIDIA GPU and its driver")
needs_ptxas = pytest.mark.skipif(
    find_ptxas() is None and not IN_CI, reason="needs ptxas, from nvidia-cuda-nvcc-cu12"
)
needs_simulator = pytest.mark.skipif(bool(why_no_simulator()), reason=why_no_simulator())


class PtxasError(RuntimeError):
    """NVIDIA's assembler rejected the text."""


class Resources(NamedTuple):
    registers: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int


def assemble(ptx, arch="sm_90"):
    """The `Resources` that each kernel uses, by its name, according to ptxas."""
    if (ptxas := find_ptxas()) is None:
        raise FileNotFoundError("ptxas is missing: install nvidia-cuda-nvcc-cu12")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module.ptx").write_text(ptx)
        command = [ptxas, "-v", f"-arch={arch}", "module.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise PtxasError(done.stderr)
    _, *parts = re.split(r"Compiling entry function '(.*?)'", done.stderr)
    units = "registers", "bytes spill stores", "bytes stack frame", "bytes smem"
    return {
        name: Resources(*(sum(map(int, re.findall(rf"(\d+) {unit}", report))) for unit in units))
        for name, report in zip(parts[::2], parts[1::2])
    }
