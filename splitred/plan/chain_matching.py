"""Finding a sum whose terms are centred on a statistic of the same data: its mean or maximum."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul

from splitred.affine import Const, Dim
from splitred.combiners.families.centred import SUM, as_kernel, can_recentre
from splitred.combiners.families.monoids import BY_OP
from splitred.combiners.rule import Literal
from splitred.combiners.update import Update
from splitred.forking import cached_property
from splitred.ir import (
    F32,
    F64,
    Block,
    Builder,
    CollapseShape,
    Constant,
    ExpandShape,
    GenericOp,
    Op,
    ScalarOp,
    Value,
)
from splitred.ir.draft import Draft
from splitred.ir.tracing import Traced, call, trace
from splitred.ir.traversal import captured, depending_on, needed_for
from splitred.plan.fusion import absorbed, emit_tidily, is_elementwise
from splitred.split.loop_split import Merging

_REACH = 4  # ops between one reduction and the next
_MAX_FACTORS = 8
_MAX_DATA_OPS = 16
_MAX_KERNEL_OPS = 32


@dataclass(frozen=True)
class PlainReduction:
    """An op that is `accumulator <combiner> term` along one loop."""

    op: GenericOp
    combiner: str
    term: Value

    @staticmethod
    def of(op: Op | None) -> PlainReduction | None:
        if not isinstance(op, GenericOp) or len(op.results) != 1 or len(op.reduction_dims) != 1:
            return None
        (total,), (result,) = op.accumulators, op.body.yields
        last = next(
            (x for x in op.body.ops if isinstance(x, ScalarOp) and x.result == result), None
        )
        is_plain = 0 not in op.extents and op.independent_dims == op.parallel_dims
        if (
            not is_plain
            or last is None
            or total not in last.operands
            or total.type not in (F32, F64)
        ):
            return None
        terms = [value for value in last.operands if value != total]
        is_pure = all(isinstance(inner, ScalarOp | Constant) for inner in op.body.ops)
        if not is_pure or len(terms) != 1 or terms[0].name in depending_on(op.body.ops, [total]):
            return None
        return PlainReduction(op, last.name, terms[0])

    @property
    def dim(self) -> int:
        return self.op.reduction_dims[0]

    @property
    def merging(self) -> Merging:
        monoid, type_ = BY_OP[self.combiner], self.term.type.element
        return Merging(
            (Literal.of(monoid.neutral(type_, frozenset()), type_),), monoid.merge(), False
        )

    def slots(self, *values: Value) -> list[int]:
        """The inputs that some values of the body are computed from."""
        read = set(captured(Block((), tuple(needed_for(self.op.body.ops, values)), values)))
        return [n for n, arg in enumerate(self.op.body.args[: self.op.num_inputs]) if arg in read]

    @cached_property
    def varying(self) -> set[str]:
        """The names of the values that change along the loop."""
        pairs = zip(self.op.body.args, self.op.input_maps)
        return depending_on(self.op.body.ops, [x for x, m in pairs if self.dim in m.used_dims])

    @cached_property
    def makers(self) -> dict[Value, Op]:
        return {op.result: op for op in self.op.body.ops}

    def compute(self, b: Builder, value: Value, known: Mapping[Value, Value]) -> Traced:
        """A value of the body, from stand-ins for the elements that it needs."""
        ops = needed_for([op for op in self.op.body.ops if op.result not in known], [value])
        return Traced(
            b, b.inline(Block(tuple(known), tuple(ops), (value,)), list(known.values()))[0]
        )


Factor = tuple[str, Value]  # `arith.mulf` or `arith.divf`, and its right operand


@dataclass(frozen=True)
class Chain:
    """A sum of terms `kernel(data, centre)`, each times some factors.

    The centre is fixed along the loop, and comes from a statistic of the same data.
    """

    total: PlainReduction
    first: PlainReduction  # the op that finds the statistic
    loops: Mapping[int, int]  # for each of its loops, the one in the total's op
    data: Value
    centre: Value
    kernel: Update  # as `combiners/families/centred.py` has it
    parameters: tuple[Value, ...]  # of the kernel
    factors: tuple[Factor, ...]


def find_chain(
    b: Builder, op: GenericOp, defined: Mapping[str, Op], is_wanted: Callable[[GenericOp], bool]
) -> Chain | None:
    """One that ends in `op`, and starts in a wanted op. `b` may be left with unused ops."""
    total = PlainReduction.of(op)
    if total is None or total.combiner != SUM:
        return None
    if (total := PlainReduction.of(_with_producers(b, op, defined))) is None:
        return None
    candidates = (
        chain
        for arg, tensor in zip(total.op.body.args, total.op.inputs)
        if arg.name not in total.varying
        for first in _statistics(tensor, defined)
        if is_wanted(first.op)
        for chain in _readings(total, first, arg)
    )
    return next((own for own in candidates if can_recentre(own.kernel, own.first.combiner)), None)


def _readings(total: PlainReduction, first: PlainReduction, statistic: Value) -> Iterator[Chain]:
    """The ways to see the term as a chain's. The centre is the statistic, or follows from it."""
    ops = total.op.body.ops
    informed = depending_on(ops, [statistic])
    centred = informed & total.varying
    if (factors := _factors(total, centred)) is None:
        return
    own = [value for name, value in factors if value.name in centred and name == "arith.mulf"]
    others = tuple(factor for factor in factors if factor[1].name not in centred)
    is_weighted = any(value.name in total.varying for _, value in others)
    if not own or len(own) + len(others) < len(factors) or (is_weighted and first.combiner == SUM):
        return
    inside = [op for op in needed_for(ops, own) if op.result.name in centred]
    read = captured(Block((), tuple(inside), ())) if len(inside) <= _MAX_KERNEL_OPS else ()
    centres = dict.fromkeys([*(value for value in read if value.name in informed), statistic])
    sources = (value for op in needed_for(ops, read) for value in op.operands)
    for data in dict.fromkeys(x for x in (*read, *sources) if x.name in total.varying):
        if (loops := _same_data(first, total, data)) is None:
            continue
        for centre in (centre for centre in centres if centre.type == data.type == own[0].type):
            kernel, parameters = _kernel(total, own, data, centre)
            if not any(x.name in informed or x.name in total.varying for x in parameters):
                yield Chain(total, first, loops, data, centre, kernel, parameters, others)


