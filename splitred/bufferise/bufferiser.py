"""From tensors to buffers, for a class of argument shapes. Each GenericOp becomes a `Nest`.

Every size becomes a constant here, or a formula of the arguments' extents. If a loop's sizes change
between trips, it has its last trip peeled or, failing that, is unrolled.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from splitred import ir
from splitred.affine import AffineMap, Const, Expr, linear_form, value_range
from splitred.affine.row_major import loop_dims
from splitred.bufferise.conditions import UnknownSize
from splitred.bufferise.intervals import Interval, interval
from splitred.bufferise.nest import Nest, NestOp, Slot, copy_nest
from splitred.bufferise.ops import Buffer
from splitred.bufferise.padding import Bound, highest, without_bounds
from splitred.bufferise.scalars import Scalars
from splitred.bufferise.views import Extents, View, known, within
from splitred.errors import Error, Trap
from splitred.ir import (
    Block,
    Builder,
    Cast,
    CollapseShape,
    Constant,
    Empty,
    ExpandShape,
    GenericOp,
    Insert,
    Op,
    ScalarType,
    Size,
    TensorType,
    Value,
)
from splitred.ir.arithmetic import wrap
from splitred.ir.simplification import tidy
from splitred.ir.tensor_ops import Groups
from splitred.ir.traversal import captured, uses
from splitred.reference.scalars import check_indices
from splitred.sizes import Extent, least, product

Held = View | Value  # a tensor or a scalar


class Bufferiser:
    """Walks a function body. `control.py` and `slices.py` handle more ops."""

    def __init__(self, scalars: Scalars, views: dict[str, View]) -> None:
        self.scalars, self.views = scalars, views
        self.indexing, self.conditions = scalars.indexing, scalars.conditions
        self.handlers: dict[type[Op], Callable[..., Sequence[Held]]] = {
            GenericOp: self._generic,
            Empty: self._empty,
            Cast: self._cast,
            ExpandShape: self._expand,
            CollapseShape: self._collapse,
            Insert: self._insert,
        }
        self.ranges: dict[str, tuple[int, int]] = {}  # of loop counters, by new name
        self.spare: set[Buffer] = set()  # what the current op may overwrite
        self.not_just_inputs: set[str] = set()  # values that need all their elements stored

    def __getitem__(self, value: Value) -> Held:
        return self.views[value.name] if isinstance(value.type, TensorType) else self.scalars[value]

    def bind(self, values: Sequence[Value], held: Sequence[Held]) -> None:
        for value, new in zip(values, held, strict=True):
            if isinstance(new, View):
                self.views[value.name] = new
            else:
                self.scalars.renaming[value.name] = new

    def block(
        self, b: Builder, block: Block, args: Sequence[Held], owned: Sequence[Buffer] = ()
    ) -> list[Held]:
        """`owned` are the buffers from outside that the block may overwrite once they are dead."""
        self.bind(block.args, args)
        last_use = {value.name: n for n, op in enumerate(block.ops) for value in uses(op)}
        last_use.update((value.name, len(block.ops)) for value in block.yields)
        self.not_just_inputs.update(value.name for value in _not_just_inputs(block))
        needed_until: dict[Buffer, int] = dict.fromkeys(owned, -1)
        foreign = {view.buffer for value in captured(block) if (view := self.views.get(value.name))}

        def note(values: Sequence[Value]) -> None:
            for value in values:
                view = self.views.get(value.name)
                if (
                    view
                    and view.buffer
                    and view.buffer.space == "heap"
                    and view.buffer not in foreign
                ):
                    until = max(needed_until.get(view.buffer, -1), last_use.get(value.name, -1))
                    needed_until[view.buffer] = until

        foreign.update(
            held.buffer for held in args if isinstance(held, View) and held.buffer not in owned
        )
        note(block.args)
        for n, op in enumerate(block.ops):
            buffers = [view.buffer for value in uses(op) if (view := self.views.get(value.name))]
            self.spare = {
                x for x in buffers if x and needed_until.get(x) == n and buffers.count(x) == 1
            }
            try:
                self._op(b, op)
            except Error as error:
                error.locate(op.place)
                raise
            note(op.results)
        return [self[value] for value in block.yields]

    def _op(self, b: Builder, op: Op) -> None:
        b.place = op.place
        if type(op) in self.handlers:
            self.bind(op.results, self.handlers[type(op)](b, op))
        elif isinstance(op, Constant) and isinstance(op.result.type, TensorType):
            self.bind(op.results, [self.constant(b, op.array, op.result.type.element, op.is_splat)])
        elif (bounds := self._interval(op)) and bounds[0] == bounds[1]:
            type_ = op.result.type.element
            self.bind(
                op.results, [self.scalars.constant(b, wrap(np.array(bounds[0]), type_), type_)]
            )
        else:
            self.scalars.ops(b, [op])
            if bounds:
                self.ranges[self.scalars[op.result].name] = bounds

    def _range(self, value: Value) -> Interval | None:
        if not isinstance(value.type, ScalarType) or not value.type.is_integer:
            return None
        size = self.scalars.size(new := self.scalars[value])
        return (size, size) if isinstance(size, int) else self.ranges.get(new.name)

    def _interval(self, op: Op) -> Interval | None:
        ranges = [found for value in op.operands if (found := self._range(value))]
        return interval(op, ranges) if len(ranges) == len(op.operands) else None

    def constant(self, b: Builder, array: Any, element: ScalarType, is_splat: bool = False) -> View:
        if is_splat and array.size:
            return View(
                array.shape, element, splat=self.scalars.constant(b, array.flat[0], element)
            )
        data = np.ascontiguousarray(array).reshape(-1)
        return View(
            array.shape,
            element,
            Buffer(b.names.fresh("table"), element, data.size, "constant", data),
        )

    def fresh(self, b: Builder, shape: Extents, element: ScalarType, hint: str = "buffer") -> View:
        return View(shape, element, Buffer(b.names.fresh(hint), element, product(shape)))

    def size(self, size: Size) -> Extent | None:
        if isinstance(size, int):
            return size
        bounds = self._range(size)
        return (
            bounds[0]
            if bounds and bounds[0] == bounds[1]
            else self.scalars.size(self.scalars[size])
        )

    def sizes(self, sizes: Sequence[Size]) -> Extents:
        found = tuple(own for own in map(self.size, sizes) if own is not None)
        if len(found) < len(sizes):
            raise UnknownSize("cannot compile a size that depends on the data in a tensor")
        if not all(self.conditions.at_most(0, size) for size in found):
            raise Trap(f"a tensor cannot have the shape {found}")
        return found

    def source(
        self, b: Builder, view: View, indices: Sequence[Expr], extents: Extents
    ) -> Slot | Value:
        if view.buffer is None:
            return self.scalars.element(b, view, ())
        return Slot(view.buffer, within(view.offset(self.indexing, indices), extents))

    def copy(self, b: Builder, source: View, target: View) -> None:
        if all(source.shape) and (source.buffer or source.splat):
            at = loop_dims(len(source.shape))
            into = self.source(b, target, at, source.shape)
            assert isinstance(into, Slot)
            self.emit(b, copy_nest(self.source(b, source, at, source.shape), into, source.shape, b))

    def emit(self, b: Builder, nest: Nest) -> None:
        b.ops.append(NestOp((), (), replace(nest, place=b.place, sizes=self.indexing.sizes)))

    def writable(self, b: Builder, view: View) -> View:
        """The view itself if nothing else needs its buffer, or else a copy."""
        if view.is_whole and view.buffer in self.spare:
            return view
        self.copy(b, view, copy := self.fresh(b, view.shape, view.element))
        return copy

    def _generic(self, b: Builder, op: GenericOp) -> list[View]:
        held = [self[value] for value in op.operands]
        views = [x if isinstance(x, View) else View((), x.type.element, splat=x) for x in held]
        extents, count = (
            self.conditions.loop_extents(op, [view.shape for view in views]),
            op.num_inputs,
        )
        if not all(extents):
            return views[count:]
        for view, indexing in zip(views, op.indexing_maps):
            _check_irregular(indexing.results, known(extents) or (), known(view.shape) or ())
        body = self._body(b, op, views[:count])
        accumulators = body.args[len(body.args) - len(op.inits) :]
        body, bounds = without_bounds(body, accumulators, self.scalars.size)
        views = [self._readable(b, v, m, extents, bounds) for v, m in zip(views, op.indexing_maps)]
        sources = [self.source(b, v, m.results, extents) for v, m in zip(views, op.indexing_maps)]
        limits = tuple(within(self.indexing.expr(n) - 1 - index, extents) for index, n in bounds)
        independent = op.independent_dims
        is_direct = all(
            _is_written_once(m, view.shape, extents, independent)
            for m, view in zip(op.output_maps, views[count:])
        )
        always_runs = not limits and all(
            least(n) > 0 or d in independent for d, n in enumerate(extents)
        )
        if is_direct and always_runs and not body.ops and not set(body.yields) & set(body.args):
            return [
                View(view.shape, view.element, splat=value)
                for view, value in zip(views[count:], body.yields)
            ]
        results = [
            self.fresh(b, view.shape, view.element, result.name)
            if is_direct
            else self.writable(b, view)
            for view, result in zip(views[count:], op.results)
        ]
        targets = [self.source(b, v, m.results, extents) for v, m in zip(results, op.output_maps)]
        outputs = tuple(slot for slot in targets if isinstance(slot, Slot))
        inputs = tuple(slot for slot in sources[:count] if isinstance(slot, Slot))
        inits = tuple(sources[count:]) if is_direct else outputs
        nest = Nest(extents, independent, inputs, inits, outputs, body, not is_direct)
        self.emit(b, replace(nest, limits=limits))
        return results

    def _readable(
        self, b: Builder, view: View, indexing: AffineMap, extents: Extents, bounds: Sequence[Bound]
    ) -> View:
        """Padding is stored after all, unless the body's bounds keep every read off it."""
        axes = zip(indexing.results, view.shape, view.held or view.shape)
        reaches = [
            (highest(index, extents, bounds), held) for index, size, held in axes if held != size
        ]
        if all(
            last is not None and self.conditions.at_most(last + 1, held) for last, held in reaches
        ):
            return view
        stored, rank = self.fresh(b, view.shape, view.element, "padded"), len(view.shape)
        part = view.unpadded
        self.copy(
            b, part, stored.sliced(self.indexing, [Const(0)] * rank, part.shape, [Const(1)] * rank)
        )
        return stored

    def _body(self, b: Builder, op: GenericOp, inputs: Sequence[View]) -> Block:
        """Splat inputs become captured scalars, and constants move out."""
        body = tidy(op.body)
        scalars = replace(self.scalars, renaming={})
        scalars.renaming.update(
            (v.name, self.scalars[v]) for v in captured(body) if isinstance(v.type, ScalarType)
        )
        scalars.renaming.update(
            (arg.name, self.scalars.element(b, view, ()))
            for arg, view in zip(body.args, inputs)
            if not view.buffer
        )
        kept = tuple(arg for arg in body.args if arg.name not in scalars.renaming)
        block = scalars.block(b, replace(body, args=kept))
        b.ops += [inner for inner in block.ops if isinstance(inner, Constant)]
        return replace(block, ops=tuple(op for op in block.ops if not isinstance(op, Constant)))

    def _empty(self, _: Builder, op: Empty) -> list[View]:
        return [View(self.sizes(op.sizes), op.result.type.element)]

    def _cast(self, _: Builder, op: Cast) -> list[View]:
        view = self.views[op.operands[0].name]
        if not self.conditions.same(view.shape, op.result.type.shape):
            raise Trap(f"a tensor of shape {view.shape} is not a {op.result.type}")
        return [view]

    def _expand(self, b: Builder, op: ExpandShape) -> list[View]:
        view, sizes = self.views[op.operands[0].name], self.sizes(op.sizes)
        if not self.conditions.same(_collapsed(sizes, op.groups), view.shape):
            raise Trap(f"a tensor of shape {view.shape} cannot be expanded to {sizes}")
        return [self._reshaped(b, view, sizes)]

    def _collapse(self, b: Builder, op: CollapseShape) -> list[View]:
        view = self.views[op.operands[0].name]
        return [self._reshaped(b, view, _collapsed(view.shape, op.groups))]

    def _reshaped(self, b: Builder, view: View, shape: Extents) -> View:
        if view.buffer is None:
            return replace(view, shape=shape, layout=None)
        return view.reshaped(self.indexing, shape) or replace(self.writable(b, view), shape=shape)

    def _insert(self, b: Builder, op: Insert) -> list[View]:
        scalar, whole, *indices = op.operands
        result = self.writable(b, self.views[whole.name])
        at = self.scalars.checked(b, result, indices, "tensor.insert")
        if result.buffer and all(result.shape):
            self.scalars.indexing.store(
                b, self.scalars[scalar], result.buffer, result.offset(self.indexing, at)
            )
        return [result]


