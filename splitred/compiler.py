"""The pipeline: every step between a program and LLVM IR, for any target."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from splitred.bufferise.instance import Instance
from splitred.bufferise.program import bufferised, check_shapes
from splitred.errors import compiling
from splitred.float_mode import generating_code
from splitred.ir import Program
from splitred.legalise import legalised
from splitred.plan.exact_sums import Exactly
from splitred.plan.planner import Order, planned
from splitred.reference import flat_body
from splitred.runtime.kernel import Compiled, Kernel, Specialised
from splitred.split.exact.meaning import in_limbs
from splitred.targets import Target


@generating_code()
def pipeline(
    source: Program, target: Target[Any], order: Order = Order.FASTEST, exact: bool = False
) -> Compiled:
    """Plan a program, and say how to generate its code. `target.runtime` makes a kernel of that.

    Under `compiling`, an op of ours that passes a limit is reported as `Unsupported`.
    """
    flat = Program.of(flat_body(source), source.function.symbol)

    # Once for a program. These steps fix the bits, and never see the machine.
    @cache
    @generating_code()
    @compiling()
    def program(exactly: Exactly | None) -> Program:
        return legalised(planned(flat, target.policy, order, exactly))

    # An exact sum is defined in limbs. It has one right answer, so it may run another way.
    defined, run = (in_limbs, partial(target.exact_sums, target.policy)) if exact else (None, None)

    # Once for each class of shapes. These steps follow the machine, and change no bit.
    @generating_code()
    @compiling()
    def specialise(instance: Instance) -> Specialised:
        conditions = check_shapes(flat, instance)
        nests = bufferised(program(run), instance.unified(conditions.equal), conditions)
        schedule = target.scheduler(nests, target.machine)
        loops = target.lowering(schedule, target.machine)
        return Specialised(schedule, loops, partial(target.emitter, loops, target.machine))

    return Compiled(
        flat, target.machine, partial(program, defined), partial(program, run), specialise
    )


def kernel(
    source: Program,
    target: Target[Any],
    order: Order,
    exact: bool = False,
    again: Callable[[], object] | None = None,
) -> Kernel:
    """`again` makes the same kernel, as a pickle does."""
    options = f"{target.machine.threads} {target.policy} {order} {exact}"
    request = f"{options} {source.function.symbol} {source}"
    return target.runtime(pipeline(source, target, order, exact), again, request)
