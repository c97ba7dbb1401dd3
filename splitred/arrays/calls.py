"""What the functions on arrays share, between a built program and its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, cast

from splitred.builders.labelled import Labelled
from splitred.builders.labels import Labels
from splitred.combiners.user import Combiner
from splitred.compiler import kernel
from splitred.dispatch import kernel_of
from splitred.ir import Array, Block, Builder, Program, TensorType
from splitred.ir.elements import DType, Element
from splitred.layouts import NO_HINTS, Declared, Hints
from splitred.limits import CACHED_CALLS
from splitred.plan.planner import Order
from splitred.plan.splitting import Splitter
from splitred.reference.arrays import is_lazy
from splitred.runtime.cuda.libraries import viewed
from splitred.split.rewriting import rewrite_reductions
from splitred.targets import TARGETS


@lru_cache(CACHED_CALLS)
def kernel_for(
    program: Program,
    target: str,
    threads: int | None,
    order: Order = Order.FASTEST,
    hints: Hints = NO_HINTS,
    combiner: Combiner | None = None,
    exact: bool = False,
) -> Callable[..., Any]:
    """Calls that differ only in spelling share a kernel."""
    if target == "dask":
        is_invariant = order is Order.BATCH_INVARIANT
        return kernel_of(program, target, threads, True, is_invariant, exact, combiner)
    chosen = TARGETS[target](threads).hinted(hints)
    if combiner:
        split = Splitter(chosen.policy, combiner=combiner).split
        program = rewrite_reductions(program, lambda b, op, around: split(b, op, around.constants))
    return kernel(program, chosen, Order.AS_WRITTEN if combiner else order, exact)


def program_of(b: Builder, args: Sequence[Labelled], results: Sequence[Labelled]) -> Program:
    values, yields = (tuple(x.value for x in own) for own in (args, results))
    return Program.of(Block(values, tuple(b.ops), yields))


def argument(b: Builder, labels: Labels, declared: Declared, dtype: DType) -> Labelled:
    element, shape = Element.of(dtype), tuple(n if isinstance(n, int) else None for n in declared)
    return Labelled(b.value("x", TensorType(shape, element.type)), labels, element.is_unsigned)


def with_sign(result: Array, element: Element) -> Array:
    """A kernel's integers are all signed."""
    dtype = element.dtype
    return result.astype(dtype) if is_lazy(result) else cast(Array, viewed(result, dtype))
