"""LLVM itself: from IR text to an object file or to assembly, and from that into this process."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from threading import Thread
from typing import TYPE_CHECKING, Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from splitred.forking import hold_while_forking
from splitred.runtime.cpu.cores import cache_levels

if TYPE_CHECKING:
    from splitred.codegen.processors import Processor

hold_while_forking(llvm.ffi.lib._lock)  # every call into LLVM takes it, a finaliser's too


class Loaded:
    """Machine code. It can run for as long as this object lives."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def keep_forever(self) -> None:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))


@cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@contextmanager
def _prepared(text: str, target: Processor) -> Iterator[tuple[Any, Any]]:
    _initialise()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, jit=True
    )
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        # No more than the canonical form, which is what LLVM's back ends are tested on.
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        yield module, machine


def object_code(texts: Sequence[str], target: Processor) -> list[bytes]:
    """One object file for each module, each on a thread of its own. Hold `NO_FORK` meanwhile.

    An executor would deadlock with a fork, and takes no work once the main thread has returned.
    """
    done: dict[str, bytes] = {}

    def work(text: str) -> None:
        with suppress(RuntimeError):  # the calling thread will meet it again
            done[text] = _object_file(text, target)

    threads = [Thread(target=work, args=(text,)) for text in texts[1:]]
    with ExitStack() as running:
        for thread in threads:
            thread.start()
            running.callback(thread.join)
        work(texts[0])
    return [done.get(text) or _object_file(text, target) for text in texts]


def _object_file(text: str, target: Processor) -> bytes:
    """As `emit_object`, without llvmlite's lock: LLVM needs none between separate contexts."""
    library = llvm.ffi.lib
    with _prepared(text, target) as (module, machine), llvm.ffi.OutputString() as error:
        if not (buffer := library.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, error)):
            raise RuntimeError(str(error))
    start, size = library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer)
    code = ctypes.string_at(start, size)
    library.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


def load(objects: Sequence[bytes]) -> Loaded:
    """An engine takes its target machine with it when it dies, so each gets its own."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    for code in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Loaded(engine)


def host_processor() -> tuple[str, str, str]:
    """The triple, the CPU and its features."""
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def compiler_identity() -> str:
    """All that decides machine code besides splitred itself. Python's objects are read directly."""
    versions = llvmlite.__version__, llvm.llvm_version_info, np.__version__, sys.version
    return repr((versions, host_processor(), cache_levels()))


def assembly(text: str, target: Processor) -> str:
    with _prepared(text, target) as (module, machine):
        return str(machine.emit_assembly(module))
