"""Any split of any random op, once or twice over, computes what the op did.

SPLITRED_RUNS and SPLITRED_MLIR_RUNS set the number of ops.
"""

import os

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import splitred as sr
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.support.random_ops import random_ops


def runs(variable, default):
    return settings(
        max_examples=int(os.environ.get(variable, default)),
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],  # a seed does not shrink
        suppress_health_check=list(HealthCheck),
    )


def random_options(random, op):
    form = random.choice(("contiguous", "inner_parallel", "scaling"))
    wider = [
        name
        for name, narrow in (("f32", {"f16", "bf16"}), ("f64", {"f32"}), ("i64", {"i8", "i32"}))
        if narrow & (types := {str(init.type.element) for init in op.inits})
        and not (name == "f32" and "f64" in types)
    ]
    return sr.Split(
        **{"chunk" if form == "scaling" else "ratio": random.choice((2, 2, 3, 3, 4, 5, 7, 16))},
        inner_parallel=form == "inner_parallel",
        index=random.randint(0, min(len(init.type.shape) for init in op.inits)),
        dim=random.choice((None, *op.reduction_dims)),
        partial_type=random.choice(wider) if wider and random.random() < 0.2 else None,
    )


def randomly_split(text, random):
    """Every reduction of each round is split, so the second takes partials, merges and tails."""
    program = sr.parse(text)
    for _ in range(random.choice((1, 2))):
        before = len(program.reductions)
        program = sr.split_reductions(program, lambda op: random_options(random, op))
        assert len(program.reductions) > before
        if random.random() < 0.5:
            program = sr.parse(str(program))
    return program


@runs("SPLITRED_RUNS", 100)
@given(random_ops(), st.randoms(use_true_random=True))
def test_the_reference_sees_no_difference(op, random):
    original, split = sr.parse(op.text), randomly_split(op.text, random)
    for arguments in op.inputs:
        op.assert_same(sr.run(split, *arguments), sr.run(original, *arguments))


@needs_mlir
@runs("SPLITRED_MLIR_RUNS", 6)
@given(random_ops(), st.randoms(use_true_random=True))
def test_mlir_sees_no_difference(op, random):
    original, split = sr.parse(op.text), randomly_split(op.text, random)
    for arguments, got in zip(op.inputs, oracle.run_many(str(split), op.inputs), strict=True):
        op.assert_same(got, sr.run(original, *arguments))
