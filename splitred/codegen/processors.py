"""The CPUs that code is generated for."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from splitred.codegen.function import Templates
from splitred.errors import Unsupported
from splitred.runtime.cpu.cores import thread_count
from splitred.runtime.engine import Processor
from splitred.schedule.cpu.machine import Cache, Machine


def _x86_extremum(predicate: str, *, clears_sign: bool) -> str:
    """x86's min and max return their second operand on a tie or a NaN, so take them both ways.

    The two differ only then, and their bits, or-ed, give the NaN or -0.0. That is three
    instructions, where LLVM's own lowering takes six or more.
    """
    both_ways = (
        f"fcmp {predicate} {{t}} {{0}}, {{1}}; select {{c}} {{a}}, {{t}} {{0}}, {{t}} {{1}};"
        f" fcmp {predicate} {{t}} {{1}}, {{0}}; select {{c}} {{d}}, {{t}} {{1}}, {{t}} {{0}};"
        " bitcast {t} {b} to {i}; bitcast {t} {f} to {i}; or {i} {g}, {h};"
    )
    if not clears_sign:
        return both_ways + " bitcast {i} {j} to {t}"
    return both_ways + (
        " and {i} {g}, {h}; bitcast {i} {j} to {t}; bitcast {i} {k} to {t};"
        " call {t} @llvm.copysign({t} {l}, {t} {m})"
    )


class FloatMode(NamedTuple):
    """Instructions on a thread's floating-point mode. They may use the word at `%mode`."""

    set_ieee: str = "%found = call i64 @llvm.get.fpmode.i64(); call void @llvm.reset.fpmode()"
    restore: str = "call void @llvm.set.fpmode.i64(i64 %found)"


# There LLVM's own intrinsics would call the C library, which saves the x87 unit's state too.
_X86_FLOAT_MODE = FloatMode(
    "call void @llvm.x86.sse.stmxcsr(ptr %mode); %found = load i32, ptr %mode;"
    " store i32 u0x1f80, ptr %mode; call void @llvm.x86.sse.ldmxcsr(ptr %mode)",
    "store i32 %found, ptr %mode; call void @llvm.x86.sse.ldmxcsr(ptr %mode)",
)


@dataclass(frozen=True)
class Target(Processor):
    machine: Machine
    pause: str = ""  # the instruction for a spin loop
    templates: Templates = field(default_factory=dict)
    has_half: bool = True  # whether it converts between f16 and f32 itself
    float_mode: FloatMode = field(default_factory=FloatMode)


def describe(triple: str, cpu: str, features: str) -> Target:
    architecture, has = triple.partition("-")[0], set(features.split(","))
    if architecture in ("aarch64", "arm64"):
        machine = Machine(128, 32, fma_throughput=4)
        return Target(triple, cpu, features, machine, "call void @llvm.aarch64.hint(i32 1)")
    if architecture != "x86_64":
        return Target(triple, cpu, features, Machine(128), has_half=False)
    machine = Machine(512, 32) if "+avx512vl" in has else Machine(256 if "+avx" in has else 128)
    is_wide = "+avx2" in has and ("+avx512bw" in has or machine.vector_bits < 512)
    has_vnni = ("+avx512vnni" if machine.vector_bits == 512 else "+avxvnni") in has
    machine = replace(machine, dot_parts=0 if not is_wide else 4 if has_vnni else 2)
    extrema = {
        "arith.minimumf": _x86_extremum("olt", clears_sign=False),
        "arith.maximumf": _x86_extremum("ogt", clears_sign=True),
    }
    templates = {(name, t): own for name, own in extrema.items() for t in ("float", "double")}
    pause = "call void @llvm.x86.sse2.pause()"
    return Target(triple, cpu, features, machine, pause, templates, "+f16c" in has, _X86_FLOAT_MODE)


@cache
def host() -> Target:
    if os.name != "posix":
        raise Unsupported("native kernels need POSIX threads; sr.run works everywhere")
    features = llvm.get_host_cpu_features().flatten()
    target = describe(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
    l1, l2 = _cache(1) or target.machine.l1, _cache(2) or target.machine.l2
    return replace(target, machine=replace(target.machine, l1=l1, l2=l2))


def host_with(threads: int | None) -> Target:
    return replace(host(), machine=replace(host().machine, threads=thread_count(threads)))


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
