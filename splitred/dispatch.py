"""`compile` and `lower`: they check their options and choose a target. LLVM is imported late."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from splitred.combiners.user import Combiner
from splitred.errors import BadArgument, Unsupported, needing_extra
from splitred.float_mode import generating_code
from splitred.forking import NO_FORK
from splitred.ir import Program
from splitred.layouts import dense_layouts
from splitred.reference import flat_body

if TYPE_CHECKING:
    from splitred.distributed.kernel import DaskKernel
    from splitred.plan.planner import Order
    from splitred.runtime.kernel import Kernel
    from splitred.targets import Target

STAGES = ("plan", "affine", "llvm", "asm", "ptx")


def compile(
    program: Program,
    *,
    target: str = "cpu",
    threads: int | None = None,
    plan: bool = True,
    batch_invariant: bool = False,
    exact: bool = False,
    combiner: Combiner | None = None,
) -> Kernel | DaskKernel:
    """Compile a program to a kernel: native code that runs on vector lanes and threads.

    >>> kernel = sr.compile(sr.from_einsum("ik->i", (2, None)))
    >>> kernel([[1, 2, 3], [4, 5, 6]])
    array([ 6., 15.], dtype=float32)

    One kernel serves every dynamic extent, and CPU code is kept on disk for later processes.

    - `threads`: by default `SPLITRED_NUM_THREADS`, or else the cores that the process may use.
      The results have the same bits for any number.
    - `plan=False`: do not split or fuse, so the arithmetic keeps the program's own order.
    - `batch_invariant=True`: an output element's bits do not depend on how many other elements
      are computed with it.
    - `exact=True`: every float sum, sum of products and mean is correctly rounded. Any other
      reduction that rounds, such as a product, gives a `RuntimeWarning`.
    - `target="cuda"`: run on an NVIDIA GPU. CuPy arrays and PyTorch tensors are read in place, on
      their current stream, and results are of the same library. NumPy arrays are copied.
    - `target="dask"`: take Dask arrays and return lazy ones. `threads` and `plan` do not apply.
      Only this target takes a `combiner`, for reductions whose merge cannot be derived.
    """
    if exact:
        _warn_of_inexact(program)
    return kernel_of(program, target, threads, plan, batch_invariant, bool(exact), combiner)


def kernel_of(
    program: Program,
    target: str = "cpu",
    threads: int | None = None,
    plan: bool = True,
    batch_invariant: bool = False,
    exact: bool = False,
    combiner: Combiner | None = None,
) -> Kernel | DaskKernel:
    """`compile`, without its warnings."""
    if target == "dask":
        if threads is not None or not plan:
            raise BadArgument(
                "on Dask the chunks decide the split, and each task has one thread;"
                " so threads and plan do not apply"
            )
        with needing_extra("dask"):
            from splitred.distributed.kernel import DaskKernel
        return DaskKernel(program, combiner, batch_invariant, exact)
    chosen = _target(target, threads, also=["dask"])
    if combiner is not None:
        raise BadArgument(
            'combiner goes with target="dask"; here, give it to split_reduction first'
        )
    again = partial(kernel_of, program, target, threads, plan, batch_invariant, exact)
    with NO_FORK:
        from splitred.compiler import kernel

    return kernel(program, chosen, _order(plan, batch_invariant), exact, again)


def lower(
    program: Program,
    *,
    to: str = "affine",
    target: str = "cpu",
    plan: bool = True,
    batch_invariant: bool = False,
    exact: bool = False,
) -> str:
    """Return the text of one stage of compilation, without running anything.

    `to` is "plan" (MLIR, with the splits that `compile` would choose), "affine" (MLIR loops),
    "llvm", "asm" or "ptx". `target` is "cpu" or "cuda", and no GPU is needed. "ptx" is short for
    "asm" with the target "cuda". `plan`, `batch_invariant` and `exact` are as in `compile`.
    """
    if to not in STAGES:
        raise BadArgument(f"to should be one of {', '.join(STAGES)}, not {to!r}")
    chosen = _target("cuda" if (to, target) == ("ptx", "cpu") else target)
    with NO_FORK:
        from splitred.compiler import pipeline

    if exact:
        _warn_of_inexact(program)
    compiled = pipeline(program, chosen, _order(plan, batch_invariant), bool(exact))
    if to == "plan":
        return str(compiled.program)
    shapes = [type_.shape for type_ in compiled.source.function.arg_types]
    if compiled.sizing:
        raise Unsupported(
            "this program's sizes follow from its arguments' values, so its loops are generated"
            " when it is called; ask for the plan"
        )
    with generating_code():
        from splitred.bufferise.instance import Instance
        from splitred.loops.printer import print_loops

        specialised = compiled.specialise(Instance.for_layouts(dense_layouts(shapes)))
        if to == "affine":
            return print_loops(specialised.loops)
        llvm: str = specialised.emit().text
        return llvm if to == "llvm" else chosen.assembler(llvm, chosen.machine)


def _warn_of_inexact(program: Program) -> None:
    """For a public function to call: the warnings point at its caller."""
    with NO_FORK:
        from splitred.plan.exact_sums import inexact

    for op, reason in inexact(flat_body(program)):
        warnings.warn(f"{op.place}: {reason}" if op.place else reason, RuntimeWarning, stacklevel=3)


def _target(name: str, threads: int | None = None, also: Sequence[str] = ()) -> Target[Any]:
    with NO_FORK:
        from splitred.targets import TARGETS

    if name not in list(TARGETS):
        *others, last = (f'"{own}"' for own in [*TARGETS, *also])
        raise BadArgument(f"target should be {', '.join(others)} or {last}, not {name!r}")
    return TARGETS[name](threads)


def _order(plan: bool, batch_invariant: bool) -> Order:
    from splitred.plan.planner import Order

    order = Order.BATCH_INVARIANT if batch_invariant else Order.FASTEST
    return order if plan else Order.AS_WRITTEN
