"""Scalar code, evaluated at many points at once: each scalar is an array, and they broadcast."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from splitred.errors import Error, Trap, Unsupported
from splitred.ir import (
    AffineApply,
    Array,
    Assert,
    Block,
    Constant,
    Extent,
    Extract,
    For,
    If,
    LoopIndex,
    Op,
    ScalarOp,
    ScalarType,
    Value,
    While,
)
from splitred.ir.arithmetic import signed, unsigned, wrap
from splitred.ir.generic import indexed_loops, loop_key
from splitred.ir.printer import op_name
from splitred.ir.traversal import captured
from splitred.reference.endless import Watch

Environment = dict[str, Array]


def evaluate(ops: Iterable[Op], env: Environment) -> None:
    """Add the results of `ops` to `env`."""
    for op in ops:
        try:
            operands = [env[value.name] for value in op.operands]
            if type(op) is ScalarOp:
                env[op.results[0].name] = op.function(*operands)
            else:
                results = SCALAR_HANDLERS.get(type(op), unsupported)(op, operands, env)
                env.update(zip([result.name for result in op.results], results))
        except Error as error:
            error.locate(op.place)
            raise


def apply_block(
    block: Block, args: Sequence[Array], outer: Environment | None = None
) -> list[Array]:
    """What a block of scalar ops yields for these arguments."""
    env = {**(outer or {}), **dict(zip([arg.name for arg in block.args], args, strict=True))}
    with np.errstate(all="ignore"):
        evaluate(block.ops, env)
    return [env[value.name] for value in block.yields]


def unsupported(op: Op, *_: object) -> list[Array]:
    raise Unsupported(f"cannot execute {op_name(op)} here", op.place)


def check_indices(what: str, indices: Sequence[Array], shape: tuple[int, ...]) -> None:
    for axis, (index, extent) in enumerate(zip(indices, shape)):
        outside = (index < 0) | (index >= extent)
        if outside.any():
            bad = np.asarray(index)[outside].flat[0]
            raise Trap(f"{what}: index {bad} is outside axis {axis}, whose extent is {extent}")


def loop_bounds(op: For, operands: Sequence[Array]) -> list[Array]:
    view = unsigned if op.is_unsigned else signed
    lower, upper, step = (view(x, op.operands[0].type.element) for x in operands[:3])
    if (step <= 0).any():
        raise Trap("the step of scf.for is not positive")
    return [lower, upper, step]


def _constant(op: Constant, *_: object) -> list[Array]:
    return [op.array]


def _affine(op: AffineApply, operands: list[Array], _: Environment) -> list[Array]:
    dims, symbols = operands[: op.map.num_dims], operands[op.map.num_dims :]
    try:
        with np.errstate(divide="raise"):
            values = [np.asarray(e.evaluate(dims, symbols), np.int64) for e in op.map.results]
    except FloatingPointError:
        raise Trap("integer division by zero") from None
    return [reduce(np.maximum if op.kind == "max" else np.minimum, values)]


def _assert(op: Assert, operands: list[Array], _: Environment) -> list[Array]:
    if not operands[0].all():
        raise Trap(f"assertion failed: {op.message}")
    return []


def _extract(_: Extract, operands: list[Array], __: Environment) -> list[Array]:
    source, *indices = operands
    check_indices("tensor.extract", indices, source.shape)
    return [source[tuple(indices)]]


def _extent(_: Extent, operands: list[Array], __: Environment) -> list[Array]:
    source, axis = operands
    if ((axis < 0) | (axis >= source.ndim)).any():
        raise Trap(f"tensor.dim asks for an axis that rank {source.ndim} does not have")
    return [np.array(source.shape, np.int64)[axis]]


def _only_where(
    active: Array, block: Block, args: Sequence[Array], env: Environment, others: Sequence[Array]
) -> list[Array]:
    """Run a block on the active points alone, since it may trap on the rest, which get `others`."""
    used = captured(block)
    keys = [value.name for value in used if isinstance(value.type, ScalarType)]
    keys += map(loop_key, indexed_loops(block))
    shape = np.broadcast_shapes(
        *(x.shape for x in [active, *args, *others, *map(env.__getitem__, keys)])
    )
    mask = np.broadcast_to(active, shape)
    results = [np.broadcast_to(other, shape).copy() for other in others]
    if mask.any():
        inner = {value.name: env[value.name] for value in used}
        inner.update((key, np.broadcast_to(env[key], shape)[mask]) for key in keys)
        chosen = [np.broadcast_to(arg, shape)[mask] for arg in args]
        for result, value in zip(results, apply_block(block, chosen, inner)):
            result[mask] = value
    return results


def _zeros(values: Sequence[Value]) -> list[Array]:
    return [np.zeros((), value.type.element.dtype) for value in values]


def _if(op: If, operands: list[Array], env: Environment) -> list[Array]:
    taken = _only_where(operands[0], op.regions[0], [], env, _zeros(op.results))
    return _only_where(~operands[0], op.regions[1], [], env, taken)


def _for(op: For, operands: list[Array], env: Environment) -> list[Array]:
    counter, upper, step = loop_bounds(op, operands)
    state, active = operands[3:], counter < upper
    while active.any():
        args = [wrap(counter, op.operands[0].type.element), *state]
        state = _only_where(active, op.body, args, env, state)
        active = active & (counter + step > counter) & (counter + step < upper)
        counter = counter + step
    return state


def _while(op: While, state: list[Array], env: Environment) -> list[Array]:
    (before, after), watch = op.regions, Watch(op)
    active, *passed = np.array(True), *_zeros(op.results)
    while True:
        active, *passed = _only_where(active, before, state, env, [np.array(False), *passed])
        if not active.any():
            return passed
        watch.trip(state, state := _only_where(active, after, passed, env, state))


SCALAR_HANDLERS: dict[type[Op], Callable[[Any, list[Array], Environment], list[Array]]] = {
    Constant: _constant,
    LoopIndex: lambda op, _, env: [env[loop_key(op.dim)]],
    AffineApply: _affine,
    Assert: _assert,
    Extract: _extract,
    Extent: _extent,
    If: _if,
    For: _for,
    While: _while,
}
