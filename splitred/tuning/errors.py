"""How far the results of some splits are from the truth, beside those of exact sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from splitred.dispatch import kernel_of
from splitred.ir import Array, Program
from splitred.plan.exact_sums import has_float_sums, inexact
from splitred.reference import flat_body
from splitred.runtime.cpu.kernel import CpuKernel
from splitred.verify import errors_in_ulps


def exact_kernel(program: Program, threads: int | None = None) -> CpuKernel | None:
    """Each float sum is exact, and other reductions keep their order. None without a sum."""
    if not has_float_sums(flat_body(program)):
        return None
    return cast(CpuKernel, kernel_of(program, threads=threads, plan=False, exact=True))


def errors_of(
    program: Program,
    arguments: Sequence[Any],
    results: Sequence[Sequence[Array]],
    exact: Sequence[Array] | None,
) -> list[float | None]:
    """`exact` are the results of `exact_kernel`: the truth for f64, unless a reduction rounds."""
    truth = None if exact is None or inexact(flat_body(program)) else exact
    return errors_in_ulps(program, arguments, *results, truth_in_f64=truth)
