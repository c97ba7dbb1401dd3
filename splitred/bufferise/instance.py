"""What a kernel is specialised for: the shapes of its arguments, and the values that set sizes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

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


class Instance(NamedTuple):
    shapes: tuple[tuple[int, ...], ...]
    contents: tuple[tuple[int, bytes], ...] = ()  # of each of the sizing arguments, by position

    @staticmethod
    def of(arguments: Sequence[Array], sizing: Iterable[int]) -> Instance:
        contents = tuple((n, arguments[n].tobytes()) for n in sizing)
        return Instance(tuple(x.shape for x in arguments), contents)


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
