"""Replacing ops of a program while everything else keeps its name and spelling."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from splitred.float_mode import ieee_mode
from splitred.ir import (
    I1,
    Block,
    Builder,
    Constant,
    GenericOp,
    If,
    Names,
    Op,
    Opaque,
    Program,
    Value,
)
from splitred.ir.program import MODULE
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import captured, names_in, needed_for

Constants = Mapping[str, Constant]
# Appends ops to the builder and returns the op's new results, or None to keep the op.
Rewrite = Callable[[Builder, GenericOp, Constants], Sequence[Value] | None]


def captured_constants(block: Block) -> dict[int, Constants]:
    """For each GenericOp, by `id`, the constants that its body captures or its inits hold."""
    found: dict[int, Constants] = {}

    def visit(block: Block, visible: dict[str, Constant]) -> None:
        own = []
        for op in block.ops:
            if isinstance(op, Constant) and op.is_splat:
                visible[op.result.name] = op
                own.append(op.result.name)
            elif isinstance(op, GenericOp):
                used = (*captured(op.body), *op.inits)
                found[id(op)] = {n: visible[n] for n, _ in used if n in visible}
                is_fill = op.name == "linalg.fill" and not op.body.ops and op.results
                if is_fill and op.inputs[0].name in visible:
                    visible[op.result.name] = visible[op.inputs[0].name]
                    own.append(op.result.name)
            is_unknown = isinstance(op, Opaque) and op.name != MODULE  # it may reuse outer names
            for region in op.regions:
                visit(region, {} if is_unknown else visible)
        for name in own:
            visible.pop(name, None)

    visit(block, {})
    return found


@ieee_mode()
def rewrite_reductions(program: Program, rewrite: Rewrite) -> Program:
    """Offer each of `program.reductions` to `rewrite`, in text order."""
    names, constants = Names(names_in(program.top)), captured_constants(program.top)
    chosen = set(map(id, program.reductions))

    def replacement(op: Op) -> list[Op] | None:
        if id(op) not in chosen or not isinstance(op, GenericOp):
            return None
        b = Builder(names, op.place)
        if (results := rewrite(b, op, constants[id(op)])) is None:
            return None
        *ops, last = needed_for(b.ops, results)
        if last.results != tuple(results):  # one op defines `%r:2`, so one must replace it
            same = Block((), (), tuple(results))
            b.ops.append(If((b.constant(True, I1),), op.results, regions=(same, same)))
            *ops, last = needed_for(b.ops, op.results)
        return [*ops, replace(last, results=op.results)]

    return replace(program, top=replace_ops(program.top, replacement))
