"""The program for a request of `einsum` or `reduce`, and its kernel. A cache hit skips this."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from splitred.arrays.calls import argument, kernel_for, program_of, with_sign
from splitred.arrays.requests import Request
from splitred.builders.einsum import contracted
from splitred.builders.labelled import Labelled, narrowed
from splitred.builders.reductions import Reduction
from splitred.builders.reductions.job import Job
from splitred.compiler import pipeline
from splitred.errors import BadArgument
from splitred.ir import F64, Builder, Program
from splitred.ir.elements import Element
from splitred.layouts import Layouts
from splitred.limits import CACHED_CALLS
from splitred.plan.planner import Order
from splitred.reference.arguments import as_tuple
from splitred.runtime.cpu.binary import Binary
from splitred.runtime.cpu.kernel import build
from splitred.runtime.kernel import Compiled
from splitred.targets import cpu_target


def program_for(request: Request) -> tuple[Program, list[Element]]:
    """With the types of its results."""
    b, dtype = Builder(), request.options.dtype
    args = [argument(b, *operand) for operand in request.operands]
    requested = None if dtype is None else Element.of(dtype)
    if isinstance(request.how, str):
        results = _reduced(b, args, request, Reduction.named(request.how), requested)
    else:
        element = requested or _promoted([x.element for x in args])
        is_exact = request.options.exact and not element.type.is_integer
        if is_exact and len(args) > 2:
            raise BadArgument(
                f"an einsum of {len(args)} operands cannot be exact, since it would round the"
                " product of the first two; give one or two, or leave out exact=True"
            )
        total = element if is_exact else element.widened
        results = [contracted(b, args, element, total, request.how, is_exact)]
    return program_of(b, args, results), [x.element for x in results]


def _reduced(
    b: Builder, args: Sequence[Labelled], request: Request, how: Reduction, dtype: Element | None
) -> list[Labelled]:
    (x, *others), (names, ddof, flags_empty) = args, request.options.extras
    element = how.working_type(x.element, dtype, len(x.labels) - len(request.output))
    bounds = 1, 2**31 - 2 if request.hints.is_small else math.inf  # an empty axis is static
    job = Job(b, x, request.output, (element,), bounds, dict(zip(names, others)), ddof)
    if request.options.exact and not element.type.is_integer and how.rounds:
        return how.for_exact_sums().emit(job, flags_empty=flags_empty)
    how = how.for_finite_sums() if request.is_optimistic else how
    is_double = request.is_widened and element.type.kind == "float"
    total = Element(F64) if is_double else element.widened
    result, *flags = how.emit(replace(job, route=(element, total)), flags_empty=flags_empty)
    return [narrowed(b, result, element) if result.element == total else result, *flags]


def _promoted(elements: Sequence[Element]) -> Element:
    dtypes = [element.dtype for element in elements]
    try:
        return Element.of(np.result_type(*dtypes))
    except TypeError:
        names = ", ".join(map(str, dtypes))
        raise BadArgument(f"NumPy has no common type for {names}; give a dtype") from None


def binary_for(request: Request, layouts: Layouts) -> Binary:
    compiled, elements = _compiled(request)
    binary = build(compiled, layouts)
    results = [(own.dtype.name, shape) for own, (_, shape) in zip(elements, binary.results)]
    return binary._replace(results=results)


@lru_cache(CACHED_CALLS)
def _compiled(request: Request) -> tuple[Compiled, list[Element]]:
    program, elements = program_for(request)
    target = cpu_target(request.options.threads).hinted(request.hints)
    return pipeline(program, target, _order(request), bool(request.options.exact)), elements


def _order(request: Request) -> Order:
    return Order.BATCH_INVARIANT if request.options.batch_invariant else Order.FASTEST


@lru_cache(CACHED_CALLS)
def kernel_elsewhere(request: Request, target: str) -> Callable[[tuple[Any, ...]], Any]:
    """On a GPU or on Dask."""
    program, elements = program_for(request)
    threads, exact = request.options.threads, bool(request.options.exact)
    kernel = kernel_for(program, target, threads, _order(request), request.hints, exact=exact)

    def run(arrays: tuple[Any, ...]) -> Any:
        results = zip(as_tuple(kernel(*arrays)), elements)
        signed = tuple(with_sign(x, own) if own.is_unsigned else x for x, own in results)
        return signed if signed[1:] else signed[0]

    return run
