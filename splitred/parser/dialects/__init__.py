"""In: the text of one known op. Out: the IR that it means. Each op is one row."""

from dataclasses import replace

from splitred.parser.dialects import (
    constants,
    control,
    iree,
    linalg,
    linalg_ext,
    packing,
    scalar,
    tensor,
)
from splitred.parser.record import OpDef

OPS: dict[str, OpDef] = constants.OPS | scalar.OPS | tensor.OPS | linalg.OPS | control.OPS
OPS |= packing.OPS | iree.OPS | linalg_ext.OPS

# What earlier releases of MLIR call some ops.
OLD_NAMES = {
    **scalar.OLD_NAMES,
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
    "scf.foreach_thread": "scf.forall",
    "scf.foreach_thread.perform_concurrently": "scf.forall.in_parallel",
}
OPS |= {old: replace(OPS[new], varies=True) for old, new in OLD_NAMES.items()}

# The ops that MLIR prints without their dialect, in a module or a function.
SHORT_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    **{name: f"func.{name}" for name in ("return", "call", "call_indirect", "constant")},
}
