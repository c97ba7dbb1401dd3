"""First-order bounds on the rounding error of float sums, from the program's text.

A term that passes through h roundings of unit roundoff u is off by at most h * u of itself. So a
sum errs by at most the largest such total, times the sum of its terms' magnitudes. Products are
multiplied out; the result of any other function counts as an exact term.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from splitred.errors import Error
from splitred.ir import (
    Block,
    Call,
    Constant,
    Empty,
    Extract,
    For,
    Function,
    GenericOp,
    If,
    Insert,
    InsertSlice,
    Op,
    Opaque,
    Program,
    ScalarOp,
    ScalarType,
    Value,
    While,
)
from splitred.ir.arithmetic import float_info, signed
from splitred.ir.generic import is_memref
from splitred.ir.program import MODULE
from splitred.ir.tensor_ops import VIEWS
from splitred.ir.traversal import accumulators_read, captured, depending_on, needed_for, walk
from splitred.limits import MAX_INLINED_OPS, MAX_NESTING
from splitred.split.analysis import traces_of

_ZERO = -math.inf  # the bound of a zero, to which a term is added without rounding
_MAX_DEPTH = 4  # of loops, each of which is gone through three times

_ADDITIONS = ("arith.addf", "arith.subf", "complex.add", "complex.sub")
_EXACT = ("arith.negf", "arith.extf", "complex.neg", "complex.conj", "complex.re", "complex.im")
_PRODUCTS = {"arith.mulf": 1, "complex.mul": math.sqrt(5)}  # each one's error, in units of u
_LINEAR = (*_ADDITIONS, *_EXACT, "arith.truncf", "arith.select", "complex.create", "math.fma")


@dataclass(eq=False)
class _Sum:
    """A value. `total` is the bound of the whole sum that it goes into."""

    bound: float
    addends: Sequence[_Sum] = ()
    total: float = _ZERO
    integer: int | None = None  # if it is such a constant
    level: int = 0  # how many products of rounded values it has gone through


_Step = Callable[[Sequence[_Sum]], list[_Sum]]


def error_bounds(program: Program) -> dict[int, float | None]:
    """For each reduction that is a float sum, by `id`, the bound of the whole sum it is a stage of.

    It is `None` where it depends on a dynamic extent, or on a loop whose trips are not known.
    """
    found = _Walk(program)
    found.block(program.top, ())
    for node in reversed(found.nodes):
        node.total = max(node.total, node.bound)
        for addend in node.addends:
            if addend.level == node.level:  # a sum `s` is no stage of `s + s * s`
                addend.total = max(addend.total, node.total)
    totals = {op: max(0.0, *(node.total for node in own)) for op, own in found.stages.items()}
    return {op: total if total < math.inf else None for op, total in totals.items()}


def _roundoff(type_: ScalarType) -> float:
    return float(float_info(type_).eps) / 2


@dataclass
class _Walk:
    program: Program
    values: dict[str, _Sum] = field(default_factory=dict)
    nodes: list[_Sum] = field(default_factory=list)
    stages: dict[int, list[_Sum]] = field(default_factory=dict)  # the results of each float sum
    bases: dict[str, Value] = field(default_factory=dict)  # of each view of a memref
    depth: int = 0
    callers: int = 0
    inlined: int = 0  # ops

    def __getitem__(self, value: Value) -> _Sum:
        return self.values.get(self.base(value).name) or _Sum(0.0)

    def base(self, value: Value) -> Value:
        return self.bases.get(value.name, value)

    def node(self, bound: float, *addends: _Sum) -> _Sum:
        level = max((own.level for own in addends), default=0)
        self.nodes.append(_Sum(bound, addends, level=level))
        return self.nodes[-1]

    def either(self, *choices: _Sum) -> _Sum:
        return self.node(max(own.bound for own in choices), *choices)

    def added(self, a: _Sum, b: _Sum, roundoff: float) -> _Sum:
        rounding = 0 if _ZERO in (a.bound, b.bound) else roundoff
        return self.node(max(a.bound, b.bound) + rounding, a, b)

    def product(self, factors: Sequence[_Sum], rounding: float) -> _Sum:
        product = self.node(sum(max(0, own.bound) for own in factors) + rounding)
        product.level = max((own.level + 1 for own in factors if own.bound > 0), default=0)
        return product

    def block(self, block: Block, args: Sequence[_Sum]) -> list[_Sum]:
        self.bind(block.args, args)
        for op in block.ops:
            self.bind(op.results, sums := self.results(op))
            memrefs = list(filter(is_memref, op.operands))
            if isinstance(op, GenericOp) and not op.results:
                self.store(op.inits, sums)
            elif isinstance(op, Opaque) and op.name == "memref.copy":
                self.store(memrefs[1:], [self[own] for own in memrefs[:1]])
            elif memrefs and op.results and is_memref(op.results[0]):
                self.bases[op.results[0].name] = self.base(memrefs[0])
        return [self[value] for value in block.yields]

    def bind(self, values: Sequence[Value], sums: Sequence[_Sum]) -> None:
        """Those past `sums` are exact."""
        for n, value in enumerate(values):
            self.values[value.name] = sums[n] if n < len(sums) else _Sum(0.0)
            self.bases.pop(value.name, None)

    def store(self, memrefs: Sequence[Value], sums: Sequence[_Sum]) -> None:
        """A view may be only a part of its base."""
        for memref, new in zip(memrefs, sums):
            is_view = memref.name in self.bases
            self.values[self.base(memref).name] = self.either(self[memref], new) if is_view else new

    def results(self, op: Op) -> list[_Sum]:
        operands = [self[value] for value in op.operands]
        if isinstance(op, ScalarOp):
            return [] if op.result.type.element.is_integer else self.scalar(op, operands)
        if isinstance(op, GenericOp):
            return self.generic(op, operands)
        if isinstance(op, Constant | Empty):
            return [self.constant(op) if isinstance(op, Constant) else _Sum(_ZERO)]
        if isinstance(op, (*VIEWS, Extract)):
            return operands[:1]
        if isinstance(op, Insert | InsertSlice):
            return [self.either(*operands[:2])]
        if isinstance(op, For):
            return self.loop(op, operands[3:])
        if isinstance(op, While):
            return self.while_loop(op, operands)
        if isinstance(op, Call):
            return self.call(op, operands)
        if isinstance(op, If):
            return list(map(self.either, *(self.block(region, ()) for region in op.regions)))
        for region in op.regions:
            if isinstance(op, Function) or (isinstance(op, Opaque) and op.name == MODULE):
                self.block(region, ())
            else:
                self.unknown_region(region)
        return []

    def call(self, op: Call, operands: Sequence[_Sum]) -> list[_Sum]:
        callee = None
        with suppress(Error):  # only a run reports a bad call
            callee = self.program.callee(op)
        if callee is None:
            return []
        if self.inlined > MAX_INLINED_OPS or self.callers == MAX_NESTING:
            return [self.node(math.inf, *operands)] * max(1, len(op.results))
        inner = replace(self, values={}, bases={}, callers=self.callers + 1)
        inner.inlined += len(callee.body.ops)
        results = inner.block(callee.body, operands)
        self.inlined = inner.inlined
        pairs = [(x, inner[arg]) for x, arg in zip(op.operands, callee.body.args) if is_memref(x)]
        self.store([x for x, _ in pairs], [new for _, new in pairs])
        return results

    def unknown_region(self, region: Block) -> None:
        """It may be a loop of any length, which carries its last arguments."""
        count = min(len(region.args), len(region.yields))
        others = [_Sum(0.0)] * (len(region.args) - count)

        def step(own: Sequence[_Sum]) -> list[_Sum]:
            return self.block(region, [*others, *own])[len(region.yields) - count :]

        self.carrying([region], step, [_Sum(0.0)] * count, math.inf)

    def constant(self, op: Constant) -> _Sum:
        type_ = op.result.type.element
        if op.is_splat and type_.is_integer:
            return _Sum(0.0, integer=int(signed(op.elements, type_)[0]))
        return _Sum(_ZERO if op.is_splat and op.elements[0] == 0 else 0.0)

    def scalar(self, op: ScalarOp, operands: Sequence[_Sum]) -> list[_Sum]:
        roundoff = _roundoff(op.result.type.element)
        if op.name in _ADDITIONS:
            return [self.added(operands[0], operands[1], roundoff)]
        if op.name == "math.fma":
            product = self.product(operands[:2], 0)
            return [
                self.node(max(product.bound, operands[2].bound) + roundoff, product, operands[2])
            ]
        if op.name == "arith.truncf":
            return [self.node(operands[0].bound + roundoff, *operands)]
        if op.name in _LINEAR:
            return [self.either(*operands[op.name == "arith.select" :])]
        if op.name in _PRODUCTS or (op.name == "arith.divf" and operands[1].bound <= 0):
            return [self.product(operands, _PRODUCTS.get(op.name, 1) * roundoff)]
        return []

    def generic(self, op: GenericOp, operands: Sequence[_Sum]) -> list[_Sum]:
        def step(accumulators: Sequence[_Sum]) -> list[_Sum]:
            return self.block(op.body, [*operands[: op.num_inputs], *accumulators])

        inits = operands[op.num_inputs :]
        if len(op.independent_dims) == len(op.extents):
            return step(inits)
        steps = [n for dim, n in enumerate(op.extents) if dim not in op.independent_dims]
        count = math.prod(math.inf if n is None else n for n in steps) if 0 not in steps else 0
        results = self.repeated(step, inits, count)
        sums = _sums(op)
        if sums:
            self.stages.setdefault(id(op), []).extend(results[n] for n in sums)
        known = {*sums, *traces_of(op)} if sums else set()
        return [result if n in known else _Sum(0.0) for n, result in enumerate(results)]

    def loop(self, op: For, inits: Sequence[_Sum]) -> list[_Sum]:
        low, high, step = (self[value].integer for value in op.operands[:3])
        count = math.inf if low is None or high is None or not step else -((low - high) // step)
        counter = _Sum(0.0)
        return self.carrying(
            op.regions, lambda own: self.block(op.body, [counter, *own]), inits, count
        )

    def while_loop(self, op: While, inits: Sequence[_Sum]) -> list[_Sum]:
        before, after = op.regions

        def step(own: Sequence[_Sum]) -> list[_Sum]:
            return self.block(after, self.block(before, own)[1:])

        return self.block(before, self.carrying(op.regions, step, inits, math.inf))[1:]

    def carrying(
        self, regions: Sequence[Block], step: _Step, inits: Sequence[_Sum], count: float
    ) -> list[_Sum]:
        """A loop also carries the memrefs that it uses."""
        used = (x for region in regions for x in captured(region) if is_memref(x))
        memrefs = list(dict.fromkeys(map(self.base, used)))

        def whole_step(state: Sequence[_Sum]) -> list[_Sum]:
            self.bind(memrefs, state[len(inits) :])
            return [*step(state[: len(inits)]), *map(self.__getitem__, memrefs)]

        state = self.repeated(whole_step, [*inits, *map(self.__getitem__, memrefs)], count)
        self.bind(memrefs, state[len(inits) :])
        return state[: len(inits)]

    def repeated(self, step: _Step, inits: Sequence[_Sum], count: float) -> list[_Sum]:
        """A bound that grows by the same amount in the second step and the third goes on so."""
        if self.depth == _MAX_DEPTH:
            return [self.node(math.inf, own) for own in step(inits)]
        self.depth += 1
        states = [list(inits)]
        for _ in range(int(min(count, 3))):
            states.append(step(states[-1]))
        self.depth -= 1
        if count <= 3:
            return states[-1]
        return [self.extrapolated(own, count - 3) for own in zip(*states[1:])]

    def extrapolated(self, steps: Sequence[_Sum], more: float) -> _Sum:
        first, second, third = steps
        if third.bound == second.bound:
            return third
        growth = third.bound - second.bound
        is_steady = growth <= (second.bound - first.bound) * (1 + 1e-6)
        return self.node(third.bound + max(0, growth) * more if is_steady else math.inf, third)


def _sums(op: GenericOp) -> list[int]:
    """The outputs to which float terms are added, apart from every other state."""
    read = accumulators_read(op.body, op.accumulators)
    coupled = {
        m for n, own in enumerate(read) if len(own) > 1 and n not in traces_of(op) for m in own
    }
    return [n for n in range(len(read)) if n not in coupled and _only_adds(op, n)]


def _only_adds(op: GenericOp, n: int) -> bool:
    running = depending_on(walk(op.body.ops), op.accumulators[n : n + 1])
    steps = [
        step
        for step in walk(needed_for(op.body.ops, op.body.yields[n : n + 1]))
        if not isinstance(step, If) and any(value.name in running for value in step.operands)
    ]
    names = {step.name if isinstance(step, ScalarOp) else "" for step in steps}
    fused = (step for step in steps if isinstance(step, ScalarOp) and step.name == "math.fma")
    return (
        names.issubset(_LINEAR)
        and not names.isdisjoint([*_ADDITIONS, "math.fma"])
        and not any(value.name in running for step in fused for value in step.operands[:2])
    )
