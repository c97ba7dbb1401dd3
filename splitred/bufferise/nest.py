"""A GenericOp with static extents, on buffers: what a schedule is chosen for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from splitred.affine import Expr
from splitred.bufferise.ops import Buffer, Load
from splitred.errors import Place
from splitred.forking import cached_property
from splitred.ir import Block, Builder, LoopIndex, Op, Value
from splitred.ir.footprint import Footprint, Walk
from splitred.ir.traversal import walk


@dataclass(frozen=True)
class Slot:
    """Elements of a buffer. The offset's dimensions are the nest's loops."""

    buffer: Buffer
    offset: Expr


@dataclass(frozen=True, eq=False)
class Nest:
    """The body's arguments are the inputs' elements, then the accumulators."""

    extents: tuple[int, ...]
    independent: tuple[int, ...]
    inputs: tuple[Slot, ...]
    inits: tuple[Slot | Value, ...]
    outputs: tuple[Slot, ...]
    body: Block
    is_in_place: bool = False
    place: Place | None = None

    def __str__(self) -> str:
        loops = (f"{n}{' (red)' * (d not in self.independent)}" for d, n in enumerate(self.extents))
        return f"{', '.join(f'%{x.buffer.name}' for x in self.outputs)} over {' x '.join(loops)}"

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
            held = (x for x in slots if isinstance(x, Slot))
            return tuple(Walk.of(x.buffer, x.buffer.element.dtype.itemsize, x.offset) for x in held)

        reads, inits, writes = map(walks, (self.inputs, self.inits, self.outputs))
        stands_alone = self.is_in_place or bool(self.gathered)
        return Footprint(
            self.extents, self.independent, reads, inits, writes, self.body, stands_alone
        )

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


@dataclass(frozen=True, slots=True)
class NestOp(Op):
    """A nest that has no schedule yet."""

    nest: Nest


def copy_nest(source: Slot | Value, target: Slot, shape: tuple[int, ...], b: Builder) -> Nest:
    element, dims = target.buffer.element, tuple(range(len(shape)))
    inputs = (source,) if isinstance(source, Slot) else ()
    args = [("x", element)] * (len(inputs) + 1)
    body = b.block(args, lambda _, values: values[:1] if isinstance(source, Slot) else [source])
    return Nest(shape, dims, inputs, (b.constant(0, element),), (target,), body, is_in_place=True)
