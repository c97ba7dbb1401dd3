"""Compiling and measuring the splits that the tuner tries."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from splitred.backends.targets import Target
from splitred.errors import BadArgument
from splitred.ir import Array, Program
from splitred.jit.kernel import Kernel, host_target
from splitred.jit.timing import median_times, progress
from splitred.jit.tuning import Candidate, Tuning
from splitred.loops.lowering import lower_to_loops
from splitred.loops.memory import plan_memory
from splitred.loops.sizing import sizing_arguments
from splitred.plan.proposals import proposals, tunable
from splitred.reference.arguments import checked_arguments
from splitred.verify import errors_in_ulps
from splitred.verify.comparison import distance
from splitred.verify.domain import Domain, generator
from splitred.verify.survey import Survey

_DYNAMIC_LENGTH = 1 << 17  # a dynamic reduction is made twice as long, if memory allows


def measured(
    program: Program, inputs: Sequence[Any] | None, op: int | None, threads: int | None
) -> Tuning:
    target = host_target("cpu", threads)
    ops, notes = tunable(program, op)
    survey = Survey(program)
    arguments = _generated(survey) if inputs is None else _given(program, inputs)
    dynamic = [
        size
        for array, type_ in zip(arguments, program.function.arg_types)
        for size, declared in zip(array.shape, type_.shape)
        if declared is None
    ]
    if dynamic and inputs is None:
        shapes = ", ".join(str(array.shape) for array in arguments)
        notes.append(f"the extents are dynamic; give inputs to tune for other shapes than {shapes}")

    tried = proposals(program, ops, max(dynamic, default=None))
    kernels, results = [], []
    for proposal in progress(tried, "compiling"):
        kernels.append(Kernel(proposal.program, target, plan=False))
        returned = kernels[-1](*arguments)
        results.append(returned if isinstance(returned, tuple) else (returned,))
    errors: Sequence[float | None] = (
        errors_in_ulps(program, arguments, *results) if survey.float_types else [0.0] * len(tried)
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
            workspace=_workspace(kernel.program, arguments, target),
            changes_bits=any(
                distance(a, b, signed_zeros=True).any() for a, b in zip(own, results[0])
            ),
        )
        for proposal, kernel, time, error, own in zip(tried, kernels, times, errors, results)
    ]
    return Tuning(tuple(candidates), tuple(notes))


def _generated(survey: Survey) -> list[Array]:
    domain = Domain(survey, generator(0), [_DYNAMIC_LENGTH])
    if domain.failure:
        raise BadArgument(
            f"found no arguments that the program accepts, so give inputs: {domain.failure}"
        )
    return _given(survey.program, domain.example)


def _given(program: Program, inputs: Sequence[Any]) -> list[Array]:
    """Contiguous, so that no copy is timed."""
    if not isinstance(inputs, list | tuple):
        raise BadArgument("inputs should be a list with an array for each argument")
    return [np.asarray(array, order="C") for array in checked_arguments(program.function, inputs)]


def _workspace(plan: Program, arguments: Sequence[Array], target: Target) -> int:
    fixed = {n: arguments[n] for n in sizing_arguments(plan.function.body)}
    loops = lower_to_loops(plan, [array.shape for array in arguments], target.machine, fixed)
    return plan_memory(loops).workspace_bytes(target.machine.threads)
