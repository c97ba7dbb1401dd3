"""What a body does to its accumulators, cut away from how it computes their terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from splitred.forking import cached_property
from splitred.ir import I1, Block, Builder, Constant, Op, ScalarOp, ScalarType, Value, integer_type
from splitred.ir.copier import Copier
from splitred.ir.retyping import Retyper
from splitred.ir.tracing import Traced, call, trace, traced, where
from splitred.ir.traversal import accumulators_read, captured, depending_on, needed_for, uses

State = tuple[Traced, ...]
COMPARISONS = {"arith.cmpf", "arith.cmpi", "math.isnan"}
LOGIC = {"arith.andi", "arith.ori", "arith.xori", "arith.select"}
EXTREMA = {
    f"arith.{end}{flavour}" for end in ("max", "min") for flavour in ("si", "ui", "imumf", "numf")
}


def same(a: Traced, b: Traced) -> Traced:
    """Equal bits, all NaNs counting alike."""
    if a.type.is_integer:
        return a == b
    if a.type.kind == "complex":
        real, imaginary = (same(a.op(part), b.op(part)) for part in ("complex.re", "complex.im"))
        return real & imaginary
    bits = integer_type(a.type.bits)
    return (a.op("arith.bitcast", to=bits) == b.op("arith.bitcast", to=bits)) | (a != a) & (b != b)


@dataclass(frozen=True)
class Update:
    """A block from terms and accumulators to new accumulators.

    Its names depend on its structure alone, so that equal updates are analysed once.
    """

    block: Block
    num_terms: int

    @staticmethod
    def of(block: Block, num_terms: int) -> Update:
        hints = [("x" if n < num_terms else "acc", arg.type) for n, arg in enumerate(block.args)]
        renamed = Builder().block(
            hints, lambda b, args: Retyper(lambda t: t).inline(b, block, args)
        )
        return Update(renamed, num_terms)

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
    def is_scalar_code(self) -> bool:
        return all(isinstance(op, ScalarOp | Constant) for op in self.block.ops)

    def __call__(self, terms: Sequence[Traced], state: Sequence[Traced]) -> State:
        return call(self.block, [*terms, *state])

    @cached_property
    def reads(self) -> list[frozenset[int]]:
        """For each result, its own accumulator and all that it depends on."""
        return accumulators_read(self.block, self.accumulators)

    def computing(
        self, values: Sequence[Value], terms: State, state: Mapping[int, Traced] | None = None
    ) -> State:
        """Some of the block's values, which need no other accumulators than those in `state`."""
        given = dict(zip(self.terms, terms)) | {
            self.accumulators[n]: x for n, x in (state or {}).items()
        }
        ops = tuple(needed_for(self.block.ops, values))
        return call(Block(tuple(given), ops, tuple(values)), list(given.values()))

    def terms_of(self, result: int) -> list[int]:
        """The terms that a result is computed from, and not merely steered by."""
        ops = [op for op in self.block.ops if op.result.type is not I1]
        name = self.block.yields[result].name
        numbers = [(n, term) for n, term in enumerate(self.terms) if term.type is not I1]
        return [n for n, term in numbers if name in depending_on(ops, [term])]

    def moves(self, result: int, terms: State, state: State) -> Traced:
        """Whether a result is anything but its accumulator, passed on by selects and extrema."""
        return call(self._moves[result], terms + state)[0]

    def always_moves(self, result: int) -> bool:
        ops = self._moves[result].ops
        return len(ops) == 1 and isinstance(ops[0], Constant) and bool(ops[0].elements[0])

    @cached_property
    def _moves(self) -> list[Block]:
        moves = trace(self._trace_moves, self.term_types + self.state_types)
        return [Block(moves.args, tuple(needed_for(moves.ops, [y])), (y,)) for y in moves.yields]

    def _trace_moves(self, args: State) -> list[Traced]:
        b, new = args[0].builder, Copier()
        new.bind(self.block.args, [x.value for x in args])
        moved: dict[str, Traced | bool] = {value.name: False for value in self.accumulators}
        for op in self.block.ops:
            new.ops(b, [op])
            operands = traced(b, [new[value] for value in op.operands])
            flags = [moved.get(value.name, True) for value in op.operands]
            if not isinstance(op, ScalarOp) or all(flag is True for flag in flags[-2:]):
                continue
            if op.name == "arith.select":
                is_plain = flags[1] is True and flags[2] is False
                moved[op.result.name] = operands[0] if is_plain else where(operands[0], *flags[1:])
            elif op.name in EXTREMA:
                differs = (~same(Traced(b, new[op.result]), x) for x in operands)
                left, right = (x | flag for x, flag in zip(differs, flags))
                moved[op.result.name] = left & right
        return [args[0].like(moved.get(value.name, True), I1) for value in self.block.yields]


