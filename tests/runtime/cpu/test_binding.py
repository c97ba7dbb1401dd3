"""Native code evaluates a kernel's sizes as Python's integers do, or refuses the arrays."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from splitred.float_mode import generating_code
from splitred.layouts import array_strides, size_inputs
from splitred.runtime import engine
from splitred.runtime.cpu.binary import Binary
from splitred.runtime.cpu.executable import Executable
from splitred.runtime.cpu.host import host
from splitred.runtime.formulas import LIMIT, Formulas

IDLE = engine.object_code(["define i64 @kernel(ptr %table) { ret i64 0 }"], host().processor)
INPUTS = 6
CONSTANTS = st.integers(-9, 9) | st.sampled_from([2**31, -(2**31), LIMIT - 1, LIMIT, 2**70])


@st.composite
def formulas(draw):
    constants, steps = [0, 1, *draw(st.lists(CONSTANTS, max_size=3))], []
    for _ in range(draw(st.integers(0, 8))):
        earlier = st.integers(0, INPUTS + len(constants) + len(steps) - 1)
        name, right = draw(st.sampled_from(["+", "*", "//", "min", "max"])), draw(earlier)
        if name == "//":  # a divisor is at least 1
            steps.append(("max", right, INPUTS + 1))
            right = INPUTS + len(constants) + len(steps) - 1
        steps.append((name, draw(earlier), right))
    every = st.integers(0, INPUTS + len(constants) + len(steps) - 1)
    return Formulas(constants, steps, draw(st.lists(every, max_size=1)))


def executable(own):
    every = range(INPUTS + len(own.constants) + len(own.steps))
    with generating_code():
        return Executable(Binary(IDLE, [], own, [(3, 2)], [], INPUTS, INPUTS, every))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(formulas(), st.tuples(*[st.sampled_from([1, 2, -1, -3, 7])] * 3), st.permutations(range(3)))
def test_the_values_are_python_s(own, steps, order):
    x = np.zeros((4, 5, 6), "i2")[tuple(slice(None, None, n) for n in steps)].transpose(order)

    bound = executable(own).bound([x])

    want = own.evaluator()(size_inputs([x.shape], [array_strides(x)]))
    assert (bound and bound.words[0].tolist()) == want


def test_anything_but_an_array_of_the_right_rank_is_refused():
    own, x = executable(Formulas([0], [], [])), np.zeros((1, 1, 1), "i2")

    assert own.bound([x])
    assert not any(map(own.bound, [[], [x, x], [x[0]], [None], [x.view(np.ma.MaskedArray)]]))
