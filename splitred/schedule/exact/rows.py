"""A sum that is not rounded yet, for one chunk of a longer one."""

from __future__ import annotations

from splitred.bufferise.workers import by_workers
from splitred.ir import I1, I64, Builder, Value
from splitred.ir.traced_control import as_index, loop, when
from splitred.ir.tracing import Traced, where
from splitred.plan.policy import Policy
from splitred.schedule.exact.accumulator import Row
from splitred.schedule.exact.cascades import Cascade
from splitred.schedule.exact.certified import Estimator
from splitred.schedule.exact.runs import Runs, element, indices, point_of
from splitred.split.exact.meaning import limbs_of
from splitred.split.exact.sums import FloatSum


def in_rows(policy: Policy, b: Builder, total: FloatSum) -> Value:
    """A row of limbs for each element of the init, which is not added. It runs on one thread.

    Where a thorough estimate lost nothing, its few parts stand in for the terms.
    """
    estimator, cascade = Estimator.of(b, total, policy), Cascade.of(total, is_quick=False)
    total, limbs, states = estimator.total, limbs_of(total), estimator.states(cascade)
    runs = Runs.of(b, total)

    def fill(number: Traced, table: Value) -> None:
        point = point_of(number, total)
        row = Row(b, limbs, table, indices(b, total.init, point))
        parts, error, _ = cascade.estimate(tuple(element(b, x, point) for x in states))

        def add_parts() -> None:
            for part in parts:
                row.add_sum(part)
            row.count(where(parts[0] == 0, parts[0], 0))  # it is -0 only if every term is

        row.fill(lambda at: at.like(0, I64))
        when(error == 0, add_parts)
        when(error != 0, lambda: runs.add(row, point, 0, as_index(b, runs.count)))
        row.pass_carries()

    def work(_: Traced, table: Value) -> None:
        loop(0, as_index(b, total.outputs(b)), lambda number: fill(number, table))

    blank = b.empty([*b.sizes(total.init.value), limbs.length], I64)
    return by_workers(1, [blank], Traced(b, b.constant(True, I1)), work)[0]
