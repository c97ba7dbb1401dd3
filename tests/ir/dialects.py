"""What the installed MLIR knows and accepts."""

import mmap
import re
import subprocess

from tests.support.oracle import TOOLS


def _run_each(texts, *flags):
    command = ["mlir-opt-22", "--split-input-file", *flags]
    done = subprocess.run(command, input="\n// -----\n".join(texts), capture_output=True, text=True)
    assert done.returncode >= 0, done.stderr[-2000:]
    return done


def mlir_opt_each(texts, *flags):
    """The output for each text; empty where MLIR rejects it."""
    outputs = [output.strip() for output in _run_each(texts, *flags).stdout.split("// -----")]
    assert len(outputs) == len(texts)
    return outputs


def registered_ops(dialect):
    """MLIR cannot list its ops, so ask it about each likely name in its shared library."""
    library = next((TOOLS.parent / "lib").glob("libMLIR.so.*"))
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        names = {name.decode() for name in re.findall(rf"({dialect}\.\w+)\0".encode(), data)}
    errors = _run_each([f'"{name}"() : () -> ()' for name in names]).stderr
    return names - set(re.findall(r"unregistered operation '([\w.]+)'", errors))
