"""The CPUs that code is generated for."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from splitred.codegen.function import Templates
from splitred.schedule.cpu.machine import Machine


def _x86_extremum(predicate: str) -> str:
    """x86's min and max return their second operand on a tie or a NaN, so take them both ways.

    The two differ only then. Their bits, or-ed, give a minimum's NaN or -0.0. And-ed, they give a
    maximum's 0.0, and a test gives its NaN. LLVM's own lowering takes six instructions or more.
    """
    both_ways = (
        f"fcmp {predicate} {{t}} {{0}}, {{1}}; select {{c}} {{a}}, {{t}} {{0}}, {{t}} {{1}};"
        f" fcmp {predicate} {{t}} {{1}}, {{0}}; select {{c}} {{d}}, {{t}} {{1}}, {{t}} {{0}};"
        " bitcast {t} {b} to {i}; bitcast {t} {f} to {i};"
    )
    if predicate == "olt":
        return both_ways + " or {i} {g}, {h}; bitcast {i} {j} to {t}"
    return both_ways + (
        " and {i} {g}, {h}; fcmp uno {t} {0}, {1}; sext {c} {k} to {i}; or {i} {j}, {l};"
        " bitcast {i} {m} to {t}"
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


class Processor(NamedTuple):
    """In LLVM's terms."""

    triple: str
    cpu: str
    features: str


@dataclass(frozen=True, kw_only=True)
class Cpu(Machine):
    """With what the code generator needs too."""

    processor: Processor
    pause: str = ""  # the instruction for a spin loop
    templates: Templates = field(default_factory=dict)
    has_half: bool = True  # whether it converts between f16 and f32 itself
    float_mode: FloatMode = field(default_factory=FloatMode)


def describe(processor: Processor) -> Cpu:
    architecture, has = processor.triple.partition("-")[0], set(processor.features.split(","))
    if architecture in ("aarch64", "arm64"):
        pause = "call void @llvm.aarch64.hint(i32 1)"
        return Cpu(128, 32, fma_throughput=4, processor=processor, pause=pause)
    if architecture != "x86_64":
        return Cpu(128, processor=processor, has_half=False)
    bits = 512 if "+avx512vl" in has else 256 if "+avx" in has else 128
    is_wide = "+avx2" in has and ("+avx512bw" in has or bits < 512)
    has_vnni = ("+avx512vnni" if bits == 512 else "+avxvnni") in has
    extrema = {
        "arith.minimumf": _x86_extremum("olt"),
        "arith.maximumf": _x86_extremum("ogt"),
    }
    return Cpu(
        bits,
        registers=32 if bits == 512 else 16,
        dot_parts=0 if not is_wide else 4 if has_vnni else 2,
        processor=processor,
        pause="call void @llvm.x86.sse2.pause()",
        templates={(name, t): own for name, own in extrema.items() for t in ("float", "double")},
        has_half="+f16c" in has,
        masked_bytes=1 if bits == 512 and is_wide else 4,
        float_mode=_X86_FLOAT_MODE,
    )
