"""The programs of a reduction whose state passes from chunk to chunk.

Each chunk is summarised on its own, in parallel. A *link* then applies that summary to the state
before the chunk. Where a guard fails, the link runs the original op on the chunk instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from splitred.combiners.user import Combiner
from splitred.distributed.pieces import as_text
from splitred.distributed.worker import Run
from splitred.ir import Block, Builder, GenericOp, Names, Value
from splitred.ir.draft import Draft, Operand
from splitred.ir.traversal import captured, names_in, needed_for
from splitred.plan.cpu_policy import CpuPolicy
from splitred.plan.planner import Order
from splitred.plan.policy import leave_whole
from splitred.plan.splitting import Splitter
from splitred.split.analysis import analyse, without_traces
from splitred.split.states import Rules


class Piece(NamedTuple):
    """A program that takes only some of a chunk's arguments, so that it holds no others alive."""

    run: Run
    positions: tuple[int, ...]

    def taken(self, arguments: Sequence[Any]) -> list[Any]:
        return [arguments[n] for n in self.positions]


def summary_and_link(chunk: Block, combiner: Combiner | None) -> tuple[Piece, Piece]:
    """`chunk` ends in the op. The link takes the summary after the chunk's arguments."""
    b, splitter = Builder(Names(names_in(chunk))), Splitter(CpuPolicy(), combiner=combiner)
    b.ops += chunk.ops[:-1]
    without_traces(b, cast(GenericOp, chunk.ops[-1])).emit(b)
    op = cast(GenericOp, b.ops.pop())
    found, choose = splitter.choose(b, op, {}) or (
        analyse(op, {}, keeps_order=True, may_be_empty=False, combiner=combiner),
        leave_whole,
    )
    rules = Rules(Draft.of(b, op), found)
    summaries = rules.summaries(b, splitter.reducing(b, op, choose))
    given = [Operand(b.value("summary", value.type), indexing) for value, indexing in summaries]

    def piece(results: Sequence[Value], extra: Sequence[Operand] = ()) -> Piece:
        body = Block((), tuple(needed_for(b.ops, results)), tuple(results))
        positions = tuple(n for n, arg in enumerate(chunk.args) if arg in captured(body))
        args = *(chunk.args[n] for n in positions), *(value for value, _ in extra)
        return Piece(Run(as_text(replace(body, args=args)), Order.AS_WRITTEN), positions)

    return piece([value for value, _ in summaries]), piece(rules.concluded(b, given), given)
