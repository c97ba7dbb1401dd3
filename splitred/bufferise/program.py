"""A function's arguments, body and results on buffers."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from splitred.bufferise.bufferiser import Bufferiser, Held
from splitred.bufferise.control import lower_for, lower_if
from splitred.bufferise.indexing import Indexing
from splitred.bufferise.instance import Instance
from splitred.bufferise.ops import BufferProgram, Tensor
from splitred.bufferise.scalars import Scalars
from splitred.bufferise.views import View
from splitred.errors import Unsupported, compiling
from splitred.ir import Block, Builder, For, If, Program, ScalarType, TensorType, Type


def check_shapes(program: Program, instance: Instance) -> None:
    """Raise if dynamic extents do not fit. A plan may drop the operand that would show it."""
    if any(None in type_.shape for type_ in program.function.arg_types):
        with suppress(Unsupported):
            bufferised(program, instance)


@compiling()
def bufferised(program: Program, instance: Instance) -> BufferProgram:
    function, contents = program.function, dict(instance.contents)
    b, indexing, views = Builder(), Indexing(), dict[str, View]()
    state = Bufferiser(Scalars(indexing, views, {}), views)
    state.handlers.update({For: partial(lower_for, state), If: partial(lower_if, state)})
    arguments, args = list[Tensor](), list[Held]()
    for n, (type_, shape) in enumerate(zip(function.arg_types, instance.shapes)):
        view = state.fresh(b, shape, type_.element, "in")
        assert view.buffer
        view = replace(view, buffer=(buffer := replace(view.buffer, space="argument")))
        arguments.append(Tensor(buffer, _static(type_, shape)))
        args.append(_argument(state, b, view, type_, contents.get(n)))
    results: list[Tensor] = []
    for held, type_ in zip(state.block(b, function.body, args), function.result_types):
        view = held if isinstance(held, View) else View((), held.type.element, splat=held)
        is_own = view.is_whole and view.buffer and view.buffer.space == "heap"
        if not is_own or any(view.buffer is result.buffer for result in results):
            state.copy(b, view, view := state.fresh(b, view.shape, view.element, "out"))
        assert view.buffer
        results.append(Tensor(view.buffer, _static(type_, view.shape)))
    body = Block((), tuple(b.ops), ())
    symbols, names = tuple(indexing.symbols), frozenset(b.names)
    return BufferProgram(function.symbol, tuple(arguments), tuple(results), body, symbols, names)


def _static(type_: Type, shape: tuple[int, ...]) -> Type:
    return type_ if isinstance(type_, ScalarType) else TensorType(shape, type_.element)


def _argument(state: Bufferiser, b: Builder, view: View, type_: Type, data: bytes | None) -> Held:
    if data is None:
        return view if isinstance(type_, TensorType) else state.scalars.element(b, view, ())
    value = np.frombuffer(data, view.element.dtype).reshape(view.shape)
    if isinstance(type_, TensorType):
        return state.constant(b, value.copy(), type_.element)
    return state.scalars.constant(b, value, type_)
