"""A GenericOp on buffers: what a schedule is chosen for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from splitred.affine import Expr, Symbol
from splitred.bufferise.indexing import Strides, strides_of
from splitred.bufferise.ops import Access, Buffer
from splitred.bufferise.views import Extents
from splitred.errors import Place
from splitred.forking import cached_property
from splitred.ir import Block, Builder, For, LoopIndex, Op, Value
from splitred.ir.footprint import Footprint, Walk
from splitred.ir.traversal import walk
from splitred.sizes import Dynamic, Extent, estimate, least, maximum, minimum, product, shown

_FAR = 64  # steps, which no loop of lanes takes at once
_TRIPS = 256  # a guess, for the loops in a body


@dataclass(frozen=True)
class Slot:
    """Elements of a buffer. The offset's dimensions are the nest's loops."""

    buffer: Buffer
    offset: Expr


class Fold(NamedTuple):
    """The end of an inner reduction, whose results go straight into an outer one."""

    dims: tuple[int, ...]  # the inner reduction's loops
    starts: tuple[Value, ...]  # of its accumulators
    body: Block  # from its results, `inputs` and the outer accumulators to the new outer ones
    inputs: tuple[Slot, ...] = ()


@dataclass(frozen=True, eq=False)
class Nest:
    """The body's arguments are the inputs' elements, then the accumulators."""

    extents: Extents
    independent: tuple[int, ...]
    inputs: tuple[Slot, ...]
    inits: tuple[Slot | Value, ...]
    outputs: tuple[Slot, ...]
    body: Block
    is_in_place: bool = False
    place: Place | None = None
    sizes: Mapping[int, Dynamic] = field(default_factory=dict)  # of the symbols that are sizes
    limits: tuple[Expr, ...] = ()  # an iteration is skipped if one is negative; loops lower them
    # Innermost first. With any, the inits and the outputs are those of the last.
    folds: tuple[Fold, ...] = ()

    def __str__(self) -> str:
        loops = (
            shown(n) + " (red)" * (d not in self.independent) for d, n in enumerate(self.extents)
        )
        return f"{', '.join(f'%{x.buffer.name}' for x in self.outputs)} over {' x '.join(loops)}"

    @property
    def accumulators(self) -> tuple[Value, ...]:
        return self.body.args[len(self.inputs) :]

    @cached_property
    def gathered(self) -> frozenset[Buffer]:
        """The buffers that the body reads or writes at indices that it computes."""
        return frozenset(op.buffer for op in walk(self.body.ops) if isinstance(op, Access))

    @property
    def sources(self) -> list[Slot]:
        """What it reads besides the body's inputs."""
        given = [*self.inits, *(slot for fold in self.folds for slot in fold.inputs)]
        return [slot for slot in given if isinstance(slot, Slot)]

    @property
    def slots(self) -> list[Slot]:
        return [*self.inputs, *self.sources, *self.outputs]

    def with_slots(self, change: Callable[[Slot], Slot]) -> Nest:
        return replace(
            self,
            inputs=tuple(map(change, self.inputs)),
            inits=tuple(change(x) if isinstance(x, Slot) else x for x in self.inits),
            outputs=tuple(map(change, self.outputs)),
            folds=tuple(x._replace(inputs=tuple(map(change, x.inputs))) for x in self.folds),
        )

    @property
    def touched(self) -> frozenset[Buffer]:
        return self.gathered.union(slot.buffer for slot in self.slots)

    @cached_property
    def footprint(self) -> Footprint:
        def estimated(offset: Expr) -> Expr:
            used = offset.used_symbols.intersection(self.sizes)
            return offset.replace({Symbol(n): _typical(self.sizes[n]) for n in used})

        def walk_of(slot: Slot) -> Walk:
            element = slot.buffer.element
            return replace(
                Walk.of(slot.buffer, element.dtype.itemsize, estimated(slot.offset)),
                parts=2 if element.kind == "complex" else 1,
                varying=self._varying(slot.offset),
            )

        reads, inits, writes = (
            tuple(map(walk_of, x)) for x in (self.inputs, self.sources, self.outputs)
        )
        stands_alone = self.is_in_place or bool(self.gathered)
        dynamic = frozenset(d for d, n in enumerate(self.extents) if isinstance(n, Dynamic))
        folded = frozenset(dim for fold in self.folds for dim in fold.dims)
        extents = tuple(map(_typical, self.extents))
        return Footprint(
            extents,
            self.independent,
            reads,
            inits,
            writes,
            self.body,
            stands_alone,
            dynamic,
            folded,
            bool(self.limits),
            self._may_be_idle.union(*map(self._unboxed, self.limits)),
        )

    @property
    def _may_be_idle(self) -> frozenset[int]:
        """Loops over whole blocks, of which there may be any number, if there are other loops."""
        dims = {dim for dim in self.independent if self.extents[dim] != 1}
        idle = frozenset(dim for dim in dims if least(self.extents[dim]) < 1)
        return idle if dims - idle else frozenset()

    def _unboxed(self, limit: Expr) -> frozenset[int]:
        """The loops that a box should not span, given a limit that cuts the last block short.

        If a box held several blocks, the last one would put them all under masks. So the loop over
        blocks is left out, as long as the box has chains or rows to fill it instead.
        """
        strides = form.strides if (form := self.strides(limit)) else {}
        limited = frozenset[int]().union(*(own.used_dims for own in self.limits))
        has_rows = any(self.extents[d] != 1 and d not in limited for d in self.independent)
        far = (d for d, n in strides.items() if estimate(n) <= -_FAR and (self.folds or has_rows))
        return self._varying(limit).union(far)

    def _varying(self, index: Expr) -> frozenset[int]:
        """The loops that move it by a dynamic step."""
        strides = form.strides if (form := self.strides(index)) else {}
        return frozenset(dim for dim, n in strides.items() if isinstance(n, Dynamic))

    @property
    def is_dynamic(self) -> bool:
        has_sizes = any(slot.offset.used_symbols.intersection(self.sizes) for slot in self.slots)
        return has_sizes or bool(self.footprint.dynamic)

    @property
    def points(self) -> Extent:
        """Of its independent loops."""
        return product(self.extents[dim] for dim in self.independent)

    @property
    def work(self) -> Extent:
        has_loops = any(isinstance(op, For) for op in walk(self.body.ops))
        return product(self.extents) * (1 + self.footprint.cost) * (_TRIPS if has_loops else 1)

    def strides(self, offset: Expr) -> Strides | None:
        return strides_of(offset, self.sizes)

    def slab(self, slot: Slot, dim: int) -> Extent | None:
        """As `Footprint.slab`, but for every shape."""
        if (form := self.strides(slot.offset)) is None or dim not in form.strides:
            return None
        size, rest = form.strides[dim], form._replace(strides={**form.strides, dim: 0})
        low, high = (rest.reach(self.extents, pick) for pick in (minimum, maximum))
        return size if least(low) >= 0 and least(size - high) > 0 else None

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


def _typical(size: Extent) -> int:
    """A dynamic size is never taken for 0 or 1, which are special."""
    guess = estimate(size)
    return 2 if isinstance(size, Dynamic) and abs(guess) < 2 else guess


@dataclass(frozen=True, slots=True)
class NestOp(Op):
    """A nest that has no schedule yet."""

    nest: Nest


def copy_nest(source: Slot | Value, target: Slot, shape: Extents, b: Builder) -> Nest:
    element, dims = target.buffer.element, tuple(range(len(shape)))
    inputs = (source,) if isinstance(source, Slot) else ()
    args = [("x", element)] * (len(inputs) + 1)
    body = b.block(args, lambda _, values: values[:1] if isinstance(source, Slot) else [source])
    return Nest(shape, dims, inputs, (b.constant(0, element),), (target,), body, is_in_place=True)
