"""How many threads a kernel gets, and the caches that they have."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from splitred.errors import BadArgument
from splitred.limits import MAX_THREADS

# By a control group's controller, which is empty in version 2: the files with its quota and period.
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def thread_count(requested: int | None) -> int:
    """What was asked for, else `SPLITRED_NUM_THREADS`, else the cores that the process may use."""
    name, given = "threads", str(requested)
    if requested is None:
        name = "SPLITRED_NUM_THREADS"
        given = os.environ.get(name) or str(usable_cores())
    if not given.strip().isdecimal() or not 1 <= int(given) <= MAX_THREADS:
        raise BadArgument(f"{name} should be a whole number from 1 to {MAX_THREADS}, not {given}")
    return int(given)


def usable_cores(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _least_quota(root))


@cache
def _least_quota(root: Path) -> int:
    """In cores, rounded up. A group without a quota has "max" or -1."""
    quotas = [MAX_THREADS]
    for files in _quota_files(root):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            quotas += [math.ceil(quota / period)] if quota > 0 else []
    return min(quotas)


def _quota_files(root: Path) -> Iterator[list[Path]]:
    """Of the process's control group and those above it. A container may see only the top one."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = PurePosixPath(path.lstrip("/"))
            for controller in _QUOTA_FILES.keys() & controllers.split(","):
                for own in (group, *group.parents):
                    folder = root / "sys/fs/cgroup" / controller / own
                    yield [folder / name for name in _QUOTA_FILES[controller]]


def cache_levels() -> list[tuple[int, int, int]]:
    """The level, the bytes and the ways of each data cache, as Linux reports them."""
    found = []
    for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        with suppress(OSError, ValueError):
            level, kind, size, ways = (
                (folder / name).read_text().strip()
                for name in ("level", "type", "size", "ways_of_associativity")
            )
            if kind != "Instruction" and int(ways) > 2:
                found.append((int(level), int(size.removesuffix("K")) << 10, int(ways)))
    return found
