"""Contracting `accumulator + a * b` to `math.fma`.

Only sums into an accumulator are contracted. Elsewhere the rounded product may matter: in
`exp(a * b - max(a * b))` a fused product would miss its own maximum, by a lot if it is large.
"""

from __future__ import annotations

from dataclasses import replace

from splitred.ir import F32, F64, Block, Builder, GenericOp, Names, Op, ScalarOp
from splitred.ir.rewriting import replace_ops
from splitred.ir.tracing import Traced, traced
from splitred.ir.traversal import depending_on, names_in


def contract_multiply_add(block: Block, *, of_complex: bool = True) -> Block:
    """A complex sum is no longer known as a sum afterwards, so it can no longer be split."""
    names = Names(names_in(block))

    def rewrite(op: Op) -> list[Op] | None:
        if not isinstance(op, GenericOp) or not op.reduction_dims:
            return None
        return [replace(op, regions=(_contracted(op, names, of_complex),))]

    return replace_ops(block, rewrite)


def _contracted(op: GenericOp, names: Names, of_complex: bool) -> Block:
    waiting = depending_on(op.body.ops, op.accumulators)
    multiplications = ("arith.mulf", "complex.mul") if of_complex else ("arith.mulf",)
    products = {
        inner.result.name: inner
        for inner in op.body.ops
        if isinstance(inner, ScalarOp) and inner.name in multiplications
        if inner.result.type.element.part in (F32, F64) and inner.result.name not in waiting
    }

    def fused(inner: Op) -> list[Op]:
        if isinstance(inner, ScalarOp) and inner.name in ("arith.addf", "complex.add"):
            for total, term in (inner.operands, inner.operands[::-1]):
                if total.name in waiting and term.name in products:
                    operands = *products[term.name].operands, total
                    if inner.name == "arith.addf":
                        return [replace(inner, name="math.fma", operands=operands)]
                    _complex_multiply_add(*traced(b := Builder(names, inner.place), operands))
                    return [*b.ops[:-1], replace(b.ops[-1], results=inner.results)]
        return [inner]

    return replace(op.body, ops=tuple(new for old in op.body.ops for new in fused(old)))


def _complex_multiply_add(z: Traced, w: Traced, total: Traced) -> Traced:
    """In four instructions, since a fused multiply-add can negate an operand for free."""
    real = z.real.op("math.fma", w.real, (-z.imag).op("math.fma", w.imag, total.real))
    imaginary = z.real.op("math.fma", w.imag, z.imag.op("math.fma", w.real, total.imag))
    return real.op("complex.create", imaginary)
