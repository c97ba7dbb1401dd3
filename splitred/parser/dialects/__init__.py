"""The known ops. Each is one row: its custom syntax, and the IR that it means."""

from splitred.parser.dialects import constants, control, linalg, scalar, tensor
from splitred.parser.record import OpDef

OPS: dict[str, OpDef] = constants.OPS | scalar.OPS | tensor.OPS | linalg.OPS | control.OPS

# The ops that MLIR prints without their dialect, in a module or a function.
SHORT_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    **{name: f"func.{name}" for name in ("return", "call", "call_indirect", "constant")},
}
