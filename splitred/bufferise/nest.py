"""A GenericOp with static extents, on buffers: what a schedule is chosen for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from splitred.affine import Expr, linear_form
from splitred.forking import cached_property
from splitred.ir import INDEX, Block, Builder, For, If, LoopIndex, Op, Value
from splitred.ir.footprint import IRREGULAR, Footprint, Walk
from splitred.ir.traversal import walk
from splitred.loops.ops import Buffer, Load
from splitred.plan.fusion import cost
from splitred.schedule.cpu.prefetch import Prefetching


@dataclass(frozen=True)
class Slot:
    """Elements of a buffer. The offset's dimensions are the nest's loops."""

    buffer: Buffer
    offset: Expr


@dataclass(frozen=True)
class Nest:
    """The body's arguments are the inputs' elements, then the accumulators."""

    extents: tuple[int, ...]
    independent: tuple[int, ...]
    inputs: tuple[Slot, ...]
    inits: tuple[Slot | Value, ...]
    outputs: tuple[Slot, ...]
    body: Block
    is_in_place: bool = False

    @property
    def accumulators(self) -> tuple[Value, ...]:
        return self.body.args[len(self.inputs) :]

    @cached_property
    def gathered(self) -> frozenset[Buffer]:
        """The buffers that the body reads at indices that it computes."""
        return frozenset(op.buffer for op in walk(self.body.ops) if isinstance(op, Load))

    @property
    def touched(self) -> frozenset[Buffer]:
        slots = [*self.inputs, *self.inits, *self.outputs]
        return self.gathered.union(slot.buffer for slot in slots if isinstance(slot, Slot))

    @cached_property
    def footprint(self) -> Footprint:
        def walks(slots: Iterable[Slot | Value]) -> tuple[Walk, ...]:
            return tuple(_walk(slot) for slot in slots if isinstance(slot, Slot))

        moving = [dim for dim, extent in enumerate(self.extents) if extent > 1]
        values = [*self.body.args, *(r for op in walk(self.body.ops) for r in op.results)]
        sizes = [v.type.element.part.dtype.itemsize for v in values if v.type is not INDEX]
        return Footprint(
            self.extents,
            tuple(dim for dim in moving if dim in self.independent),
            tuple(dim for dim in moving if dim not in self.independent),
            walks(self.inputs),
            walks(self.inits),
            walks(self.outputs),
            cost(self.body),
            max(sizes, default=8),
            any(isinstance(op, For | If) for op in self.body.ops),
            self.is_in_place or bool(self.gathered),
        )

    def ahead(self, prefetches: Iterable[Prefetching]) -> list[tuple[Slot, int]]:
        """Where to prefetch, and into which cache."""
        return [
            (replace(self.inputs[n], offset=self.inputs[n].offset + distance), locality)
            for n, distance, locality in prefetches
        ]

    def loops_read(self) -> dict[str, frozenset[int]]:
        """For each value of the body, the loops that it varies with; accumulators vary with all."""
        every = frozenset(range(len(self.extents)))
        found = {arg.name: slot.offset.used_dims for arg, slot in zip(self.body.args, self.inputs)}
        found.update((value.name, every) for value in self.accumulators)
        for op in self.body.ops:
            loops = frozenset[int]().union(*(found.get(value.name, ()) for value in op.operands))
            loops = (
                frozenset([op.dim]) if isinstance(op, LoopIndex) else every if op.regions else loops
            )
            found.update((result.name, loops) for result in op.results)
        return found


def _walk(slot: Slot) -> Walk:
    size, offset = slot.buffer.element.dtype.itemsize, slot.offset
    form = linear_form(offset.substitute((), [0] * (max(offset.used_symbols, default=-1) + 1)))
    if form is None or form.coefficients.keys() != offset.used_dims:
        return Walk(slot.buffer, size, dict.fromkeys(offset.used_dims, IRREGULAR), None)
    return Walk(
        slot.buffer, size, form.coefficients, None if offset.used_symbols else form.constant
    )


def copy_nest(source: Slot | Value, target: Slot, shape: tuple[int, ...], b: Builder) -> Nest:
    element, dims = target.buffer.element, tuple(range(len(shape)))
    inputs = (source,) if isinstance(source, Slot) else ()
    args = [("x", element)] * (len(inputs) + 1)
    body = b.block(args, lambda _, values: values[:1] if isinstance(source, Slot) else [source])
    return Nest(shape, dims, inputs, (b.constant(0, element),), (target,), body, is_in_place=True)


def emit_ops(
    b: Builder, ops: Sequence[Op], renaming: dict[str, Value], index: Callable[[int], Value]
) -> None:
    """Copy some ops of a body. `renaming` has their operands, and learns their results."""
    block = Block((), tuple(ops), tuple(result for op in ops for result in op.results))
    renaming.update(
        zip([value.name for value in block.yields], b.inline(block, (), index, renaming))
    )
