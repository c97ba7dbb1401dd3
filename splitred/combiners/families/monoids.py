"""Combiners that are one associative and commutative op, however the body spells its use."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from splitred.combiners.rule import Found, Literal, Rule, Setting, choose, stepping
from splitred.combiners.update import State, Update
from splitred.ir import ScalarOp, ScalarType
from splitred.ir.arithmetic import float_info, integer_range
from splitred.ir.scalar_ops import FLAG_NAMES, Number
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.ir.simplification import without_flags
from splitred.ir.tracing import Traced
from splitred.ir.traversal import depending_on

PROMISES = frozenset({"nsw", "nuw", "nnan", "ninf"})  # flags that make some values poison
Flags = frozenset[str]
_FLOAT_CASTS = ("arith.extf", "arith.truncf")
_INTEGER_CASTS = ("arith.extsi", "arith.extui", "arith.trunci")


@dataclass(frozen=True)
class Monoid:
    name: str
    op: str
    neutral: Callable[[ScalarType, Flags], Number]
    rounds: bool = False
    # Other ops that do the same to the accumulator, and which of their operands it must be.
    relatives: tuple[tuple[str, int], ...] = ()
    casts: tuple[str, ...] = ()  # to a wider type and back, which the accumulator may go through

    def merge(self, flags: Flags = frozenset()) -> Callable[[State, State], State]:
        def merge(earlier: State, later: State) -> State:
            b = earlier[0].builder
            merged = Traced(b, b.scalar(self.op, later[0].value, earlier[0].value, flags=flags))
            # Multiplying by 1 + 0i would change the sign of a zero part, and spoil an infinite one.
            is_complex_product = self.op == "complex.mul"
            return choose(later[0] == 1, earlier, [merged]) if is_complex_product else (merged,)

        return merge


def _always(value: Number) -> Callable[[ScalarType, Flags], Number]:
    return lambda *_: value


def float_extreme(type_: ScalarType, sign: int, flags: Flags = frozenset()) -> float:
    """Infinity, or the last finite value if the type has none or the program promises none."""
    if Literal.is_exact(math.inf, type_) and "ninf" not in flags:
        return sign * math.inf
    return float(float_info(type_).max if sign > 0 else float_info(type_).min)


def _extremum(name: str, op: str, sign: int, *, skips_nan: bool = False) -> Monoid:
    def neutral(type_: ScalarType, flags: Flags) -> float:
        has_nan = "nnan" not in flags and not type_.saturates
        return math.nan if skips_nan and has_nan else float_extreme(type_, sign, flags)

    return Monoid(name, op, neutral, casts=_FLOAT_CASTS)


MONOIDS = (
    Monoid(
        "sum", "arith.addf", _always(-0.0), True, (("arith.subf", 0), ("math.fma", 2)), _FLOAT_CASTS
    ),
    Monoid("product", "arith.mulf", _always(1.0), True, (("arith.divf", 0),), _FLOAT_CASTS),
    Monoid("sum", "complex.add", _always(complex(-0.0, -0.0)), True, (("complex.sub", 0),)),
    Monoid("product", "complex.mul", _always(1.0), True),
    Monoid("and", "arith.andi", _always(-1), casts=_INTEGER_CASTS),
    Monoid("or", "arith.ori", _always(0), casts=_INTEGER_CASTS),
    Monoid("xor", "arith.xori", _always(0), casts=_INTEGER_CASTS),
    Monoid("sum", "arith.addi", _always(0), relatives=(("arith.subi", 0),), casts=_INTEGER_CASTS),
    Monoid(
        "product", "arith.muli", _always(1), relatives=(("arith.shli", 0),), casts=_INTEGER_CASTS
    ),
    Monoid("max", "arith.maxsi", lambda type_, _: integer_range(type_)[0]),
    Monoid("min", "arith.minsi", lambda type_, _: integer_range(type_)[1]),
    Monoid("unsigned max", "arith.maxui", _always(0)),
    Monoid("unsigned min", "arith.minui", _always(-1)),
    _extremum("max", "arith.maximumf", -1),
    _extremum("min", "arith.minimumf", 1),
    _extremum("max, skipping NaN", "arith.maxnumf", -1, skips_nan=True),
    _extremum("min, skipping NaN", "arith.minnumf", 1, skips_nan=True),
)
BY_OP = {monoid.op: monoid for monoid in MONOIDS}


def monoid_rule(monoid: Monoid, update: Update, flags: Flags = frozenset()) -> Rule:
    """`update` must equal `monoid.op(accumulator, something)`. Promises not in `flags` go."""
    (type_,) = update.state_types
    step = unpromised(update, PROMISES - flags)
    neutral = Literal.of(monoid.neutral(type_, flags), type_)
    return Rule(
        monoid.name,
        not monoid.rounds,
        (neutral,),
        stepping(step),
        monoid.merge(flags),
    )


def unpromised(update: Update, doomed: Flags = PROMISES) -> Update:
    """A partial holds values that the running result never did, so their promises may not hold."""
    return replace(update, block=without_flags(update.block, lambda _: doomed))


def recognise_monoid(update: Update, setting: Setting) -> Found | None:
    """Follow the accumulator: every op on its way must be of one monoid, or a select by a mask."""
    if len(update.accumulators) != 1 or not update.is_scalar_code:
        return None
    waiting = depending_on(update.block.ops, update.accumulators)
    chain = [
        op for op in update.block.ops if isinstance(op, ScalarOp) and op.result.name in waiting
    ]
    if update.block.yields[0].name not in waiting:
        return None
    (own,) = update.state_types
    if not all(_survives(own, op.result.type.element) for op in chain):
        return None
    for monoid in monoids_on(own):
        if all(_continues(monoid, op, waiting) for op in chain):
            rule = monoid_rule(monoid, update, _kept_flags(monoid, chain, setting))
            return Found.for_all(rule, update)
    return None


def _survives(own: ScalarType, wider: ScalarType) -> bool:
    """Whether a trip through another type keeps every value, and an overflow stays infinite."""
    if wider is own:
        return True
    is_bounded = own.kind == "float" and not Literal.is_exact(math.inf, own)
    return not is_bounded and wider.kind == own.kind and holds_all_of(wider, own)


def holds_all_of(wide: ScalarType, type_: ScalarType) -> bool:
    if wide.is_integer or wide is type_:
        return wide.bits >= type_.bits
    ours, theirs = float_info(wide), float_info(type_)
    return bool(
        wide.bits > type_.bits and ours.nmant >= theirs.nmant and ours.maxexp >= theirs.maxexp
    )


def monoids_on(type_: ScalarType) -> list[Monoid]:
    """Those whose op takes the type, and whose neutral element it has."""
    has_zero = type_.is_integer or Literal.is_exact(0, type_)
    return [
        monoid
        for monoid in MONOIDS
        if SCALAR_OPS[monoid.op].signature.accepts(*[type_] * 3)
        and (has_zero or monoid.name != "sum")
    ]


def _continues(monoid: Monoid, op: ScalarOp, waiting: set[str]) -> bool:
    positions = [n for n, value in enumerate(op.operands) if value.name in waiting]
    if op.name == "arith.select":
        return positions == [1, 2]
    return len(positions) == 1 and (
        op.name in (monoid.op, *monoid.casts) or (op.name, positions[0]) in monoid.relatives
    )


def _kept_flags(monoid: Monoid, chain: list[ScalarOp], setting: Setting) -> Flags:
    """Promises hold for the partials only if every element and the init had to keep them."""
    flags = frozenset.intersection(*(op.flags for op in chain)) if chain else frozenset()
    flags &= set(FLAG_NAMES[SCALAR_OPS[monoid.op].flags])
    cannot_overflow = not monoid.rounds or "reassoc" in flags
    holds = cannot_overflow and not setting.may_be_empty
    return flags - ({"nsw", "nuw"} if holds else PROMISES)
