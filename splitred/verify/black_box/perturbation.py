"""A program in f64 that errs at random, by as much as rounding could in any order of its sums.

A few such runs show how far a right kernel's results can be from the exact ones. An op that is
exact gets no error, and neither does a sum that is exact in every order. A value about which
nothing can be said, as after an overflow, becomes NaN, an infinity or zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add, or_
from typing import Literal, NamedTuple

import numpy as np

from splitred.affine import AffineMap
from splitred.ir import F32, F64, I64, Builder, For, GenericOp, Op, ScalarOp, ScalarType, Value
from splitred.ir.arithmetic import float_info
from splitred.ir.generic import PARALLEL
from splitred.ir.tracing import Traced, apply, by_parts, traced, where
from splitred.ir.traversal import accumulators_read, depending_on, needed_for, walk
from splitred.verify.facts import Facts
from splitred.verify.widening import Widened, Widener, widen

_SUMS = {"arith.addf", "arith.subf", "complex.add", "complex.sub"}
_PRODUCTS = {"arith.mulf", "complex.mul"}
_CONVERSIONS = {"arith.truncf", "arith.sitofp", "arith.uitofp"}
_CORRECTLY_ROUNDED = _SUMS | _PRODUCTS | _CONVERSIONS | {"math.fma"}
_NEVER_ROUND = {
    *(f"arith.{name}f" for name in ("neg", "ext", "maximum", "minimum", "maxnum", "minnum")),
    *(f"math.{name}" for name in ("absf", "copysign", "clampf", "floor", "ceil", "trunc")),
    *(f"complex.{name}" for name in ("create", "re", "im", "neg", "conj", "bitcast")),
    *("math.round", "math.roundeven", "arith.select", "arith.bitcast"),
}
_UNKNOWN = (math.nan, math.inf, -math.inf, 0.0)
_FUNCTION_ERROR = 4  # of a division or a library function, in units of roundoff
_FINEST_UNIT = 2.0**-48  # an error that f64 can still hold
_MOST_EXACT_BITS = 36  # a value with such an error has more
HOPELESS = 1 / 8  # a relative error beyond which first-order bounds mean nothing
_NO_GRAIN = 0x7FF << 52  # the bits of infinity

_Kind = Literal["sum", "product", "other"]


def rounds(op: Op) -> bool:
    is_float = isinstance(op, ScalarOp) and not op.result.type.element.is_integer
    return is_float and isinstance(op, ScalarOp) and op.name not in _NEVER_ROUND


def multiplies(op: Op) -> bool:
    return _is_one_of(op, _PRODUCTS | {"math.fma"})


def unit_roundoff(type_: ScalarType) -> float:
    return max(float(float_info(type_).eps) / 2, _FINEST_UNIT)


@dataclass(frozen=True)
class _Format:
    """What a kernel may do where the program computes in some type."""

    own: float  # the unit roundoff of the type, in which a kernel accumulates
    coarse: float  # that of the program's narrowest type, in which it may store any value
    fine: float  # that in which it may rearrange a formula
    tiny: float  # the error of an underflow
    largest: float

    @staticmethod
    def of(type_: ScalarType, facts: Facts) -> _Format:
        types = [type_, *(other for other in facts.float_types if other.bits >= 16)]
        own, coarse = unit_roundoff(type_), max(map(unit_roundoff, types))
        tiny = max(map(_underflow, types))
        return _Format(
            own, coarse, min(own, unit_roundoff(F32)), tiny, float(float_info(type_).max)
        )

    @property
    def exact_bits(self) -> int:
        return min(round(-math.log2(self.coarse)), _MOST_EXACT_BITS)


def _underflow(type_: ScalarType) -> float:
    """XLA and GPUs flush subnormals to zero, but not those of a type with so short a range."""
    info = float_info(type_)
    return float(info.smallest_normal if info.maxexp >= 127 else info.smallest_subnormal)


class _Tally(NamedTuple):
    """What is accumulated beside a state. The last two are bit patterns, which order as floats."""

    total: Traced  # of the sizes of the terms; for a product, of their logarithms
    steps: Traced  # that can round
    largest: Traced
    grain: Traced  # the greatest power of two that divides every term

    def joined(self, other: _Tally) -> _Tally:
        joins = ("add", "add", "maximum", "minimum")
        return _Tally(*(apply(join, a, b) for join, a, b in zip(joins, self, other)))


class _Error(NamedTuple):
    bound: Traced
    is_unknown: Traced


@dataclass(frozen=True)
class _State:
    """An accumulator that is rounded. `term` is what each step adds to it or multiplies it by."""

    kind: _Kind
    term: Value | None
    format: _Format
    may_be_exact: bool

    def tally(self, term: Traced) -> _Tally:
        size = _size(term)
        if self.kind == "product":
            size = where(size == 0, 0.0, abs(apply("log2", where(size == 0, 1.0, abs(term)))))
        is_step = size != 0 if self.kind != "other" and term.type is F64 else size == size
        grain = reduce(partial(apply, "minimum"), [_grain(part) for part in _parts(term)])
        return _Tally(size, where(is_step, size.like(1), 0.0), _bits(size), grain)

    def error(self, value: Traced, tally: _Tally) -> _Error:
        f, (total, steps, largest, grain) = self.format, tally
        if self.kind == "product":
            share = steps * f.own + where(steps > 0, total.like(f.coarse), 0.0)
            in_range = total < min(math.log2(f.largest), -math.log2(f.tiny / f.own)) - 1
            return _Error(share * _size(value), ~in_range | (share > HOPELESS))
        bound = steps * f.own * total
        if self.kind == "sum":  # an addition errs by no more than its smaller operand
            bound = apply("minimum", bound, total - _from_bits(largest))
        bound = bound + f.coarse * total
        if self.kind == "sum":
            is_exact = total <= _from_bits(grain) * 2.0**f.exact_bits
            is_exact &= _from_bits(grain) >= f.tiny
            rearranged = 0.0 if self.may_be_exact else (f.coarse + steps * f.fine) * total
            bound = where(is_exact, rearranged, bound)
        is_hopeless = (bound > HOPELESS * total) & _is_finite(value)
        return _Error(bound, is_hopeless | (total > f.largest / 2))


def perturbed(facts: Facts, seed: int) -> Widened:
    scaling = (op for op in facts.ops if rounds(op) and not _is_one_of(op, _SUMS | _CONVERSIONS))
    loops = (op for op in facts.ops if isinstance(op, For))
    copier = partial(
        _Perturber,
        facts=facts,
        rng=np.random.default_rng(seed),
        unknown=_UNKNOWN[seed % len(_UNKNOWN)],
        scaled=facts.sources(value for op in scaling for value in op.operands),
        looped={value.name for op in walk(loops) for value in op.results},
        quiet=set(),
    )
    return widen(facts, copier=copier)


@dataclass(kw_only=True)
class _Perturber(Widener):
    facts: Facts
    rng: np.random.Generator
    unknown: float
    scaled: set[str]  # a kernel may scale the terms of these sums instead, so none is exact
    looped: set[str]  # these errors may all have one sign, so they are given one
    quiet: set[str]  # the steps of a reduction, whose errors are added at its end

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        if isinstance(op, GenericOp) and (states := self._states(op)):
            return self._reduction(b, op, states)
        if not isinstance(op, ScalarOp) or not rounds(op) or op.result.name in self.quiet:
            return super().rewrite(b, op)
        f = _Format.of(op.result.type.element, self.facts)
        is_function = op.name not in _CORRECTLY_ROUNDED or op.result.name in self.pinned
        exact = Traced(b, super().rewrite(b, op)[0])
        size, operands = _size(exact), traced(b, [self[value] for value in op.operands])
        bound = f.coarse * size + apply("minimum", size, f.tiny)
        if is_function:
            bound += _FUNCTION_ERROR * f.fine * size
            if op.name.startswith("math.") and op.result.name not in self.pinned:
                bound += self._drift(op, exact, operands, f)
        elif exact.type is F64:
            fits = (_bits(exact) & ((1 << (53 - f.exact_bits)) - 1)) == 0
            bound = where(fits & (size >= f.tiny / f.own), 0.0, bound)
        if op.name in _SUMS | {"math.fma"}:
            sizes = size + _size(operands[-1])
            if op.result.name in self.looped:
                bound += where(_size(operands[0]) * _size(operands[1]) == 0, 0.0, f.own * sizes)
            elif op.result.name in self.scaled:
                bound += f.fine * sizes
        # A mask of the lowest finite value must not overflow through its own error.
        error = _Error(bound, size * (1 - HOPELESS) > f.largest)
        return [self._moved(op, exact, error, flushed=abs(exact) < f.tiny).value]

    def _drift(self, op: ScalarOp, exact: Traced, operands: Sequence[Traced], f: _Format) -> Traced:
        """A function's error grows with its argument, as that of `exp2(x * log2(e))` does."""
        nudged = (operands[0] * (1 - f.fine)).op(op.name, *operands[1:])
        return _size(nudged - exact)

    def _moved(
        self,
        op: Op,
        value: Traced,
        error: _Error,
        indices: Sequence[Traced] = (),
        flushed: Traced | None = None,
    ) -> Traced:
        if value.type.is_integer:
            return where(error.is_unknown | (error.bound > 0), ~value, value)

        def move(part: Traced) -> Traced:
            share = self._random(part, [] if op.result.name in self.looped else [*indices, part])
            moved = where(error.bound == 0, part, part + share * error.bound)
            if flushed is not None:
                moved = where(flushed & (share < 0), part * 0, moved)
            is_unknown = error.is_unknown
            if value.type is not F64:  # it depends on how a complex product is spelled
                is_unknown |= ~_is_finite(value)
            return where(is_unknown, self.unknown, moved)

        return by_parts(move, value)

    def _random(self, like: Traced, keys: Sequence[Traced]) -> Traced:
        """From 0.5 to 1, of either sign. Equal keys get equal ones, as equal values round alike."""
        if not keys:
            return like.like(self.rng.choice([-1, 1]) * self.rng.uniform(0.5, 1))
        mixed = like.like(int(self.rng.integers(1 << 62)), I64)
        for key in keys:
            mixed ^= _bits(key) if key.type is F64 else key.astype(I64)
            mixed = (mixed ^ mixed.op("arith.shrui", 32)) * int(self.rng.integers(1 << 62) * 2 + 1)
        half = mixed.astype(F64) * 2.0**-64
        return half + apply("copysign", 0.5, half)

    def _states(self, op: GenericOp) -> dict[int, _State]:
        if len(op.independent_dims) == len(op.iterator_types):
            return {}
        waiting, states = depending_on(op.body.ops, op.accumulators), {}
        for n, (own, new) in enumerate(zip(op.accumulators, op.body.yields)):
            chain = [step for step in needed_for(op.body.ops, [new]) if _reads(step, waiting)]
            own_steps = [step for step in chain if _reads(step, depending_on(chain, [own]))]
            if own.type.element.is_integer or not any(map(rounds, walk(own_steps))):
                continue
            steps = list(filter(rounds, walk(chain)))
            terms = [value for value in chain[0].operands if value.name not in waiting]
            term = terms[0] if len(chain) == len(terms) == 1 and chain == steps else None
            kind: _Kind = "sum" if all(_adds(step, waiting) for step in steps) else "other"
            if term and _is_one_of(steps[0], _PRODUCTS):
                kind = "product"
            is_final = op.results[n].name not in self.scaled | self.looped
            format_ = _Format.of(own.type.element, self.facts)
            states[n] = _State(kind, None if kind == "other" else term, format_, is_final)
        return states

    def _reduction(self, b: Builder, op: GenericOp, states: dict[int, _State]) -> list[Value]:
        """The op, with a tally beside each state. Then each result is moved by its error."""
        operands, count = [self[value] for value in op.operands], len(op.results)
        inits, reads = operands[op.num_inputs :], accumulators_read(op.body, op.accumulators)
        waiting = depending_on(op.body.ops, op.accumulators)
        steps = [step for step in op.body.ops if _reads(step, waiting)]
        chain = {value.name for step in walk(steps) for value in step.results}
        # The trace of a scan is not fed back, so it can be computed from states that have erred.
        traces = [
            n
            for n, (own, new) in enumerate(zip(op.accumulators, op.body.yields))
            if reads[n] & states.keys()
            and own.name not in {value.name for value in op.body.yields}
            and not any(own in step.operands for step in walk(op.body.ops))
            and new.name in waiting
        ]

        def start(n: int) -> Sequence[Value]:
            return _each(b, [inits[n]], _TALLY_TYPES, lambda xs, _: states[n].tally(xs[0]))

        def body(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
            own = args[: len(operands)]
            old = traced(inner, own[op.num_inputs :])
            tallies = dict(zip(states, _tallies(traced(inner, args[len(operands) :]))))
            self.quiet |= chain
            new = list(self.inline(inner, op.body, own))
            self.quiet -= chain
            for n, state in states.items():
                term = Traced(inner, self[state.term] if state.term else new[n])
                tallies[n] = tallies[n].joined(state.tally(term if state.term else term - old[n]))
            if traces:
                moved = [self._erred(op, n, old, states, tallies, ()) for n in range(count)]
                self.bind(op.accumulators, [x.value for x in moved])
                self.ops(inner, steps)
                new = [self[y] if n in traces else new[n] for n, y in enumerate(op.body.yields)]
            return [*new, *(x.value for tally in tallies.values() for x in tally)]

        starts = [value for n in states for value in start(n)]
        maps = [*op.indexing_maps, *(op.output_maps[n] for n in states for _ in _TALLY_TYPES)]
        inputs = operands[: op.num_inputs]
        results = b.generic(inputs, [*inits, *starts], maps, op.iterator_types, body).results
        width = len(_TALLY_TYPES)
        tallied = {n: results[count + width * at :][:width] for at, n in enumerate(states)}

        def finished(n: int) -> Value:
            read = [m for m in states if m in reads[n] and op.output_maps[m] == op.output_maps[n]]
            if n in traces or not read:
                return results[n]

            def move(xs: Sequence[Traced], indices: Sequence[Traced]) -> list[Traced]:
                values = dict(zip([n, *read], xs))
                tallies = dict(zip(read, _tallies(xs[1 + len(read) :])))
                return [self._erred(op, n, values, states, tallies, indices)]

            sources = [results[m] for m in [n, *read]] + [x for m in read for x in tallied[m]]
            return _each(b, sources, [results[n].type.element], move)[0]

        return list(map(finished, range(count)))

    def _erred(
        self,
        op: GenericOp,
        n: int,
        values: Sequence[Traced] | dict[int, Traced],
        states: dict[int, _State],
        tallies: dict[int, _Tally],
        indices: Sequence[Traced],
    ) -> Traced:
        """An accumulator, moved by its own error and by those of the states that it reads."""
        read = sorted(accumulators_read(op.body, op.accumulators)[n] & tallies.keys())
        if not read:
            return values[n]
        bounds, unknowns = zip(*(states[m].error(values[m], tallies[m]) for m in read))
        return self._moved(
            op, values[n], _Error(reduce(add, bounds), reduce(or_, unknowns)), indices
        )


_TALLY_TYPES = (F64, F64, I64, I64)


def _tallies(flat: Sequence[Traced]) -> list[_Tally]:
    width = len(_TALLY_TYPES)
    return [_Tally(*flat[at : at + width]) for at in range(0, len(flat), width)]


def _each(
    b: Builder,
    tensors: Sequence[Value],
    types: Sequence[ScalarType],
    function: Callable[[Sequence[Traced], Sequence[Traced]], Sequence[Traced]],
) -> Sequence[Value]:
    """An elementwise op. `function` gets the elements and their indices."""
    rank = len(tensors[0].type.shape)
    inits = [b.empty(b.sizes(tensors[0]), type_) for type_ in types]

    def body(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        indices = traced(inner, [inner.loop_index(dim) for dim in range(rank)])
        return [x.value for x in function(traced(inner, args[: len(tensors)]), indices)]

    maps = [AffineMap.identity(rank)] * (len(tensors) + len(inits))
    return b.generic(tensors, inits, maps, [PARALLEL] * rank, body).results


def _is_one_of(op: Op, names: set[str]) -> bool:
    return isinstance(op, ScalarOp) and op.name in names


def _reads(op: Op, waiting: set[str]) -> bool:
    return any(result.name in waiting for result in op.results)


def _adds(op: Op, waiting: set[str]) -> bool:
    is_fused = _is_one_of(op, {"math.fma"}) and not {v.name for v in op.operands[:2]} & waiting
    return is_fused or (_is_one_of(op, _SUMS) and op.operands[0] != op.operands[1])


def _parts(x: Traced) -> list[Traced]:
    return [x] if x.type is F64 else [x.real, x.imag]


def _is_finite(x: Traced) -> Traced:
    return apply("isfinite", x if x.type is F64 else abs(x))


def _size(x: Traced) -> Traced:
    """0 for NaN and the infinities, which no rounding changes."""
    size = abs(x)
    return where(size < math.inf, size, 0.0)


def _bits(x: Traced) -> Traced:
    return x.op("arith.bitcast", to=I64)


def _from_bits(bits: Traced) -> Traced:
    return bits.op("arith.bitcast", to=F64)


def _grain(x: Traced) -> Traced:
    size = _size(x)
    bits = _bits(size)
    is_power = (bits & ((1 << 52) - 1)) == 0
    lowest = where(is_power, bits, _bits(size - _from_bits(bits & (bits - 1))))
    return where(bits == 0, _NO_GRAIN, lowest)
