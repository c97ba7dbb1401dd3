"""Finding a sum whose terms are centred on a statistic of the same data: its mean or maximum."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from splitred.affine import Const, Dim
from splitred.combiners.families.monoids import BY_OP
from splitred.combiners.rule import Literal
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
from splitred.ir.draft import Draft, Operand
from splitred.ir.tracing import Traced
from splitred.ir.traversal import captured, depending_on, needed_for, walk
from splitred.plan.fusion import absorbed, emit_tidily, is_elementwise
from splitred.plan.reindexing import is_filled
from splitred.split.loop_split import Merging

_REACH = 4  # ops between one reduction and the next
_SCALINGS = {"arith.mulf", "arith.divf", "arith.extf", "arith.truncf"}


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
        last, (total,) = _definitions(op).get(op.body.yields[0].name), op.accumulators
        is_plain = is_filled(op.extents) and op.independent_dims == op.parallel_dims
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

    def sources(self, value: Value) -> list[Operand]:
        """The inputs that a value of the body is computed from."""
        read = captured(Block((), tuple(needed_for(self.op.body.ops, [value])), (value,)))
        pairs = zip(self.op.body.args, self.op.inputs, self.op.input_maps)
        return [Operand(tensor, indexing) for arg, tensor, indexing in pairs if arg in read]

    def varies(self, value: Value) -> bool:
        return any(self.dim in indexing.used_dims for _, indexing in self.sources(value))

    def compute(
        self,
        b: Builder,
        value: Value,
        ins: Sequence[Value],
        given: Mapping[Value, Value] | None = None,
    ) -> Traced:
        """A value of the body, from the inputs' elements and from stand-ins for some values."""
        known = dict(zip(self.op.body.args[: self.op.num_inputs], ins)) | dict(given or {})
        ops = needed_for([op for op in self.op.body.ops if op.result not in known], [value])
        return Traced(
            b, b.inline(Block(tuple(known), tuple(ops), (value,)), list(known.values()))[0]
        )


def _definitions(op: GenericOp) -> dict[str, ScalarOp]:
    return {inner.result.name: inner for inner in op.body.ops if isinstance(inner, ScalarOp)}


@dataclass(frozen=True)
class Link:
    """A sum of a function of `data - centre`, where the centre is fixed along the loop."""

    total: PlainReduction
    kind: str  # the combiner that gives a block a centre of its own
    data: Value
    centre: Value
    kernel: Value  # the square or the exponential
    factors: tuple[tuple[str, Value], ...]  # what multiplies or divides it, innermost first


def _link(total: PlainReduction, value: Value) -> Link | None:
    defined = _definitions(total.op)
    if (op := defined.get(value.name)) is None:
        return None
    is_square = op.name == "arith.mulf" and op.operands[0] == op.operands[1] and value == total.term
    if is_square or op.name == "math.exp":
        gap = defined.get(op.operands[0].name)
        if gap is None or gap.name != "arith.subf" or total.varies(gap.operands[1]):
            return None
        kind = "arith.addf" if is_square else "arith.maximumf"
        return Link(total, kind, gap.operands[0], gap.operands[1], value, ())
    pairs = {"arith.mulf": [op.operands, op.operands[::-1]], "arith.divf": [op.operands]}
    for inner, factor in pairs.get(op.name, []):
        if link := _link(total, inner):
            return replace(link, factors=(*link.factors, (op.name, factor)))
    return None


def _same_data(first: PlainReduction, link: Link) -> dict[int, int] | None:
    """If both ops compute the data alike: for each loop of the first, the loop of the second."""
    matched = {first.dim: link.total.dim}
    sides = [(op, {o.result.name: o for o in op.body.ops}) for op in (first.op, link.total.op)]

    def same(*values: Value) -> bool:
        ours, theirs = (defined.get(value.name) for (_, defined), value in zip(sides, values))
        if ours and theirs:
            alike = (
                replace(ours, operands=theirs.operands, results=theirs.results)
                if _same_types(ours, theirs)
                else None
            )
            return alike == theirs and all(map(same, ours.operands, theirs.operands))
        if not all(value in op.body.args for (op, _), value in zip(sides, values)):
            return values[0] == values[1]
        slots = [(op, op.body.args.index(value)) for (op, _), value in zip(sides, values)]
        (a, a_map), (b, b_map) = ((op.operands[n], op.indexing_maps[n]) for op, n in slots)
        return a == b and all(
            matched.setdefault(x.position, y.position) == y.position
            if isinstance(x, Dim) and isinstance(y, Dim)
            else isinstance(x, Const) and x == y
            for x, y in zip(a_map.results, b_map.results)
        )

    is_same = len(first.op.body.ops) < 16 and same(first.term, link.data)
    return matched if is_same and len(set(matched.values())) == len(first.op.extents) else None


def _same_types(a: Op, b: Op) -> bool:
    return [v.type for v in a.operands + a.results] == [v.type for v in b.operands + b.results]


@dataclass(frozen=True)
class Chain:
    link: Link
    first: PlainReduction  # the op that finds the statistic
    loops: Mapping[int, int]  # for each of its loops, the one in the link's op


def find_chain(b: Builder, op: GenericOp, defined: Mapping[str, Op]) -> Chain | None:
    """The chain that ends in `op`. `b` may be left with ops that nothing uses."""
    total = PlainReduction.of(op)
    if total is None or total.combiner != "arith.addf":
        return None
    total = PlainReduction.of(_with_producers(b, op, defined))
    if total is None or (link := _link(total, total.term)) is None:
        return None
    is_mean = link.kind == "arith.addf"
    if is_mean and not _only_scales(needed_for(total.op.body.ops, [link.centre])):
        return None
    for tensor, _ in total.sources(link.centre):
        for first in _statistics(tensor, defined, only_scaled=is_mean):
            if first.combiner == link.kind and (loops := _same_data(first, link)):
                return Chain(link, first, loops)
    return None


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


def _statistics(
    tensor: Value, defined: Mapping[str, Op], *, only_scaled: bool, reach: int = _REACH
) -> Iterator[PlainReduction]:
    """The reductions that a tensor comes from."""
    op = defined.get(tensor.name)
    is_on_the_way = is_elementwise(op) or isinstance(op, ExpandShape | CollapseShape)
    if found := PlainReduction.of(op):
        yield found
    elif op and reach and is_on_the_way and (not only_scaled or _only_scales(walk([op]))):
        for operand in op.operands:
            yield from _statistics(operand, defined, only_scaled=only_scaled, reach=reach - 1)


def _only_scales(ops: Iterable[Op]) -> bool:
    """Then a sum that is not finite gives a mean that is not, as it does in each block."""
    return all(op.name in _SCALINGS for op in ops if isinstance(op, ScalarOp))
