"""The original that a black box is judged by: its results, and how far rounding can move them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from splitred.errors import Trap
from splitred.ir import Array, Program, ScalarType
from splitred.ir.arithmetic import float_info, make_complex
from splitred.reference.tensors import DEFAULT_JUNK
from splitred.reference.work import Meter
from splitred.verify import guards
from splitred.verify.black_box.perturbation import (
    HOPELESS,
    multiplies,
    perturbed,
    rounds,
    unit_roundoff,
)
from splitred.verify.black_box.stages import CompiledStage
from splitred.verify.comparison import magnitude
from splitred.verify.data import cast
from splitred.verify.facts import Facts
from splitred.verify.guards import Guard
from splitred.verify.pair import Outcome, Side, failure_on_inputs
from splitred.verify.probes import OTHER_JUNK, Probe
from splitred.verify.signatures import on_tensors, output_types
from splitred.verify.widening import widen_array

VARIANTS = 16


class Original(Protocol):
    facts: Facts  # to draw probes for
    is_exact: bool  # it never rounds
    multiplies: bool  # it may have a product of floats

    @property
    def side(self) -> Side | None:
        """If the reference executes it."""

    def prepare(self, plain: Probe, given: Probe | None) -> list[str]:
        """Returns warnings."""

    def expected(self, probes: Sequence[Probe]) -> list[Outcome]:
        """The best results known, with floats as f64. A `Trap` rules a probe out."""

    def real(self, probes: Sequence[Probe]) -> list[Outcome]: ...

    def variants(self, probe: Probe, expected: Sequence[Array]) -> Iterator[Outcome]:
        """Other results that rounding could have given."""


class Interpreted:
    """One that the reference executes: in f64, and then with random errors."""

    def __init__(self, program: Program, meter: Meter) -> None:
        self.facts = Facts(program)
        self.side = Side(self.facts, meter)
        self.multiplies = any(map(multiplies, self.facts.ops))
        self.is_exact = not any(map(rounds, self.facts.ops))
        self._checks: tuple[Guard, ...] = (guards.zero_divisors, guards.promises)
        self._perturbed: list[Side] = []

    def prepare(self, plain: Probe, given: Probe | None) -> list[str]:
        warnings = list(filter(None, [self.side.broken_promise(plain, "the original")]))
        self._checks = (guards.zero_divisors,) if warnings else self._checks
        return warnings + (self.side.admit(given, *self._checks) if given else [])

    def expected(self, probes: Sequence[Probe]) -> list[Outcome]:
        return self.side.wide(probes, *self._checks)

    def real(self, probes: Sequence[Probe]) -> list[Outcome]:
        return self.side.real(probes)

    def variants(self, probe: Probe, expected: Sequence[Array]) -> Iterator[Outcome]:
        for n in range(len(OTHER_JUNK) * self.facts.has_junk if self.is_exact else VARIANTS):
            if n == len(self._perturbed):
                self._perturbed.append(Side(self.facts, self.side.meter, perturbed(self.facts, n)))
            yield self._perturbed[n].wide([replace(probe, junk=OTHER_JUNK[n % len(OTHER_JUNK)])])[0]
            if n == 1:
                yield self.real([probe])[0]


class Compiled:
    """One that MLIR executes, so only at its real precision. Its inputs are given the errors.

    A sum of m terms is the exact sum of terms that are each off by m units of roundoff at most.
    """

    side, multiplies = None, True

    def __init__(self, program: Program, stage: CompiledStage) -> None:
        self.facts, self.stage = Facts(on_tensors(program)), stage
        self._inputs = [type_.element for type_ in program.function.arg_types]
        self._outputs = [type_.element for type_ in output_types(program.function)]
        self.is_exact = not stage.float_types
        self._zeros_count = True

    def prepare(self, plain: Probe, given: Probe | None) -> list[str]:
        if given and isinstance(outcome := self.real([given])[0], Trap):
            raise failure_on_inputs(outcome)
        zeros = self._run(self._with_floats(plain, np.zeros_like))
        self._zeros_count = isinstance(zeros, Trap) or any(
            x.any() for x, type_ in zip(zeros, self._outputs) if not type_.is_integer
        )
        return []

    def expected(self, probes: Sequence[Probe]) -> list[Outcome]:
        return [self._run(replace(probe, junk=DEFAULT_JUNK)) for probe in probes]

    real = expected

    def variants(self, probe: Probe, expected: Sequence[Array]) -> Iterator[Outcome]:
        if not self.is_exact:
            types = [t for t in self.stage.float_types if t.bits >= 16] or self.stage.float_types
            share = (self._terms(probe, expected) + 1) * max(map(unit_roundoff, types))
            yield self._bounds(probe, expected, share)
            for seed in range(VARIANTS):
                rng = np.random.default_rng(seed)
                yield self._run(self._with_floats(probe, partial(_nudged, share=share, rng=rng)))
        for junk in OTHER_JUNK * self.stage.has_junk:
            yield self._run(replace(probe, junk=junk))

    def _run(self, probe: Probe) -> Outcome:
        outcome = self.stage(probe, ())
        if isinstance(outcome, Trap):
            return outcome
        return list(map(widen_array, outcome, self._outputs))

    def _with_floats(self, probe: Probe, change: Callable[[Array], Array]) -> Probe:
        def changed(x: Array, type_: ScalarType) -> Array:
            return x if type_.is_integer else cast(change(widen_array(x, type_)), type_)

        return replace(probe, arguments=list(map(changed, probe.arguments, self._inputs)))

    def _terms(self, probe: Probe, expected: Sequence[Array]) -> int:
        """How many terms a sum may have: those of a line, or of a result's share of an argument."""
        counts, results = [1], min((x.size for x in expected if x.size), default=1)
        for x, type_ in zip(probe.arguments, self._inputs):
            x = widen_array(x, type_)
            is_term = np.isfinite(x) & ((x != 0) | self._zeros_count)
            counts += [int(is_term.sum(axis).max(initial=0)) for axis in range(x.ndim)]
            counts.append(int(is_term.sum()) // results)
        return max(counts)

    def _bounds(self, probe: Probe, expected: Sequence[Array], share: float) -> Outcome:
        """Each result moved by that share of itself, or NaN where an overflow may decide it."""
        if share > HOPELESS:
            return Trap("rounding may decide the results")
        sizes = self._run(self._with_floats(probe, lambda x: np.maximum(magnitude(x), 1.0)))
        if isinstance(sizes, Trap):
            return [x * (1 + share) if x.dtype.kind in "fc" else x for x in expected]
        moved = []
        for x, size, type_ in zip(expected, sizes, self._outputs):
            if not type_.is_integer and size.shape == x.shape:
                overflows = ~(np.abs(size) < float(float_info(type_).max) / 4)
                x = np.where(overflows, np.where(np.isnan(x), math.inf, math.nan), x * (1 + share))
            moved.append(x)
        return moved


def _nudged(x: Array, share: float, rng: np.random.Generator) -> Array:
    """Equal values stay equal, so that ties do."""
    if x.dtype.kind == "c":
        return make_complex(_nudged(x.real, share, rng), _nudged(x.imag, share, rng))
    bits = np.asarray(x + 0.0).view(np.uint64) ^ rng.integers(1 << 64, dtype=np.uint64)
    mixed = (bits ^ (bits >> np.uint64(32))) * (rng.integers(1 << 64, dtype=np.uint64) | 1)
    return np.asarray(x * (1 + share * (mixed * 2.0**-63 - 1)))
