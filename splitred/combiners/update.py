"""What a body does to its accumulators, cut away from how it computes their terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from splitred.builders.tracing import Traced, call
from splitred.ir import I1, Array, Block, Builder, Constant, Op, ScalarOp, ScalarType, Value
from splitred.ir.traversal import captured, depending_on, needed_for, uses
from splitred.reference import apply_block

State = tuple[Traced, ...]
COMPARISONS = {"arith.cmpf", "arith.cmpi", "math.isnan"}
LOGIC = {"arith.andi", "arith.ori", "arith.xori", "arith.select"}


@dataclass(frozen=True)
class Update:
    """A block from terms and accumulators to new accumulators.

    Its names depend on its structure alone, so that equal updates are analysed once.
    """

    block: Block
    num_terms: int

    @property
    def terms(self) -> tuple[Value, ...]:
        return self.block.args[: self.num_terms]

    @property
    def accumulators(self) -> tuple[Value, ...]:
        return self.block.args[self.num_terms :]

    @property
    def term_types(self) -> tuple[ScalarType, ...]:
        return tuple(value.type.element for value in self.terms)

    @property
    def state_types(self) -> tuple[ScalarType, ...]:
        return tuple(value.type.element for value in self.accumulators)

    @property
    def definitions(self) -> dict[str, Op]:
        return {result.name: op for op in self.block.ops for result in op.results}

    @property
    def is_scalar_code(self) -> bool:
        return all(isinstance(op, ScalarOp | Constant) for op in self.block.ops)

    def __call__(self, terms: Sequence[Traced], state: Sequence[Traced]) -> State:
        return call(self.block, [*terms, *state])

    def evaluate(self, terms: Sequence[Array], state: Sequence[Array]) -> list[Array]:
        return apply_block(self.block, [*terms, *state])


@dataclass(frozen=True)
class Cut:
    """An Update, and where its arguments were in the body that it came from."""

    update: Update
    terms: tuple[Value, ...]
    accumulators: tuple[int, ...]


def reads(body: Block, accumulators: Sequence[Value]) -> list[frozenset[int]]:
    """For each result, its own accumulator and all those that it depends on, however remotely."""
    sources = {value.name: frozenset([n]) for n, value in enumerate(accumulators)}
    for op in body.ops:
        found = frozenset[int]().union(*(sources.get(value.name, ()) for value in uses(op)))
        sources.update((result.name, found) for result in op.results)
    closure = [sources.get(value.name, frozenset()) | {n} for n, value in enumerate(body.yields)]
    while True:
        wider = [frozenset[int]().union(*(closure[m] for m in own)) for own in closure]
        if wider == closure:
            return closure
        closure = wider


def components(closure: Sequence[frozenset[int]]) -> list[tuple[int, ...]]:
    """The groups of results that have nothing to do with each other."""
    groups: list[frozenset[int]] = []
    for own in closure:
        touched = [group for group in groups if group & own]
        groups = [group for group in groups if not group & own] + [own.union(*touched)]
    return sorted(tuple(sorted(group)) for group in groups)


def cut(
    body: Block, accumulators: Sequence[Value], chosen: Sequence[int], *, whole: bool = False
) -> Cut:
    """The update of the `chosen` accumulators. With `whole`, it takes in all scalar code."""
    own = tuple(accumulators[n] for n in chosen)
    yields = tuple(body.yields[n] for n in chosen)
    relevant = needed_for(body.ops, yields)
    waiting = depending_on(relevant, own)
    chain = [op for op in relevant if any(result.name in waiting for result in op.results)]
    wanted = _is_scalar_code if whole else _tests_of(chain, relevant)
    inside, read = list[Op](), {value.name for value in yields}
    for op in reversed(relevant):
        is_waiting = any(result.name in waiting for result in op.results)
        if is_waiting or (wanted(op) and op.result.name in read):
            inside.insert(0, op)
            read.update(value.name for value in uses(op))
    terms = captured(Block(own, tuple(inside), yields))
    block = Block(terms + own, tuple(inside), yields)
    return Cut(Update(_canonical(block, len(terms)), len(terms)), terms, tuple(chosen))


def _is_scalar_code(op: Op) -> bool:
    return isinstance(op, ScalarOp | Constant) and isinstance(op.result.type, ScalarType)


def _tests_of(chain: Sequence[Op], relevant: Sequence[Op]) -> Callable[[Op], bool]:
    """Constants, and tests such as `isnan(x)` on the chain's terms, which are not free masks."""
    known = {value.name for op in chain for value in uses(op) if value.type is not I1}
    known.update(op.result.name for op in relevant if isinstance(op, Constant))
    tests: set[str] = set()
    for op in relevant:
        if isinstance(op, ScalarOp) and op.result.type is I1:
            names = [value.name for value in op.operands]
            is_test = op.name in COMPARISONS and known.issuperset(names)
            if is_test or (op.name in LOGIC and tests.intersection(names)):
                tests.add(op.result.name)
    return lambda op: _is_scalar_code(op) and (isinstance(op, Constant) or op.result.name in tests)


def _canonical(block: Block, num_terms: int) -> Block:
    hints = [("x" if n < num_terms else "acc", arg.type) for n, arg in enumerate(block.args)]

    def build(b: Builder, args: tuple[Value, ...]) -> list[Value]:
        new = dict(zip([arg.name for arg in block.args], args))
        for op in block.ops:
            if isinstance(op, ScalarOp):
                operands = [new[value.name] for value in op.operands]
                to = op.result.type.element
                new[op.result.name] = b.scalar(
                    op.name, *operands, to=to, predicate=op.predicate, flags=op.flags
                )
            elif isinstance(op, Constant) and op.data and _is_scalar_code(op):
                new[op.result.name] = b.constant(op.data, op.result.type.element)
            else:
                b.ops.append(b.copy(op, new))
        return [new[value.name] for value in block.yields]

    return Builder().block(hints, build)
