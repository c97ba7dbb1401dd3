"""In: the text of one known op. Out: the IR that it means. Each op is one row."""

from splitred.parser.dialects import constants, control, linalg, scalar, tensor
from splitred.parser.record import OpDef

OPS: dict[str, OpDef] = constants.OPS | scalar.OPS | tensor.OPS | linalg.OPS | control.OPS

# The ops that MLIR prints without their dialect, in a module or a function.
SHORT_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    **{name: f"func.{name}" for name in ("return", "call", "call_indirect", "constant")},
}
