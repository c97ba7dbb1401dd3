"""The engines. Each module is imported only in that engine's process, and offers:

    prepare(workload, inputs) -> [call, ...]    copies the inputs to the GPU, once
    wait(results)                               returns when the GPU has finished them
    to_host(result) -> NumPy array

A call takes no arguments, queues its work, and need not wait for it. Where a peer has several fair
ways to a result it returns them all: each is checked, and the quickest is timed.
"""

import importlib

from benchmarks.engines import SUBJECT, Engine
from benchmarks.measure import finding

# NVIDIA's own switch keeps cuBLAS from TF32, whatever a library or the user's shell asks for.
_NO_TF32 = {"NVIDIA_TF32_OVERRIDE": "0", "CUPY_TF32": "0", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0"}

ENGINES = {
    SUBJECT: Engine("splitred", f"{__name__}.splitred"),
    "torch": Engine("PyTorch", f"{__name__}.torch", _NO_TF32),
    "torch-compile": Engine("torch.compile", f"{__name__}.torch_compile", _NO_TF32),
    "cupy": Engine("CuPy", f"{__name__}.cupy", _NO_TF32),
    "jax": Engine("JAX", f"{__name__}.jax", _NO_TF32 | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
}


def array_library():
    """CuPy's engine, or else PyTorch's: it holds splitred's arrays, and makes the timed copy.

    These two also offer `card()`, `to_device(array)` and `copy(target, source)`.
    """
    reasons = []
    for engine in (ENGINES["cupy"], ENGINES["torch"]):
        try:
            library = importlib.import_module(engine.module)
            library.card()
            return library
        except Exception as error:  # each has errors of its own for a GPU that it cannot use
            reasons.append(f"{engine.title}: {finding(error).detail}")
    raise RuntimeError(f"neither CuPy nor PyTorch can use the GPU ({'; '.join(reasons)})")
