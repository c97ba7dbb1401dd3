"""Replacing ops of a program while everything else keeps its name and spelling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from splitred.float_mode import ieee_mode
from splitred.ir import I1, Block, Builder, GenericOp, If, Names, Op, Program, Value
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import names_in, needed_for
from splitred.split.memrefs.lowering import on_memrefs
from splitred.split.surroundings import Surroundings, surroundings

# Appends ops on tensors to the builder and returns the op's new results, or None to keep the op.
Rewrite = Callable[[Builder, GenericOp, Surroundings], Sequence[Value] | None]


@ieee_mode()
def rewrite_reductions(program: Program, rewrite: Rewrite) -> Program:
    """Offer each of `program.reductions` to `rewrite`, in text order."""
    names, around = Names(names_in(program.top)), surroundings(program)

    def replacement(op: Op) -> list[Op] | None:
        if id(op) not in around or not isinstance(op, GenericOp):
            return None
        b = Builder(names, op.place)
        if (results := rewrite(b, op, around[id(op)])) is None:
            return None
        if layouts := around[id(op)].layouts:
            split = Block(op.operands, tuple(needed_for(b.ops, results)), tuple(results))
            return on_memrefs(b, split, op.inits, layouts)
        *ops, last = needed_for(b.ops, results)
        if last.results != tuple(results):  # one op defines `%r:2`, so one must replace it
            same = Block((), (), tuple(results))
            b.ops.append(If((b.constant(True, I1),), op.results, regions=(same, same)))
            *ops, last = needed_for(b.ops, op.results)
        return [*ops, replace(last, results=op.results)]

    return replace(program, top=replace_ops(program.top, replacement))
