"""Verifying a program that is slow to run, such as a whole model, one changed region at a time."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from splitred.errors import Error
from splitred.ir import Array, Block, GenericOp, Program, Value
from splitred.ir.traversal import needed_for, walk
from splitred.progress import progress
from splitred.reference import run_many
from splitred.reference.work import LOOP_SETUP, work_of
from splitred.verify import data
from splitred.verify.counterexamples import CounterexampleSearch
from splitred.verify.domain import Domain
from splitred.verify.pair import Pair
from splitred.verify.probes import GIVEN, RANDOM, Probe
from splitred.verify.regions import Region, changed_regions
from splitred.verify.rounding import clear_difference
from splitred.verify.verdict import Accuracy, Difference, Verdict
from splitred.verify.widening import jumping_ops

# Work, in rough seconds.
SLOW = 0.25  # of one run, above which a program is taken apart
AFFORDABLE = 2.0  # of one run, below which the whole is probed too if a region is in doubt
LIFTING = 60.0  # of the search for an input of the whole that shows a region's difference

_JOINED = 8.0  # of one run of the distinct regions, above which they are not joined further
_SHARES = 1.5  # of the usual budgets, for all regions together
_ROUNDS = 3  # of joining the regions that are in doubt to what follows them
_DYNAMIC_EXTENT = 16  # to estimate work

# Verifies a pair whole, with a share of the usual budgets.
Check = Callable[[Pair, float], Verdict]

_FILLS = {
    "balanced data": data.balanced,
    "normal data": data.normal,
    "negative data": data.negative,
    "positive data": data.positive,
    "ties": data.choice((-2, 1, 2)),
    "zeros": data.constant(0),
    "a few NaNs": data.sprinkled(data.balanced, math.nan, 0),
    "a few of the lowest value": data.sprinkled(data.balanced, -math.inf, 0),
}


def is_worth_dividing(pair: Pair) -> bool:
    """Whether it is slow, and its distinct changed regions are the lesser part of it."""
    before, after = pair.before.facts.body, pair.after.facts.body
    if _work(before) < SLOW or (regions := changed_regions(before, after)) is None:
        return False
    return _work_of(_distinct(regions)) < _work(before) / 2


def verify_by_regions(
    pair: Pair, given: Sequence[Array] | None, rng: np.random.Generator, check: Check
) -> Verdict:
    """A region that is not equal alone is joined to what follows it, which may make up for it."""
    if given is not None and (difference := _on_given(pair, given, rng)):
        return difference.verdict({GIVEN: 1})
    before, after = pair.before.facts, pair.after.facts
    verdicts: dict[Hashable, Verdict] = {}
    joined: set[Value] = set()
    doubts: list[Region] = []
    for _ in range(_ROUNDS):
        regions = changed_regions(before.body, after.body, joined) or []
        distinct = _distinct(regions)
        if doubts and (not regions or _work_of(distinct) > _JOINED):
            break
        fresh = [region for region in distinct if region.structure not in verdicts]
        for region in progress(fresh, "verifying regions"):
            own = Pair(region.before, region.after, signed_zeros=pair.signed_zeros)
            verdicts[region.structure] = verdict = check(own, min(1, _SHARES / len(distinct)))
            if difference := _lifted(pair, own, region, verdict, rng):
                lifted = difference.verdict(_tried(verdicts.values()))
                return replace(lifted, notes=(_summary(region, verdict), *lifted.notes))
        failed = [region for region in regions if not verdicts[region.structure]]
        if not failed:
            return _agreed(regions, [verdicts[own.structure] for own in distinct], given)
        doubts += failed
        joined.update(value for region in failed for value in region.outputs)
    if _work(before.body) < AFFORDABLE:
        whole = check(Pair(before.program, after.program, signed_zeros=pair.signed_zeros), 1)
        if not whole or all(own.counterexample is None for own in verdicts.values()):
            return whole
    return _in_doubt(doubts[0], verdicts[doubts[0].structure], verdicts.values())


def _work_of(regions: Iterable[Region]) -> float:
    return sum(_work(region.before.function.body) for region in regions)


def _work(body: Block) -> float:
    """Of one run, with each loop's body counted once."""
    generics = (op for op in walk(body.ops) if isinstance(op, GenericOp))
    return sum(
        LOOP_SETUP
        + work_of(op.body.ops, math.prod(_DYNAMIC_EXTENT if n is None else n for n in op.extents))
        for op in generics
    )


