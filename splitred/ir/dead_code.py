"""Dropping the ops, results and inputs that nothing needs."""

from __future__ import annotations

from dataclasses import replace

from splitred.affine import AffineMap, Dim, Expr
from splitred.ir import Block, For, GenericOp, If, Op, While
from splitred.ir.simplification import without_dead_ops
from splitred.ir.traversal import accumulators_read, captured, has_effect, uses


def drop_dead(block: Block) -> Block:
    """The results that remain keep their names, so copy the block before printing it."""
    live, kept = {value.name for value in block.yields}, list[Op]()
    for op in reversed(block.ops):
        if not any(result.name in live for result in op.results) and not has_effect(op):
            continue
        if isinstance(op, For | While | If):
            op = replace(op, regions=tuple(map(drop_dead, op.regions)))
        elif isinstance(op, GenericOp) and not has_effect(op):
            op = _narrowed(op, [n for n, result in enumerate(op.results) if result.name in live])
        live.update(value.name for value in uses(op))
        kept.append(op)
    return Block(block.args, tuple(reversed(kept)), block.yields)


def _narrowed(op: GenericOp, wanted: list[int]) -> GenericOp:
    if len(op.independent_dims) == len(op.extents):
        # Each element is written once, so a result whose init is read need not be computed.
        ends = enumerate(zip(op.body.yields, op.accumulators))
        yields = tuple(value if n in wanted else init for n, (value, init) in ends)
        if yields != op.body.yields:
            op = replace(op, regions=(replace(op.body, yields=yields),))
    closure = accumulators_read(op.body, op.accumulators)
    results = sorted(frozenset[int]().union(*(closure[n] for n in wanted)))
    body = without_dead_ops(Block((), op.body.ops, tuple(op.body.yields[n] for n in results)))
    read = set(captured(body))
    inputs = [n for n in range(op.num_inputs) if op.body.args[n] in read]
    outputs = [op.num_inputs + n for n in results]
    if len(inputs + outputs) == len(op.operands):
        return op

    def spanned(operands: list[int]) -> set[Expr]:
        axes = AffineMap.concat(*(op.indexing_maps[n] for n in operands)).results
        return {axis for axis in axes if isinstance(axis, Dim)}

    for n in range(op.num_inputs):  # an unread input may still be what gives a loop its extent
        if spanned([n]) - spanned(inputs + outputs):
            inputs = sorted([*inputs, n])
    operands = inputs + outputs
    if len(operands) == len(op.operands) or len(spanned(operands)) < len(op.extents):
        return op
    return replace(
        op,
        operands=tuple(op.operands[n] for n in operands),
        results=tuple(op.results[n] for n in results),
        indexing_maps=tuple(op.indexing_maps[n] for n in operands),
        num_inputs=len(inputs),
        regions=(replace(body, args=tuple(op.body.args[n] for n in operands)),),
    )
