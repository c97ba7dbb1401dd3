"""Splitting a chain of dependent reductions as one, so that it reads memory once.

A variance or a softmax sums terms that need a statistic of all the data. Here each block finds
its own statistic and sums against that, while it is in cache. The blocks are then corrected to
the global statistic by the rule of Welford or of the online softmax. On attention this is
Flash-Decoding. A total that is not finite may be the rewrite's fault, so it is computed again as
it was written.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from splitred.affine import AffineMap, Dim, compress_unused_dims
from splitred.combiners.families.centred import MASKED, SUM, corrected_squares
from splitred.ir import Block, Builder, GenericOp, Op, Value
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.generic import PARALLEL
from splitred.ir.rewriting import rebuild
from splitred.ir.tracing import Traced, apply, traced, where
from splitred.ir.traversal import depending_on, uses, walk
from splitred.plan.chain_matching import Chain, PlainReduction, find_chain
from splitred.split.guards import all_true, or_else
from splitred.split.loop_split import Form, Layout, Results, filled, split_loop

BlockSize = Callable[[GenericOp], int | None]  # for the op that finds the statistic


def split_chains(block: Block, block_size: BlockSize) -> Block:
    """Only chains whose first op `block_size` gives a size for. With none, `block` itself."""
    reductions = (PlainReduction.of(op) for op in walk(block.ops) if isinstance(op, GenericOp))
    if not any(own and block_size(own.op) for own in reductions):
        return block
    defined: dict[str, Op] = {}
    homes: dict[str, Builder] = {}
    local: dict[str, Operand] = {}  # each statistic, per block

    guarded: dict[str, Results] = {}  # the first total that each statistic led to

    def visit(b: Builder, _: Op, op: Op) -> Results | None:
        defined.update(dict.fromkeys([result.name for result in op.results], op))
        homes.update(dict.fromkeys([result.name for result in op.results], b))

        def is_wanted(first: GenericOp) -> bool:
            return homes[first.result.name] is b and block_size(first) is not None

        chain = find_chain(b, op, defined, is_wanted) if isinstance(op, GenericOp) else None
        if chain is None or (size := block_size(chain.first.op)) is None:
            return None
        if (name := chain.first.op.result.name) not in local:
            local[name] = _split_in_place(b, chain, size)
        fast = _Blocks(b, chain, local[name], size).total()
        # A guard ends a stage, so what need not wait for one goes ahead and shares its reads.
        totals = guarded.setdefault(name, fast)
        waiting = depending_on(b.ops, totals) - {value.name for value in totals}
        b.ops.sort(
            key=lambda own: any(value.name in waiting for value in (*own.results, *uses(own)))
        )
        return _if_finite(b, fast, Draft.of(b, chain.total.op))

    rewritten = rebuild(block, visit)
    return rewritten if local else block


def _if_finite(b: Builder, fast: Results, original: Draft) -> Results:
    def body(inner: Builder, ins: Sequence[Value], *_: object) -> list[Value]:
        return [apply("isfinite", Traced(inner, ins[0])).value]

    flags = all_true(b, original.outputs[0])
    (holds,) = original.over_outputs([Operand(fast[0], flags.map)], [flags], body).emit(b, "holds")
    return or_else(b, fast, Operand(holds, flags.map), original)


def _split_in_place(b: Builder, chain: Chain, size: int) -> Operand:
    """Replace the statistic's op, which `b` holds already, by its split. Returns the partials."""
    first, inner, partials = chain.first, Builder(b.names, chain.first.op.place), list[Operand]()

    def emit_partial(partial: Draft) -> Results:
        results = partial.emit(inner, "per_block")
        partials.append(Operand(results[0], partial.outputs[0].map))
        return results

    layout = Layout(Form.SCALING, size, first.dim, 0)
    split_loop(inner, Draft.of(inner, first.op), first.merging, layout, emit_partial)
    at = next(n for n in reversed(range(len(b.ops))) if b.ops[n] is first.op)
    b.ops[at : at + 1] = [*inner.ops[:-1], replace(inner.ops[-1], results=first.op.results)]
    return partials[0]


