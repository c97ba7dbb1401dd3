"""How many broken splits `sr.verify` catches, beside `np.allclose`, and what a verdict costs.

python -m benchmarks.mutants [--lengths N...] [--dtypes T...]
"""

import argparse
import sys
import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

import splitred as sr
from benchmarks.faulty_splits import FAULTS, REDUCTIONS, Case
from splitred.verify import random_arguments

LENGTHS = (12, 257, 4099, 1_000_003)
DTYPES = ("f32", "f16", "bf16", "i32")
LOOSE = {"f32": 1e-3, "f16": 1e-2, "bf16": 5e-2}  # as both rtol and atol
JUDGES = ("`sr.verify`", "`np.allclose`", "`np.allclose`, loose")


@dataclass(frozen=True)
class Outcome:
    case: Case
    fault: str | None
    rejected: tuple[bool, bool, bool]  # by each judge
    seconds: float


def results(program, arguments):
    returned = sr.run(program, *arguments)
    return [x.astype(np.float64) for x in (returned if isinstance(returned, tuple) else [returned])]


def are_close(before, after, arguments, **tolerances):
    pairs = zip(results(before, arguments), results(after, arguments))
    return all(np.allclose(b, a, equal_nan=True, **tolerances) for a, b in pairs)


def judge(case, fault):
    before, after = case.original(), case.split(fault)
    start = time.process_time()
    verdict = sr.verify(before, after)
    seconds = time.process_time() - start
    # A mutant counts as caught only if its counterexample holds, and a right split only if equal.
    rejected = not verdict
    if fault:
        shown = verdict.counterexample
        rejected = shown is not None and not are_close(before, after, shown, rtol=0, atol=0)
    if rejected != bool(fault):
        print(f"misjudged: {case}, {fault or 'no fault'}: {verdict}", file=sys.stderr)
    data, loose = random_arguments(before), LOOSE.get(case.dtype, 0)
    by_numpy = [
        not are_close(before, after, data, **tolerances)
        for tolerances in ({}, {"rtol": loose, "atol": loose})
    ]
    return Outcome(case, fault, (rejected, *by_numpy), seconds)


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, row))} |")
    print()


def counts(label, outcomes):
    return [label, len(outcomes), *(sum(o.rejected[n] for o in outcomes) for n in range(3))]


def report(outcomes):
    by_fault, by_length = defaultdict(list), defaultdict(lambda: ([], []))
    for outcome in outcomes:
        by_fault[outcome.fault].append(outcome)
        by_length[outcome.case.length][bool(outcome.fault)].append(outcome.seconds)
    rows = [counts(fault, by_fault[fault]) for fault in FAULTS]
    rows.append(counts("**all mutants**", [o for o in outcomes if o.fault]))
    rows.append(counts("**right splits, wrongly rejected**", by_fault[None]))
    print_table(["fault", "programs", *JUDGES], rows)
    costs = [
        [f"{length:,}", *(f"{f(times):.2f}" for times in both for f in (np.median, max))]
        for length, both in by_length.items()
    ]
    header = [f"{status}, {f} (s)" for status in ("equal", "differs") for f in ("median", "worst")]
    print_table(["length", *header], costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lengths", type=int, nargs="+", choices=LENGTHS, default=LENGTHS)
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    options = parser.parse_args()
    cases = [
        Case(name, dtype, length, *((1000, 1) if length > 100_000 else (5, 2)))
        for length in options.lengths
        for dtype in options.dtypes
        for name in REDUCTIONS
    ]
    outcomes = [judge(case, fault) for case in cases for fault in (None, *case.faults)]
    report(outcomes)
    return int(any(outcome.rejected[0] != bool(outcome.fault) for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