def _distinct(regions: Iterable[Region]) -> list[Region]:
    first: dict[Hashable, Region] = {}
    for region in regions:
        first.setdefault(region.structure, region)
    return list(first.values())


def _on_given(pair: Pair, given: Sequence[Array], rng: np.random.Generator) -> Difference | None:
    probe = Probe(GIVEN, "the given inputs", given)
    pair.before.admit(probe, *pair.domain_checks)
    has_ties = jumping_ops(pair.before.facts) or jumping_ops(pair.after.facts)
    for own in (pair, pair.at_ties()) if has_ties else (pair,):
        trials = list(filter(None, own.trials([probe])))
        if difference := CounterexampleSearch(own, rng).follow_up(trials):
            return difference
    return None


def _lifted(
    pair: Pair, own: Pair, region: Region, verdict: Verdict, rng: np.random.Generator
) -> Difference | None:
    """An input of the whole program. It is run to its end only if the region differs on it."""
    if (shown := verdict.counterexample) is None:
        return None
    body = pair.before.facts.body
    prefix = Program.of(Block(body.args, tuple(needed_for(body.ops, region.inputs)), region.inputs))
    for probe in _whole_inputs(pair, dict(zip(region.inputs, shown)), rng):
        if pair.meter.work > LIFTING:
            break
        (inputs,) = run_many(prefix, [probe.arguments], meter=pair.meter)
        if isinstance(inputs, Error):
            continue
        (trial,) = own.trials([replace(probe, arguments=inputs)])
        if trial and trial.contrast and (difference := clear_difference(pair, probe)):
            return difference
    return None


def _whole_inputs(
    pair: Pair, shown: dict[Value, Array], rng: np.random.Generator
) -> Iterator[Probe]:
    """Where the region reads arguments, its own counterexample is tried in them."""
    domain, args = Domain(pair.before.facts, rng, meter=pair.meter), pair.before.facts.body.args
    for n, (label, fill) in enumerate(_FILLS.items()):
        drawn = domain.draw([fill] * len(args))
        yield Probe(RANDOM, label, drawn)
        if n == 0 and shown.keys() & set(args):
            placed = [shown.get(arg, array) for arg, array in zip(args, drawn)]
            yield Probe(RANDOM, f"{label}, with the region's own counterexample", placed)


def _tried(verdicts: Iterable[Verdict]) -> dict[str, int]:
    return dict(sum((Counter(own.tried) for own in verdicts), Counter()))


def _summary(region: Region, verdict: Verdict) -> str:
    where = f"the region that ends at {region.place}" if region.place else "a changed region"
    what = "differs on inputs of its own" if verdict.status == "differs" else "is in doubt"
    return f"{where} {what}: {verdict.reason}"


def _in_doubt(region: Region, verdict: Verdict, verdicts: Iterable[Verdict]) -> Verdict:
    unseen = "no input of the whole program was found that shows this"
    notes = (unseen,) if verdict.status == "differs" else ()
    return Verdict("inconclusive", _summary(region, verdict), tried=_tried(verdicts), notes=notes)


def _agreed(regions: Sequence[Region], verdicts: Sequence[Verdict], given: object) -> Verdict:
    tried = _tried(verdicts) | ({} if given is None else {GIVEN: 1})
    reason = (
        f"no difference in {len(regions)} changed region(s), of {len(verdicts)} kind(s),"
        f" on {sum(tried.values())} inputs; all other ops match"
    )
    measured = [own.accuracy for own in verdicts if own.accuracy]
    notes = [note for own in verdicts for note in own.notes]
    notes += ["rounding was measured in each region alone"] * bool(measured)
    return Verdict(
        "equal",
        reason if regions else "every op of the two programs matches",
        tried=tried,
        accuracy=Accuracy.worst(measured) if measured else None,
        notes=tuple(dict.fromkeys(notes)),
        warnings=tuple(dict.fromkeys(warning for own in verdicts for warning in own.warnings)),
    )
