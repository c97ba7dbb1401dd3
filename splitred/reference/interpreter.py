"""Runs a program, op by op.

Each run is a generator that pauses at every GenericOp, so that several runs of one program can
be taken through a slow op together.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from splitred.errors import Error
from splitred.float_mode import ieee_mode
from splitred.ir import (
    Array,
    Block,
    Call,
    For,
    GenericOp,
    If,
    Insert,
    InsertSlice,
    Op,
    Opaque,
    Program,
    ScalarType,
    While,
)
from splitred.ir.arithmetic import wrap
from splitred.ir.inlining import inlined, require_executable
from splitred.ir.program import require_program
from splitred.ir.traversal import uses, walk
from splitred.limits import MAX_PROBE_TRIPS
from splitred.reference.arguments import Results, as_results, checked_arguments
from splitred.reference.endless import MOST_TRIPS, Watch
from splitred.reference.generic import Nest, execute
from splitred.reference.races import Writers
from splitred.reference.scalars import Environment, evaluate, loop_bounds
from splitred.reference.tensors import DEFAULT_JUNK, TENSOR_HANDLERS, Memory
from splitred.reference.work import Meter, work_of

Outcome = list[Array] | Error
_DISPATCH = 1e-5  # the work of any op outside a body


@dataclass(frozen=True)
class _Request:
    nest: Nest
    operands: list[Array]
    captured: Environment


_Run = Generator[_Request, list[Array], list[Array]]


def run(program: Program, *arrays: Any) -> Results:
    """Execute a program with NumPy. This is the reference that splits and kernels are checked by.

    >>> sr.run(sr.from_einsum("ik->i", (2, 3)), [[1, 2, 3], [4, 5, 6]])
    array([ 6., 15.], dtype=float32)

    Loops run in lexicographic order, and every scalar op rounds or wraps to its type. Returns one
    array, or a tuple for several results. For speed, use `compile`.
    """
    (outcome,) = run_many(program, [arrays], most_trips=math.inf)
    if isinstance(outcome, Error):
        raise outcome
    return as_results(outcome)


@ieee_mode()
def run_many(
    program: Program,
    batch: Sequence[Sequence[Any]],
    junk: int = DEFAULT_JUNK,
    meter: Meter | None = None,
    *,
    finds_races: bool = False,
    most_trips: float = MAX_PROBE_TRIPS,
) -> list[Outcome]:
    """The results or the error for each argument list. Empty tensors are filled with `junk`.

    With `finds_races`, a run fails if two iterations of an `scf.forall` write the same element.
    It also fails if an `scf.while` takes more than `most_trips`.
    """
    body = executable_body(program)
    arguments = [checked_arguments(program.function, arrays) for arrays in batch]
    interpreter = _Interpreter(Memory(junk), meter or Meter(), finds_races)
    earlier = MOST_TRIPS.set(most_trips)
    try:
        with np.errstate(all="ignore"):
            return interpreter.finish([interpreter.main(body, arrays) for arrays in arguments])
    finally:
        MOST_TRIPS.reset(earlier)


def executable_body(program: Program) -> Block:
    """The entry's body with calls inlined, once nothing in it is beyond the model."""
    require_program(program)
    function = program.function
    if any(isinstance(op, Call | Opaque) for op in walk(function.body.ops)):
        return flat_body(program)
    require_executable(function, program.callee)
    return function.body


def flat_body(program: Program) -> Block:
    """The same, and with every value named once, as rewrites need."""
    require_program(program)
    return inlined(program.function, program.callee)


