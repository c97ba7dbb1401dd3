"""Any split of any random op, once or twice over, computes what the op did.

SPLITRED_RUNS, SPLITRED_MLIR_RUNS and SPLITRED_RECURRENCES set the number of ops.
"""

import os
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from tests.support import oracle
from tests.support.loops import assert_close, in_order, program_of, spoiled
from tests.support.mlir import needs_mlir
from tests.support.random_ops import random_ops
from tests.support.random_recurrences import random_recurrence
from tests.support.random_splits import random_options, runs
from tests.support.reductions import FORMS, IN_ORDER


def randomly_split(text, random):
    """Every reduction of each round is split, so the second takes partials, merges and tails."""
    program = sr.parse(text)
    is_slow = (
        "math.exp" in text and "SPLITRED_RUNS" not in os.environ
    )  # a softmax's merge, to prove
    for _ in range(1 if is_slow else random.choice((1, 2))):
        before = len(program.reductions)
        program = sr.split_reductions(program, lambda op: random_options(random, op))
        assert len(program.reductions) > before
        if random.random() < 0.5:
            program = sr.parse(str(program))
    return program


@runs("SPLITRED_RUNS", 20)
@given(random_ops(), st.randoms(use_true_random=True))
def test_the_reference_sees_no_difference(op, random):
    original, split = sr.parse(op.text), randomly_split(op.text, random)
    for arguments in op.inputs:
        op.assert_same(sr.run(split, *arguments), sr.run(original, *arguments))


@needs_mlir
@runs("SPLITRED_MLIR_RUNS", 3)
@given(random_ops(), st.randoms(use_true_random=True))
def test_mlir_sees_no_difference(op, random):
    original, split = sr.parse(op.text), randomly_split(op.text, random)
    for arguments, got in zip(op.inputs, oracle.run_many(str(split), op.inputs), strict=True):
        op.assert_same(got, sr.run(original, *arguments))


def is_split_rightly(seed):
    """False if the recurrence is refused. Rows differ in how hostile their data and inits are."""
    random, rng, rows = Random(seed), np.random.default_rng(seed), 90
    loop, length, is_scan = random_recurrence(random), random.randint(2, 11), random.random() < 0.2
    shares = np.resize([0, 0.03, 0.3], rows)
    data = [spoiled(rng, loop.draw(rng, (rows, length)), shares[:, None]) for _ in "xy"]
    inits = [spoiled(rng, loop.draw(rng, rows), np.sort(shares)) for _ in loop.init]
    form = random.choice(list(IN_ORDER if is_scan or random.random() < 0.7 else FORMS))
    try:
        split = FORMS[form](
            program_of(loop.step, loop.init, data, is_scan=is_scan), random.randint(2, 4)
        )
    except sr.Refused:
        return False
    want = in_order(loop.step, loop.init, data, inits)
    try:
        assert_close(sr.run(split, *data, *inits), [x if is_scan else x[:, -1] for x in want])
    except AssertionError as error:
        raise AssertionError(f"seed {seed}, {form}: {loop}") from error
    return True


@pytest.mark.parametrize("half", [0, 1])
def test_a_random_recurrence_is_split_rightly_or_refused(half):
    seeds = range(half, int(os.environ.get("SPLITRED_RECURRENCES", 50)), 2)
    count = sum(map(is_split_rightly, seeds))
    print(f"{count} of {len(seeds)} recurrences were split, and the others refused")
    assert len(seeds) / 3 < count < len(seeds)
