"""A whole program with every float in f64, so that rounding is far below one term of any sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from splitred.ir import (
    F32,
    F64,
    Array,
    Block,
    Builder,
    Empty,
    GenericOp,
    Op,
    ScalarOp,
    ScalarType,
    Type,
    Value,
)
from splitred.ir.copier import Renaming
from splitred.ir.retyping import Retyper, to_double
from splitred.ir.tracing import Traced
from splitred.ir.traversal import depending_on, needed_for
from splitred.reference.tensors import Memory
from splitred.verify.facts import Facts

_READ_THE_FORMAT = ("arith.bitcast", "complex.bitcast", "math.isnormal")
_SCALED = ("arith.scaling_extf", "arith.scaling_truncf")
# The result of one of these jumps at some value of a float operand.
_JUMPS = (
    *("arith.cmpf", "arith.fptosi", "arith.fptoui", "arith.remf", "math.copysign"),
    *("math.floor", "math.ceil", "math.trunc", "math.round", "math.roundeven"),
)
_ROUNDERS = (2.0**23, 1.5 * 2.0**23)  # adding one of these to an f32 rounds it to an integer


@dataclass(frozen=True)
class Widened:
    """`body` takes the widened arguments and then, for each of `junk_types`, a junk scalar.

    So an empty tensor holds the same values as it does at the real precision.
    """

    body: Block
    junk_types: tuple[ScalarType, ...]
    is_partial: bool  # some ops depend on their format, and so keep it

    def arguments(self, wide: Sequence[Array], junk: int) -> list[Array]:
        scalars = [Memory(junk).junk((), type_) for type_ in self.junk_types]
        return [*wide, *map(widen_array, scalars, self.junk_types)]


def widen_array(array: Array, type_: Type) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(array).astype(to_double(type_.element).dtype, copy=False)


def widen(
    facts: Facts, *, keeps_ties: bool = False, copier: Callable[..., Widener] | None = None
) -> Widened:
    """With `keeps_ties`, comparisons and roundings to an integer see no more than f32 would.

    What they read is computed again at its real precision, so a tie of the real run is a tie
    here too, and remains one when the inputs change by less than half an ulp of f32.
    """
    body = facts.body
    junk_types = tuple(
        dict.fromkeys(op.result.type.element for op in facts.ops if isinstance(op, Empty))
    )
    pinned = _pinned(facts)
    jumps = jumping_ops(facts) if keeps_ties else frozenset()
    shadowed = _feeding(facts, lambda op: op.result.name in jumps)

    def build(b: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
        junk = dict(zip(junk_types, args[len(body.args) :]))
        widener = (copier or Widener)(to_double, pinned, jumps, shadowed, junk)
        return widener.inline(b, body, args[: len(body.args)])

    args = [*body.args, *(("junk", type_) for type_ in junk_types)]
    wide = [(name, type_.with_element(to_double(type_.element))) for name, type_ in args]
    return Widened(Builder().block(wide, build), junk_types, bool(pinned))


def _pinned(facts: Facts) -> frozenset[str]:
    """The results of the ops that depend on a float's format, and of those that feed them."""

    def needs_format(op: Op) -> bool:
        if not isinstance(op, ScalarOp) or all(t.element.is_integer for t in op.types):
            return False
        constants = filter(None, (facts.constants.get(value.name) for value in op.operands))
        rounds = op.name in ("arith.addf", "math.fma") and any(
            type_ is F32 and abs(value) in _ROUNDERS for value, type_ in constants
        )
        return rounds or op.name in _READ_THE_FORMAT + _SCALED

    return _feeding(facts, needs_format)


def jumping_ops(facts: Facts) -> frozenset[str]:
    """Their results. Tests of an accumulator are left out: equal terms already tie in them."""
    running: set[str] = set()
    for op in facts.ops:
        if isinstance(op, GenericOp) and op.reduction_dims:
            running.update(depending_on(op.body.ops, op.accumulators))
    return frozenset(op.result.name for op in facts.scalar_ops if op.name in _JUMPS) - running


def _feeding(facts: Facts, is_wanted: Callable[[ScalarOp], bool]) -> frozenset[str]:
    """The results of some ops, and of the scalar ops that feed them in the same block."""
    names: set[str] = set()
    for block in [facts.body, *(region for op in facts.ops for region in op.regions)]:
        scalars = [op for op in block.ops if isinstance(op, ScalarOp)]
        feeding = needed_for(scalars, [op.result for op in scalars if is_wanted(op)])
        names.update(op.result.name for op in feeding)
    return frozenset(names)


def _as_single(x: Traced) -> Traced:
    return x.astype(F32).astype(F64) if x.type is F64 else x


@dataclass
class Widener(Retyper):
    """A pinned op runs at its real precision, as does a jump. A shadowed one runs at both."""

    pinned: frozenset[str]
    jumps: frozenset[str]
    shadowed: frozenset[str]
    junk: dict[ScalarType, Value]
    narrow: Renaming = field(default_factory=dict)  # as they are: a cast may change a NaN's bits

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        b.place = op.place
        if isinstance(op, Empty):
            return [b.fill(self.junk[op.result.type.element], *super().rewrite(b, op))]
        if not isinstance(op, ScalarOp):
            return super().rewrite(b, op)
        if op.result.name in self.pinned or op.result.name in self.jumps:
            return [self.narrow_op(b, op).astype(to_double(op.result.type.element)).value]
        if op.result.name in self.shadowed:
            self.narrow_op(b, op)
        if op.name == "math.fma":  # in f64 it is slow to emulate
            x, y, addend = (self[value] for value in op.operands)
            product = b.scalar("arith.mulf", x, y, flags=op.flags)
            return [b.scalar("arith.addf", product, addend, flags=op.flags)]
        return super().rewrite(b, op)

    def narrow_op(self, b: Builder, op: ScalarOp) -> Traced:
        def operand(value: Value) -> Value:
            known = self.narrow.get(value.name)
            x = Traced(b, known or self[value]).astype(value.type.element)
            is_coarse = op.result.name in self.jumps or not known
            return (_as_single(x) if is_coarse and op.result.name not in self.pinned else x).value

        operands, type_ = map(operand, op.operands), op.result.type.element
        result = b.scalar(op.name, *operands, to=type_, predicate=op.predicate, flags=op.flags)
        self.narrow[op.result.name] = result
        return Traced(b, result)
