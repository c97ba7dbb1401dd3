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
from splitred.plan.planner import Order, planned
from splitred.reference import flat_body
from splitred.runtime.kernel import Compiled, Kernel, Specialised
from splitred.targets import Target


@generating_code()
def pipeline(source: Program, target: Target[Any], order: Order = Order.FASTEST) -> Compiled:
    """Plan a program, and say how to generate its code. `target.runtime` makes a kernel of that.

    Under `compiling`, an op of ours that passes a limit is reported as `Unsupported`.
    """
    flat = Program.of(flat_body(source), source.function.symbol)

    # Once for a program. These steps fix the bits, and never see the machine.
    @cache
    @generating_code()
    @compiling()
    def program() -> Program:
        return legalised(planned(flat, target.policy, order))

    # Once for each class of shapes. These steps follow the machine, and change no bit.
    @generating_code()
    @compiling()
    def specialise(instance: Instance) -> Specialised:
        conditions = check_shapes(flat, instance)
        nests = bufferised(program(), instance.unified(conditions.equal), conditions)
        schedule = target.scheduler(nests, target.machine)
        loops = target.lowering(schedule, target.machine)
        return Specialised(schedule, loops, partial(target.emitter, loops, target.machine))

    return Compiled(flat, target.machine, program, specialise)


def kernel(
    source: Program, target: Target[Any], order: Order, again: Callable[[], object] | None = None
) -> Kernel:
    """`again` makes the same kernel, as a pickle does."""
    request = f"{target.machine.threads} {target.policy} {order} {source.function.symbol} {source}"
    return target.runtime(pipeline(source, target, order), again, request)
