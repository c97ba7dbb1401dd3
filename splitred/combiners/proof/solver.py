"""Deciding a law with Z3, within a fixed amount of work, so that no verdict depends on the machine.

Linear code becomes one formula. Nonlinear code is followed along each of its paths, on which its
values are plain quotients of polynomials.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import z3

from splitred.combiners.proof.floats import Float, Floats, OrderedFloats
from splitred.combiners.proof.laws import Law
from splitred.combiners.proof.logic import Truth, both, forget, multiplied_out, negated, remembered
from splitred.combiners.proof.terms import ON_BITS, Term, Terms
from splitred.forking import cached_property
from splitred.ir import I1, Array, Constant, Op, ScalarOp, Value
from splitred.ir.arithmetic import round_to, wrap
from splitred.ir.traversal import depending_on, needed_for

# In Z3's own units, of which it gets through a few million in a second.
_QUERY_WORK = 6_000_000
_DECISION_WORK = 30_000
_TOTAL_WORK = 40_000_000
_NO_ALGEBRAIC_NUMBERS = {"arith.nl.nra": False}  # that search does not keep to the limit
_MAX_PATHS = 3000
_MAX_DEGREE = 40
_HUGE = Fraction(2**1000)
_NONLINEAR = ("math.exp", "math.log", "math.sqrt", "math.powf", "math.fpowi", "complex.abs")
_SELECTING = ("arith.select", "arith.cmpf", "arith.max", "arith.min", "math.isnan", "math.copysign")
_PRODUCTS = ("arith.mulf", "arith.muli", "math.fma")
_ORDERING = ("arith.max", "arith.min", "arith.cmpi", "arith.sitofp", "arith.uitofp", "arith.fpto")


class _OutOfWork(Exception):
    pass


class Solver:
    """All the laws of one proposal share its budget."""

    def __init__(self, precision: int, *, with_signs: bool = False) -> None:
        self.context, self.precision, self.with_signs = z3.Context(), precision, with_signs
        self._paths_left = _MAX_PATHS
        weakref.finalize(self, forget, self.context)

    def proves(self, law: Law) -> bool:
        return all(self.verdicts(law))

    def verdicts(self, law: Law) -> Iterator[bool]:
        """Whether each of its pairs is proved equal."""
        problems = {as_bits: _Problem(self, law, as_bits) for as_bits in (False, True)}
        for pair in zip(law.block.yields[1::2], law.block.yields[2::2]):
            ops = needed_for(law.block.ops, pair)
            try:
                yield any(problems[as_bits].proves(pair, ops) for as_bits in _encodings(ops))
            except _OutOfWork:
                yield False
        try:
            if law.closed and not problems[False].is_closed():
                yield False
        except _OutOfWork:
            yield False

    def counterexample(self, law: Law) -> list[Array] | None:
        """Arguments on which the law may fail. Unknown functions can mislead, so run them."""
        problem, yields = _Problem(self, law, _encodings(law.block.ops)[0]), law.block.yields
        path = problem.whole
        if isinstance(path.terms.floats, OrderedFloats):  # ranks are no values to run
            path.terms.floats = Floats(self.context, lambda truth: truth)
        same = [path.same(pair) for pair in zip(yields[1::2], yields[2::2])]
        try:
            found = self.satisfy([problem.premise, negated(both(*same)), *path.terms.floats.facts])
        except _OutOfWork:
            return None
        if found is None or found is False:
            return None
        return [_value_of(found, path.value(arg), arg) for arg in law.block.args]

    def satisfy(self, truths: Sequence[Truth], *, is_polynomial: bool = False) -> Any:
        """A model; False if there is none; None if Z3 cannot tell."""
        if isinstance(formula := both(*truths), bool):
            return None if formula else False
        tidy = z3.With("simplify", som=True, sort_sums=True, som_blowup=1 << 20, ctx=self.context)
        search = z3.With("smt", **_NO_ALGEBRAIC_NUMBERS, ctx=self.context)
        if is_polynomial:
            exact = z3.Then("simplify", "qfnra-nlsat", ctx=self.context)
            search = z3.Then(tidy, z3.OrElse(exact, search, ctx=self.context), ctx=self.context)
        solver = z3.Then(
            "simplify", "propagate-values", "solve-eqs", search, ctx=self.context
        ).solver()
        solver.add(formula)
        answer = self.check(solver, _QUERY_WORK)
        return solver.model() if answer == z3.sat else False if answer == z3.unsat else None

    def check(self, solver: Any, work: int, *assumptions: Truth) -> Any:
        solver.set("rlimit", work)
        answer = solver.check(*assumptions)
        if answer == z3.unknown and solver.statistics().get_key_value("rlimit count") > _TOTAL_WORK:
            raise _OutOfWork
        return answer

    def spend_a_path(self) -> None:
        self._paths_left -= 1
        if self._paths_left < 0:
            raise _OutOfWork


class _Path:
    """The terms of a law's values, made on demand, so that a branch not taken costs nothing."""

    def __init__(
        self,
        solver: Solver,
        law: Law,
        as_bits: bool,
        decide: Callable[[Truth], Truth],
        whole: _Path | None = None,
    ) -> None:
        floats = (OrderedFloats if _only_selects(law.block.ops) else Floats)(solver.context, decide)
        self.terms = Terms(floats, solver.precision, as_bits=as_bits)
        self.law, self.with_signs = law, solver.with_signs
        self._makers = {op.result: op for op in law.block.ops}
        self._known: dict[Value, Term] = {}
        self._repeated: dict[object, Term] = {}
        self._variables: dict[Value, Term] = whole._variables if whole else {}

    def same(self, pair: tuple[Value, Value]) -> Truth:
        return self.terms.same(*map(self.value, pair), with_signs=self.with_signs)

    def value(self, wanted: Value) -> Term:
        known, pending = self._known, [wanted]
        while pending:
            op = self._makers.get(value := pending[-1])
            if value in known:
                pending.pop()
            elif isinstance(op, ScalarOp):
                needed = self._needed(op)
                if missing := [operand for operand in needed if operand not in known]:
                    pending += missing
                else:
                    known[value] = self._result(op, needed)
            else:
                known[value] = self._leaf(value, op)
        return known[wanted]

    def _needed(self, op: ScalarOp) -> Sequence[Value]:
        if op.name != "arith.select":
            return op.operands
        if (condition := op.operands[0]) not in self._known:
            return [condition]
        answer = self.terms.floats.decide(self._known[condition])
        return [op.operands[2 - answer]] if isinstance(answer, bool) else op.operands

    def _result(self, op: ScalarOp, needed: Sequence[Value]) -> Term:
        operands = [self._known[value] for value in needed]
        if len(needed) < len(op.operands):
            return operands[0]
        key = op.name, op.predicate, op.result.type, *map(id, operands)
        if key not in self._repeated:
            makers = (self._makers.get(value) for value in needed)
            constants = [
                x.elements.real[0].item() if isinstance(x, Constant) else None for x in makers
            ]
            self._repeated[key] = self.terms.of(op, operands, constants)
        return self._repeated[key]

    def _leaf(self, value: Value, op: Op | None) -> Term:
        type_ = value.type.element
        if not isinstance(op, Constant):
            if value not in self._variables:
                is_whole = value in self.law.wholes
                self._variables[value] = self.terms.variable(value.name, type_, is_whole=is_whole)
            return self.terms.settled(self._variables[value])
        if (op.data, type_) not in self._repeated:
            self._repeated[op.data, type_] = self.terms.constant(op.elements[0], type_)
        return self._repeated[op.data, type_]


