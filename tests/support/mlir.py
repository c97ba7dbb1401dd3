"""The real MLIR 22 toolchain, as the tests' independent judge."""

import os
import shutil
import subprocess

import pytest

needs_mlir = pytest.mark.skipif(
    shutil.which("mlir-opt-22") is None and not os.environ.get("CI"),
    reason="needs mlir-opt-22, from Debian's mlir-22-tools",
)


class MlirError(RuntimeError):
    """MLIR rejected the text, or the code that it generated died."""


def mlir_tool(tool, text, *flags):
    done = subprocess.run([tool, *flags], input=text, capture_output=True, text=True, timeout=60)
    if done.returncode:
        raise MlirError(f"{done.stderr}\n{text}")
    return done.stdout


def mlir_opt(text, *flags):
    return mlir_tool("mlir-opt-22", text, *flags)
