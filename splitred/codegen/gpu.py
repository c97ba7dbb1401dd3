"""Loops as an LLVM module for NVPTX, and the launches that run it.

Each band of tasks is a kernel: a task is a block, and its private buffers are shared memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, Literal

from splitred.bufferise.ops import Buffer, BufferProgram, Load, Measure
from splitred.codegen import accesses, control
from splitred.codegen.code import element
from splitred.codegen.function import Function, Handlers, Module, Parts
from splitred.codegen.handlers import HANDLERS
from splitred.codegen.lanes import Uniform
from splitred.errors import Unsupported
from splitred.forking import cached_property
from splitred.ir import Assert, Block, Constant, Op, ScalarOp, Value
from splitred.ir.traversal import captured, walk
from splitred.loops.memory import MemoryPlan, plan_memory
from splitred.loops.ops import AffineParallel, Tasks, Threads
from splitred.plan.gpu_policy import LOAD_BYTES
from splitred.schedule.gpu.host_loops import HostLoops
from splitred.schedule.gpu.machine import Gpu
from splitred.sizes import Dynamic, Extent, least, minimum, most

WORKSPACE: Final = "workspace"
# A buffer that is passed in, a loop's counter, or a dynamic size.
Parameter = Buffer | Value | Dynamic | Literal["workspace"]
_MAX_PARAMETERS = 512  # a kernel's may take 4,096 bytes
# LLVM 22 turns the table's guarded shift into one that reads only 32 bits of the count.
# With n at most 64, (x << n / 2) << (n - n / 2) needs no guard.
_TEMPLATES = {
    (name, "i64"): "call {t} @llvm.umin({t} {1}, {t} splat ({e} 64)); lshr {t} {a}, splat ({e} 1);"
    f" sub {{t}} {{a}}, {{b}}; {shift} {{t}} {{0}}, {{b}}; {shift} {{t}} {{f}}, {{d}}"
    for name, shift in (("arith.shli", "shl"), ("arith.shrui", "lshr"))
}


@dataclass(frozen=True)
class Launch:
    kernel: str
    blocks: Extent
    threads: int
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True)
class Repeat:
    counter: Value
    trips: range
    steps: tuple[Launch | Repeat, ...]


@dataclass(frozen=True, eq=False)
class GpuModule:
    text: str
    steps: tuple[Launch | Repeat, ...]
    arguments: tuple[Buffer, ...]
    results: Mapping[Buffer, tuple[Extent, ...]]  # with their shapes
    memory: MemoryPlan
    checks: tuple[Assert, ...]  # each has a byte, after the workspace's buffers, set if it fails
    conditions: tuple[Dynamic, ...]
    sizes: tuple[Extent, ...]  # those that the runtime must evaluate


def require_no_libm(block: Block) -> None:
    for op in walk(block.ops):
        if isinstance(op, ScalarOp) and op.definition.libm:
            raise Unsupported(
                f"this needs the C library's {op.definition.libm}, which a GPU does not have;"
                " compile it for the CPU",
                op.place,
            )


def gpu_module(program: BufferProgram, gpu: Gpu, alignments: Sequence[int] = ()) -> GpuModule:
    """`alignments` are the arguments', in bytes; by default, enough for any load."""
    require_no_libm(program.body)
    module = Module(plan_memory(program), _TEMPLATES, "convergent")
    known = {argument.buffer: own for argument, own in zip(program.arguments, alignments)}
    host = _Host(gpu, module, known, HostLoops(program.body), [])
    steps = tuple(host.steps(program.body, (), ()))
    arguments = tuple(argument.buffer for argument in program.arguments)
    results = {x.buffer: x.shape for x in program.results}
    sizes = [*(n for shape in results.values() for n in shape), *host.grids]
    return GpuModule(
        module.text,
        steps,
        arguments,
        results,
        module.memory,
        tuple(module.checks),
        program.conditions,
        (*sizes, module.memory.shared_bytes, *module.sizes),
    )


