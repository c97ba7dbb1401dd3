"""Lowering any stage of a program to LLVM IR with the MLIR tools on PATH."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from splitred.errors import Unsupported

_NAMES = ("mlir-opt-22", "mlir-opt")
_SECONDS = 300
MISSING = (
    "MLIR could execute it, but neither mlir-opt-22 nor mlir-opt is on PATH;"
    " install MLIR 22 (on Debian or Ubuntu, mlir-22-tools)"
)

# No pass lowers these ops, so a transform script does. Each step runs only if the text has its op.
_REWRITES = {
    "linalg.pack": """%packs = transform.structured.match ops{["linalg.pack"]} in %root
          : (!any) -> !transform.op<"linalg.pack">
        %packed:3 = transform.structured.lower_pack %packs : (!transform.op<"linalg.pack">)
          -> (!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">,
              !transform.op<"linalg.transpose">)""",
    "linalg.softmax": """%softmax = transform.structured.match ops{["linalg.softmax"]} in %root
          : (!any) -> !any
        %decomposed = transform.structured.decompose_interface %softmax : (!any) -> !any""",
    "linalg.unpack": """%unpacks = transform.structured.match ops{["linalg.unpack"]} in %root
          : (!any) -> !transform.op<"linalg.unpack">
        %unpacked:4 = transform.structured.lower_unpack %unpacks : (!transform.op<"linalg.unpack">)
          -> (!transform.op<"tensor.empty">, !transform.op<"linalg.transpose">,
              !transform.op<"tensor.collapse_shape">, !transform.op<"tensor.extract_slice">)""",
    "vector.scan": """%functions = transform.structured.match ops{["func.func"]} in %root
          : (!any) -> !any
        transform.apply_patterns to %functions { transform.apply_patterns.vector.lower_scan } : !any
    """,
}
_SCRIPT = """!any = !transform.any_op
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @splitred_lower(%root: !any {{transform.readonly}}) {{
    {steps}
    transform.yield
  }}
}}"""
# A pass that this version of MLIR lacks is left out.
_PASSES = (
    "convert-elementwise-to-linalg",
    "lower-vector-mask",
    "lower-vector-multi-reduction",
    "empty-tensor-to-alloc-tensor",
    "one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map",
    "buffer-deallocation-simplification",
    "bufferization-lower-deallocations",
    "convert-bufferization-to-memref",
    "convert-linalg-to-loops",
    "scf-forall-to-for",
    "affine-expand-index-ops",
    "lower-affine",
    "expand-realloc",
    "memref-expand",
    "expand-strided-metadata",
    "generate-runtime-verification",  # so that a load or a store out of bounds is a failure
    "convert-vector-to-scf=full-unroll",
    "convert-complex-to-standard",
    "convert-math-to-funcs",
    "arith-expand",
    "convert-vector-to-llvm",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "math-expand-ops=ops=clampf",
    "convert-math-to-llvm",
    "convert-math-to-libm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)


class Rejected(Unsupported):
    """MLIR's first complaint. `is_foreign` if that is of an op or a type that it does not know."""

    @property
    def is_foreign(self) -> bool:
        return bool(re.search("unregistered|is unknown|Dialect .* not found", self.message))


@dataclass(frozen=True)
class Toolchain:
    opt: Path

    @staticmethod
    def find() -> Toolchain | None:
        path = next(filter(None, map(shutil.which, _NAMES)), None)
        return Toolchain(Path(path)) if path else None

    @property
    def libraries(self) -> list[str]:
        """MLIR's own, for copies of memrefs and conversions of bf16."""
        folder = self.opt.resolve().parent.parent / "lib"
        return sorted(map(str, folder.glob("libmlir_c_runner_utils.*")))[:1]

    def generic_form(self, text: str, file: str) -> str:
        """With the source's line numbers, and without the promises that the reference ignores."""
        text = _run(self.opt, text, file, "--mlir-print-op-generic", "--mlir-print-debuginfo")
        text = re.sub(r"(#(?:arith|llvm)\.(?:fastmath|overflow))<[^>]*>", r"\1<none>", text)
        # Bufferisation refuses a tensor made of a memref, unless that is marked as having no alias.
        return re.sub(
            r'("bufferization\.to_tensor"\([^)]*\))(?: <\{\w+\}>)? :', r"\1 <{restrict}> :", text
        )

    def llvm_ir(self, generic: str, file: str, folder: Path) -> str:
        known = _passes(self.opt)
        if not re.search(r"(?:\(|, |-> )tensor<", generic):
            known -= {"one-shot-bufferize"}  # which refuses some control flow even on memrefs
        flags = [f"--{name}" for name in _PASSES if name.partition("=")[0] in known]
        if steps := [step for op, step in _REWRITES.items() if f'"{op}"' in generic]:
            (folder / "lower.mlir").write_text(_SCRIPT.format(steps="\n".join(steps)))
            flags[:0] = [
                "--transform-preload-library=transform-library-paths=lower.mlir",
                "--transform-interpreter=entry-point=splitred_lower",
            ]
        lowered = _run(self.opt, generic, file, *flags, "--mlir-print-debuginfo", folder=folder)
        return _run(self._translator(), lowered, file, "--mlir-to-llvmir")

    def _translator(self) -> Path:
        for opt in (self.opt, self.opt.resolve()):
            if (path := opt.with_name(opt.name.replace("-opt", "-translate"))).exists():
                return path
        raise Unsupported(f"mlir-translate should be installed beside {self.opt}")


@cache
def _passes(opt: Path) -> frozenset[str]:
    return frozenset(re.findall(r"(?m)^ +--([\w-]+)", _run(opt, "", "", "--help")))


def _run(tool: Path, text: str, file: str, *flags: str, folder: Path | None = None) -> str:
    try:
        done = subprocess.run(
            [tool.absolute(), *flags],
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            cwd=folder,
            env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
        )
    except subprocess.TimeoutExpired:
        raise Rejected(f"{tool.name} did not finish in {_SECONDS} s") from None
    except OSError as error:
        raise Unsupported(f"cannot run {tool}: {error.strerror}") from None
    if done.returncode:
        first = re.search(r"(?m)^(?:<stdin>(:\d+:\d+): )?(?:.*?error: )(.{0,300})", done.stderr)
        cause = first[2] if first else f"it ended with status {done.returncode}"
        place = f" at {file}{first[1]}" if first and first[1] else ""
        raise Rejected(f"{tool.name} fails{place}: {cause}")
    return done.stdout
