"""The part of a body that must run in order: each step reads the state that the last one left.

Three ways give the same bits. A lone ufunc accumulates. Wide states step, one NumPy call per
op and step. Narrow ones guess a stretch of future states, apply the body to all the guesses at
once, and keep the prefix on which each guess is bit for bit the previous one's successor.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from splitred.forking import cached_property
from splitred.ir import Array, Block, Op, ScalarOp, Value
from splitred.ir.arithmetic import round_to, wrap
from splitred.ir.traversal import depending_on, needed_for, uses
from splitred.reference.scalars import Environment, evaluate
from splitred.reference.work import work_of

WIDE = 256  # points per step from which a NumPy call's own cost no longer dominates
_SHORTEST_GUESS = 64  # steps
_TRIAL_STEPS = 4096
_ADDITIONS = {"arith.addf", "arith.subf", "math.fma", "arith.addi", "arith.subi", "complex.add"}
_COMMUTING = (
    np.add, np.multiply, np.maximum, np.minimum, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
    np.logical_and, np.logical_or, np.logical_xor,
)  # fmt: skip


@dataclass(frozen=True)
class Recurrence:
    """A body, sorted by what its ops wait for."""

    accumulators: tuple[Value, ...]
    yields: tuple[Value, ...]
    before: tuple[Op, ...]  # read no accumulator
    chain: tuple[Op, ...]  # lead from the accumulators to the yields
    after: tuple[Op, ...]  # read an accumulator, but only to check it
    terms: tuple[str, ...]  # what the chain reads from outside itself
    ufuncs: tuple[tuple[np.ufunc, str], ...] | None  # if each yield is `ufunc(own state, term)`
    adds: tuple[bool, ...]  # whether each state is best guessed as a running sum

    @staticmethod
    def of(body: Block, accumulators: tuple[Value, ...]) -> Recurrence:
        waiting = depending_on(body.ops, accumulators)
        before, later = list[Op](), list[Op]()
        for op in body.ops:
            (later if any(v.name in waiting for v in uses(op)) else before).append(op)
        chain = needed_for(later, body.yields)
        in_chain = set(map(id, chain))
        read = [value.name for op in chain for value in uses(op)] + [y.name for y in body.yields]
        sources = [needed_for(chain, [value]) for value in body.yields]
        ufuncs = [_lone_ufunc(ops, own, waiting) for ops, own in zip(sources, accumulators)]
        return Recurrence(
            accumulators,
            body.yields,
            tuple(before),
            tuple(chain),
            tuple(op for op in later if id(op) not in in_chain),
            tuple(dict.fromkeys(name for name in read if name not in waiting)),
            tuple(filter(None, ufuncs)) if all(ufuncs) else None,
            tuple(map(_adds, sources, accumulators)),
        )

    @property
    def can_guess(self) -> bool:
        """A wrong guess must not be able to trap."""
        return all(isinstance(op, ScalarOp) and not op.definition.can_trap for op in self.chain)

    @cached_property
    def must_step(self) -> bool:
        """Whether guessing ahead gets nowhere on plain data, as with `acc * 3 + x`."""
        if not self.can_guess:
            return True
        rng = np.random.default_rng(0)

        def plain(value: Value) -> Array:
            type_, shape = value.type.element, (_TRIAL_STEPS + 1, 1)
            if type_.is_integer:
                return wrap(rng.integers(2, 10, shape), type_)
            return round_to(rng.uniform(0.5, 2, shape), type_)

        read = [*(value for op in self.chain for value in op.operands), *self.yields]
        env = {value.name: plain(value) for value in read if value.name in self.terms}
        states = list(map(plain, self.accumulators))
        with np.errstate(all="ignore"):
            work = _guess_ahead(self, env, self.terms, states)
        return work > 0.8 * _TRIAL_STEPS * work_of(self.chain, 1, copies=len(states))


def _lone_ufunc(ops: Sequence[Op], own: Value, waiting: set[str]) -> tuple[np.ufunc, str] | None:
    if len(ops) != 1 or not isinstance(op := ops[0], ScalarOp) or len(op.operands) != 2:
        return None
    function, (left, right) = op.function, op.operands
    if right == own and function in _COMMUTING:
        left, right = right, left
    if isinstance(function, np.ufunc) and left == own and right.name not in waiting:
        return (function, right.name) if own.type is op.result.type else None
    return None


def _adds(ops: Sequence[Op], own: Value) -> bool:
    moving = depending_on(ops, [own])
    return any(
        isinstance(o, ScalarOp) and o.name in _ADDITIONS and o.result.name in moving for o in ops
    )


def advance(
    body: Recurrence, env: Environment, varying: Sequence[str], states: Sequence[Array]
) -> float:
    """Fill `states[n][1:]` from `states[n][0]`, and return the work that it took.

    Each `varying` value has a first axis of steps.
    """
    steps, width = len(states[0]) - 1, states[0][0].size
    if body.ufuncs and width < WIDE:
        for state, (ufunc, term) in zip(states, body.ufuncs):
            state[1:] = env[term]
            ufunc.accumulate(state, axis=0, dtype=state.dtype, out=state)
        return 2 * work_of(body.chain, steps * width)
    if body.can_guess and width < WIDE and steps >= _SHORTEST_GUESS:
        return _guess_ahead(body, env, varying, states)
    return _step(body, env, varying, states, range(steps))


def _successors(
    body: Recurrence,
    env: Environment,
    varying: Sequence[str],
    states: Sequence[Array],
    at: int | slice,
) -> list[Array]:
    inner = {**env, **{name: env[name][at] for name in varying}}
    inner.update((value.name, state[at]) for value, state in zip(body.accumulators, states))
    evaluate(body.chain, inner)
    return [inner[value.name] for value in body.yields]


def _step(
    body: Recurrence,
    env: Environment,
    varying: Sequence[str],
    states: Sequence[Array],
    steps: range,
) -> float:
    work = len(steps) * work_of(body.chain, states[0][0].size, copies=len(states))
    if not body.can_guess:
        for k in steps:
            for state, value in zip(states, _successors(body, env, varying, states, k)):
                state[k + 1] = value
        return 2 * work
    # The same, with every lookup that can be hoisted out of the loop hoisted.
    inner = dict(env)
    reads = [(name, env[name]) for name in varying]
    reads += [(value.name, state) for value, state in zip(body.accumulators, states)]
    writes = [(value.name, state) for value, state in zip(body.yields, states)]
    calls = [
        (op.result.name, op.function, [value.name for value in op.operands])
        for op in body.chain
        if isinstance(op, ScalarOp)
    ]
    for k in steps:
        for name, array in reads:
            inner[name] = array[k]
        for name, function, operands in calls:
            inner[name] = function(*[inner[operand] for operand in operands])
        for name, state in writes:
            state[k + 1] = inner[name]
    return work


def _guess_ahead(
    body: Recurrence, env: Environment, varying: Sequence[str], states: Sequence[Array]
) -> float:
    steps, width = len(states[0]) - 1, states[0][0].size
    done = guessed = 0  # states up to `done` are right; those up to `guessed` hold something
    reach, debt, work = _SHORTEST_GUESS, 0.0, 0.0
    is_stuck = False
    while done < steps:
        stop = min(steps, done + reach)
        for state in states:
            state[guessed + 1 : stop + 1] = state[guessed]
        guessed = stop
        following = _successors(body, env, varying, states, slice(done, stop))
        window = [state[done : stop + 1] for state in states]
        wrong = np.zeros(stop - done, bool)
        for guesses, values in zip(window, following):
            wrong |= _differ(guesses[1:], values).reshape(len(wrong), -1).any(axis=1)
        # The successor of a right state is right, so the first wrong guess is settled too.
        settled = int(wrong.argmax()) + 1 if wrong.any() else len(wrong)
        updates = [
            np.broadcast_to(v, guesses[1:].shape).copy() for v, guesses in zip(following, window)
        ]
        for guesses, values, adds in zip(window, updates, body.adds):
            if is_stuck and not adds:  # each step may overwrite the state, as ties of zeros do
                guesses[1:] = values
            else:
                _guess_again(guesses, values, settled, adds)
        is_stuck = not is_stuck and settled < 8
        work += work_of(body.chain, len(wrong) * width, copies=10 * len(states))
        # `debt` is the time spent beyond what stepping would have taken, in steps.
        debt = max(0, debt + 8 + len(wrong) * width / 100 - settled)
        done += settled
        if settled > reach // 8:
            reach *= 2
        if debt > 16 * (8 + reach * width / 100):
            stop = min(steps, done + int(4 * debt))
            work += _step(body, env, varying, states, range(done, stop))
            done, guessed, reach, debt = stop, stop, max(_SHORTEST_GUESS, reach // 4), 0.0
    return work


def _guess_again(guesses: Array, successors: Array, settled: int, adds: bool) -> None:
    """Keep the settled states, and extend them by the change that each later step made."""
    old, new = guesses[settled:-1], successors[settled:]
    if adds and guesses.dtype != np.bool_ and np.isfinite(successors[settled - 1]).all():
        guesses[settled + 1 :] = new - old
        guesses[1 : settled + 1] = successors[:settled]
        np.add.accumulate(guesses[settled:], axis=0, dtype=guesses.dtype, out=guesses[settled:])
        return
    changed = np.concatenate([np.ones_like(guesses[:1], bool), _differ(old, new)])
    step = np.arange(len(changed)).reshape(-1, *[1] * (changed.ndim - 1))
    latest = np.maximum.accumulate(changed * step, axis=0)
    guesses[1:settled] = successors[: settled - 1]
    guesses[settled:] = np.take_along_axis(successors[settled - 1 :], latest, axis=0)


def _differ(a: Array, b: Array) -> Array:
    """Bit for bit."""
    if a.dtype.kind == "c":
        return _differ(a.real, b.real) | _differ(a.imag, b.imag)
    different: Array = a.view(f"u{a.itemsize}") != b.view(f"u{b.itemsize}")
    return different