def _not_just_inputs(block: Block) -> Iterator[Value]:
    yield from block.yields
    for op in block.ops:
        if not isinstance(op, ir.Extent):
            yield from uses(op)[op.num_inputs if isinstance(op, GenericOp) else 0 :]


def _collapsed(shape: Extents, groups: Groups) -> Extents:
    return tuple(product(shape[axis] for axis in group) for group in groups)


def _is_written_once(
    indexing: AffineMap, shape: Extents, extents: Extents, independent: Sequence[int]
) -> bool:
    """Whether each element of an output gets one store: a last state, or a scan's running one."""
    ordered = indexing.used_dims.difference(independent)
    is_trace = set(indexing.results) == set(loop_dims(len(extents)))
    count = product(extents[dim] for dim in (*independent, *ordered))
    return (is_trace or not ordered) and product(shape) == count


def _check_irregular(
    results: Sequence[Expr], extents: Sequence[int], shape: tuple[int, ...]
) -> None:
    """Linear indices have been checked. One whose bounds are too loose is tried at every point."""
    ranges = [(0, extent - 1) for extent in extents]
    for result, extent in zip(results, shape):
        if linear_form(result):
            continue
        low, high = value_range(result, ranges)
        if low < 0 or high >= extent:
            axes = (np.arange(n if dim in result.used_dims else 1) for dim, n in enumerate(extents))
            check_indices(
                f"the index {result}", [np.asarray(result.evaluate(np.ix_(*axes)))], (extent,)
            )
