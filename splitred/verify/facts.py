"""What a program's text says about where to probe it. Nothing here decides that two are equal."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from splitred.affine import Const
from splitred.affine.expr import postorder
from splitred.forking import cached_property
from splitred.ir import (
    AffineApply,
    Assert,
    Block,
    Constant,
    Empty,
    ExpandShape,
    Extent,
    Extract,
    For,
    GenericOp,
    If,
    Insert,
    Op,
    Program,
    ScalarOp,
    ScalarType,
    Value,
    While,
)
from splitred.ir.arithmetic import signed
from splitred.ir.tensor_ops import SliceOp
from splitred.ir.traversal import walk
from splitred.limits import MAX_NESTING
from splitred.reference import flat_body
from splitred.verify.preimages import JUMP_POINTS, preimages


class Facts:
    """A program's entry, with calls inlined and every value named once."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.body: Block = flat_body(program)
        self.ops = tuple(walk(self.body.ops))
        self.scalar_ops = tuple(op for op in self.ops if isinstance(op, ScalarOp))
        self._computed = {op.result.name: op for op in self.scalar_ops}
        self._feeds: dict[str, list[Value]] = defaultdict(list)
        self._readers: dict[str, list[Value]] = defaultdict(list)
        for op in self.ops:
            for value, sources in _flows(op):
                for source in sources:
                    self._feeds[value.name].append(source)
                    self._readers[source.name].append(value)

    def sources(self, values: Iterable[Value]) -> set[str]:
        """The names of `values` and of all whose elements can reach them."""
        return _closure(values, self._feeds)

    def arguments_behind(self, values: Iterable[Value]) -> frozenset[int]:
        sources = self.sources(values)
        return frozenset(n for n, arg in enumerate(self.body.args) if arg.name in sources)

    @cached_property
    def sizing_arguments(self) -> frozenset[int]:
        """Those whose value can set a tensor's size or a loop's length."""
        # Of those that end an `scf.while`, a scalar is likely a bound, and a tensor its data.
        ending = self.arguments_behind(
            op.body.yields[0] for op in self.ops if isinstance(op, While)
        )
        bounds = (n for n in ending if isinstance(self.body.args[n].type, ScalarType))
        return self.arguments_behind(value for op in self.ops for value in _sizes(op)).union(bounds)

    @cached_property
    def checked_arguments(self) -> frozenset[int]:
        """Those whose value can make a run fail."""
        checked = self.arguments_behind(value for op in self.ops for value in _checked(op))
        return checked | self.sizing_arguments

    @cached_property
    def has_junk(self) -> bool:
        sources = self.sources(self.body.yields)
        return any(isinstance(op, Empty) and op.result.name in sources for op in self.ops)

    @cached_property
    def float_types(self) -> frozenset[ScalarType]:
        values = itertools.chain(self.body.args, *(op.results for op in self.ops))
        parts = (value.type.element.part for value in values)
        return frozenset(part for part in parts if part.kind == "float")

    @cached_property
    def constants(self) -> dict[str, tuple[float, ScalarType]]:
        """The real scalars and splats, by name."""
        found: dict[str, tuple[float, ScalarType]] = {}
        for op in self.ops:
            if isinstance(op, Constant) and op.is_splat:
                type_ = op.result.type.element
                if type_.is_integer:
                    found[op.result.name] = int(signed(op.elements, type_)[0]), type_
                elif type_.kind == "float":
                    with np.errstate(all="ignore"):
                        found[op.result.name] = float(op.elements[0]), type_
        return found

    @cached_property
    def thresholds(self) -> frozenset[float]:
        """The finite constants that a comparison can read."""
        return self._constants_behind(op for op in self.scalar_ops if op.predicate)

    @cached_property
    def bounds(self) -> frozenset[float]:
        """The finite constants at which the treatment of the data can change."""
        data = _closure(self.body.args, self._readers)
        return self.turning_points | self._constants_behind(
            op for op in self.scalar_ops if _turns(op) and {v.name for v in op.operands} & data
        )

    @cached_property
    def turning_points(self) -> frozenset[float]:
        """The inputs that bring a comparison, a maximum or a rounding to a tie."""
        points = set[float]()
        for op in self.scalar_ops:
            known = [x for x in map(self._constant, op.operands) if x is not None and _turns(op)]
            for value, point in itertools.product(op.operands, JUMP_POINTS.get(op.name, known)):
                points.update(preimages(value, point, self._computed, self._feeds, self._constant))
        return frozenset(point for point in points if abs(point) < np.inf)

    def _constant(self, value: Value) -> float | None:
        """Also one that reaches a body through its operand."""
        for _ in range(MAX_NESTING):
            if value.name in self.constants or len(self._feeds.get(value.name, ())) != 1:
                break
            if value.name in self._computed:
                return None
            (value,) = self._feeds[value.name]
        return self.constants.get(value.name, (None,))[0]

    @cached_property
    def coefficients(self) -> tuple[tuple[float, ScalarType], ...]:
        """The finite, nonzero float constants, once for each use that is not a comparison."""
        others = [op for op in self.ops if not (isinstance(op, ScalarOp) and op.predicate)]
        uses = (operand for op in others for operand in op.operands)
        found = (self.constants[use.name] for use in uses if use.name in self.constants)
        return tuple(
            (c, type_) for c, type_ in found if not type_.is_integer and 0 < abs(c) < np.inf
        )

    def _constants_behind(self, ops: Iterable[Op]) -> frozenset[float]:
        sources = self.sources(value for op in ops for value in op.operands)
        values = (value for name, (value, _) in self.constants.items() if name in sources)
        return frozenset(value for value in values if abs(value) < np.inf)

    @cached_property
    def landmarks(self) -> tuple[int, ...]:
        """The positions that the program can tell from their neighbours, the likeliest first.

        To treat one element of a long axis unlike the rest, a program has to name it: by a
        constant, by the end of a slice, or by the extents of its loops.
        """
        named = [int(value) for value, type_ in self.constants.values() if type_.is_integer]
        implied: list[int] = []
        for op in self.ops:
            if isinstance(op, SliceOp):
                for offset, size in zip(op.offsets, op.sizes):
                    named += [(offset or 0) + (size or 0), offset or 0]
            elif isinstance(op, AffineApply):
                nodes = (node for result in op.map.results for node in postorder(result))
                named += [abs(node.value) for node in nodes if isinstance(node, Const)]
            elif isinstance(op, GenericOp):
                extents = [extent for extent in op.extents if extent and extent > 1]
                implied += extents
                for a, b in itertools.permutations(extents, 2):
                    implied += [a * b, (a - 1) * b]
        return tuple(dict.fromkeys(n for n in named + implied if n > 0))