def _factors(total: PlainReduction, centred: set[str]) -> list[Factor] | None:
    """The term as a product, taken apart as far as its factors are `centred`."""
    found, pending = list[Factor](), [("arith.mulf", total.term)]
    while pending and len(found) + len(pending) <= _MAX_FACTORS:
        how, value = pending.pop()
        op = total.makers.get(value) if value.name in centred and how == "arith.mulf" else None
        if isinstance(op, ScalarOp) and op.name in ("arith.mulf", "arith.divf"):
            pending += [(op.name, op.operands[1]), (how, op.operands[0])]
        else:
            found.append((how, value))
    return None if pending else found


def _kernel(
    total: PlainReduction, factors: Sequence[Value], data: Value, centre: Value
) -> tuple[Update, tuple[Value, ...]]:
    """Their product, and the other values that it is computed from."""
    ops = needed_for([op for op in total.op.body.ops if op.result not in (data, centre)], factors)
    parameters = captured(Block((data, centre), tuple(ops), tuple(factors)))
    block = Block((*parameters, data, centre), tuple(ops), tuple(factors))
    types = [value.type.element for value in block.args]
    return as_kernel(trace(lambda args: [reduce(mul, call(block, args))], types)), parameters


def _same_data(first: PlainReduction, total: PlainReduction, data: Value) -> dict[int, int] | None:
    """If `data` is computed as the first op's term is: for each of its loops, that of the total."""
    if len(first.op.body.ops) > _MAX_DATA_OPS:
        return None
    matched, ops, pairs = {first.dim: total.dim}, (first.op, total.op), [(first.term, data)]
    for values in pairs:
        ours, theirs = (own.makers.get(x) for own, x in zip((first, total), values))
        if ours and theirs:
            is_alike = _same_types(ours, theirs) and (
                replace(ours, operands=theirs.operands, results=theirs.results) == theirs
            )
            pairs += [pair for pair in zip(ours.operands, theirs.operands) if pair not in pairs]
        elif all(value in op.body.args for op, value in zip(ops, values)):
            slots = [(op, op.body.args.index(value)) for op, value in zip(ops, values)]
            (a, a_map), (b, b_map) = ((op.operands[n], op.indexing_maps[n]) for op, n in slots)
            is_alike = a == b and all(
                matched.setdefault(x.position, y.position) == y.position
                if isinstance(x, Dim) and isinstance(y, Dim)
                else isinstance(x, Const) and x == y
                for x, y in zip(a_map.results, b_map.results)
            )
        else:
            is_alike = values[0] == values[1]
        if not is_alike:
            return None
    return matched if len(set(matched.values())) == len(first.op.extents) else None


def _same_types(a: Op, b: Op) -> bool:
    return [v.type for v in a.operands + a.results] == [v.type for v in b.operands + b.results]


def _with_producers(b: Builder, op: GenericOp, defined: Mapping[str, Op]) -> GenericOp:
    """The op with its stored elementwise inputs computed in place, to see its whole term."""
    for _ in range(_REACH):
        producers = [
            p if isinstance(p := defined.get(value.name), GenericOp) and is_elementwise(p) else None
            for value in op.inputs
        ]
        chosen = [
            p if op.reduction_dims[0] in m.used_dims else None
            for p, m in zip(producers, op.input_maps)
        ]
        if any(chosen):
            op = emit_tidily(b, absorbed(Draft.of(b, op), chosen), "whole")
    return op


def _statistics(tensor: Value, defined: Mapping[str, Op]) -> list[PlainReduction]:
    """The reductions that a tensor comes from."""
    found, level = list[PlainReduction](), [tensor]
    for _ in range(_REACH + 1):
        ops = [op for value in dict.fromkeys(level) if (op := defined.get(value.name))]
        found += filter(None, map(PlainReduction.of, ops))
        passing = (
            op for op in ops if is_elementwise(op) or isinstance(op, ExpandShape | CollapseShape)
        )
        level = [value for op in passing for value in op.operands]
    return found