@dataclass(frozen=True)
class _Host:
    gpu: Gpu
    module: Module
    alignments: Mapping[Buffer, int]
    loops: HostLoops
    grids: list[Extent]  # the blocks of each launch so far

    def steps(
        self, block: Block, constants: Sequence[Op], counters: Sequence[Value]
    ) -> Iterator[Launch | Repeat]:
        constants = [*constants, *(op for op in block.ops if isinstance(op, Constant | Measure))]
        for op in block.ops:
            if isinstance(op, Tasks):
                yield self.kernel(op, constants, counters)
            elif (trips := self.loops.trips(op)) is not None:
                inner = self.steps(op.body, constants, [*counters, *op.body.args])
                yield Repeat(op.body.args[0], trips, tuple(inner))

    def kernel(self, op: Tasks, constants: Sequence[Op], counters: Sequence[Value]) -> Launch:
        widest = max(
            (most(x.extents[0]) for x in walk(op.body.ops) if isinstance(x, Threads)), default=1
        )
        threads = min(self.gpu.threads, -(-widest // self.gpu.warp) * self.gpu.warp)
        blocks = minimum(op.extents[0], self.gpu.max_blocks)
        self.grids.append(blocks)
        name = f"launch{len(self.module.functions)}"
        f, used = _GpuFunction(self.module, self.alignments, name, threads), set(captured(op.body))
        f.ops(Block((), tuple(x for x in constants if x.result in used), ()))
        for counter in counters:
            word = f.parameter(counter, "i64")
            scalar = element(counter.type.element)
            narrowed = word if scalar == "i64" else f.code.value(f"trunc i64 {word} to {scalar}")
            f.bind([counter], [(Uniform(narrowed),)])
        _deal(f, op, "ctaid", blocks)
        f.code.run("ret void")
        if len(f.parameters) > _MAX_PARAMETERS:
            raise Unsupported(f"one GPU launch cannot take over {_MAX_PARAMETERS} arrays")
        header = f"ptx_kernel void @{name}({', '.join(map(' '.join, f.parameters.values()))})"
        self.module.functions.append(f.code.text(f'{header} "nvvm.reqntid"="{threads}"'))
        return Launch(name, blocks, threads, tuple(f.parameters))


class _GpuFunction(Function):
    def __init__(
        self, module: Module, alignments: Mapping[Buffer, int], name: str, threads: int
    ) -> None:
        super().__init__(module, _HANDLERS)
        self.alignments, self.name, self.threads = alignments, name, threads
        self.parameters: dict[Parameter, tuple[str, str]] = {}  # the type and the name of each
        self.is_divided = False  # within a band of threads
        self._earlier_checks = len(module.checks)  # those of other launches

    def parameter(self, key: Parameter, type_: str) -> str:
        return self.parameters.setdefault(key, (type_, f"%p{len(self.parameters)}"))[1]

    def workspace(self, offset: Extent) -> str:
        start = self.parameter(WORKSPACE, "ptr")
        return self.code.at_entry(f"getelementptr i8, ptr {start}, i64 {self.size(offset)}")

    def base(self, buffer: Buffer) -> str:
        memory = self.module.memory
        if buffer in memory.private:
            name = f"@{self.name}_shared{memory.private[buffer]}"
            self.module.declarations.add(
                f"{name} = internal addrspace(3) global [{buffer.padded_bytes} x i8] poison,"
                f" align {LOAD_BYTES}"
            )
            return self.code.at_entry(f"addrspacecast ptr addrspace(3) {name} to ptr")
        if buffer in memory.shared:
            return self.workspace(memory.shared[buffer])
        # `noalias` lets loads use the read-only cache. It would also let a store cross a barrier.
        is_written = buffer.space == "heap"
        return self.parameter(buffer, "ptr" if is_written else "ptr noalias readonly")

    def given_size(self, position: int) -> str:
        return self.parameter(list(self.module.sizes)[position], "i64")

    def alignment(self, buffer: Buffer) -> int:
        return self.alignments.get(buffer, LOAD_BYTES)

    def report(self, check: int) -> None:
        """Every thread that fails writes the same byte, so no atomic is needed."""
        self.code.run(f"store i8 1, ptr {self._flag(check)}")
        self.code.run(f"store i8 1, ptr {self._own_flag}")

    def _flag(self, check: int) -> str:
        return self.workspace(self.module.memory.shared_bytes + check)

    @cached_property
    def _own_flag(self) -> str:
        """Whether this thread has failed a check. LLVM drops it where nothing reads it."""
        self.code.prologue += ["  %failed = alloca i8", "  store i8 0, ptr %failed"]
        return "%failed"

    def has_failed(self) -> str:
        """In a band, others may be writing this launch's flags. Outside, all threads must agree."""
        code, found = self.code, "0"
        count = self._earlier_checks if self.is_divided else len(self.module.checks)
        if not self.is_divided:
            self.barrier()
        for flag in (self._own_flag, *map(self._flag, range(count))):
            code.run(f"{(byte := code.name())} = load i8, ptr {flag}")
            found = code.value(f"or i8 {found}, {byte}")
        if not self.is_divided:
            self.barrier()
        return code.value(f"icmp ne i8 {found}, 0")

    def barrier(self) -> None:
        self.code.run("call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)")


def _deal(f: _GpuFunction, op: AffineParallel, register: str, count: Extent) -> None:
    """Deal a band's iterations out to `count` blocks or threads, in turn."""
    own = f.code.at_entry(
        f"call range(i32 0, {most(count)}) i32 @llvm.nvvm.read.ptx.sreg.{register}.x()"
    )
    first, (extent,) = f.code.at_entry(f"zext i32 {own} to i64"), op.extents
    if least(count - extent) < 0:
        control.emit_loop(f, op.body, (), [first, f.size(extent), f.size(count)], "slt")
        return
    f.bind(op.body.args, [(Uniform(first),)])
    with control.only_if(f.code, f.code.value(f"icmp ult i64 {first}, {f.size(extent)}")):
        f.ops(op.body)


def _emit_threads(f: _GpuFunction, op: Threads) -> None:
    f.is_divided = True
    _deal(f, op, "tid", f.threads)
    f.is_divided = False
    f.barrier()


def _emit_load(f: _GpuFunction, op: Load) -> list[Parts]:
    loaded = accesses.emit_load(f, op)
    if not f.is_divided and op.buffer.space == "heap":
        f.barrier()  # the next band may overwrite what every thread reads here
    return loaded


_HANDLERS: Handlers = {**HANDLERS, Threads: _emit_threads, Load: _emit_load}
