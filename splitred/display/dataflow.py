"""Which elements a program combines with which, found by running it on labels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from splitred.errors import Unsupported
from splitred.ir import Array, GenericOp, Program
from splitred.ir.tensor_ops import VIEWS
from splitred.ir.traversal import uses, walk
from splitred.ir.types import Value, static_shape
from splitred.reference.interpreter import executable_body
from splitred.reference.tensors import TENSOR_HANDLERS, Memory

MAX_POINTS = 10_000  # elements of a tensor, or steps of a whole program


@dataclass(frozen=True)
class Element:
    """One element of an argument."""

    argument: int
    index: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One run of an op's body, which updates the output element at `target`."""

    op: GenericOp
    target: tuple[int, ...]
    sources: tuple[Node, ...]  # the accumulators first; constants are left out
    depth: int  # the longest chain of steps that ends here


Node = Element | Step


def depth_of(node: Node) -> int:
    return node.depth if isinstance(node, Step) else 0


def first_result(program: Program) -> Node:
    """How the first element of the program's first result is computed."""
    body = executable_body(program)
    generics = [op for op in body.ops if isinstance(op, GenericOp)]
    _require_small(sum(math.prod(n or 0 for n in op.extents) for op in generics), "steps")
    env = {arg.name: _elements(n, arg) for n, arg in enumerate(body.args)}
    for op in body.ops:
        if isinstance(op, GenericOp):
            env.update(zip([result.name for result in op.results], _run(op, env)))
        elif isinstance(op, VIEWS) and len(op.operands) == 1:
            env[op.result.name] = TENSOR_HANDLERS[type(op)](op, env, Memory())
        elif any(env[value.name].any() for value in uses(op)):
            raise Unsupported("only Linalg ops, reshapes and static slices can be drawn", op.place)
        else:
            env.update((result.name, _constants(result)) for result in op.results)
    node: Node | None = next(iter(env[body.yields[0].name].flat), None) if body.yields else None
    if node is None:
        raise Unsupported("there is nothing to draw: no argument reaches the first result")
    return node


def reachable(root: Node) -> list[Node]:
    """The nodes that `root` depends on, each once and after its sources."""
    done: dict[Node, None] = {}
    pending = [root]
    while pending:
        node = pending[-1]
        waiting = [s for s in node.sources if s not in done] if isinstance(node, Step) else []
        if waiting:
            pending += reversed(waiting)
        else:
            done[pending.pop()] = None
    return list(done)


def _run(op: GenericOp, env: dict[str, Array]) -> list[Array]:
    if any(env[value.name].any() for value in uses(op)[len(op.operands) :]):
        raise Unsupported("cannot draw a body that reads data other than its operands", op.place)
    outputs = [env[init.name].copy() for init in op.inits]
    tensors = [env[value.name] for value in op.inputs] + outputs
    read = {value for inner in walk(op.body.ops) for value in inner.operands} | {*op.body.yields}
    order = [*range(op.num_inputs, len(tensors)), *range(op.num_inputs)]
    order = [n for n in order if op.body.args[n] in read]
    for point in np.ndindex(*(extent or 0 for extent in op.extents)):
        indices = [tuple(map(int, indexing.evaluate(point))) for indexing in op.indexing_maps]
        if any(not 0 <= i < n for at, x in zip(indices, tensors) for i, n in zip(at, x.shape)):
            raise Unsupported(f"at {point}, an index is outside its operand", op.place)
        sources = tuple(dict.fromkeys(filter(None, (tensors[n][indices[n]] for n in order))))
        depth = 1 + max(map(depth_of, sources), default=0)
        step = Step(op, indices[op.num_inputs], sources, depth) if sources else None
        for output, index in zip(outputs, indices[op.num_inputs :]):
            output[index] = step
    return outputs


def _elements(position: int, argument: Value) -> Array:
    labels = _constants(argument)
    for index in np.ndindex(labels.shape):
        labels[index] = Element(position, index)
    return labels


def _constants(value: Value) -> Array:
    """A tensor of `None`, the label of what comes from no argument."""
    shape = static_shape(value.type)
    if shape is None:
        raise Unsupported(f"a picture needs static shapes, not {value.type}")
    _require_small(math.prod(shape), "elements in a tensor")
    return np.full(shape, None, object)


def _require_small(count: int, things: str) -> None:
    if count > MAX_POINTS:
        raise Unsupported(f"a picture takes up to {MAX_POINTS:,} {things}, not {count:,}")