class _Problem:
    """One law, with one encoding of its integers."""

    def __init__(self, solver: Solver, law: Law, as_bits: bool) -> None:
        self.solver, self.law, self.as_bits = solver, law, as_bits
        self.whole = _Path(solver, law, as_bits, lambda truth: truth)

    @property
    def premise(self) -> Truth:
        return self.whole.value(self.law.block.yields[0])

    def is_closed(self) -> bool:
        values = (self.whole.value(value).value for value in self.law.closed)
        return all(not x.bottom and x.top.is_int() for x in values)

    def proves(self, pair: tuple[Value, Value], ops: Sequence[Op]) -> bool:
        degree = _degree(ops, self.law.block.args)
        if pair[0] == pair[1] or degree > _MAX_DEGREE:
            return pair[0] == pair[1]
        if degree > 1 or (self.as_bits and any(_name(op) == "arith.muli" for op in ops)):
            return self._on_every_path(pair)
        if self.whole.value(pair[0]) is self.whole.value(pair[1]):
            return True
        truths = [self.premise, negated(self.whole.same(pair)), *self.whole.terms.floats.facts]
        return self.solver.satisfy(truths) is False

    @cached_property
    def given(self) -> list[Truth]:
        for arg in self.law.block.args:  # so that the facts about them hold on each path
            self.whole.value(arg)
        return [self.premise, *self.whole.terms.floats.facts]

    @cached_property
    def feasibility(self) -> Any:
        solver = z3.SimpleSolver(ctx=self.solver.context)
        solver.set(**_NO_ALGEBRAIC_NUMBERS)
        solver.add([truth for truth in self.given if truth is not True])
        return solver

    @cached_property
    def ruled_out(self) -> dict[int, bool]:
        """The NaNs and infinities that the premise excludes, so that no path asks again."""
        floats = (x for x in map(self.whole.value, self.law.block.args) if isinstance(x, Float))
        flags = [
            _simplified(own) for x in floats for own in (x.nan, x.up, x.down) if own is not False
        ]
        check = partial(self.solver.check, self.feasibility, _DECISION_WORK)
        return {key: False for key, flag in flags if check(flag) == z3.unsat}

    def _on_every_path(self, pair: tuple[Value, Value]) -> bool:
        if both(*self.given) is False:
            return True
        feasibility, ruled_out = self.feasibility, self.ruled_out
        pending: list[tuple[bool, ...]] = [()]
        while pending:
            self.solver.spend_a_path()
            feasibility.push()
            choices = _Choices(self.solver, feasibility, ruled_out, pending.pop(), pending)
            path = _Path(self.solver, self.law, self.as_bits, choices.decide, self.whole)
            choices.facts = path.terms.floats.facts
            try:
                goal = path.same(pair)
            finally:
                feasibility.pop()
            if goal is True or (goal is not False and z3.is_true(multiplied_out(goal))):
                continue
            truths = [*self.given, *choices.made, *choices.facts, negated(goal)]
            if self.solver.satisfy(truths, is_polynomial=True) is not False:
                return False
        return True


