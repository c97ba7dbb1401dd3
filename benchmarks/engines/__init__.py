"""The engines. Each module is imported only in that engine's process, and offers one function:

    prepare(workload, inputs) -> [call, ...]

It does whatever a user would do once: compiling, and handing the inputs over unchanged in type
and layout. A call takes no arguments, does all the rest, and returns a finished result that
`np.asarray` accepts. Where a peer has several fair ways to a result and the best may depend on the
machine, it returns them all: each is checked, and the quickest is timed.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Engine:
    title: str
    module: str
    environment: dict[str, str] = field(default_factory=dict)


# Unbound, two of PyTorch's spinning threads can share a core for seconds, and each call then
# costs whole time slices.
_BOUND = {"OMP_PROC_BIND": "true"}

SUBJECT = "splitred"  # the others are its peers

ENGINES = {
    SUBJECT: Engine("splitred", f"{__name__}.splitred"),
    "numpy": Engine("NumPy", f"{__name__}.numpy"),
    "torch": Engine("PyTorch", f"{__name__}.torch", _BOUND),
    "torch-compile": Engine("torch.compile", f"{__name__}.torch_compile", _BOUND),
    "jax": Engine("JAX", f"{__name__}.jax"),
    "iree": Engine("IREE", f"{__name__}.iree"),
    "numba": Engine("Numba", f"{__name__}.numba"),
}