def _turns(op: ScalarOp) -> bool:
    return bool(op.predicate) or any(word in op.name for word in ("max", "min", "clamp", "abs"))


def _closure(values: Iterable[Value], edges: Mapping[str, list[Value]]) -> set[str]:
    pending = [value.name for value in values]
    seen = set(pending)
    while pending:
        fresh = {value.name for value in edges.get(pending.pop(), ())} - seen
        seen |= fresh
        pending += fresh
    return seen


def _flows(op: Op) -> Iterator[tuple[Value, Iterable[Value]]]:
    """Each value that an op defines, with those that it is computed from."""
    if isinstance(op, GenericOp):
        yield from ((arg, [operand]) for arg, operand in zip(op.body.args, op.operands))
        for result, own, init, new in zip(op.results, op.accumulators, op.inits, op.body.yields):
            yield own, [new]
            yield result, [new, init] if _may_keep_init(op) else [new]
    elif isinstance(op, For):
        bounds = op.operands[:3]
        yield op.body.args[0], bounds
        for result, own, init, new in zip(op.results, op.body.args[1:], op.inits, op.body.yields):
            yield own, [init, new]
            yield result, [own, *bounds]
    elif isinstance(op, While):
        (before, after), (condition, *passed) = op.regions, op.body.yields
        yield from zip(before.args, zip(op.operands, after.yields))
        for result, own, new in zip(op.results, after.args, passed):
            yield own, [new]
            yield result, [new, condition]
    elif isinstance(op, If):
        for result, *choices in zip(op.results, *(region.yields for region in op.regions)):
            yield result, [*choices, *op.operands]
    elif not isinstance(op, Extent):
        yield from ((result, op.operands) for result in op.results)


def _may_keep_init(op: GenericOp) -> bool:
    """Whether some element of an output may never be written."""
    covers = all(len(set(m.results)) == len(m.results) == len(m.used_dims) for m in op.output_maps)
    return not covers or not all(op.extents[dim] for dim in op.reduction_dims)


def _sizes(op: Op) -> Iterable[Value]:
    if isinstance(op, For):
        return op.operands[:3]
    return op.operands if isinstance(op, Empty) else ()


def _checked(op: Op) -> Iterable[Value]:
    if isinstance(op, While):  # it may never end
        return op.body.yields[:1]
    if isinstance(op, Assert | AffineApply):
        return op.operands
    if isinstance(op, ScalarOp) and op.definition.can_trap:
        return op.operands if op.name == "math.ipowi" else op.operands[1:]
    if isinstance(op, Extract | Extent | ExpandShape | SliceOp | Insert):
        rest = op.operands[2 if isinstance(op, Insert) else 1 :]
        return [value for value in rest if isinstance(value.type, ScalarType)]
    return ()
