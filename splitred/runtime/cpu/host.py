"""The CPU that this process runs on."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from splitred.codegen.processors import Cpu, Processor, describe
from splitred.schedule.cpu.machine import Cache


@cache
def host() -> Cpu:
    """With one thread."""
    features = llvm.get_host_cpu_features().flatten()
    cpu = describe(Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features))
    return replace(cpu, l1=_cache(1) or cpu.l1, l2=_cache(2) or cpu.l2)


def _cache(level: int) -> Cache | None:
    """As Linux reports it."""
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        try:
            found, kind, size, ways = (
                (folder / name).read_text().strip()
                for name in ("level", "type", "size", "ways_of_associativity")
            )
            if int(found) == level and kind != "Instruction" and int(ways) > 2:
                return Cache(int(size.removesuffix("K")) << 10, int(ways))
        except (OSError, ValueError):
            continue
    return None
