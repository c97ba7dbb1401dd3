"""Reductions that a split skips with a warning: above all, those that splitred carries as text."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict

from splitred.errors import Error
from splitred.ir import GenericOp, Op, Opaque, Program
from splitred.ir.named_ops import REMOVED_OPS
from splitred.ir.program import require_program
from splitred.ir.traversal import walk

_MOST_PLACES = 10  # listed for each name
# Words of an op's name, in any dialect: `linalg.matmul_transpose_b`, `tosa.reduce_sum`.
_WORDS = """
    reduce reduction sum prod mean cumsum cumprod logsumexp softmax scan
    arg_?max arg_?min arg_compare top_?k
    contract dot mat_?mul matvec vecmat mmt4d mm bmm addmm gemm einsum attention
    conv(\\dd)? convolution pool(\\dd)? pooling
"""
_REDUCING_NAME = re.compile(rf"[._]({'|'.join(_WORDS.split())})([._]|$)")
_REDUCING_LOOP = re.compile(r"iterator_types\s*=\s*\[[^\]]*reduction")
# Ops that only speak of a reduction, or end one's body, and one whose name misleads.
_EXCEPTIONS = re.compile(r"^transform\.|split_reduction|\.(return|yield|reduce_precision)$")


def is_unmodelled_reduction(op: Op) -> bool:
    """Judged by its name, or by its own `iterator_types`."""
    if not isinstance(op, Opaque) or not op.operands or _EXCEPTIONS.search(op.name):
        return False
    name = re.sub("(?=[A-Z])", "_", op.name).lower()  # ONNX's are in camel case
    return bool(_REDUCING_NAME.search(name) or _REDUCING_LOOP.search("".join(op.spelling or ())))


def unmodelled_warnings(program: Program) -> list[str]:
    """One for each name, among the ops that `program.reductions` is taken from."""
    found: dict[str, list[Opaque]] = defaultdict(list)
    for op in walk(program._reachable(program.entry) if program.entry else program.top.ops):
        if isinstance(op, Opaque) and is_unmodelled_reduction(op):
            found[op.name].append(op)
    return [_warning(*ops) for ops in found.values()]


def warn_of_unmodelled(program: Program) -> None:
    """For a public function to call: the warnings point at its caller."""
    require_program(program)
    for message in unmodelled_warnings(program):
        warnings.warn(message, UserWarning, stacklevel=3)


def is_optional(op: GenericOp) -> bool:
    """Whether it stands for an op outside Linalg 22, which a split of all reductions may skip."""
    return op.name in REMOVED_OPS or not op.name.startswith("linalg.")


def skipping(op: GenericOp, reason: Error) -> str:
    return f"{op.place}: skipped {op.name}, a reduction that cannot be split so: {reason.message}"


def _warning(first: Opaque, *others: Opaque) -> str:
    places = [str(op.place) for op in others[: _MOST_PLACES - 1]]
    if unlisted := len(others) - len(places):
        places.append(f"and {unlisted} more")
    also = f"; also at {', '.join(places)}" if places else ""
    return f"{first.place}: skipped {first.name}, a reduction that splitred does not model{also}"
