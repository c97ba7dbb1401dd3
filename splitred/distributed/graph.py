"""One GenericOp as Dask tasks. The graph follows from the chunking alone, and so do the bits."""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, cast

import numpy as np
from dask.array.core import from_array
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize
from dask.typing import Key

from splitred.affine import Dim
from splitred.distributed.arrays import Classic, meta
from splitred.distributed.exact import InRows, Whole, divided, is_better_whole, starting
from splitred.distributed.links import summary_and_link
from splitred.distributed.pieces import Chunkwise, as_text
from splitred.distributed.preparation import Invariant, Joining, Linked
from splitred.distributed.worker import Ruler, Run
from splitred.errors import Refused
from splitred.ir import GenericOp, TensorType, Value
from splitred.plan.planner import Order
from splitred.reference.arrays import is_lazy
from splitred.reference.generic import run_time_extents
from splitred.schedule.exact.rows import in_rows
from splitred.split.analysis import traces_of
from splitred.split.exact.sums import FloatSum
from splitred.split.loop_split import Merging

FAN_IN = 8  # states that one merge takes
Held = Any  # a NumPy array, or a Dask one
Block = tuple[int, ...]  # a chunk's position along each loop


def _is_uniform(held: Held) -> bool:
    return not is_lazy(held) and held.size > 0 and not any(np.asarray(held).strides)


def generic_arrays(
    op: GenericOp,
    operands: Sequence[Held],
    captures: Sequence[tuple[Value, Held]],
    joining: Joining | None,
) -> list[Held]:
    extents = run_time_extents(op, [held.shape for held in operands])
    total = joining if isinstance(joining, FloatSum) else None
    if not all(extents):
        inits = list(operands[op.num_inputs :])
        return [divided(inits[0], total.divisor)] if total else inits
    edges, shapes = _edges(op, operands, extents), [held.shape for held in operands]
    if isinstance(joining, Linked):  # chunks must follow each other as their elements do
        edges = [[0, own[-1]] if d in op.reduction_dims[1:] else own for d, own in enumerate(edges)]
    if isinstance(joining, Invariant) or (total and is_better_whole(op, total, shapes, edges)):
        edges = [[0, own[-1]] if d in op.reduction_dims else own for d, own in enumerate(edges)]
    chunked = [dim for dim, own in enumerate(edges) if len(own) > 2]
    _require_chunkable(op, operands, captures, chunked)
    is_split = bool(set(chunked) - set(op.independent_dims))
    if total and is_split:
        run = partial(Run, exact_sums=in_rows)
        return _Graph(op, operands, captures, edges, starting(total), run, total).arrays()
    order = Order.BATCH_INVARIANT if isinstance(joining, Invariant) else Order.FASTEST
    run = partial(Run, order=order, exact_sums=Whole(total.divisor) if total else None)
    usable = _usable(op, joining) if is_split else None
    return _Graph(op, operands, captures, edges, usable, run).arrays()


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


def _usable(op: GenericOp, joining: Joining | None) -> Merging | Linked:
    if isinstance(joining, Merging | Linked):
        return joining
    cause = (
        joining
        if isinstance(joining, Refused)
        else Refused("output-misses-parallel", "a parallel loop does not index every output")
    )
    message = f"{op.name} cannot be chunked along its reduction: {cause.message}"
    raise Refused(cause.code, message, op.place)


