"""What a kernel is specialised for: the shapes of its arguments, and the values that set sizes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from splitred import sizes
from splitred.bufferise.views import Extents, dense_strides, known
from splitred.ir import (
    Array,
    Block,
    Empty,
    ExpandShape,
    Extent,
    For,
    GenericOp,
    If,
    Insert,
    InsertSlice,
    Op,
    Size,
    TensorType,
    Value,
)
from splitred.ir.tensor_ops import SliceOp
from splitred.ir.traversal import walk
from splitred.layouts import Layout, Varies
from splitred.sizes import LARGEST, Dynamic


class Instance(NamedTuple):
    shapes: tuple[Extents, ...]
    contents: tuple[tuple[int, bytes], ...] = ()  # of each of the sizing arguments, by position
    strides: tuple[tuple[int, Extents], ...] = ()  # of each argument that is not row-major

    @staticmethod
    def of(arguments: Sequence[Array], sizing: Iterable[int]) -> Instance:
        contents = tuple((n, arguments[n].tobytes()) for n in sizing)
        return Instance(tuple(x.shape for x in arguments), contents)

    @staticmethod
    def for_layouts(layouts: Sequence[Layout]) -> Instance:
        """The inputs of its sizes are each argument's extents, and then its strides."""
        shapes, strides, inputs = [], [], itertools.count()

        def sized(given: Iterable[int | Varies], least: int) -> Extents:
            return tuple(
                n if isinstance(n, int) else Dynamic.input(at, n.typical, least)
                for n, at in zip(given, inputs)
            )

        for n, layout in enumerate(layouts):
            shapes.append(sized(layout.shape, 1))
            own = sized(layout.strides or [0] * len(layout.shape), -LARGEST)
            strides += [(n, own)] if layout.strides else []
        contents = tuple((n, x.contents) for n, x in enumerate(layouts) if x.contents is not None)
        return Instance(tuple(shapes), contents, tuple(strides))

    @property
    def is_static(self) -> bool:
        return all(known(shape) is not None for shape in self.shapes)

    def unified(self, equal: Iterable[tuple[sizes.Extent, sizes.Extent]]) -> Instance:
        """With one name for extents that must be equal, so that sizes made of them are too."""
        names = {size: size for shape in self.shapes for size in shape}
        for pair in equal:
            ours, theirs = (names.get(size, size) for size in pair)
            old, new = (theirs, ours) if isinstance(ours, int) else (ours, theirs)
            if isinstance(old, Dynamic) and old in names and (new in names or isinstance(new, int)):
                names = {size: new if name == old else name for size, name in names.items()}
        return self._replace(shapes=tuple(tuple(map(names.__getitem__, x)) for x in self.shapes))


def conditions_of(layouts: Sequence[Layout]) -> Iterator[sizes.Extent]:
    """Arrays have these layouts if none is negative. An empty one may have any strides."""
    instance, inputs = Instance.for_layouts(layouts), itertools.count()
    for n, shape in enumerate(instance.shapes):
        strides = dict(instance.strides).get(n, dense_strides(shape))
        gaps = [size - Dynamic.input(next(inputs), 1) for size in (*shape, *strides)]
        for gap in gaps[: len(shape)] if 0 in shape else gaps:
            yield from (gap, -gap) if gap != 0 else ()
        yield from (size - 1 for size in shape if isinstance(size, Dynamic))


def sizing_arguments(body: Block) -> tuple[int, ...]:
    """The arguments whose values, not just whose shapes, decide the size of some tensor."""
    sources: dict[str, tuple[Value, ...]] = {}
    pending: list[Size] = []
    for op in walk(body.ops):
        pending += _sizes(op)
        inner = (value for region in op.regions for value in region.args + region.yields)
        defined = op.results + (op.body.args if isinstance(op, For) else ())
        if not isinstance(op, Extent | GenericOp):
            sources.update(dict.fromkeys([value.name for value in defined], (*op.operands, *inner)))
    needed = set[str]()
    while pending:
        if isinstance(size := pending.pop(), Value) and size.name not in needed:
            needed.add(size.name)
            pending += [v for v in sources.get(size.name, ()) if v.type.element.is_integer]
    return tuple(n for n, arg in enumerate(body.args) if arg.name in needed)


def _sizes(op: Op) -> tuple[Size, ...]:
    if isinstance(op, Empty | ExpandShape):
        return op.sizes
    if isinstance(op, SliceOp):
        return op.window[1]
    # Which way these go can decide a result's shape.
    is_dynamic = any(isinstance(r.type, TensorType) and None in r.type.shape for r in op.results)
    return op.operands[: 3 if isinstance(op, For) else 1] if is_dynamic and _reshapes(op) else ()


def _reshapes(op: Op) -> bool:
    """A loop keeps a tensor's shape if it is only updated, as the init of one op after another."""
    if not isinstance(op, For):
        return isinstance(op, If)
    origin = {arg.name: arg.name for arg in op.body.args}
    for inner in op.body.ops:
        inits = (
            inner.inits
            if isinstance(inner, GenericOp)
            else inner.operands[1:2]
            if isinstance(inner, Insert | InsertSlice)
            else ()
        )
        origin.update((r.name, origin.get(init.name, "")) for r, init in zip(inner.results, inits))
    carried = zip(op.body.args[1:], op.body.yields)
    return any(
        None in arg.type.shape and origin.get(last.name) != arg.name for arg, last in carried
    )
