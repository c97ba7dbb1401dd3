"""How an op's loops walk memory, and what its body costs. Plans and schedules both read this."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from splitred.affine import Dim, Expr, as_expr, linear_form
from splitred.affine.row_major import flat_index
from splitred.forking import cached_property
from splitred.ir import INDEX, Block, Builder, For, If, ScalarOp, Size, Value, While
from splitred.ir.draft import Draft, Operand
from splitred.ir.traversal import captured, walk

IRREGULAR = 1 << 40
_DYNAMIC_EXTENT = 1 << 12  # stands in for an unknown extent
COMPLEX_PARTS = "complex.re", "complex.im", "complex.create"
_FREE = ("arith.ext", "arith.trunc", "arith.index_cast", "arith.negf", *COMPLEX_PARTS)
_SLOW = ("arith.div", "arith.rem", "math.", "complex.")
_SIMPLE = ("math.fma", "math.abs")


def cost(body: Block) -> int:
    """Roughly, in vector instructions."""
    names = [op.name for op in walk(body.ops) if isinstance(op, ScalarOp)]
    paid = [name for name in names if not name.startswith(_FREE)]
    return sum(8 if name.startswith(_SLOW) and not name.startswith(_SIMPLE) else 1 for name in paid)


@dataclass(frozen=True)
class Walk:
    """An access. One that is not linear has the stride `IRREGULAR` along each loop that it uses."""

    buffer: Hashable
    itemsize: int
    strides: Mapping[int, int]  # in elements; no entry where it stays put
    start: int | None  # the first offset, if it is linear and known
    parts: int = 1  # a complex element has two
    varying: frozenset[int] = frozenset()  # the loops whose strides are only estimates

    @staticmethod
    def of(buffer: Hashable, itemsize: int, offset: Expr) -> Walk:
        form = linear_form(offset.substitute((), [0] * (max(offset.used_symbols, default=-1) + 1)))
        if form is None or form.coefficients.keys() != offset.used_dims:
            return Walk(buffer, itemsize, dict.fromkeys(offset.used_dims, IRREGULAR), None)
        start = None if offset.used_symbols else form.constant
        return Walk(buffer, itemsize, form.coefficients, start)


@dataclass(frozen=True)
class Footprint:
    """Loops of extent 1 are in neither `independent` nor `ordered`."""

    extents: tuple[int, ...]
    parallel: Container[int]
    reads: tuple[Walk, ...]  # of the inputs
    inits: tuple[Walk, ...]
    writes: tuple[Walk, ...]
    body: Block
    stands_alone: bool = False  # it updates a buffer in place, or reads one at computed indices
    dynamic: frozenset[int] = frozenset()  # the loops whose extents are only estimates
    folded: frozenset[int] = frozenset()  # the ordered loops of an inner reduction
    is_limited: bool = False  # it skips the iterations that lie past some end
    unboxed: frozenset[int] = frozenset()  # loops that move that end too far to share registers

    @staticmethod
    def of(op: Draft) -> Footprint:
        """Of an op on row-major tensors. Inputs that only give a loop its extent are left out."""
        b, count = Builder(), len(op.inputs)
        args = [Value(f"?{n}", x.value.type.element) for n, x in enumerate(op.inputs + op.outputs)]
        yields = op.body(b, args[:count], args[count:], b.loop_index)
        body = Block((), tuple(b.ops), tuple(yields))
        read = captured(body)
        reads = tuple(_tensor_walk(x) for x, arg in zip(op.inputs, args) if arg in read)
        extents, writes = tuple(map(assumed, op.extents)), tuple(map(_tensor_walk, op.outputs))
        dynamic = frozenset(dim for dim, n in enumerate(op.extents) if isinstance(n, Value))
        return Footprint(extents, op.dims("parallel"), reads, writes, writes, body, dynamic=dynamic)

    @cached_property
    def independent(self) -> tuple[int, ...]:
        return tuple(d for d, n in enumerate(self.extents) if n > 1 and d in self.parallel)

    @cached_property
    def ordered(self) -> tuple[int, ...]:
        return tuple(d for d, n in enumerate(self.extents) if n > 1 and d not in self.parallel)

    @property
    def boxable(self) -> list[int]:
        """The loops whose iterations can run side by side in registers."""
        return [dim for dim in self.independent if dim not in self.unboxed]

    @property
    def resumable(self) -> list[int]:
        """The ordered loops whose state is the outputs, so that they can stop and go on later."""
        return [dim for dim in self.ordered if dim not in self.folded]

    @cached_property
    def cost(self) -> int:
        return cost(self.body)

    @cached_property
    def itemsize(self) -> int:
        """Of the widest value that the body computes with."""
        values = [*self.body.args, *(r for op in walk(self.body.ops) for r in op.results)]
        types = (value.type.element.part for value in values if value.type is not INDEX)
        return max((type_.dtype.itemsize for type_ in types), default=8)

    @property
    def has_branches(self) -> bool:
        """Lanes would diverge at them."""
        return any(isinstance(op, For | While | If) for op in self.body.ops)

    @cached_property
    def is_scan(self) -> bool:
        """Whether an ordered loop moves an output."""
        return any(walk.strides.keys() & set(self.ordered) for walk in self.writes)

    @cached_property
    def streamed(self) -> list[Walk]:
        """The reads that an ordered loop moves."""
        return [walk for walk in self.reads if walk.strides.keys() & set(self.ordered)]

    @cached_property
    def contractions(self) -> list[tuple[int, int]]:
        """Each pair of loops `m` and `n` such that A ignores `n`, and B ignores `m`.

        The arithmetic is never examined, so any semiring will do.
        """
        strides = [walk.strides for walk in self.streamed]
        return [
            (m, n)
            for m in self.independent
            for n in self.independent
            if {(m in own, n in own) for own in strides} - {(False, False)}
            == {(True, False), (False, True)}
        ]

    @cached_property
    def largest_input(self) -> Walk:
        """By elements. If no input moves, a stand-in with the widest output's element size."""
        none = Walk(None, max(walk.itemsize for walk in self.writes), {}, None)
        moving = (walk for walk in self.reads if walk.strides)
        return max(moving, key=lambda walk: self.count(walk.strides), default=none)

    @property
    def inner_to_outer(self) -> list[int]:
        """The loops as the largest input is laid out. Those that it ignores come last."""
        strides, dims = self.largest_input.strides, self.ordered[::-1] + self.independent[::-1]
        return sorted(dims, key=lambda dim: abs(strides.get(dim, math.inf)))

    def reusing(self, walk: Walk) -> list[int]:
        """The independent loops that read the same elements again."""
        return [dim for dim in self.independent if dim not in walk.strides]

    def count(self, dims: Iterable[int]) -> int:
        return math.prod(self.extents[dim] for dim in dims)

    @property
    def work(self) -> int:
        return math.prod(self.extents) * (1 + self.cost)

    def bytes_touched(self, walk: Walk) -> int:
        return walk.itemsize * self.count(walk.strides)

    @property
    def dominant(self) -> Walk:
        """The access that moves most memory; an output wins a tie."""
        return max(self.writes + self.reads, key=self.bytes_touched)

    def outer_to_inner(self, dims: Iterable[int]) -> list[int]:
        """As the first output is laid out."""
        return sorted(dims, key=lambda dim: -abs(self.writes[0].strides.get(dim, 0)))

    def slab(self, walk: Walk, dims: Sequence[int]) -> int | None:
        """If point `i` of some flattened loops stays within `i * n` to `(i + 1) * n`, that `n`."""
        size = walk.strides.get(dims[-1], 0) if dims else 0
        flat = {dim: size * self.count(dims[n + 1 :]) for n, dim in enumerate(dims)}
        if walk.start is None or not flat.items() <= walk.strides.items():
            return None
        reaches = [
            step * (self.extents[d] - 1) for d, step in walk.strides.items() if d not in flat
        ]
        low = walk.start + sum(reach for reach in reaches if reach < 0)
        high = walk.start + sum(reach for reach in reaches if reach > 0)
        return size if low >= 0 and high < size else None


def assumed(extent: Size | None) -> int:
    return extent if isinstance(extent, int) else _DYNAMIC_EXTENT


def _tensor_walk(operand: Operand) -> Walk:
    """An index that divides still moves along its axis, so it counts as the sum of its loops."""
    value, results = operand.value, operand.map.results
    at = [r if linear_form(r) else as_expr(sum(map(Dim, r.used_dims))) for r in results]
    offset = flat_index(at, [max(1, assumed(extent)) for extent in value.type.shape])
    return Walk.of(value, value.type.element.part.dtype.itemsize, offset)


def ceil_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def floor_power_of_two(n: int) -> int:
    """The greatest that is at most `n`, or else 1."""
    return 1 << max(1, n).bit_length() - 1
