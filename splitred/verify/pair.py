"""The two programs, and runs of both at their real precision and in f64."""

from __future__ import annotations

import copy
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from splitred.errors import BadArgument, Error, Trap
from splitred.forking import cached_property
from splitred.ir import Array, GenericOp, Program, ScalarType
from splitred.ir.arithmetic import float_info
from splitred.ir.traversal import walk
from splitred.reference import run_many
from splitred.reference.generic import Nest
from splitred.reference.races import Race
from splitred.reference.tensors import DEFAULT_JUNK
from splitred.reference.work import Meter, work_of
from splitred.verify import guards
from splitred.verify.comparison import contrast
from splitred.verify.constants import APPROXIMATION_ULPS, constant_rounding
from splitred.verify.facts import Facts
from splitred.verify.guards import Guard, guarded
from splitred.verify.probes import Probe
from splitred.verify.widening import Widened, widen, widen_array

Outcome = list[Array] | Trap  # floats are given as f64, whatever they were computed in
MAX_WIDENED = 1 << 24  # elements held in f64 at once, unless one probe has more
_HANDLING = 5  # copies of the arguments and results that a run is worth, to draw and compare them


@dataclass(frozen=True)
class Trial:
    """A probe that the original accepts. `contrast` is 0 where the two agree, and at most 1."""

    probe: Probe
    before: list[Array]
    after: Outcome
    contrast: float
    work: float


def failure_on_inputs(trap: Trap) -> BadArgument:
    return BadArgument(f"the original fails on the given inputs: {trap.message}", trap.place)


class Side:
    """One program."""

    def __init__(self, facts: Facts, meter: Meter, widened: Widened | None = None) -> None:
        self.facts, self.meter = facts, meter
        self.function = facts.program.function
        self.widened = widened or widen(facts)
        self._guarded: dict[tuple[Guard, ...], Program] = {}
        self.race: Race | None = None  # the first that any run met

    @cached_property
    def makes_promises(self) -> bool:
        return guarded(self.widened.body, guards.promises) is not self.widened.body

    @property
    def must_step(self) -> bool:
        """Whether a long op takes a whole batch of probes in little more time than one."""
        generics = (op for op in walk(self.widened.body.ops) if isinstance(op, GenericOp))
        return any(Nest.of(op).gains_from_batching(sys.maxsize) for op in generics)

    def wide(self, probes: Sequence[Probe], *checks: Guard) -> list[Outcome]:
        """A probe's arguments may be widened already."""
        if len(probes) > 1 and sum(x.size for p in probes for x in p.arguments) > MAX_WIDENED:
            return [outcome for probe in probes for outcome in self.wide([probe], *checks)]
        if checks not in self._guarded:
            self._guarded[checks] = Program.of(guarded(self.widened.body, *checks))
        batch = [self.widened.arguments(self.widen(probe), probe.junk) for probe in probes]
        return self._run(self._guarded[checks], probes, batch)

    def broken_promise(self, probe: Probe, name: str) -> str | None:
        """A warning, if plain data breaks a promise. Keeping it would rule out every probe."""
        if not self.makes_promises:
            return None
        (outcome,) = self.wide([probe], guards.promises)
        if not isinstance(outcome, Trap) or isinstance(self.wide([probe])[0], Trap):
            return None
        return (
            f"in {name}, {guards.cause(outcome)} on {probe.label}, so a compiler may give it"
            " any result; it was run as if it made no promise"
        )

    def admit(self, given: Probe, *checks: Guard) -> list[str]:
        """Warnings about the user's own inputs, on which the original must not fail."""
        (outcome,) = self.real([given])
        if self.race:
            return []
        if isinstance(outcome, Trap):
            raise failure_on_inputs(outcome)
        (outcome,) = self.wide([given], *checks)
        if isinstance(outcome, Trap):
            return [f"the given inputs were left out: on them, {guards.cause(outcome)}"]
        return []

    def real(self, probes: Sequence[Probe]) -> list[Outcome]:
        """They all have the junk of the first."""
        return self._run(self.facts.program, probes, [probe.arguments for probe in probes])

    def widen(self, probe: Probe) -> list[Array]:
        return list(map(widen_array, probe.arguments, self.function.arg_types))

    def _run(
        self, program: Program, probes: Sequence[Probe], batch: Sequence[Sequence[Array]]
    ) -> list[Outcome]:
        junk = probes[0].junk if probes else DEFAULT_JUNK
        outcomes = run_many(program, batch, junk, self.meter, finds_races=True)
        self.race = self.race or next((out for out in outcomes if isinstance(out, Race)), None)
        settled: list[Outcome] = []
        for probe, outcome in zip(probes, outcomes):
            arrays = [*probe.arguments, *(() if isinstance(outcome, Error) else outcome)]
            points = sum(array.size for array in arrays) + 3000 * (1 + len(arrays))
            self.meter.work += work_of((), points, copies=_HANDLING)
            if isinstance(outcome, Trap):
                settled.append(outcome.with_traceback(None))  # which would keep its run's tensors
            elif isinstance(outcome, Error):
                raise outcome
            else:
                settled.append(list(map(widen_array, outcome, self.function.result_types)))
        return settled


