"""Loops as LLVM IR, with explicit vectors and no fast-math flag: the ops that all targets share."""

from __future__ import annotations

from splitred.bufferise.ops import Load, Measure, Store
from splitred.codegen import accesses, control, scalars
from splitred.codegen.function import Handlers
from splitred.ir import AffineApply, Assert, Constant, For, If, ScalarOp, While
from splitred.loops.ops import AffineFor, AffineIf, LaneBand

HANDLERS: Handlers = {
    Constant: scalars.emit_constant,
    ScalarOp: scalars.emit_scalar,
    AffineApply: scalars.emit_affine,
    Load: accesses.emit_load,
    Store: accesses.emit_store,
    Assert: control.emit_check,
    AffineFor: control.emit_affine_for,
    AffineIf: control.emit_affine_if,
    Measure: control.emit_measure,
    For: control.emit_scf_for,
    While: control.emit_scf_while,
    If: control.emit_scf_if,
    LaneBand: control.emit_lanes,
}
