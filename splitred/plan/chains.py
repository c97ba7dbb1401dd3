"""Splitting a chain of dependent reductions as one, so that it reads memory once.

A variance or a softmax sums terms that need a statistic of all the data. Here each block finds
its own statistic and sums against that, while it is in cache. The blocks are then corrected to
the global statistic by the rule of Welford or of the online softmax. On attention this is
Flash-Decoding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from splitred.affine import AffineMap, Dim, compress_unused_dims
from splitred.ir import Block, Builder, GenericOp, Op, Value
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.generic import PARALLEL
from splitred.ir.rewriting import rebuild
from splitred.ir.tracing import Traced, apply, traced, where
from splitred.plan.chain_matching import Chain, find_chain
from splitred.split.loop_split import Form, Layout, Results, filled, split_loop

BlockSize = Callable[[GenericOp], int | None]  # for the op that finds the statistic


def split_chains(block: Block, block_size: BlockSize) -> Block:
    """Only chains whose first op `block_size` gives a size for."""
    defined: dict[str, Op] = {}
    homes: dict[str, Builder] = {}
    local: dict[str, Operand] = {}  # each statistic, per block

    def visit(b: Builder, _: Op, op: Op) -> Results | None:
        defined.update(dict.fromkeys([result.name for result in op.results], op))
        homes.update(dict.fromkeys([result.name for result in op.results], b))
        chain = find_chain(b, op, defined) if isinstance(op, GenericOp) else None
        if chain is None or homes[name := chain.first.op.result.name] is not b:
            return None
        if (size := block_size(chain.first.op)) is None:
            return None
        if name not in local:
            local[name] = _split_in_place(b, chain, size)
        return _Blocks(b, chain, local[name], size).total()

    return rebuild(block, visit)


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
        self.b, self.link, self.size = b, chain.link, size
        self.sum, self.dim = chain.link.total, chain.link.total.dim
        self.is_variance = chain.link.kind == "arith.addf"
        # A masked block has weights of 1 of its own. Summing to at most 1, they cannot overflow.
        self.is_weighted = any(self.sum.varies(factor) for _, factor in self.link.factors)
        moved = [self.after_split(chain.loops[d]) for d in range(len(chain.loops))]
        moved.insert(chain.first.dim + 1, Dim(self.dim + 1))
        count = len(self.sum.op.extents) + 1
        self.statistic = Operand(statistic.value, statistic.map.substitute(moved, num_dims=count))

    def after_split(self, dim: int) -> Dim:
        return Dim(dim + (dim > self.dim))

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
            given = {self.sum.op.body.args[n]: value for n, value in zip(fixed, ins)}
            statistic, *sums = traced(inner, ins[len(fixed) :])
            centre = self.sum.compute(inner, self.link.centre, (), given)
            if self.is_variance:
                shift = self.centre(statistic) - centre
                return [(sums[0] + shift * (2.0 * sums[1] + shift * float(self.size))).value]
            result = sums[0] * apply("exp", statistic - centre)
            if self.is_weighted:
                result *= float(self.size)
            for name, factor in self.link.factors:
                if not self.sum.varies(factor):
                    result = result.op(name, self.sum.compute(inner, factor, (), given))
            return [result.value]

        inputs = [*(partial.inputs[n] for n in fixed), self.statistic]
        inputs += [Operand(value, output.map) for value in local]
        return partial.over_outputs(inputs, [output], body).emit(b, "corrected")

    def deviations(self, partial: Draft) -> Results:
        """Each block's squared deviations, and their plain sum: its mean's rounding error."""

        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
        ) -> list[Value]:
            squares, residue = traced(b, accs)
            gap = self.sum.compute(b, self.link.data, ins) - self.centre(Traced(b, ins[-1]))
            return [(squares + gap * gap).value, (residue + gap).value]

        (output,) = partial.outputs
        second = filled(self.b, self.b.sizes(output.value), self.sum.merging.neutral[0])
        outputs = output, Operand(second, output.map)
        inputs = (*partial.inputs, self.statistic)
        return replace(partial, inputs=inputs, outputs=outputs, body=body).emit(self.b, "per_block")

    def weighted_sum(self, partial: Draft) -> Results:
        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
        ) -> list[Value]:
            term = Traced(b, ins[-1])
            for name, factor in self.link.factors:
                if self.sum.varies(factor):
                    term = term.op(name, self.sum.compute(b, factor, ins))
            return [(Traced(b, accs[0]) + term).value]

        inputs = (*partial.inputs, self.weights(partial))
        return replace(partial, inputs=inputs, body=body).emit(self.b, "per_block")

    def weights(self, partial: Draft) -> Operand:
        """The exponentials, as an op of their own, which fusion keeps if each is used often."""
        dims = sorted(self.statistic.map.used_dims | {self.dim + 1}, key=lambda d: d != self.dim)
        needed = self.sum.sources(self.link.data)
        op = self.sum.op
        slots = [n for n, own in enumerate(zip(op.inputs, op.input_maps)) if own in needed]

        def body(b: Builder, ins: Sequence[Value], *_: object) -> list[Value]:
            given = {op.body.args[n]: value for n, value in zip(slots, ins)}
            data = self.sum.compute(b, self.link.data, (), given)
            weight = apply("exp", data - self.centre(Traced(b, ins[-1])))
            return [(weight * (1 / self.size) if self.is_weighted else weight).value]

        extents = [partial.extents[dim] for dim in dims]
        empty = self.b.empty(extents, self.link.data.type.element)
        output = Operand(empty, AffineMap.of(len(partial.extents), *map(Dim, dims)))
        values, maps = zip(*(partial.inputs[n] for n in slots), self.statistic, output)
        *inputs, own = map(Operand, values, compress_unused_dims(maps))
        used = sorted(dims)
        sizes = tuple(partial.extents[dim] for dim in used)
        draft = Draft(tuple(inputs), (own,), (PARALLEL,) * len(used), sizes, body)
        (weights,) = draft.permuted(list(map(used.index, dims))).emit(self.b, "weights")
        return Operand(weights, output.map)
