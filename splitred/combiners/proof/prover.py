"""Whether a summary is right. Samples go first, since they refute most wrong ones at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import permutations
from typing import TYPE_CHECKING

from splitred.combiners.proof import laws, samples
from splitred.combiners.proof.laws import Law, Variables
from splitred.combiners.rule import Literal
from splitred.combiners.summary import Condition, Summary, all_of
from splitred.combiners.update import State, Update
from splitred.forking import NO_FORK
from splitred.ir import I1, Constant, ScalarOp, ScalarType
from splitred.ir.tracing import Traced, apply
from splitred.ir.traversal import depending_on

if TYPE_CHECKING:
    from splitred.combiners.proof.solver import Solver

IN_ORDER = (((0,),), ((0,), (1, 2)))
OUT_OF_ORDER = (((1,), (0,)), ((0, 2), (1,)))
_PASS_ON = ("arith.select", "arith.negf", "math.absf", "arith.extf", "arith.max", "arith.min")


def solver(precision: int, *, with_signs: bool = False) -> Solver:
    with NO_FORK:
        from splitred.combiners.proof.solver import Solver  # a plain sum never needs Z3

    return Solver(precision, with_signs=with_signs)


@lru_cache(maxsize=256)
def are_proved(needed: tuple[Law, ...], precision: int, with_signs: bool = False) -> bool:
    """They share one budget."""
    return all(map(solver(precision, with_signs=with_signs).proves, needed))


@lru_cache(maxsize=256)
def _verdicts(law: Law, precision: int) -> tuple[bool, ...]:
    return tuple(solver(precision).verdicts(law))


@dataclass(frozen=True)
class Prover:
    update: Update
    places: ScalarType
    inits: tuple[Literal, ...] = ()  # the only state to start from, if there is just one

    @property
    def bits(self) -> int:
        return samples.precision(self.update)

    def sequence(self, summary: Summary, runs: Sequence[Sequence[int]], **options: bool) -> Law:
        return laws.on_sequence(self.update, summary, self.places, runs, self.inits, **options)

    def is_plausible(
        self, summary: Summary, splits: Iterable[Sequence[Sequence[int]]] = IN_ORDER
    ) -> bool:
        sequences = (self.sequence(summary, runs) for runs in splits)
        return all(samples.holds_on_samples(law, self.bits, is_hostile=True) for law in sequences)

    def is_right(self, summary: Summary) -> bool:
        """For splits that keep order."""
        return self._proves(summary, laws.laws(self.update, summary, self.places, self.inits))

    def commutes(self, summary: Summary) -> bool:
        """Whether a right summary also serves the other splits."""
        needed = laws.commutation(self.update, summary, self.places)
        return self.is_plausible(summary, OUT_OF_ORDER) and self._proves(summary, needed)

    def _proves(self, summary: Summary, needed: Iterable[Law]) -> bool:
        is_modelled = overflow_test(self.update) is None
        return is_modelled and are_proved(tuple(needed), self.bits, summary.is_exact)

    def strengthened(self, summary: Summary) -> Summary:
        """With the greatest invariant that simple facts about its fields make up (Houdini)."""
        facts = list(_facts([field.neutral.type for field in summary.fields]))
        for length in (1, 2, 4):
            v = Variables(self.update, summary, self.places)
            t = summary.empty(v.true)
            for _ in range(length):
                t = summary.extend(t, v.element())
            law = v.law(summary.is_valid(t), [(fact(t), True) for fact in facts])
            wrong = samples.failures(law, samples.drawn(law.block, is_hostile=True), self.bits)
            facts = [fact for fact, own in zip(facts, wrong) if not own.any()]
        while True:
            stronger = replace(summary, invariant=_conjunction(facts))
            kept = facts
            for is_empty in (True, False):
                v = Variables(self.update, stronger, self.places)
                t, known = v.run(is_empty=is_empty)
                t = summary.extend(t, v.element())
                law = v.law(
                    all_of([known, summary.is_valid(t)]), [(fact(t), True) for fact in kept]
                )
                kept = [fact for fact, holds in zip(kept, _verdicts(law, self.bits)) if holds]
            if len(kept) == len(facts):
                return stronger
            facts = kept


_Fact = Callable[[State], Traced]


def _conjunction(facts: Sequence[_Fact]) -> Callable[[State], Condition]:
    return lambda t: all_of(fact(t) for fact in facts)


def _facts(types: Sequence[ScalarType]) -> Iterator[_Fact]:
    def about(test: Callable[..., Traced], *positions: int) -> _Fact:
        return lambda t: test(*(t[n] for n in positions))

    numbers = [n for n, type_ in enumerate(types) if type_ is not I1 and type_.kind != "complex"]
    for n, type_ in enumerate(types):
        of_one = _OF_A_NUMBER * (n in numbers) + _OF_A_FLOAT * (type_.kind == "float")
        yield from (about(test, n) for test in of_one + _OF_A_COMPLEX * (type_.kind == "complex"))
    for m, n in permutations(numbers, 2):
        if types[m] is types[n]:
            of_two = _OF_TWO_NUMBERS + _OF_TWO_FLOATS * (types[n].kind == "float")
            yield from (about(test, m, n) for test in of_two)


_Tests = list[Callable[..., Traced]]
_OF_A_NUMBER: _Tests = [lambda x: ~(x < 0), lambda x: ~(x < 1), lambda x: ~(x > 0)]
_OF_A_FLOAT: _Tests = [
    lambda x: x == x,
    lambda x: ~(x == float("inf")),
    lambda x: ~(x == -float("inf")),
]
_OF_A_COMPLEX: _Tests = [lambda z: apply("isfinite", z.real) & apply("isfinite", z.imag)]
_OF_TWO_NUMBERS: _Tests = [lambda x, y: ~(x < y)]
_OF_TWO_FLOATS: _Tests = [
    lambda x, y: (x == x) | (y != y),
    lambda x, y: (x != y) | ~(apply("copysign", 1.0, x) < apply("copysign", 1.0, y)),
]


def overflow_test(update: Update) -> ScalarOp | None:
    """An op that asks whether the state's arithmetic overflowed, as real numbers never do."""
    ops, moving = update.block.ops, depending_on(update.block.ops, update.accumulators)
    constants = (
        op for op in ops if isinstance(op, Constant) and not op.result.type.element.is_integer
    )
    infinities = {
        op.result for op in constants if abs(op.elements.astype(complex)[0]) == float("inf")
    }
    computed = set[str]()
    for op in (op for op in ops if isinstance(op, ScalarOp) and op.result.name in moving):
        reads_computed = any(value.name in computed for value in op.operands)
        is_test = op.name in ("math.isinf", "math.isfinite") or (
            op.name == "arith.cmpf" and bool(infinities.intersection(op.operands))
        )
        if is_test and reads_computed:
            return op
        if op.result.type is not I1 and (reads_computed or not op.name.startswith(_PASS_ON)):
            computed.add(op.result.name)
    return None