class _Blocks:
    """The second reduction of a chain, in the loops of its partial op."""

    def __init__(self, b: Builder, chain: Chain, statistic: Operand, size: int) -> None:
        self.b, self.chain, self.size = b, chain, size
        self.sum, self.dim = chain.total, chain.total.dim
        self.is_variance = chain.first.combiner == SUM
        moved = [self.after_split(chain.loops[d]) for d in range(len(chain.loops))]
        moved.insert(chain.first.dim + 1, Dim(self.dim + 1))
        count = len(self.sum.op.extents) + 1
        self.statistic = Operand(statistic.value, statistic.map.substitute(moved, num_dims=count))

    def after_split(self, dim: int) -> Dim:
        return Dim(dim + (dim > self.dim))

    def given(self, slots: Sequence[int], elements: Sequence[Value]) -> dict[Value, Value]:
        return {self.sum.op.body.args[n]: value for n, value in zip(slots, elements)}

    def total(self) -> Results:
        """The remainder past the last block is summed as it was, against the global statistic."""
        layout, draft = Layout(Form.SCALING, self.size, self.dim, 0), Draft.of(self.b, self.sum.op)
        return split_loop(self.b, draft, self.sum.merging, layout, self.corrected_partials)

    def centre(self, statistic: Traced) -> Traced:
        if self.is_variance:
            return statistic / float(self.size)
        return where(abs(statistic) < math.inf, statistic, 0.0)  # -inf minus itself is NaN

    def corrected_partials(self, partial: Draft) -> Results:
        b, (output,), count = self.b, partial.outputs, self.sum.op.num_inputs
        local = self.deviations(partial) if self.is_variance else self.weighted_sum(partial)
        fixed = [n for n in range(count) if self.dim + 1 not in partial.inputs[n].map.used_dims]

        def body(inner: Builder, ins: Sequence[Value], *_: object) -> list[Value]:
            given = self.given(fixed, ins)
            statistic, *sums = traced(inner, ins[len(fixed) :])
            centre = self.sum.compute(inner, self.chain.centre, given)
            if self.is_variance:
                squares = corrected_squares(
                    sums[0], sums[1], self.centre(statistic) - centre, self.size
                )
                result = apply("maximum", squares, 0.0)  # rounding may take it below
            else:
                result = self.rescaled(sums[0], statistic, centre, given)
            for name, factor in self.chain.factors:
                if factor.name not in self.sum.varying:
                    result = result.op(name, self.sum.compute(inner, factor, given))
            return [result.value]

        inputs = [*(partial.inputs[n] for n in fixed), self.statistic]
        inputs += [Operand(value, output.map) for value in local]
        return partial.over_outputs(inputs, [output], body).emit(b, "corrected")

    def kernel(self, x: Traced, centre: Traced, given: Mapping[Value, Value]) -> Traced:
        parameters = [self.sum.compute(x.builder, own, given) for own in self.chain.parameters]
        return self.chain.kernel(parameters, (x, centre))[0]

    def rescaled(
        self, total: Traced, peak: Traced, centre: Traced, given: Mapping[Value, Value]
    ) -> Traced:
        """NaN, for the guard to see, unless terms shrink away from the block's peak."""
        masked = peak.like(MASKED[self.chain.first.combiner])
        is_fit = (self.kernel(masked, centre, given) == 0) & (
            apply("isfinite", peak) | (peak == masked)
        )
        return where(is_fit, total * self.kernel(peak, centre, given), math.nan)

    def deviations(self, partial: Draft) -> Results:
        """Each block's squared deviations, and their plain sum: its mean's rounding error."""
        slots = self.sum.slots(self.chain.data)

        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
        ) -> list[Value]:
            squares, residue = traced(b, accs)
            data = self.sum.compute(b, self.chain.data, self.given(slots, ins))
            gap = data - self.centre(Traced(b, ins[-1]))
            return [(squares + gap * gap).value, (residue + gap).value]

        (output,) = partial.outputs
        second = filled(self.b, self.b.sizes(output.value), self.sum.merging.neutral[0])
        outputs = output, Operand(second, output.map)
        inputs = (*(partial.inputs[n] for n in slots), self.statistic)
        return replace(partial, inputs=inputs, outputs=outputs, body=body).emit(self.b, "per_block")

    def weighted_sum(self, partial: Draft) -> Results:
        factors = [own for own in self.chain.factors if own[1].name in self.sum.varying]
        slots = self.sum.slots(*(value for _, value in factors))

        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
        ) -> list[Value]:
            term, given = Traced(b, ins[-1]), self.given(slots, ins)
            for name, factor in factors:
                term = term.op(name, self.sum.compute(b, factor, given))
            return [(Traced(b, accs[0]) + term).value]

        inputs = (*(partial.inputs[n] for n in slots), self.weights(partial))
        return replace(partial, inputs=inputs, body=body).emit(self.b, "per_block")

    def weights(self, partial: Draft) -> Operand:
        """The exponentials, as an op of their own, which fusion keeps if each is used often."""
        slots = self.sum.slots(self.chain.data, *self.chain.parameters)
        used = self.statistic.map.used_dims.union(*(partial.inputs[n].map.used_dims for n in slots))
        dims = sorted(sorted(used | {self.dim + 1}), key=lambda d: d != self.dim)

        def body(b: Builder, ins: Sequence[Value], *_: object) -> list[Value]:
            given = self.given(slots, ins)
            data = self.sum.compute(b, self.chain.data, given)
            return [self.kernel(data, self.centre(Traced(b, ins[-1])), given).value]

        extents = [partial.extents[dim] for dim in dims]
        empty = self.b.empty(extents, self.chain.data.type.element)
        output = Operand(empty, AffineMap.of(len(partial.extents), *map(Dim, dims)))
        values, maps = zip(*(partial.inputs[n] for n in slots), self.statistic, output)
        *inputs, own = map(Operand, values, compress_unused_dims(maps))
        loops = sorted(dims)
        sizes = tuple(partial.extents[dim] for dim in loops)
        draft = Draft(tuple(inputs), (own,), (PARALLEL,) * len(loops), sizes, body)
        (weights,) = draft.permuted(list(map(loops.index, dims))).emit(self.b, "weights")
        return Operand(weights, output.map)