class _Interpreter:
    def __init__(self, memory: Memory, meter: Meter, finds_races: bool) -> None:
        self.memory, self.meter, self.finds_races = memory, meter, finds_races
        self._nests: dict[int, Nest] = {}
        self._deaths: dict[int, list[list[str]]] = {}

    def finish(self, runs: Sequence[_Run]) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        replies: dict[int, Any] = dict.fromkeys(range(len(runs)))
        while replies:
            groups: dict[object, dict[int, _Request]] = {}
            for n in list(replies):
                try:
                    request = runs[n].send(replies.pop(n))
                except StopIteration as stop:
                    outcomes[n] = stop.value
                except Error as error:
                    outcomes[n] = error
                else:
                    alike = (id(request.nest), *(x.shape for x in request.operands))
                    joins = request.nest.gains_from_batching(max(x.size for x in request.operands))
                    groups.setdefault(alike if joins else n, {})[n] = request
            pending = list(groups.values())
            while pending:
                group = pending.pop()
                try:
                    replies.update(zip(group, self._generic(list(group.values()))))
                except Error as error:
                    if len(group) > 1:  # find out whose fault it was
                        pending += [{n: request} for n, request in group.items()]
                        continue
                    ((n, request),) = group.items()
                    error.locate(request.nest.op.place)
                    outcomes[n] = error
        return [outcomes[n] for n in range(len(runs))]

    def _generic(self, requests: Sequence[_Request]) -> list[list[Array]]:
        def stacked(arrays: Sequence[Array]) -> Array:
            return np.asarray(arrays[0])[None] if len(arrays) == 1 else np.stack(arrays)

        nest = requests[0].nest
        operands = [stacked(column) for column in zip(*(r.operands for r in requests))]
        inits = [self.memory.copy(x) for x in operands[nest.op.num_inputs :]]
        outer = dict(requests[0].captured)
        for name, type_ in nest.captures:
            if isinstance(type_, ScalarType):
                outer[name] = stacked([request.captured[name] for request in requests])
        execute(nest, operands[: nest.op.num_inputs] + inits, outer, self.meter)
        return [[init[n, ...] for init in inits] for n in range(len(requests))]

    def main(self, body: Block, args: Sequence[Array]) -> _Run:
        results = yield from self._block(body, args, {})
        return [self.memory.copy(np.asarray(result)) for result in results]

    def _block(
        self, block: Block, args: Sequence[Array], env: Environment, writers: Writers | None = None
    ) -> _Run:
        env.update(zip([arg.name for arg in block.args], args))
        for op, dead in zip(block.ops, self._last_uses(block)):
            try:
                yield from self._op(op, env, writers)
            except Error as error:
                error.locate(op.place)
                raise
            for name in dead:
                del env[name]
        return [env[value.name] for value in block.yields]

    def _last_uses(self, block: Block) -> list[list[str]]:
        """For each op, the block's own values that are dead after it."""
        if id(block) not in self._deaths:
            last = {r.name: n for n, op in enumerate(block.ops) for r in op.results}
            for n, op in enumerate(block.ops):
                last.update((value.name, n) for value in uses(op) if value.name in last)
            self._deaths[id(block)] = deaths = [list[str]() for _ in block.ops]
            for name in last.keys() - {value.name for value in block.yields}:
                deaths[last[name]].append(name)
        return self._deaths[id(block)]

    def _while(self, op: While, state: list[Array], env: Environment) -> _Run:
        (before, after), watch = op.regions, Watch(op)
        while True:
            goes_on, *passed = yield from self._block(before, state, env)
            if not goes_on:
                return passed
            watch.trip(state, state := (yield from self._block(after, passed, env)))

    def _op(
        self, op: Op, env: Environment, writers: Writers | None
    ) -> Generator[_Request, list[Array], None]:
        operands = [env[value.name] for value in op.operands]
        self.meter.spend(_DISPATCH)
        if isinstance(op, GenericOp):
            nest = self._nests.get(id(op)) or self._nests.setdefault(id(op), Nest.of(op))
            results = yield _Request(nest, operands, {name: env[name] for name, _ in nest.captures})
        elif isinstance(op, If):
            results = yield from self._block(op.regions[0 if operands[0] else 1], (), dict(env))
        elif isinstance(op, For):
            results, inner = operands[3:], dict(env)
            if self.finds_races and not (writers and writers.owns(op)):
                writers = Writers(op)
            for count in range(*map(int, loop_bounds(op, operands))):
                counter = wrap(np.array(count % (1 << 64), np.uint64), op.operands[0].type.element)
                results = yield from self._block(op.body, [counter, *results], inner, writers)
        elif isinstance(op, While):
            results = yield from self._while(op, operands, dict(env))
        elif type(op) in TENSOR_HANDLERS:
            results = [TENSOR_HANDLERS[type(op)](op, env, self.memory)]
            if isinstance(op, Insert | InsertSlice):
                self.meter.spend(work_of((), results[0].size, copies=1))
            if isinstance(op, InsertSlice) and writers and writers.owns(op):
                writers.record(op, env)
        else:
            evaluate([op], env)
            return
        env.update(zip([result.name for result in op.results], results))
