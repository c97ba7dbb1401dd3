"""The machine's read bandwidth and FMA peak, measured on all cores at full vector width.

Each probe repeats its work in native code for milliseconds, so neither figure includes the cost
of a call or of waking a thread. Each is its best sample, since noise can only lower a ceiling.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from benchmarks.machine import usable_cores
from benchmarks.timing import time_call
from benchmarks.workloads import CACHE_LINE, WORKLOADS, aligned_empty

PROBE_SECONDS = 0.06
BYTES_A_CORE = 1 << 27  # read in one sample, at least
FMA_STEPS = 1 << 20
STREAMS = (1, 4)  # some CPUs prefetch best along one stream, others along several
LINES_A_STEP = 4


def ceiling(name):
    """Bytes a second for a streaming workload, and flops a second for a contraction."""
    workload = WORKLOADS[name]
    if workload.flops is None:
        return read_bandwidth(workload.nbytes)
    return fma_peak(64 if workload.is_double else 32)


@cache
def read_bandwidth(nbytes):
    """Bytes a second, when each core reads its own part of `nbytes` again and again."""
    steps = nbytes // usable_cores() // (LINES_A_STEP * CACHE_LINE)
    parts = aligned_empty((usable_cores(), steps * LINES_A_STEP * CACHE_LINE), np.uint8)
    parts.fill(1)  # untouched pages would all be one page of zeros
    passes = -(-BYTES_A_CORE // parts[0].nbytes)
    seconds = min(_time_on_cores(_read_ir(n, steps), parts, passes) for n in STREAMS)
    return parts.nbytes * passes / seconds


@cache
def fma_peak(bits):
    """Flops a second, for independent chains of fused multiply-adds that stay in registers."""
    lanes = _vector_bits() // bits
    chains = 12 if _vector_bits() == 256 else 24  # AVX2 has only 16 registers
    states = aligned_empty((usable_cores(), chains + 1, lanes), f"float{bits}")
    states.fill(0.5)  # x * 0.5 + 0.5 settles at 1, far from subnormals
    seconds = _time_on_cores(_fma_ir(bits, lanes, chains), states, FMA_STEPS)
    return 2 * lanes * chains * FMA_STEPS * usable_cores() / seconds


def _vector_bits():
    features = llvm.get_host_cpu_features()
    return 512 if features.get("avx512f") else 256 if features.get("avx") else 128


def _read_ir(streams, steps):
    """Each step loads the next few cache lines of each stream. `volatile` keeps the loads."""
    width = _vector_bits() // 8
    advance = LINES_A_STEP * CACHE_LINE // streams
    offsets = [s * steps * advance + at for s in range(streams) for at in range(0, advance, width)]
    loads = "".join(
        f"""
          %address{i} = getelementptr i8, ptr %front, i64 {offset}
          %loaded{i} = load volatile <{width // 4} x float>, ptr %address{i}"""
        for i, offset in enumerate(offsets)
    )
    return f"""
        define void @probe(ptr %data, i64 %passes) {{
        entry:
          br label %pass
        pass:
          %done = phi i64 [0, %entry], [%done.next, %passed]
          br label %step
        step:
          %at = phi i64 [0, %pass], [%at.next, %step]
          %front = getelementptr i8, ptr %data, i64 %at {loads}
          %at.next = add i64 %at, {advance}
          %more = icmp ult i64 %at.next, {steps * advance}
          br i1 %more, label %step, label %passed
        passed:
          %done.next = add i64 %done, 1
          %again = icmp ult i64 %done.next, %passes
          br i1 %again, label %pass, label %exit
        exit:
          ret void
        }}"""


def _fma_ir(bits, lanes, chains):
    """`state` holds one vector for each chain, then the constant c. A step is x = x * c + c."""
    vector = f"<{lanes} x {'double' if bits == 64 else 'float'}>"
    fma = f"@llvm.fmuladd.v{lanes}f{bits}"

    def each_chain(line):
        return "\n".join(line.replace("#", str(chain)) for chain in range(chains))

    return f"""
        declare {vector} {fma}({vector}, {vector}, {vector})
        define void @probe(ptr %state, i64 %steps) {{
        entry:
          %constant = getelementptr {vector}, ptr %state, i64 {chains}
          %c = load {vector}, ptr %constant
          {each_chain(f"%address# = getelementptr {vector}, ptr %state, i64 #")}
          {each_chain(f"%first# = load {vector}, ptr %address#")}
          br label %step
        step:
          %done = phi i64 [0, %entry], [%done.next, %step]
          {each_chain(f"%x# = phi {vector} [%first#, %entry], [%next#, %step]")}
          {each_chain(f"%next# = call {vector} {fma}({vector} %x#, {vector} %c, {vector} %c)")}
          %done.next = add i64 %done, 1
          %again = icmp ult i64 %done.next, %steps
          br i1 %again, label %step, label %exit
        exit:
          {each_chain(f"store {vector} %next#, ptr %address#")}
          ret void
        }}"""


def _host_machine():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=3
    )


def _time_on_cores(ir, arrays, count):
    """The best time of `probe(array, count)` on all of `arrays` at once, a thread to each."""
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)  # releases the GIL
    addresses, counts = [array.ctypes.data for array in arrays], [count] * len(arrays)
    with (
        llvm.create_mcjit_compiler(llvm.parse_assembly(ir), _host_machine()) as jit,
        ThreadPoolExecutor(len(arrays)) as pool,
    ):
        jit.finalize_object()
        probe = signature(jit.get_function_address("probe"))
        return time_call(lambda: list(pool.map(probe, addresses, counts)), PROBE_SECONDS).fastest
