"""The ops that the installed MLIR knows."""

import mmap
import re
import subprocess

from tests.support.oracle import TOOLS


def registered_ops(dialect):
    """MLIR cannot list its ops, so ask it about each likely name in its shared library."""
    library = next((TOOLS.parent / "lib").glob("libMLIR.so.*"))
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        names = {name.decode() for name in re.findall(rf"({dialect}\.\w+)\0".encode(), data)}
    text = "\n// -----\n".join(f'"{name}"() : () -> ()' for name in names)
    command = ["mlir-opt-22", "--split-input-file"]
    errors = subprocess.run(command, input=text, capture_output=True, text=True).stderr
    return names - set(re.findall(r"unregistered operation '([\w.]+)'", errors))
