"""The hardware and the library versions that a run's figures belong to."""

import os
import platform
import re
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

_LIBRARIES = ("splitred", "llvmlite", "numpy", "torch", "jax", "iree-base-compiler", "numba")


def usable_cores():
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count()


def hardware():
    system = f"{platform.system()} {platform.machine()}"
    return ", ".join([_cpu_name(), f"{usable_cores()} logical cores", *_data_caches(), system])


def now():
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")


def versions(libraries=_LIBRARIES):
    found = {"Python": platform.python_version()} | {name: _version(name) for name in libraries}
    return ", ".join(f"{name} {version}" for name, version in found.items())


def _cpu_name():
    cpuinfo = Path("/proc/cpuinfo")
    match = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return match[1] if match else platform.processor() or "unknown CPU"


def _data_caches():
    for size in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")):
        level, kind = ((size.parent / name).read_text().strip() for name in ("level", "type"))
        if kind != "Instruction":
            yield f"L{level} {size.read_text().strip()}"


def _version(library):
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "missing"