class _Choices:
    """Settles each condition on one path. It repeats `answers`, and notes the paths not taken."""

    def __init__(
        self,
        solver: Solver,
        feasibility: Any,
        settled: Mapping[int, bool],
        answers: Iterable[bool],
        pending: list[tuple[bool, ...]],
    ) -> None:
        self.solver, self.feasibility, self.pending = solver, feasibility, pending
        self.facts: list[Truth] = []
        self.made: list[Truth] = []
        self._repeats, self._answers = iter(answers), list[bool]()
        self._settled = dict(settled)
        self._facts_told = 0

    def decide(self, truth: Truth) -> Truth:
        if isinstance(truth, bool):
            return truth
        key, truth = _simplified(truth)
        if key not in self._settled:
            self._settled[key] = truth if isinstance(truth, bool) else self._choose(truth)
        return self._settled[key]

    def _choose(self, truth: Truth) -> bool:
        for fact in self.facts[self._facts_told :]:
            self.feasibility.add(fact)
        self._facts_told = len(self.facts)
        if (answer := next(self._repeats, None)) is None:
            answer = not self._is_possible(negated(truth))
            if not answer and self._is_possible(truth):
                self.pending.append((*self._answers, True))
        self._answers.append(answer)
        self.made.append(truth if answer else negated(truth))
        self.feasibility.add(self.made[-1])
        return answer

    def _is_possible(self, truth: Truth) -> bool:
        return bool(self.solver.check(self.feasibility, _DECISION_WORK, truth) != z3.unsat)


@remembered
def _simplified(truth: Truth) -> tuple[int, Truth]:
    """With an id that equal formulas share."""
    own = multiplied_out(truth)
    return own.get_id(), z3.is_true(own) or (not z3.is_false(own) and own)


def _name(op: Op) -> str:
    return op.name if isinstance(op, ScalarOp) else ""


def _only_selects(ops: Sequence[Op]) -> bool:
    """Whether no float is computed."""
    on_floats = (
        op for op in ops if not all(x.type.element.is_integer for x in op.operands + op.results)
    )
    return all(_name(op).startswith(_SELECTING) or _is_real_constant(op) for op in on_floats)


def _is_real_constant(op: Op) -> bool:
    return isinstance(op, Constant) and op.result.type.element.kind == "float"


def _degree(ops: Sequence[Op], args: Sequence[Value]) -> int:
    """Roughly that of the polynomials. Multiplying out a high one would not end."""
    varying = depending_on(ops, args)
    degrees = {arg.name: 1 for arg in args}
    for op in ops:
        own = [degrees.get(value.name, 0) for value in op.operands]
        degree = max(own, default=0)
        if _name(op) in _PRODUCTS or _name(op) == "complex.mul":
            degree = max(degree, own[0] + own[1])
        elif _name(op) == "arith.divf" and op.operands[1].name in varying:
            degree = max(2, degree)
        elif _name(op).startswith(_NONLINEAR):
            degree = 2
        degrees[op.result.name] = 1 if op.result.type is I1 else degree
    return max(degrees.values(), default=0)


def _encodings(ops: Sequence[Op]) -> list[bool]:
    """Whether integers are bit-vectors, for each encoding that is worth a try."""
    names = {
        _name(op)
        for op in ops
        if any(x.type.element.is_integer and x.type is not I1 for x in op.operands + op.results)
    }
    needs_bits = bool(names & {*ON_BITS, "arith.muli"})
    if not any(name.startswith(_ORDERING) for name in names):
        return [bool(names)]
    return [True, False] if needs_bits else [False]


def _value_of(model: Any, term: Term, arg: Value) -> Array:
    def known(part: Any) -> Any:
        return model.eval(part, model_completion=True)

    def number(x: Float) -> float:
        for flag, special in ((x.nan, np.nan), (x.up, np.inf), (x.down, -np.inf)):
            if z3.is_true(known(flag)):
                return special
        value = known(x.value.top)
        exact = Fraction((value.approx() if z3.is_algebraic_value(value) else value).as_string())
        return float(max(-_HUGE, min(exact, _HUGE)))

    type_ = arg.type.element
    if type_ is I1:
        return np.array(z3.is_true(known(term)))
    if type_.is_integer:
        return wrap(np.array(known(term).as_long() % 2**64, np.uint64), type_)
    with np.errstate(all="ignore"):
        return round_to(
            np.array(complex(*map(number, term)) if isinstance(term, tuple) else number(term)),
            type_,
        )
