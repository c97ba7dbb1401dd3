"""Contracting `accumulator + a * b` to `math.fma`.

Only sums into an accumulator are contracted. Elsewhere the rounded product may matter: in
`exp(a * b - max(a * b))` a fused product would miss its own maximum, by a lot if it is large.
"""

from __future__ import annotations

from dataclasses import replace

from splitred.ir import F32, F64, Block, GenericOp, Op, ScalarOp
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import depending_on


def contract_multiply_add(block: Block) -> Block:
    def rewrite(op: Op) -> list[Op] | None:
        if not isinstance(op, GenericOp) or not op.reduction_dims:
            return None
        return [replace(op, regions=(_contracted(op),))]

    return replace_ops(block, rewrite)


def _contracted(op: GenericOp) -> Block:
    waiting = depending_on(op.body.ops, op.accumulators)
    products = {
        inner.result.name: inner
        for inner in op.body.ops
        if isinstance(inner, ScalarOp) and inner.name == "arith.mulf"
        if inner.result.type in (F32, F64) and inner.result.name not in waiting
    }

    def fused(inner: Op) -> Op:
        if isinstance(inner, ScalarOp) and inner.name == "arith.addf":
            for total, term in (inner.operands, inner.operands[::-1]):
                if total.name in waiting and term.name in products:
                    return replace(
                        inner, name="math.fma", operands=(*products[term.name].operands, total)
                    )
        return inner

    return replace(op.body, ops=tuple(map(fused, op.body.ops)))
