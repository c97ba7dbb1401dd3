"""Compiling and measuring the splits that the tuner tries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

from splitred.bufferise.instance import Instance, sizing_arguments
from splitred.bufferise.nest import Nest, NestOp
from splitred.bufferise.program import bufferised
from splitred.dispatch import compile
from splitred.errors import Unsupported
from splitred.ir import Array, GenericOp, Program, Shape, Type
from splitred.ir.traversal import walk
from splitred.ir.types import shapes_agree
from splitred.progress import progress
from splitred.reference.arguments import as_tuple
from splitred.runtime.cpu.cores import thread_count
from splitred.runtime.cpu.kernel import CpuKernel
from splitred.tuning.arguments import generated_arguments, given_arguments
from splitred.tuning.errors import errors_of, exact_kernel
from splitred.tuning.proposals import Proposal, proposals, tunable
from splitred.tuning.results import Candidate, Tuning
from splitred.tuning.timing import median_times
from splitred.verify.comparison import distance
from splitred.verify.facts import Facts
from splitred.verify.widening import widen_array


def measured(
    program: Program, inputs: Sequence[Any] | None, op: int | None, threads: int | None
) -> Tuning:
    thread_count(threads)  # a bad one is refused before any work
    ops, notes = tunable(program, op)
    facts = Facts(program)
    arguments = generated_arguments(facts) if inputs is None else given_arguments(program, inputs)
    types = program.function.arg_types
    if inputs is None and any(None in type_.shape for type_ in types):
        shapes = ", ".join(str(array.shape) for array in arguments)
        notes.append(f"the extents are dynamic; give inputs to tune for other shapes than {shapes}")

    tried = proposals(program, _with_extents(facts, ops, arguments))
    kernels, results = [], []
    for proposal in progress(tried, "compiling"):
        kernels.append(cast(CpuKernel, compile(proposal.program, threads=threads, plan=False)))
        results.append(as_tuple(kernels[-1](*arguments)))
    exact = None
    if ops and (kernel := exact_kernel(program, threads)):
        tried.append(Proposal(kernel.program, "exact", None))
        kernels.append(kernel)
        results.append(exact := as_tuple(kernel(*arguments)))
    errors: Sequence[float | None] = (
        errors_of(program, arguments, results, exact) if facts.float_types else [0.0] * len(tried)
    )
    times = median_times([partial(kernel, *arguments) for kernel in kernels])
    candidates = [
        Candidate(
            program=proposal.program,
            kernel=kernel,
            form=proposal.form,
            factor=proposal.factor,
            time=time,
            error=error,
            workspace=kernel.site(tuple(arguments)).bound.workspace_bytes,
            changes_bits=_differ(own, results[0], program.function.result_types),
        )
        for proposal, kernel, time, error, own in zip(tried, kernels, times, errors, results)
    ]
    return Tuning(tuple(candidates), tuple(notes))


def _with_extents(
    facts: Facts, ops: Sequence[GenericOp], arguments: Sequence[Array]
) -> list[tuple[GenericOp, Shape]]:
    """Dynamic extents become those of the op's largest run on these arguments, where known."""
    runs = list[Nest]()
    if any(None in op.extents for op in ops):
        with suppress(Unsupported):
            instance = Instance.of(arguments, sizing_arguments(facts.body))
            body = bufferised(Program.of(facts.body), instance).body
            runs = [op.nest for op in walk(body.ops) if isinstance(op, NestOp)]

    def extents(op: GenericOp) -> Shape:
        own = [
            x.footprint.extents
            for x in runs
            if x.place is op.place and shapes_agree(op.extents, x.footprint.extents)
        ]
        largest = max(own, key=math.prod, default=None)
        return op.extents if largest is None else largest

    return [(op, extents(op)) for op in ops]


def _differ(ours: Sequence[Array], theirs: Sequence[Array], types: Sequence[Type]) -> bool:
    """In any bit, except that all NaNs count alike."""
    return any(
        distance(widen_array(a, type_), widen_array(b, type_), signed_zeros=True).any()
        for a, b, type_ in zip(ours, theirs, types)
    )