class Reach(Enum):
    """How much of the code that reads no accumulator is taken into an Update.

    The less, the more general a proof; but some rules hold only if two terms are related.
    """

    TESTS = auto()  # such as `isnan(x)`, on values that the accumulators' ops use
    DERIVED = auto()  # whatever is computed from those values alone
    NOTHING = auto()
    EVERYTHING = auto()


# For deriving. A term that stays outside is less to reason about, but hides how it is related.
REACHES = Reach.NOTHING, Reach.EVERYTHING


@dataclass(frozen=True)
class Cut:
    """An Update, and the values that are its terms in the body that it came from."""

    update: Update
    terms: tuple[Value, ...]


def components(closure: Sequence[frozenset[int]]) -> list[tuple[int, ...]]:
    """The groups of results that have nothing to do with each other."""
    groups: list[frozenset[int]] = []
    for own in closure:
        touched = [group for group in groups if group & own]
        groups = [group for group in groups if not group & own] + [own.union(*touched)]
    return sorted(tuple(sorted(group)) for group in groups)


def cut(
    body: Block, accumulators: Sequence[Value], chosen: Sequence[int], reach: Reach = Reach.TESTS
) -> Cut:
    """The update of the `chosen` accumulators."""
    own = tuple(accumulators[n] for n in chosen)
    yields = tuple(body.yields[n] for n in chosen)
    relevant = needed_for(body.ops, yields)
    waiting = depending_on(relevant, own)
    chain = [op for op in relevant if any(result.name in waiting for result in op.results)]
    wanted = _within(reach, chain, relevant)
    inside, read = list[Op](), {value.name for value in yields}
    for op in reversed(relevant):
        is_waiting = any(result.name in waiting for result in op.results)
        if is_waiting or any(r.name in wanted and r.name in read for r in op.results):
            inside.append(op)
            read.update(value.name for value in uses(op))
    inside.reverse()
    terms = captured(Block(own, tuple(inside), yields))
    if reach is Reach.EVERYTHING:  # they are mostly the elements, which a witness lists in order
        places = {arg: n for n, arg in enumerate(body.args)}
        terms = tuple(sorted(terms, key=lambda term: places.get(term, len(places))))
    block = Block(terms + own, tuple(inside), yields)
    return Cut(Update.of(block, len(terms)), terms)


def _is_scalar_code(op: Op) -> bool:
    return isinstance(op, ScalarOp | Constant) and isinstance(op.result.type, ScalarType)


def _within(reach: Reach, chain: Sequence[Op], relevant: Sequence[Op]) -> set[str]:
    scalar = list(filter(_is_scalar_code, relevant))
    constants = {op.result.name for op in scalar if isinstance(op, Constant)}
    known = constants | {v.name for op in chain for v in uses(op) if v.type is not I1}
    taken: set[str] = set()
    for op in (op for op in scalar if isinstance(op, ScalarOp)):
        names = {value.name for value in op.operands}
        is_derived = names <= known | taken
        is_logic = op.result.type is I1 and op.name in LOGIC and bool(names & taken)
        is_within = {
            Reach.TESTS: is_logic or (is_derived and op.name in COMPARISONS),
            Reach.DERIVED: is_logic or is_derived,
            Reach.NOTHING: False,
            Reach.EVERYTHING: True,
        }
        if is_within[reach]:
            taken.add(op.result.name)
    return constants | taken
