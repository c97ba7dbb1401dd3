"""One GenericOp as Dask tasks. The graph follows from the chunking alone, and so do the bits."""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from dask.array.core import from_array
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize
from dask.typing import Key

from splitred.affine import Dim
from splitred.distributed.arrays import Classic, meta
from splitred.distributed.pieces import Chunkwise
from splitred.distributed.preparation import Mergeable
from splitred.distributed.worker import Run
from splitred.errors import Refused
from splitred.ir import GenericOp, TensorType, Value
from splitred.reference.arrays import is_lazy
from splitred.reference.generic import run_time_extents

FAN_IN = 8  # states that one merge takes
Held = Any  # a NumPy array, or a Dask one
Block = tuple[int, ...]  # a chunk's position along each loop


def _is_uniform(held: Held) -> bool:
    return not is_lazy(held) and held.size > 0 and not any(np.asarray(held).strides)


def generic_arrays(
    op: GenericOp,
    operands: Sequence[Held],
    captures: Sequence[tuple[Value, Held]],
    rule: Mergeable | Refused | None,
) -> list[Held]:
    extents = run_time_extents(op, [held.shape for held in operands])
    if not all(extents):
        return list(operands[op.num_inputs :])
    edges = _edges(op, operands, extents)
    chunked = [dim for dim, own in enumerate(edges) if len(own) > 2]
    _require_chunkable(op, operands, captures, chunked)
    is_split = bool(set(chunked) - set(op.independent_dims))
    return _Graph(
        op, operands, captures, edges, _mergeable(op, rule, chunked) if is_split else None
    ).arrays()


def _edges(op: GenericOp, operands: Sequence[Held], extents: Sequence[int]) -> list[list[int]]:
    """Each loop is cut wherever some operand is. Empty chunks vanish."""
    cuts = [{0, extent} for extent in extents]
    for held, indexing in zip(operands, op.indexing_maps):
        for result, chunks in zip(indexing.results, held.chunks if is_lazy(held) else ()):
            if isinstance(result, Dim):
                cuts[result.position].update(itertools.accumulate(chunks))
    return [sorted(own) for own in cuts]


def _count(chunks: Sequence[int]) -> int:
    return sum(map(bool, chunks))


def _require_chunkable(
    op: GenericOp,
    operands: Sequence[Held],
    captures: Sequence[tuple[Value, Held]],
    chunked: Sequence[int],
) -> None:
    for n, (held, indexing) in enumerate(zip(operands, op.indexing_maps)):
        for axis, result in enumerate(indexing.results):
            is_cut = is_lazy(held) and _count(held.chunks[axis]) > 1
            if not isinstance(result, Dim) and (is_cut or result.used_dims.intersection(chunked)):
                raise Refused(
                    "chunked-window",
                    f"axis {axis} of operand {n} of {op.name} is indexed by {result}, so a chunk"
                    " would need its neighbours; keep that axis, and those of its loops, whole",
                    op.place,
                )
    if any(is_lazy(held) and any(_count(own) > 1 for own in held.chunks) for _, held in captures):
        message = (
            f"the body of {op.name} may read any element of a chunked tensor; give it one chunk"
        )
        raise Refused("chunked-gather", message, op.place)


def _mergeable(
    op: GenericOp, rule: Mergeable | Refused | None, chunked: Sequence[int]
) -> Mergeable:
    if isinstance(rule, Mergeable):
        if not rule.needs_order or not set(chunked).intersection(op.reduction_dims[1:]):
            return rule
        rule = rule.needs_order
    cause = rule or Refused("output-misses-parallel", "a parallel loop does not index every output")
    message = f"{op.name} cannot be chunked along its reduction: {cause.message}"
    raise Refused(cause.code, message, op.place)


