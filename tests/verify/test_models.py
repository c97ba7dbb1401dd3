"""Models, verified one changed region at a time. `sr.run` is the judge of every counterexample."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitred as sr
from splitred.reference import flat_body
from tests.verify.conftest import module
from tests.verify.programs import each, loops, program, total

LAYERS = 6


@pytest.fixture(autouse=True)
def _every_program_is_slow(monkeypatch):
    monkeypatch.setattr(module("models"), "SLOW", 0)


def layer(b, x, w, term=lambda x, w: x * w, activation=lambda s: s):
    """Each row is shifted by a function of its weighted sum."""
    sums = total(b, each(b, term, x, w))
    shift = each(b, activation, sums)
    empty = b.empty(b.sizes(x), x.type.element)
    return loops(b, lambda x, s: x + np.tanh(s), [x, shift], [empty], reduces=False)[0]


def model(changed=None, change=layer):
    def build(b, x, *weights):
        for n, w in enumerate(weights):
            x = change(b, x, w, weights) if n == changed else layer(b, x, w)
        return [x]

    return program(build, *["3x21xf32"] * (1 + LAYERS))


def assert_differs(before, after, **options):
    verdict = sr.verify(before, after, **options)
    assert verdict.status == "differs", verdict
    was, now = (sr.run(own, *verdict.counterexample) for own in (before, after))
    assert not np.allclose(was, now, rtol=1e-6, atol=0, equal_nan=True)
    return verdict


def test_a_split_that_every_layer_repeats_is_verified_once():
    verdict = sr.verify(model(), sr.split_reduction(model(), 4))
    assert verdict.status == "equal"
    assert f"{LAYERS} changed region(s), of 1 kind(s)" in verdict.reason


def test_a_region_holds_only_the_ops_that_changed():
    before, after = model(), sr.split_reduction(model(), 3, op=2)
    (region,) = module("regions").changed_regions(flat_body(before), flat_body(after))
    assert [len(own.reductions) for own in (region.before, region.after)] == [1, 2]
    x = np.arange(63, dtype="f4").reshape(3, 21)
    assert sr.run(region.after, x).tolist() == x.sum(1).tolist()


FAULTS = {
    "a term changed": lambda b, x, w, _: layer(b, x, w, term=lambda x, w: x * w + 0.25),
    "the first layer's weights": lambda b, x, _, weights: layer(b, x, weights[0]),
    "operands swapped": lambda b, x, w, _: layer(b, w, x),
    "a layer skipped": lambda b, x, *_: x,
    "a layer repeated": lambda b, x, w, _: layer(b, layer(b, x, w), w),
}


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.sampled_from(list(FAULTS)), st.integers(1, LAYERS - 1), st.booleans())
def test_a_fault_in_one_layer_is_shown_by_an_input_of_the_whole(fault, at, is_split):
    after = model(at, FAULTS[fault])
    assert_differs(model(), sr.split_reduction(after, 4) if is_split else after)


def test_the_note_names_the_region():
    before = sr.parse(str(model()))
    verdict = assert_differs(before, model(3, FAULTS["a term changed"]))
    assert verdict.notes[0].startswith("the region that ends at <string>:")


def test_a_change_that_the_next_op_makes_up_for_is_no_difference():
    def negated_twice(b, x, w, _):
        return layer(b, x, w, term=lambda x, w: -x * w, activation=lambda s: -s)

    assert sr.verify(model(), model(2, negated_twice))


def test_a_region_that_differs_only_on_values_that_never_reach_it_is_no_counterexample():
    def after_a_square(activation):
        def change(b, x, w, _):
            return layer(b, x, w, term=lambda x, w: (x * w) * (x * w), activation=activation)

        return model(2, change)

    verdict = sr.verify(after_a_square(lambda s: abs(s)), after_a_square(lambda s: s))
    assert verdict.status == "inconclusive"
    assert "no input of the whole program" in verdict.notes[0]


def test_the_given_inputs_run_through_the_whole():
    def with_a_trap_door(b, x, w, _):
        return layer(b, x, w, term=lambda x, w: np.where(w * w + w == 1406, 0, x * w))

    inputs = [np.full((3, 21), 2**-9, "f4") for _ in range(1 + LAYERS)]
    inputs[1][0, 5] = 37
    verdict = assert_differs(model(), model(0, with_a_trap_door), inputs=inputs)
    assert verdict.tried == {"given inputs": 1}


def test_an_assertion_that_only_the_program_after_has_is_run():
    failing = '%no = arith.constant false\ncf.assert %no, "never"\nreturn'
    verdict = sr.verify(model(), sr.parse(str(model()).replace("return", failing)))
    assert verdict.status == "differs"
    assert "never" in verdict.reason
