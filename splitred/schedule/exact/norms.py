"""The error of a matrix product in f64, from the norms of its rows and columns.

By Cauchy and Schwarz they bound the sum of the terms' magnitudes. They cost next to nothing,
whereas that sum would be a second matrix product.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from splitred.affine import AffineMap, Dim
from splitred.combiners.families.monoids import BY_OP
from splitred.combiners.rule import Literal
from splitred.ir import F64, Block, Builder, Size, Value
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.float_code import fma
from splitred.ir.footprint import Footprint
from splitred.ir.generic import indexed_loops
from splitred.ir.simplification import is_total
from splitred.ir.traced_control import State, as_index
from splitred.ir.tracing import Traced, apply
from splitred.ir.traversal import captured, needed_for
from splitred.plan.cpu_policy import CpuPolicy, products_in_chains
from splitred.plan.policy import Step
from splitred.schedule.exact.cascades import UNIT, Estimate
from splitred.split.exact.sums import FloatSum, Term, product_of
from splitred.split.loop_split import Merging, Results, filled
from splitred.split.tree import Tree

_CHAIN = 256
Reduce = Callable[[Draft, Merging], Results]
SUMMING = Merging((Literal.of(-0.0, F64),), BY_OP["arith.addf"].merge(), False)


def is_matrix_product(total: FloatSum) -> bool:
    shape = Footprint.of(total.loops)
    are_products = all(len(types) == 2 for types in total.term_types)
    is_plain = are_products and total.is_narrow and all(map(is_total, shape.body.ops))
    return is_plain and bool(shape.contractions)


def multiply_add(state: State, term: Term) -> State:
    return (fma(term[0].astype(F64), term[1].astype(F64), state[0]),)


def in_chains(op: Draft, split: Step | None) -> Tree:
    """Short chains tighten the bound. The blocks are about as long as `split` would make them."""
    chains = max(1, split.layout.factor // _CHAIN) if split else CpuPolicy.product_chains
    return products_in_chains(op, _CHAIN, chains)


def height(b: Builder, total: FloatSum, tree: Tree) -> Size:
    """At least as many roundings as any term goes through, with the one that adds the init."""
    steps, *upper = (product_of(b, *own) for own in tree.counts(b, total.loops.extents))
    return b.affine(lambda n, *more: sum(more, n * len(total.term_types) + 1), steps, *upper)


def squared_norms(b: Builder, total: FloatSum, reduce: Reduce) -> list[Operand]:
    """Of each factor of each term. The maps are in the sum's loops."""
    op, scratch = total.loops, Builder(b.names)
    args = tuple(scratch.value("in", x.value.type.element) for x in op.inputs)
    factors = op.body(scratch, args, (), scratch.loop_index)

    def squared_norm(factor: Value) -> Operand:
        code = Block((), tuple(needed_for(scratch.ops, [factor])), (factor,))
        read = {arg: x for arg, x in zip(args, op.inputs) if arg in captured(code)}
        used = set(indexed_loops(code)).union(*(x.map.used_dims for x in read.values()))
        kept = [dim for dim in op.dims("parallel") if dim in used]
        dims = sorted([*kept, *op.dims("reduction")])
        start = filled(b, [op.extents[dim] for dim in kept], SUMMING.neutral[0])
        indexing = AffineMap.of(len(op.extents), *map(Dim, kept))

        def body(
            inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
        ) -> list[Value]:
            block = replace(code, args=tuple(read))
            (x,) = inner.inline(block, ins, lambda dim: at(dims.index(dim)))
            return [multiply_add((Traced(inner, accs[0]),), (Traced(inner, x),) * 2)[0].value]

        dropped = set(op.dims("parallel")).difference(kept)
        draft = op.without(dropped, list(read.values()), [Operand(start, indexing)], body)
        draft = replace(draft, iterators=tuple(op.iterators[dim] for dim in dims))
        return Operand(reduce(draft, SUMMING)[0], indexing)

    return list(map(cache(squared_norm), factors))


def by_norms(init: Traced, values: State, roundings: Size) -> Estimate:
    """`values` are the f64 sum, and then the squared norms."""
    total, *norms = (values[0] + init.astype(F64), *(apply("sqrt", x) for x in values[1:]))
    magnitude = abs(init.astype(F64))
    for left, right in zip(norms[::2], norms[1::2]):
        magnitude += left * right
    return Estimate(
        [total], magnitude * (as_index(init.builder, roundings).astype(F64) * UNIT), total
    )
