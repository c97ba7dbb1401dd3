"""From a planned Program toward a LoopProgram, for given argument shapes.

These steps serve every target. `tasks.py` and `grid.py` then turn the nests into loops.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from splitred.bufferise.bufferiser import Bufferiser, Held, Pending
from splitred.bufferise.control import lower_for, lower_if
from splitred.bufferise.nest import Nest
from splitred.bufferise.scalars import Scalars
from splitred.bufferise.views import View
from splitred.errors import Unsupported, compiling
from splitred.ir import (
    Array,
    Block,
    Builder,
    For,
    Function,
    If,
    Names,
    Op,
    ScalarType,
    TensorType,
    Type,
)
from splitred.ir.traversal import walk
from splitred.loops.builder import Indexing
from splitred.loops.ops import Access, Buffer, LoopProgram, Tensor

# Appends the loops of consecutive nests. It is given the ops around them too, outermost first.
Schedule = Callable[[Builder, Sequence[Pending], Sequence[Op]], None]


def check_shapes(
    function: Function, shapes: Sequence[tuple[int, ...]], fixed: Mapping[int, Array]
) -> None:
    """Raise if the shapes do not fit. A plan may have dropped the operand that would show it."""
    with suppress(Unsupported), compiling():
        bufferise(Names(), Indexing(), function, shapes, fixed)


def bufferise(
    names: Names,
    indexing: Indexing,
    function: Function,
    shapes: Sequence[tuple[int, ...]],
    fixed: Mapping[int, Array],
) -> LoopProgram:
    """The function on buffers, with its nests pending."""
    b, views = Builder(names), dict[str, View]()
    state = Bufferiser(Scalars(indexing, views, {}), views)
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
    body = Block((), tuple(b.ops), ())
    return LoopProgram(function.symbol, tuple(arguments), tuple(results), body)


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


def count_users(program: LoopProgram) -> Counter[Buffer]:
    """The pending nests and the accesses that touch each buffer. Returning it counts too."""
    users = Counter(result.buffer for result in program.results)
    for op in walk(program.body.ops):
        if isinstance(op, Pending | Access):
            users.update(op.nest.touched if isinstance(op, Pending) else [op.buffer])
    return users


def private_parts(
    nests: Sequence[Nest], shares: Mapping[Hashable, int], users: Counter[Buffer]
) -> dict[Buffer, Buffer]:
    """For each buffer that only these nests use, one that holds a single task's share of it."""
    inside = Counter(buffer for nest in nests for buffer in nest.touched)
    written = (slot.buffer for nest in nests for slot in nest.outputs)
    return {
        buffer: replace(buffer, size=shares[buffer])
        for buffer in written
        if buffer in shares and inside[buffer] == users[buffer]
    }


def scheduled(
    names: Names, block: Block, schedule: Schedule, enclosing: Sequence[Op] = ()
) -> Block:
    """The block with loops for each run of pending nests."""
    b, waiting = Builder(names), list[Pending]()
    for op in block.ops:
        if isinstance(op, Pending):
            waiting.append(op)
            continue
        # Plain scalar ops need no nest, so they can go ahead of those that wait.
        if op.regions or isinstance(op, Access):
            schedule(b, waiting, enclosing)
            waiting = []
        regions = tuple(
            scheduled(names, region, schedule, [*enclosing, op]) for region in op.regions
        )
        b.ops.append(replace(op, regions=regions) if regions else op)
    schedule(b, waiting, enclosing)
    return replace(block, ops=tuple(b.ops))
