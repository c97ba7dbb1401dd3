"""The public functions. They import the planner and LLVM only when called."""

from __future__ import annotations

from typing import TYPE_CHECKING

from splitred.combiners.user import Combiner
from splitred.errors import BadArgument, needing_extra
from splitred.float_mode import ieee_mode
from splitred.forking import NO_FORK
from splitred.ir import Program

if TYPE_CHECKING:
    from splitred.distributed.kernel import DaskKernel
    from splitred.runtime.kernel import Kernel


def compile(
    program: Program,
    *,
    target: str = "cpu",
    threads: int | None = None,
    plan: bool = True,
    batch_invariant: bool = False,
    combiner: Combiner | None = None,
) -> Kernel | DaskKernel:
    """Native code for a program, on vector lanes and threads.

    `threads` defaults to `SPLITRED_NUM_THREADS`, or else to the cores that the process may use;
    it changes no bit. With `plan=False` reductions are not split, so the arithmetic keeps the
    program's own order. With `batch_invariant=True`, an output element's bits do not depend on
    how many others are computed with it. Dynamic extents are compiled for each shape, when it is
    first seen.

    With `target="cuda"` the kernel runs on an NVIDIA GPU. It reads CuPy arrays and PyTorch tensors
    in place, on their current stream, and returns their kind; NumPy arrays are copied.

    With `target="dask"` the kernel takes Dask arrays and returns lazy ones. It takes none of those
    three options, but `combiner`, for the reductions that are not recognised.
    """
    if target == "dask":
        if threads is not None or not plan or batch_invariant:
            raise BadArgument(
                "on Dask the chunks decide the split, and each task has one thread;"
                " so threads, plan and batch_invariant do not apply"
            )
        with needing_extra("dask"):
            from splitred.distributed.kernel import DaskKernel
        return DaskKernel(program, combiner)
    if target not in ("cpu", "cuda"):
        raise BadArgument(f'target should be "cpu", "cuda" or "dask", not {target!r}')
    if combiner is not None:
        raise BadArgument(
            'combiner goes with target="dask"; here, give it to split_reduction first'
        )
    if target == "cuda":
        if threads is not None:
            raise BadArgument("threads is a number of CPU threads, so it does not apply on a GPU")
        with NO_FORK, needing_extra("cuda"):
            from splitred.runtime.cuda.kernel import CudaKernel
        return CudaKernel(program, plan=plan, batch_invariant=batch_invariant)
    with NO_FORK:
        from splitred.runtime.cpu.kernel import CpuKernel
    return CpuKernel(program, threads=threads, plan=plan, batch_invariant=batch_invariant)


def lower(
    program: Program,
    *,
    to: str = "affine",
    target: str = "cpu",
    plan: bool = True,
    batch_invariant: bool = False,
) -> str:
    """The text of one stage of compilation: "plan", "affine", "llvm", "asm" or "ptx".

    The plan and the affine loops are MLIR. Stages after the plan need static shapes. `target` is
    "cpu" or "cuda", which needs no GPU here; "ptx" is the assembly for "cuda", and implies it.
    `plan` and `batch_invariant` are as in `compile`.
    """
    with NO_FORK, ieee_mode():
        from splitred.compiler import stage_text

        return stage_text(program, to, target, plan, batch_invariant)
