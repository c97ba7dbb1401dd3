"""LLVM itself: from IR text to machine code in this process, or to assembly."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from splitred.codegen.processors import Processor
from splitred.forking import hold_while_forking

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


def _prepared(text: str, target: Processor) -> tuple[Any, Any]:
    """An engine takes its target machine with it when it dies, so each gets its own."""
    _initialise()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, jit=True
    )
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    # No more than the canonical form, which is what LLVM's back ends are tested on.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
    return module, machine


def load(text: str, target: Processor) -> Loaded:
    engine = llvm.create_mcjit_compiler(*_prepared(text, target))
    engine.finalize_object()
    return Loaded(engine)


def assembly(text: str, target: Processor) -> str:
    module, machine = _prepared(text, target)
    return str(machine.emit_assembly(module))
