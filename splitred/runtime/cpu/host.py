"""The CPU that this process runs on."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from splitred.codegen.processors import Cpu, Processor, describe
from splitred.runtime.cpu.cores import cache_levels
from splitred.runtime.engine import host_processor
from splitred.schedule.cpu.machine import Cache


@cache
def host() -> Cpu:
    """With one thread."""
    cpu = describe(Processor(*host_processor()))
    found = {level: Cache(size, ways) for level, size, ways in cache_levels()}
    return replace(cpu, l1=found.get(1, cpu.l1), l2=found.get(2, cpu.l2))
