"""From a planned Program to a LoopProgram, for given argument shapes and a given machine."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from splitred.affine import Expr
from splitred.errors import Place, Unsupported, compiling
from splitred.ir import (
    Array,
    Block,
    Builder,
    For,
    Function,
    If,
    Names,
    Op,
    Program,
    ScalarType,
    TensorType,
    Type,
)
from splitred.ir.traversal import replace_ops, walk
from splitred.loops.bufferisation import Bufferiser, Held, Pending
from splitred.loops.contraction import contraction_schedule, emit_contraction
from splitred.loops.control import lower_for, lower_if
from splitred.loops.dots import with_packed_dots
from splitred.loops.guards import Scalars
from splitred.loops.indexing import Indexing
from splitred.loops.nest import Nest, Slot
from splitred.loops.ops import Access, Buffer, LoopProgram, Tensor
from splitred.loops.tiles import Tiler
from splitred.loops.views import View
from splitred.plan.contraction import ContractionSchedule
from splitred.plan.machine import Machine
from splitred.plan.stages import Stage, form_stages


@compiling()
def lower_to_loops(
    program: Program,
    shapes: Sequence[tuple[int, ...]],
    machine: Machine,
    fixed: Mapping[int, Array] | None = None,
) -> LoopProgram:
    """`fixed` holds the values of the arguments that sizes depend on."""
    b, indexing = Builder(), Indexing()
    arguments, results = bufferise(b, indexing, program.function, shapes, fixed or {})
    b.ops = list(replace_ops(Block((), tuple(b.ops), ()), partial(_in_dots, b.names, machine)).ops)
    users = Counter(buffer for op in walk(b.ops) for buffer in _buffers(op))
    users.update(result.buffer for result in results)
    scheduler = _Scheduler(indexing, machine, users)
    body = scheduler.block(b, Block((), tuple(b.ops), ()))
    contractions = tuple(scheduler.contractions)
    return LoopProgram(
        program.function.symbol, tuple(arguments), tuple(results), body, contractions
    )


def check_shapes(
    function: Function, shapes: Sequence[tuple[int, ...]], fixed: Mapping[int, Array]
) -> None:
    """Raise if the shapes do not fit. A plan may have dropped the operand that would show it."""
    with suppress(Unsupported), compiling():
        bufferise(Builder(), Indexing(), function, shapes, fixed)


def bufferise(
    b: Builder,
    indexing: Indexing,
    function: Function,
    shapes: Sequence[tuple[int, ...]],
    fixed: Mapping[int, Array],
) -> tuple[list[Tensor], list[Tensor]]:
    """Append the function's ops, with its nests pending. Returns its arguments and results."""
    views: dict[str, View] = {}
    state = Bufferiser(Scalars(indexing, views, {}, {}), views)
    state.handlers.update({For: partial(lower_for, state), If: partial(lower_if, state)})
    arguments, args = list[Tensor](), list[Held]()
    for n, (type_, shape) in enumerate(zip(function.arg_types, shapes)):
        view = state.fresh(b, shape, type_.element, "in")
        assert view.buffer
        view = replace(view, buffer=(buffer := replace(view.buffer, space="argument")))
        arguments.append(Tensor(buffer, _static(type_, shape)))
        args.append(_argument(state, b, view, type_, fixed.get(n)))
    results: list[Tensor] = []
    for held, type_ in zip(state.block(b, function.body, args), function.result_types):
        view = held if isinstance(held, View) else View((), held.type.element, splat=held)
        taken = [result.buffer for result in results]
        if (
            not view.is_whole
            or not view.buffer
            or view.buffer.space != "heap"
            or view.buffer in taken
        ):
            state.copy(b, view, view := state.fresh(b, view.shape, view.element, "out"))
        assert view.buffer
        results.append(Tensor(view.buffer, _static(type_, view.shape)))
    return arguments, results


def _in_dots(names: Names, machine: Machine, op: Op) -> list[Op] | None:
    if not isinstance(op, Pending):
        return None
    nests = with_packed_dots(b := Builder(names), op.nest, machine)
    return [*b.ops, *(replace(op, nest=nest) for nest in nests)]


def _static(type_: Type, shape: tuple[int, ...]) -> Type:
    return type_ if isinstance(type_, ScalarType) else TensorType(shape, type_.element)


def _argument(state: Bufferiser, b: Builder, view: View, type_: Type, value: Array | None) -> Held:
    if isinstance(type_, TensorType):
        return view if value is None else state.constant(b, value.copy(), type_.element)
    return (
        state.scalars.element(b, view, ())
        if value is None
        else state.scalars.constant(b, value, type_)
    )


def _buffers(op: Op) -> set[Buffer]:
    return (
        _touched(op.nest)
        if isinstance(op, Pending)
        else {op.buffer}
        if isinstance(op, Access)
        else set()
    )


def _touched(nest: Nest) -> set[Buffer]:
    slots = [*nest.inputs, *nest.inits, *nest.outputs]
    return {slot.buffer for slot in slots if isinstance(slot, Slot)} | nest.gathered


class _Scheduler:
    """Replaces each run of pending nests by its stages."""

    def __init__(self, indexing: Indexing, machine: Machine, users: Counter[Buffer]) -> None:
        self.indexing, self.machine, self.users = indexing, machine, users
        self.contractions: list[tuple[Place | None, ContractionSchedule]] = []

    def block(self, outer: Builder, block: Block) -> Block:
        b, waiting = Builder(outer.names), list[Pending]()
        for op in block.ops:
            if isinstance(op, Pending):
                waiting.append(op)
                continue
            # Plain scalar ops need no nest, so they can go ahead of those that wait.
            if op.regions or isinstance(op, Access):
                self.run(b, waiting)
                waiting = []
            b.ops.append(
                replace(op, regions=tuple(self.block(b, r) for r in op.regions))
                if op.regions
                else op
            )
        self.run(b, waiting)
        return replace(block, ops=tuple(b.ops))

    def run(self, b: Builder, pending: Sequence[Pending]) -> None:
        nests = [op.nest for op in pending]
        schedules = [contraction_schedule(nest, self.machine) for nest in nests]
        footprints = [nest.footprint for nest in nests]
        for stage in form_stages(footprints, self.machine, list(map(bool, schedules))):
            first = stage.members[0].position
            if schedule := schedules[first]:
                self.contractions.append((pending[first].place, schedule))
                emit_contraction(b, self.indexing, nests[first], schedule)
            else:
                self.stage(b, stage, nests)

    def stage(self, b: Builder, stage: Stage, nests: Sequence[Nest]) -> None:
        if stage.tasks == 1:
            for member in stage.members:
                Tiler(self.indexing, nests[member.position]).emit(b, member.lanes, {})
            return
        members = [nests[member.position] for member in stage.members]
        inside = Counter(itertools.chain.from_iterable(map(_touched, members)))
        private = {
            buffer: replace(buffer, size=stage.shares[buffer])
            for buffer, count in inside.items()
            if buffer in stage.shares and count == self.users[buffer]
        }

        def task(inner: Builder, at: list[Expr]) -> None:
            windows = {whole: (part, at[0] * part.size) for whole, part in private.items()}
            for member, nest in zip(stage.members, members):
                assert member.dim is not None
                spans = {member.dim: (at[0] * member.tile, member.tile)}
                Tiler(self.indexing, nest, windows, nest.ahead(member.prefetches)).emit(
                    inner, member.lanes, spans
                )

        self.indexing.tasks(b, [stage.tasks], task, list(private.values()))
