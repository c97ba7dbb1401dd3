"""LLVM IR as PTX that NVIDIA's assembler compiles correctly."""

from __future__ import annotations

import re

from splitred.codegen.processors import Processor
from splitred.runtime import engine

# ptxas 12 and 13 negate a 16-bit integer in a 32-bit register and do not wrap the result, so that
# -(-32768) compares as 32768. They do wrap a product. LLVM forms these three instructions from
# many ops, so they are replaced in its output; a subtraction is a negation if ptxas finds a zero.
_WRAPPING = {
    "neg": "mul.lo.s16 {0}, {1}, -1;",
    "sub": "mad.lo.s16 {0}, {2}, -1, {1};",
    "abs": "{{ .reg .b16 %negated; mul.lo.s16 %negated, {1}, -1; max.s16 {0}, {1}, %negated; }}",
}
_NOT_WRAPPING = re.compile(rf"\b({'|'.join(_WRAPPING)})\.s16\s+([^;]*);")


def to_ptx(llvm: str, capability: tuple[int, int] = (8, 0)) -> str:
    """Drivers compile PTX for any later card, and those past 8.0 add nothing that is used."""
    architecture = "sm_80" if capability >= (8, 0) else "sm_70"
    return wrapping(engine.assembly(llvm, Processor("nvptx64-nvidia-cuda", architecture, "")))


def wrapping(text: str) -> str:
    return _NOT_WRAPPING.sub(lambda found: _WRAPPING[found[1]].format(*found[2].split(", ")), text)
