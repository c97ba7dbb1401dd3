"""Finding the float sums among an op's results, and the terms that each step adds to them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from splitred.affine import as_expr
from splitred.combiners.branches import with_selects
from splitred.combiners.families.monoids import holds_all_of
from splitred.errors import Unsupported
from splitred.ir import (
    BF16,
    F16,
    F32,
    F64,
    Block,
    Builder,
    GenericOp,
    Op,
    ScalarOp,
    ScalarType,
    Size,
    Value,
)
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.rewriting import replace_ops
from splitred.ir.simplification import tidy
from splitred.ir.traced_control import State
from splitred.ir.tracing import Traced, traced, where
from splitred.ir.traversal import accumulators_read, depending_on, needed_for
from splitred.limits import EXACT_COUNT_BITS

Term = tuple[Traced, ...]  # one value, or two whose product is not rounded
TermType = tuple[ScalarType, ...]

FLOATS = (F16, BF16, F32, F64)
UNROUNDED = "contract"  # the flag of a product that an exact sum takes without rounding it
_PRODUCTS = ("arith.mulf", "complex.mul")
PARTS = ("complex.re", "complex.im")
# For each op that adds to the running sum, and each place of that sum among its operands: the
# operands that are added, and whether they are negated first.
_ADDITIONS: dict[tuple[str, int], tuple[tuple[int, ...], bool]] = {
    **{(name, at): ((1 - at,), False) for name in ("arith.addf", "complex.add") for at in (0, 1)},
    **{(name, 0): ((1,), True) for name in ("arith.subf", "complex.sub")},
    ("math.fma", 2): ((0, 1), False),
    ("arith.extf", 0): ((), False),
    ("arith.truncf", 0): ((), False),
}


@dataclass(frozen=True)
class FloatSum:
    """A real sum. The body of `loops` gives the factors of one step's terms, not a new total."""

    loops: Draft
    term_types: tuple[TermType, ...]
    divisor: Size | None = None  # for a mean

    @property
    def init(self) -> Operand:
        return self.loops.outputs[0]

    @property
    def type(self) -> ScalarType:
        return self.init.value.type.element

    @property
    def is_narrow(self) -> bool:
        """Whether f64 holds each term exactly, and any sum of them without overflow."""
        return not any(F64 in types for types in (*self.term_types, (self.type,)))

    def steps(self, b: Builder) -> Size:
        extents = (self.loops.extents[dim] for dim in self.loops.dims("reduction"))
        return product_of(b, *extents)

    def outputs(self, b: Builder) -> Size:
        return product_of(b, *(self.loops.extents[dim] for dim in self.loops.dims("parallel")))

    def terms(self, b: Builder, ins: Sequence[Value], at: Indices) -> list[Term]:
        factors = iter(traced(b, self.loops.body(b, ins, (), at)))
        return [tuple(next(factors) for _ in types) for types in self.term_types]

    def folding(self, starts: Sequence[Value], add: Callable[[State, Term], State]) -> Draft:
        """The same loops, with each term added to another kind of state."""

        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
        ) -> list[Value]:
            state = traced(b, accs)
            for term in self.terms(b, ins, at):
                state = add(state, term)
            return [x.value for x in state]

        outputs = tuple(Operand(start, self.init.map) for start in starts)
        return replace(self.loops, outputs=outputs, body=body)


def product_of(b: Builder, *sizes: Size) -> Size:
    return b.affine(lambda *own: math.prod(own, start=as_expr(1)), *sizes)


def with_products_marked(block: Block, *, in_reduction: bool = False) -> Block:
    """Only a product in a reduction's own body is unrounded, not one that is fused into it."""

    def marked(op: Op) -> list[Op] | None:
        if isinstance(op, GenericOp):
            body = with_products_marked(op.body, in_reduction=bool(op.reduction_dims))
            return [replace(op, regions=(body,))]
        if isinstance(op, ScalarOp) and op.name in _PRODUCTS:
            return [replace(op, flags=frozenset([UNROUNDED] * in_reduction))]
        return None

    return replace_ops(block, marked)


class _Factor(NamedTuple):
    value: Value
    part: str | None = None  # the op that takes it from a complex value


