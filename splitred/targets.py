"""A target is everything that differs between compiling for a CPU and for a GPU."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from splitred.bufferise.ops import BufferProgram
from splitred.codegen.cpu import cpu_module
from splitred.codegen.processors import Cpu
from splitred.errors import BadArgument, needing_extra
from splitred.forking import NO_FORK
from splitred.ir import Builder, Value
from splitred.layouts import Hints
from splitred.loops.cpu import cpu_loops
from splitred.plan.cpu_policy import CpuPolicy
from splitred.plan.policy import Policy, hinted
from splitred.runtime import engine
from splitred.runtime.cpu.cores import thread_count
from splitred.runtime.cpu.host import host
from splitred.runtime.cpu.kernel import CpuKernel
from splitred.runtime.cuda.ptx import to_ptx
from splitred.runtime.kernel import Kernel
from splitred.schedule.cpu.stages import schedule_for_cpu
from splitred.schedule.exact.certified import certified
from splitred.schedule.schedule import Schedule
from splitred.split.exact.sums import FloatSum

_Machine = TypeVar("_Machine")
ExactSums = Callable[[Policy, Builder, FloatSum], Value]


@dataclass(frozen=True)
class Target(Generic[_Machine]):
    """The policy is not shown the machine, so the machine cannot change the bits."""

    machine: _Machine
    policy: Policy
    scheduler: Callable[[BufferProgram, _Machine], Schedule]
    lowering: Callable[[Schedule, _Machine], BufferProgram]
    emitter: Callable[[BufferProgram, _Machine], Any]  # its module has the LLVM IR as `text`
    assembler: Callable[[str, _Machine], str]
    runtime: Callable[..., Kernel]  # it takes what `Kernel` takes
    exact_sums: ExactSums = certified

    def hinted(self, hints: Hints) -> Target[_Machine]:
        return replace(self, policy=hinted(self.policy, hints))


def cpu_target(threads: int | None = None) -> Target[Cpu]:
    cpu = replace(host(), threads=thread_count(threads))
    return Target(cpu, CpuPolicy(), schedule_for_cpu, cpu_loops, cpu_module, _assembly, CpuKernel)


def cuda_target(threads: int | None = None) -> Target[Any]:
    if threads is not None:
        raise BadArgument("threads is a number of CPU threads, so it does not apply on a GPU")
    with NO_FORK:  # a first call on the CPU need not wait for these
        from splitred.codegen.gpu import gpu_module
        from splitred.loops.gpu import gpu_loops
        from splitred.plan.gpu_policy import GpuPolicy
        from splitred.schedule.gpu.machine import Gpu
        from splitred.schedule.gpu.stages import schedule_for_gpu

    return Target(Gpu(), GpuPolicy(), schedule_for_gpu, gpu_loops, gpu_module, _ptx, _cuda_kernel)


TARGETS: dict[str, Callable[[int | None], Target[Any]]] = {"cpu": cpu_target, "cuda": cuda_target}


def _assembly(llvm: str, cpu: Cpu) -> str:
    return engine.assembly(llvm, cpu.processor)


def _ptx(llvm: str, _: object) -> str:
    return to_ptx(llvm)


def _cuda_kernel(*arguments: Any) -> Kernel:
    """Only running needs NVIDIA's bindings."""
    with NO_FORK, needing_extra("cuda"):
        from splitred.runtime.cuda.kernel import CudaKernel

    return CudaKernel(*arguments)
