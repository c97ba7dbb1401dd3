"""Native code is right, and has the reference's bits, on any machine and any number of threads."""

from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from splitred.compiler import pipeline
from splitred.loops.printer import print_loops
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.support.native import MACHINES, checked, kernel_for, noisy, runs, small_cpu, specialised
from tests.support.random_ops import assert_same, random_ops
from tests.support.random_programs import random_program

randoms = st.randoms(use_true_random=True)


@runs(25)
@given(random_ops(), randoms)
def test_one_op(op, random):
    program = sr.parse(op.text)
    machine, threads = random.choice(MACHINES), random.randint(1, 3)
    kernel = kernel_for(small_cpu(machine, threads), program, plan=random.random() < 0.8)
    for arguments in op.inputs:
        op.assert_same(checked(kernel, *arguments), sr.run(program, *arguments))
    checked(kernel, *noisy(op.inputs[0]))


@runs(50)
@given(randoms)
def test_several_ops(random):
    program, arguments = random_program(random)
    copies = [x.copy() for x in arguments]
    kernel = kernel_for(small_cpu(random.choice(MACHINES), random.randint(1, 3)), program)
    assert_same(checked(kernel, *arguments), sr.run(program, *copies))
    assert_same(arguments, copies)


@needs_mlir
@runs(8)
@given(randoms)
def test_mlir_computes_the_same_from_the_plan_and_from_the_loops(random):
    program, arguments = random_program(random)
    target = small_cpu(random.choice(MACHINES), 2)
    plan = pipeline(program, target).program
    loops = specialised(target, program, [x.shape for x in arguments]).loops
    for text in (str(plan), print_loops(loops)):
        assert_same(oracle.run(text, arguments), sr.run(program, *arguments))