class _Addend(NamedTuple):
    factors: tuple[_Factor, ...]
    is_negated: bool
    conditions: tuple[tuple[Value, bool], ...] = ()  # it is added only if each has that value


class _NotASum(Exception):
    pass


@dataclass(frozen=True)
class Sums:
    """An op's tidied body, and the results that are float sums which nothing else in it reads."""

    op: GenericOp
    body: Block
    addends: Mapping[int, list[tuple[_Addend, ...]]]  # for each real part

    @staticmethod
    def of(op: GenericOp) -> Sums:
        body = tidy(op.body)
        body = with_selects(body, accumulators := body.args[op.num_inputs :])
        reads, addends = accumulators_read(body, accumulators), {}
        for n, own in enumerate(accumulators):
            is_alone = all(read == {n} for read in reads if n in read)
            is_reduced = not op.output_maps[n].used_dims.intersection(op.reduction_dims)
            if is_alone and is_reduced and own.type.element.part in FLOATS:
                parts = PARTS if own.type.element.kind == "complex" else [None]
                try:
                    addends[n] = [_Reader(body, own, p).added(body.yields[n]) for p in parts]
                except _NotASum:
                    continue
        is_plain = op.reduction_dims and set(op.parallel_dims) == set(op.independent_dims)
        return Sums(op, body, {n: own for n, own in addends.items() if own[0] and is_plain})

    @property
    def others(self) -> list[int]:
        return [n for n in range(len(self.op.inits)) if n not in self.addends]

    def rest(self, b: Builder) -> GenericOp | None:
        """An op for the other results. It is not appended."""
        if not self.addends or not self.others:
            return self.op if self.others else None
        whole, count = Draft.of(b, self.op), self.op.num_inputs
        yields = tuple(self.body.yields[n] for n in self.others)
        args = *self.body.args[:count], *(self.body.args[count + n] for n in self.others)
        body = Block(args, tuple(needed_for(self.body.ops, yields, effects=True)), yields)
        outputs = tuple(whole.outputs[n] for n in self.others)
        replace(Draft.of(b, self.op, body), outputs=outputs).emit(b)
        rest = b.ops.pop()
        assert isinstance(rest, GenericOp)
        return rest

    def computed(self, b: Builder, n: int, compute: Callable[[FloatSum], Value]) -> Value:
        """Result `n`. `compute` gets it, or each of its parts if it is complex."""
        whole, (first, *second) = Draft.of(b, self.op), self.addends[n]
        init, steps = whole.outputs[n], [self.op.extents[dim] for dim in self.op.reduction_dims]
        if math.prod(1 if k is None else k for k in steps) * len(first) >> EXACT_COUNT_BITS:
            message = f"an exact sum must have fewer than 2**{EXACT_COUNT_BITS} terms"
            raise Unsupported(message, self.op.place)
        if not second:
            return compute(self._real(whole, init, first))

        def mapped(inputs: Sequence[Value], output: Value, name: str) -> Value:
            operands = [Operand(value, init.map) for value in inputs]
            draft = whole.over_outputs(
                operands,
                [Operand(output, init.map)],
                lambda inner, ins, *_: [inner.scalar(name, *ins)],
            )
            return draft.emit(b, "part")[0]

        blank = b.empty(b.sizes(init.value), init.value.type.element.part)
        starts = (Operand(mapped([init.value], blank, part), init.map) for part in PARTS)
        parts = [compute(self._real(whole, *own)) for own in zip(starts, self.addends[n])]
        return mapped(parts, init.value, "complex.create")

    def _real(self, whole: Draft, init: Operand, addends: Sequence[_Addend]) -> FloatSum:
        wanted = tuple(dict.fromkeys(itertools.chain.from_iterable(map(_values, addends))))
        accumulators = self.body.args[self.op.num_inputs :]
        waiting = depending_on(self.body.ops, accumulators)
        free = [op for op in self.body.ops if not any(x.name in waiting for x in op.results)]
        ops = tuple(needed_for(free, wanted, effects=True))
        prefix = Block(self.body.args[: self.op.num_inputs], ops, wanted)

        def factors(b: Builder, ins: Sequence[Value], _: object, at: Indices) -> list[Value]:
            values = dict(zip(wanted, traced(b, b.inline(prefix, ins, at))))
            return [x.value for addend in addends for x in _term(addend, values)]

        types = tuple(tuple(_type(x) for x in addend.factors) for addend in addends)
        return FloatSum(replace(whole, outputs=(init,), body=factors), types)


