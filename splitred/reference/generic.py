"""One GenericOp: its iteration space is walked in blocks of bounded size.

Every array here has the axes (ordered loops..., batch, independent loops...), with extent 1
where it does not vary. The batch is several runs of one op, taken through it together.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from splitred.affine import AffineMap, linear_form
from splitred.errors import InvalidProgram, Trap
from splitred.ir import Array, GenericOp, ScalarType, Value
from splitred.ir.generic import indexed_loops, loop_extents, loop_key
from splitred.ir.traversal import captured, depending_on
from splitred.reference.recurrence import Recurrence, advance
from splitred.reference.scalars import Environment, check_indices, evaluate
from splitred.reference.work import LOOP_SETUP, Meter, work_of

BLOCK_POINTS = 1 << 16  # a few such arrays stay in a core's cache
MAX_WIDTH = 1 << 13  # independent points in a block that also takes ordered steps
_BATCH = -1  # stands among the loops
Box = tuple[slice, ...]


@dataclass(frozen=True)
class Nest:
    """What executing an op needs to know of it, whatever its operands."""

    op: GenericOp
    body: Recurrence
    captures: tuple[Value, ...]
    ordered: tuple[int, ...]
    axes: tuple[int, ...]
    stepwise: int  # so many leading ordered loops move an output, and take one value per block
    reads_init: bool
    indexed: frozenset[int]

    @staticmethod
    def of(op: GenericOp) -> Nest:
        independent = op.independent_dims
        ordered = tuple(d for d in range(len(op.iterator_types)) if d not in independent)
        moving = frozenset().union(*(output.used_dims for output in op.output_maps))
        body = Recurrence.of(op.body, op.accumulators)
        waiting = depending_on(op.body.ops, op.accumulators)
        return Nest(
            op,
            body,
            captured(op.body),
            ordered,
            (*ordered, _BATCH, *independent),
            max((n + 1 for n, d in enumerate(ordered) if d in moving), default=0),
            bool(body.after) or any(value.name in waiting for value in op.body.yields),
            frozenset(indexed_loops(op.body)),
        )

    def gains_from_batching(self, elements: int) -> bool:
        """Given the size of its largest operand. Long runs guess ahead best each on its own."""
        scalars = all(isinstance(value.type, ScalarType) for value in self.captures)
        if not scalars or not self.ordered or self.body.ufuncs:
            return False
        return elements <= MAX_WIDTH or self.body.must_step


def run_time_extents(op: GenericOp, shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    try:
        extents = loop_extents(op.indexing_maps, tuple(shapes), len(op.iterator_types))
    except InvalidProgram as error:
        raise Trap(
            f"the operands' shapes do not fit {op.name}: {error.message}", op.place
        ) from None
    return tuple(extent or 0 for extent in extents)


def execute(nest: Nest, operands: Sequence[Array], outer: Environment, meter: Meter) -> None:
    """Update the inits in place. Operands and captured scalars have a leading batch axis."""
    op = nest.op
    meter.spend(LOOP_SETUP)
    extents = {_BATCH: len(operands[-1])}
    extents.update(enumerate(run_time_extents(op, [x.shape[1:] for x in operands])))
    if not all(extents.values()):
        return
    sizes = [extents[axis] for axis in nest.axes]
    accesses = [_Access(x, m, nest.axes, sizes) for x, m in zip(operands, op.indexing_maps)]
    inputs = dict(zip([arg.name for arg in op.body.args], accesses[: op.num_inputs]))
    for value in nest.captures:
        if isinstance(value.type, ScalarType):
            inputs[value.name] = _Access(outer[value.name], AffineMap.of(0), nest.axes, sizes)
    split = len(nest.ordered)
    for across in _boxes(sizes[split:], MAX_WIDTH if split else BLOCK_POINTS):
        width = math.prod(part.stop - part.start for part in across)
        singles = _boxes(sizes[: nest.stepwise], 1)
        for single in singles:
            for along in _boxes(sizes[nest.stepwise : split], BLOCK_POINTS // width):
                box = single + along + across
                env = {**outer, **{name: access.read(box) for name, access in inputs.items()}}
                env.update((loop_key(d), _indices(box, nest.axes.index(d))) for d in nest.indexed)
                meter.spend(_execute_block(nest, box, env, accesses[op.num_inputs :]))


def _execute_block(nest: Nest, box: Box, env: Environment, outputs: Sequence[_Access]) -> float:
    """Returns the work that it took."""
    body, split = nest.body, len(nest.ordered)
    shape = tuple(part.stop - part.start for part in box)
    unordered = nest.op.body.ops if body.after or not split else body.before
    work = LOOP_SETUP / 2 + work_of(unordered, math.prod(shape), copies=len(outputs))
    evaluate(body.before, env)
    if not split:
        if nest.reads_init:
            env.update((a.name, out.read(box)) for a, out in zip(body.accumulators, outputs))
            evaluate(body.chain + body.after, env)
        for output, value in zip(outputs, [env[y.name].copy() for y in body.yields]):
            output.write(box, value)
        return work
    steps, across = math.prod(shape[:split]), shape[split:]
    states = [np.empty((steps + 1, *across), a.type.element.dtype) for a in body.accumulators]
    for state, output in zip(states, outputs):
        state[0] = output.read(box)[(0,) * split]
    tensors = {value.name for value in nest.captures if not isinstance(value.type, ScalarType)}
    read = [*body.terms, *(map(loop_key, nest.indexed) if not body.can_guess else ())]
    varying = [name for name in read if name not in tensors and env[name].ndim]
    flat = {name: _flatten_steps(env[name], shape[:split]) for name in varying}
    work += advance(body, {**env, **flat}, varying, states)
    if body.after:
        env.update((a.name, s[:-1].reshape(shape)) for a, s in zip(body.accumulators, states))
        evaluate(body.chain + body.after, env)
    for state, output in zip(states, outputs):
        output.write(box, state[-1])
    return work


def _flatten_steps(array: Array, steps: tuple[int, ...]) -> Array:
    across = array.shape[len(steps) :]
    return np.broadcast_to(array, steps + across).reshape(-1, *across)


def _boxes(sizes: Sequence[int], budget: int) -> Iterator[Box]:
    """Cover a space in lexicographic order with boxes of at most `budget` points."""
    chunks: list[int] = []
    for size in reversed(sizes):
        chunks.insert(0, max(1, min(size, budget)))
        budget //= size
    for starts in itertools.product(*(range(0, n, chunk) for n, chunk in zip(sizes, chunks))):
        yield tuple(slice(at, min(n, at + chunk)) for at, n, chunk in zip(starts, sizes, chunks))


def _indices(box: Box, axis: int) -> Array:
    shape = [-1 if n == axis else 1 for n in range(len(box))]
    return np.arange(box[axis].start, box[axis].stop, dtype=np.int64).reshape(shape)


class _Access:
    """An operand seen from the loops: a strided view if its map is linear, else a gather."""

    def __init__(
        self, array: Array, indexing: AffineMap, axes: tuple[int, ...], sizes: Sequence[int]
    ) -> None:
        self.array, self.indexing, self.axes = array, indexing, axes
        forms = [form for form in map(linear_form, indexing.results) if form is not None]
        self.is_linear = len(forms) == len(indexing.results)
        if self.is_linear:  # `run_time_extents` has checked its bounds
            strides = dict.fromkeys(axes, 0) | {_BATCH: array.strides[0]}
            for form, stride in zip(forms, array.strides[1:]):
                for dim, coefficient in form.coefficients.items():
                    strides[dim] += coefficient * stride
            origin = array[(slice(None), *(slice(form.constant, None) for form in forms))]
            shape = [size if strides[axis] else 1 for axis, size in zip(axes, sizes)]
            raw = origin.view(f"V{array.itemsize}")  # as_strided mangles ml_dtypes' types
            self.array = as_strided(raw, shape, [strides[axis] for axis in axes]).view(array.dtype)

    def _key(self, box: Box) -> tuple[slice | Array, ...]:
        if self.is_linear:
            return tuple(p if n > 1 else slice(None) for p, n in zip(box, self.array.shape))
        loops = [_indices(box, self.axes.index(dim)) for dim in range(len(self.axes) - 1)]
        indices = [np.asarray(result.evaluate(loops)) for result in self.indexing.results]
        check_indices(f"the map {self.indexing}", indices, self.array.shape[1:])
        return (_indices(box, self.axes.index(_BATCH)), *indices)

    def read(self, box: Box) -> Array:
        return self.array[self._key(box)]

    def write(self, box: Box, values: Array) -> None:
        self.array[self._key(box)] = values