class _Graph:
    def __init__(
        self,
        op: GenericOp,
        operands: Sequence[Held],
        captures: Sequence[tuple[Value, Held]],
        edges: Sequence[Sequence[int]],
        joining: Merging | Linked | None,
        run: Callable[[str], Run],  # of the program for one chunk
        in_limbs: FloatSum | None = None,
    ) -> None:
        self.op, self.edges = op, edges
        self.merging = joining if isinstance(joining, Merging) else None
        self.traces = [op.num_inputs + n for n in traces_of(op)]
        self.states = [n for n in range(op.num_inputs, len(operands)) if n not in self.traces]
        passed_on = self.states if isinstance(joining, Linked) else ()
        uniform = tuple(_is_uniform(x) and n not in passed_on for n, x in enumerate(operands))
        types = [
            TensorType(held.shape, t.element) if isinstance(t, TensorType) else t
            for (_, t), held in captures
        ]
        shapes = tuple(held.shape for held in operands)
        pieces = op, shapes, uniform, tuple(types)
        self.pieces = InRows(*pieces, in_limbs) if in_limbs else Chunkwise(*pieces)
        self.chunks = [
            tuple(
                tuple(np.diff(edges[r.position]).tolist()) if isinstance(r, Dim) else (size,)
                for r, size in zip(m.results, shape)
            )
            for m, shape in zip(op.indexing_maps, shapes)
        ]
        self.operands: list[Held] = [
            np.array(held.flat[0]) if is_uniform else _aligned(held, chunks)
            for held, chunks, is_uniform in zip(operands, self.chunks, uniform)
        ]
        self.captures = [
            _aligned(held, -1) if held.ndim and is_lazy(held) else held for _, held in captures
        ]
        sizes = [set(np.diff(own).tolist()) for own in edges]
        self.extents = tuple(None if len(own) > 1 else min(own) for own in sizes)
        self.partial = run(as_text(self.pieces.chunk_block(self.extents, self.merging)))
        self.links = isinstance(joining, Linked) and summary_and_link(
            self.pieces.chunk_block(self.extents, None), joining.combiner
        )
        self.merge = cache(
            partial(self.pieces.merge_program, self.extents, cast(Merging, self.merging))
        )
        rest = self.merging and self.merge(1, from_init=True)
        self.token = tokenize(self.partial, rest, self.links, edges, self.operands, self.captures)
        self.layers: dict[str, dict[Key, Task]] = defaultdict(dict)

    def rulers(self, block: Block) -> list[Ruler]:
        loops = zip(self.edges, block, self.extents)
        return [Ruler(own[n + 1] - own[n]) for own, n, extent in loops if extent is None]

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

    def arguments(self, block: Block) -> list[Any]:
        taken = range(self.op.num_inputs if self.merging else len(self.operands))
        captures = [TaskRef((x.name, *[0] * x.ndim)) if is_lazy(x) else x for x in self.captures]
        offsets = [self.edges[dim][block[dim]] for dim in self.pieces.offset_loops]
        return [*(self.argument(n, block) for n in taken), *captures, *offsets, *self.rulers(block)]

    def on_chunk(self, block: Block, arguments: Sequence[Any]) -> TaskRef:
        return self.task("partial" if self.merging else "chunk", block, self.partial, *arguments)

    def linked(self, blocks: Sequence[Block]) -> list[TaskRef]:
        """A scan's chunks each run again, from the state that the links bring them."""
        assert self.links
        summary, link = self.links
        ends, state = list[TaskRef](), dict[int, Task]()
        for block in blocks:
            arguments = [state.get(n, own) for n, own in enumerate(self.arguments(block))]
            own = self.task("summary", block, summary.run, *summary.taken(arguments))
            after = self.task("link", block, link.run, *link.taken(arguments), own)
            state = {
                n: Task(None, operator.itemgetter(k), after) for k, n in enumerate(self.states)
            }
            ends.append(self.on_chunk(block, arguments) if self.traces else after)
        return ends

    def merged(self, corner: Block, states: list[TaskRef]) -> TaskRef:
        """Neighbours merge with neighbours, level by level; the init joins once, at the root."""
        rulers = self.rulers(corner)
        for level in itertools.count():
            if len(states) <= FAN_IN:
                break
            groups = [states[at : at + FAN_IN] for at in range(0, len(states), FAN_IN)]
            states = [
                self.task(
                    "merge",
                    (*corner, level, n),
                    Run(self.merge(len(own) - 1, from_init=False)),
                    *own,
                    *rulers,
                )
                if own[1:]
                else own[0]
                for n, own in enumerate(groups)
            ]
        inits = [self.argument(n, corner) for n in range(self.op.num_inputs, len(self.operands))]
        root = Run(self.merge(len(states), from_init=True))
        return self.task("total", corner, root, *inits, *states, *rulers)

    def arrays(self) -> list[Held]:
        op, counts = self.op, [len(own) - 1 for own in self.edges]
        across = [range(n if dim in op.independent_dims else 1) for dim, n in enumerate(counts)]
        along = [range(1 if dim in op.independent_dims else n) for dim, n in enumerate(counts)]
        results = range(op.num_inputs, len(op.operands))
        for corner in itertools.product(*across):
            blocks = [tuple(map(operator.add, corner, step)) for step in itertools.product(*along)]
            if self.links:
                ends = self.linked(blocks)
            else:
                ends = [self.on_chunk(block, self.arguments(block)) for block in blocks]
                ends = [self.merged(corner, ends)] if self.merging else ends
            for slot, n in enumerate(results):
                # A trace has a chunk for each block. A state has one for them all: the last.
                for at, end in {self.position(n, own): x for own, x in zip(blocks, ends)}.items():
                    self.task(f"result{slot}", at, operator.itemgetter(slot), end)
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
    return held.rechunk(chunks, method="tasks") if is_lazy(held) else from_array(held, chunks)