class _Graph:
    def __init__(
        self,
        op: GenericOp,
        operands: Sequence[Held],
        captures: Sequence[tuple[Value, Held]],
        edges: Sequence[Sequence[int]],
        rule: Mergeable | None,
    ) -> None:
        self.op, self.edges, self.merging = op, edges, rule.merging if rule else None
        types = [
            TensorType(held.shape, t.element) if isinstance(t, TensorType) else t
            for (_, t), held in captures
        ]
        shapes = tuple(held.shape for held in operands)
        self.pieces = Chunkwise(op, shapes, tuple(map(_is_uniform, operands)), tuple(types))
        self.chunks = [
            tuple(
                tuple(np.diff(edges[r.position]).tolist()) if isinstance(r, Dim) else (size,)
                for r, size in zip(m.results, shape)
            )
            for m, shape in zip(op.indexing_maps, shapes)
        ]
        self.operands = list(map(_aligned, operands, self.chunks))
        self.captures = [
            _aligned(held, -1) if held.ndim and is_lazy(held) else held for _, held in captures
        ]
        self.partial = cache(partial(self.pieces.chunk_program, merging=self.merging))
        self.merge = cache(self.pieces.merge_program)
        first = self.extents((0,) * len(edges))
        rest = self.merging and self.merge(first, self.merging, 1, from_init=True)
        self.token = tokenize(self.partial(first), rest, edges, self.operands, self.captures)
        self.layers: dict[str, dict[Key, Task]] = defaultdict(dict)

    def extents(self, block: Block) -> tuple[int, ...]:
        return tuple(own[n + 1] - own[n] for own, n in zip(self.edges, block))

    def position(self, n: int, block: Block) -> Block:
        """Of the chunk of an operand."""
        return tuple(
            block[r.position] if isinstance(r, Dim) else 0 for r in self.op.indexing_maps[n].results
        )

    def argument(self, n: int, block: Block) -> Any:
        held = self.operands[n]
        return TaskRef((held.name, *self.position(n, block))) if is_lazy(held) else held

    def task(self, stage: str, position: Block, function: Any, *arguments: Any) -> TaskRef:
        name = f"{stage}-{self.token}"
        key: Key = (name, *position)
        self.layers[name][key] = Task(key, function, *arguments)
        return TaskRef(key)

    def on_chunk(self, block: Block) -> TaskRef:
        taken = range(self.op.num_inputs if self.merging else len(self.operands))
        captures = [TaskRef((x.name, *[0] * x.ndim)) if is_lazy(x) else x for x in self.captures]
        offsets = [self.edges[dim][block[dim]] for dim in self.pieces.offset_loops]
        arguments = [*(self.argument(n, block) for n in taken), *captures, *offsets]
        return self.task(
            "partial" if self.merging else "chunk",
            block,
            Run(self.partial(self.extents(block))),
            *arguments,
        )

    def merged(self, corner: Block, states: list[TaskRef]) -> TaskRef:
        """Neighbours merge with neighbours, level by level; the init joins once, at the root."""
        extents = self.extents(corner)
        for level in itertools.count():
            if len(states) <= FAN_IN:
                break
            groups = [states[at : at + FAN_IN] for at in range(0, len(states), FAN_IN)]
            states = [
                self.task(
                    "merge",
                    (*corner, level, n),
                    Run(self.merge(extents, self.merging, len(own) - 1, from_init=False)),
                    *own,
                )
                if own[1:]
                else own[0]
                for n, own in enumerate(groups)
            ]
        inits = [self.argument(n, corner) for n in range(self.op.num_inputs, len(self.operands))]
        root = Run(self.merge(extents, self.merging, len(states), from_init=True))
        return self.task("total", corner, root, *inits, *states)

    def arrays(self) -> list[Held]:
        op, counts = self.op, [len(own) - 1 for own in self.edges]
        across = [range(n if dim in op.independent_dims else 1) for dim, n in enumerate(counts)]
        along = [range(1 if dim in op.independent_dims else n) for dim, n in enumerate(counts)]
        results = range(op.num_inputs, len(op.operands))
        for corner in itertools.product(*across):
            states = [
                self.on_chunk(tuple(map(operator.add, corner, step)))
                for step in itertools.product(*along)
            ]
            total = self.merged(corner, states) if self.merging else states[0]
            for slot, n in enumerate(results):
                self.task(
                    f"result{slot}", self.position(n, corner), operator.itemgetter(slot), total
                )
        return [self.array(f"result{slot}-{self.token}", n) for slot, n in enumerate(results)]

    def array(self, name: str, n: int) -> Held:
        work = {
            key: task
            for stage, layer in self.layers.items()
            if not stage.startswith("result")
            for key, task in layer.items()
        }
        needed = list(filter(is_lazy, [*self.operands, *self.captures]))
        base = HighLevelGraph.from_collections(f"work-{self.token}", work, needed)
        dependencies = {**base.dependencies, name: {f"work-{self.token}"}}
        graph = HighLevelGraph({**base.layers, name: self.layers[name]}, dependencies)
        dtype = self.op.operands[n].type.element.dtype
        return Classic(graph, name, self.chunks[n], meta=meta(len(self.chunks[n]), dtype))


def _aligned(held: Held, chunks: Any) -> Held:
    if _is_uniform(held):
        return np.array(held.flat[0])
    return held.rechunk(chunks, method="tasks") if is_lazy(held) else from_array(held, chunks)
