"""Native code is right, and has the reference's bits, on any machine and any number of threads."""

from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from splitred.loops.cpu import lower_to_tasks
from splitred.loops.printer import print_loops
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.support.native import MACHINES, checked, kernel_for, noisy, runs, small_thresholds
from tests.support.random_ops import assert_same, random_ops
from tests.support.random_programs import random_program

randoms = st.randoms(use_true_random=True)


@runs(80)
@given(random_ops(), randoms)
def test_one_op(op, random):
    program = sr.parse(op.text)
    with small_thresholds():
        machine, threads = random.choice(MACHINES), random.randint(1, 3)
        kernel = kernel_for(program, machine, threads, plan=random.random() < 0.8)
        for arguments in op.inputs:
            op.assert_same(checked(kernel, *arguments), sr.run(program, *arguments))
        checked(kernel, *noisy(op.inputs[0]))


@runs(80)
@given(randoms)
def test_several_ops(random):
    program, arguments = random_program(random)
    copies = [x.copy() for x in arguments]
    with small_thresholds():
        kernel = kernel_for(program, random.choice(MACHINES), random.randint(1, 3))
    assert_same(checked(kernel, *arguments), sr.run(program, *copies))
    assert_same(arguments, copies)


@needs_mlir
@runs(8)
@given(randoms)
def test_mlir_computes_the_same_from_the_plan_and_from_the_loops(random):
    program, arguments = random_program(random)
    with small_thresholds():
        machine = random.choice(MACHINES)
        plan = kernel_for(program, machine, 2).program
        loops = lower_to_tasks(plan, [x.shape for x in arguments], machine)
    for text in (str(plan), print_loops(loops)):
        assert_same(oracle.run(text, arguments), sr.run(program, *arguments))
