"""A function's arguments, body and results on buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from splitred.affine.row_major import loop_dims
from splitred.bufferise.bufferiser import Bufferiser, Held
from splitred.bufferise.conditions import Conditions
from splitred.bufferise.control import lower_for, lower_if, lower_while, lower_workers
from splitred.bufferise.indexing import Indexing
from splitred.bufferise.instance import Instance
from splitred.bufferise.ops import BufferProgram, Tensor
from splitred.bufferise.scalars import Scalars
from splitred.bufferise.slices import lower_extract_slice, lower_insert_slice
from splitred.bufferise.views import Extents, View, known
from splitred.bufferise.workers import Workers
from splitred.errors import Unsupported, compiling
from splitred.ir import (
    Block,
    Builder,
    ExtractSlice,
    For,
    If,
    InsertSlice,
    Op,
    Program,
    ScalarType,
    TensorType,
    Type,
    While,
)

_LOWERINGS: dict[type[Op], Callable[..., Sequence[Held]]] = {
    For: lower_for,
    While: lower_while,
    If: lower_if,
    Workers: lower_workers,
    ExtractSlice: lower_extract_slice,
    InsertSlice: lower_insert_slice,
}


def check_shapes(program: Program, instance: Instance) -> Conditions:
    """Raise if dynamic extents do not fit. A plan may drop the operand that would show it."""
    conditions = Conditions()
    if any(None in type_.shape for type_ in program.function.arg_types):
        with suppress(*[Unsupported] * instance.is_static):
            bufferised(program, instance, conditions)
    return conditions


@compiling()
def bufferised(
    program: Program, instance: Instance, conditions: Conditions | None = None
) -> BufferProgram:
    """It adds to `conditions`."""
    function, contents, strides = program.function, dict(instance.contents), dict(instance.strides)
    b, indexing, views = Builder(), Indexing(), dict[str, View]()
    state = Bufferiser(Scalars(indexing, views, {}, conditions or Conditions()), views)
    state.handlers.update((kind, partial(lower, state)) for kind, lower in _LOWERINGS.items())
    arguments, args = list[Tensor](), list[Held]()
    for n, (type_, shape) in enumerate(zip(function.arg_types, instance.shapes)):
        view = state.fresh(b, shape, type_.element, "in")
        assert view.buffer
        layout = indexing.offset(loop_dims(len(shape)), strides[n]) if n in strides else None
        view = replace(
            view, buffer=(buffer := replace(view.buffer, space="argument")), layout=layout
        )
        arguments.append(Tensor(buffer, _refined(type_, shape), shape))
        args.append(_argument(state, b, view, type_, contents.get(n)))
    results: list[Tensor] = []
    for held, type_ in zip(state.block(b, function.body, args), function.result_types):
        view = held if isinstance(held, View) else View((), held.type.element, splat=held)
        is_own = view.is_whole and view.buffer and view.buffer.space == "heap"
        if not is_own or any(view.buffer is result.buffer for result in results):
            state.copy(b, view, view := state.fresh(b, view.shape, view.element, "out"))
        assert view.buffer
        results.append(Tensor(view.buffer, _refined(type_, view.shape), view.shape))
    return BufferProgram(
        function.symbol,
        tuple(arguments),
        tuple(results),
        Block((), (*state.scalars.constants.values(), *b.ops), ()),
        tuple(indexing.symbols),
        frozenset(b.names),
        indexing.sizes,
        tuple(state.conditions.not_negative),
    )


def _refined(type_: Type, shape: Extents) -> Type:
    extents = tuple(n if isinstance(n, int) else None for n in shape)
    return type_ if isinstance(type_, ScalarType) else TensorType(extents, type_.element)


def _argument(state: Bufferiser, b: Builder, view: View, type_: Type, data: bytes | None) -> Held:
    if data is None:
        return view if isinstance(type_, TensorType) else state.scalars.element(b, view, ())
    value = np.frombuffer(data, view.element.dtype).reshape(known(view.shape) or ())
    if isinstance(type_, TensorType):
        return state.constant(b, value.copy(), type_.element)
    return state.scalars.constant(b, value, type_)