class Pair:
    def __init__(self, before: Program, after: Program, *, signed_zeros: bool) -> None:
        self.meter, self.signed_zeros = Meter(), signed_zeros
        self.before, self.after = Side(Facts(before), self.meter), Side(Facts(after), self.meter)
        self.keeps_ties = False
        signatures = [
            f"{list(f.arg_types)} -> {list(f.result_types)}"
            for f in (before.function, after.function)
        ]
        if signatures[0] != signatures[1]:
            raise BadArgument(
                f"the programs' signatures differ: {signatures[0]} before, {signatures[1]} after"
            )
        self.domain_checks: tuple[Guard, ...] = (guards.zero_divisors, guards.promises)

    @property
    def free_arguments(self) -> dict[int, ScalarType]:
        """The element type of each argument whose values a search may change."""
        sizes = self.before.facts.sizing_arguments | self.after.facts.sizing_arguments
        types = enumerate(self.before.function.arg_types)
        return {n: type_.element for n, type_ in types if n not in sizes}

    @cached_property
    def thresholds(self) -> list[float]:
        """x / 49 and x * (1 / 49) part at a tie, so an approximation's ties are not sought out."""
        sides = self.before.facts, self.after.facts
        ties = () if self.approximation else (side.turning_points for side in sides)
        return sorted(frozenset[float]().union(*(side.thresholds for side in sides), *ties))

    @cached_property
    def approximation(self) -> float:
        """The relative change that counts as rounding even in f64, or 0 if none does.

        There is one if an op kept its format, or one side has a rounded constant of its own, as
        where a division became a product or a function became a polynomial.
        """
        before, after = self.before.facts, self.after.facts
        errors = [constant_rounding(before, after)]
        if self.before.widened.is_partial or self.after.widened.is_partial:
            types = before.float_types | after.float_types  # bits can spell any type's rounding
            errors += [APPROXIMATION_ULPS * float(float_info(type_).eps) for type_ in types]
        return max(errors)

    def at_ties(self) -> Pair:
        """The same programs, widened so that their ties survive small changes of the inputs."""
        pair = copy.copy(self)
        pair.before, pair.after = (
            Side(side.facts, self.meter, widen(side.facts, keeps_ties=True))
            for side in (self.before, self.after)
        )
        pair.keeps_ties = True
        return pair

    def trials(self, probes: Sequence[Probe], *, strict: bool = False) -> list[Trial | None]:
        """Run both in f64. `None` is for a probe outside the original's domain.

        With `strict`, so is one that takes either program out of f64's range.
        """
        checks = (*self.domain_checks, guards.range_errors) if strict else self.domain_checks
        start = self.meter.work
        befores = self.before.wide(probes, *checks)
        accepted = {n: out for n, out in enumerate(befores) if not isinstance(out, Trap)}
        afters = dict(zip(accepted, self.after.wide([probes[n] for n in accepted])))
        for n in list(afters) if strict else ():
            if not isinstance(afters[n], Trap):
                (checked,) = self.after.wide([probes[n]], guards.poles, guards.range_errors)
                if isinstance(checked, Trap):
                    del afters[n]
        work = (self.meter.work - start) / len(probes)
        return [
            Trial(probe, accepted[n], afters[n], self.contrast(accepted[n], afters[n]), work)
            if n in afters
            else None
            for n, probe in enumerate(probes)
        ]

    def contrast(self, before: Sequence[Array], after: Outcome) -> float:
        if isinstance(after, Trap):
            return 1.0
        contrasts = (contrast(a, b, signed_zeros=self.signed_zeros) for a, b in zip(before, after))
        return max(contrasts, default=0.0)