def _values(addend: _Addend) -> Iterator[Value]:
    return (value for value, _ in (*addend.factors, *addend.conditions))


def _type(factor: _Factor) -> ScalarType:
    own = factor.value.type.element.part
    return own if own in FLOATS else F32


def _term(addend: _Addend, values: Mapping[Value, Traced]) -> Term:
    first, *others = (
        (values[x.value].op(x.part) if x.part else values[x.value]).astype(_type(x))
        for x in addend.factors
    )
    term = -first if addend.is_negated else first, *others
    for value, wanted in addend.conditions:
        holds = values[value] if wanted else ~values[value]
        term = tuple(where(holds, x, neutral) for x, neutral in zip(term, (-0.0, 1.0)))
    return term


class _Reader:
    """Follows one accumulator, or one part of it, through a body."""

    def __init__(self, body: Block, accumulator: Value, part: str | None) -> None:
        self.type, self.part = accumulator.type.element.part, part
        self.makers = {op.result: op for op in body.ops if isinstance(op, ScalarOp)}
        self.found: dict[Value, tuple[_Addend, ...] | None] = {accumulator: ()}
        waiting = depending_on(body.ops, [accumulator])
        for op in self.makers.values():
            if at := [n for n, value in enumerate(op.operands) if value.name in waiting]:
                try:
                    self.found[op.result] = self._after(op, at)
                except _NotASum:
                    self.found[op.result] = None

    def added(self, value: Value) -> tuple[_Addend, ...]:
        """What has been added to the accumulator, to give this value."""
        if (addends := self.found.get(value)) is None:
            raise _NotASum
        return addends

    def _after(self, op: ScalarOp, at: Sequence[int]) -> tuple[_Addend, ...]:
        own = op.result.type.element.part
        if own.kind != "float" or not holds_all_of(own, self.type):
            raise _NotASum
        if op.name == "arith.select" and at == [1, 2]:
            return self._either(op.operands[0], *map(self.added, op.operands[1:]))
        if len(at) != 1 or (op.name, at[0]) not in _ADDITIONS:
            raise _NotASum
        positions, is_negated = _ADDITIONS[op.name, at[0]]
        terms = self._terms([op.operands[n] for n in positions])
        new = (_Addend(factors, is_minus != is_negated) for factors, is_minus in terms)
        return *self.added(op.operands[at[0]]), *new

    def _either(self, condition: Value, *sides: tuple[_Addend, ...]) -> tuple[_Addend, ...]:
        common = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*sides))))
        return sides[0][:common] + tuple(
            addend._replace(conditions=(*addend.conditions, (condition, wanted)))
            for side, wanted in zip(sides, (True, False))
            for addend in side[common:]
        )

    def _terms(self, values: Sequence[Value]) -> Sequence[tuple[tuple[_Factor, ...], bool]]:
        """Those that the product of `values` has, each with whether it is subtracted."""
        op = self.makers.get(values[0]) if len(values) == 1 else None
        if op and op.name in _PRODUCTS and UNROUNDED in op.flags:
            values = op.operands
        factors = [_Factor(self._unextended(value), self.part) for value in values]
        if not self.part or len(values) < 2:
            return [(tuple(factors), False)] if values else []
        (a, b), (c, d) = ([_Factor(value, part) for part in PARTS] for value in values)
        real, imaginary = [((a, c), False), ((b, d), True)], [((a, d), False), ((b, c), False)]
        return real if self.part == PARTS[0] else imaginary

    def _unextended(self, value: Value) -> Value:
        """A narrower type has fewer exponents, so it needs fewer limbs."""
        op = self.makers.get(value)
        return self._unextended(op.operands[0]) if op and op.name == "arith.extf" else value
