"""A GPU kernel is right, and has the bits of the reference and of a CPU on its own program.

These run the PTX on a real GPU if there is one, and else on the simulated one.
"""

from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import splitred as sr
from benchmarks.workloads import GROUPS
from splitred.schedule.gpu.machine import Gpu
from splitred.targets import cuda_target
from tests.support.native import checked, kernel_for, noisy, runs, small_gpu, specialised
from tests.support.random_ops import assert_same, random_op, random_ops
from tests.support.random_programs import random_program

pytestmark = pytest.mark.usefixtures("any_gpu")
GALLERY = sorted((Path(__file__).parents[3] / "ops").glob("*.mlir"))
ROWS = np.arange(300 * 1024, dtype="i4").reshape(300, 1024)
ROW_SUMS = sr.from_einops("r c -> r", "sum", ROWS.shape, dtype="i32")
randoms = st.randoms(use_true_random=True)


def on_gpu(program, **options):
    return sr.compile(program, target="cuda", **options)


def reproduced(kernel, *arguments):
    """The kernel's results, once a CPU is seen to give the same bits."""
    results = kernel(*arguments)
    assert_same(results, sr.compile(kernel.program, plan=False)(*arguments))
    return results


@pytest.mark.parametrize(
    "workload", GROUPS["streaming"] + GROUPS["contraction"], ids=lambda w: w.name
)
def test_workloads_at_full_size(workload):
    kernel, arguments = on_gpu(sr.load(workload.path)), workload.draw_inputs()

    result = reproduced(kernel, *arguments)

    exact = workload.exact_result()
    if result.dtype.kind == "i":
        assert (result == exact).all()
    else:
        assert np.abs(result - exact).max() <= 1e-4 * np.abs(exact).max()


@pytest.mark.parametrize("path", GALLERY, ids=lambda path: path.stem)
def test_the_gallery(path):
    program, rng = sr.load(path), np.random.default_rng(0)
    arguments = [
        rng.integers(-3, 4, [n or 37 for n in type_.shape]).astype(type_.element.dtype)
        for type_ in program.function.arg_types
    ]

    kernel = kernel_for(small_gpu(), program)
    assert_same(checked(kernel, *arguments), sr.run(program, *arguments), 1e-2, False)
    checked(kernel, *noisy(arguments))


@runs(15)
@given(random_ops(), randoms)
@example(random_op(Random(2210)), Random(2210))  # it updates every other element in place
def test_one_op(op, random):
    program = sr.parse(op.text)
    kernel = kernel_for(small_gpu(), program, plan=random.random() < 0.85)
    for arguments in op.inputs:
        op.assert_same(checked(kernel, *arguments), sr.run(program, *arguments))
    checked(kernel, *noisy(op.inputs[0]))


@runs(40)
@given(randoms)
def test_several_ops(random):
    program, arguments = random_program(random)
    kernel = kernel_for(small_gpu(threads=random.choice([2, 8, 32])), program)
    assert_same(checked(kernel, *arguments), sr.run(program, *arguments))


def random_extents(random, count, total):
    """Often beside a power of two, where remainders come and go."""
    weights = [random.random() ** 2 for _ in range(count)]
    sizes = [round(total ** (weight / sum(weights))) for weight in weights]
    return [
        max(1, random.choice([n, (1 << n.bit_length() - 1) + random.choice([0, 0, -1, 1, 4])]))
        for n in sizes
    ]


@runs(25)
@given(randoms)
def test_reductions_of_real_sizes_agree_with_numpy(random):
    rank, name = random.randint(1, 3), random.choice(["sum", "sum", "max", "argmin"])
    shape = random_extents(random, rank, random.choice([1 << 12, 1 << 17, 1 << 20]))
    reduced = random.sample(range(rank), 1 if name == "argmin" else random.randint(1, rank))
    dtype = random.choice(["i1", "i2", "i4", "f4", "f8"])
    x = np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)
    kept = " ".join("abc"[n] for n in range(rank) if n not in reduced)
    declared = [None if random.random() < 0.15 else n for n in shape]
    program = sr.from_einops(f"{' '.join('abc'[:rank])} -> {kept}", name, declared, dtype=x.dtype)

    got = on_gpu(program)(x)

    want = getattr(np, name)(x, axis=reduced[0] if name == "argmin" else tuple(reduced))
    assert (got == np.asarray(want).astype(got.dtype)).all()


@runs(25)
@given(randoms)
def test_contractions_of_real_sizes_agree_with_numpy(random):
    pattern = random.choice(["mk,kn->mn", "km,kn->mn", "mk,nk->nm", "bmk,bkn->bmn", "mk,k->m"])
    sizes = dict(zip("bmn", random.choices([1, 3, 7, 8, 16, 18, 20, 64], k=3)))
    sizes["k"] = random_extents(random, 1, random.choice([100, 1000, 30000]) // sizes["b"])[0]
    rng, dtype = np.random.default_rng(0), random.choice(["i4", "f4", "f8"])
    operands = [
        rng.integers(-3, 4, [sizes[label] for label in labels]).astype(dtype)
        for labels in pattern.partition("->")[0].split(",")
    ]
    program = sr.from_einsum(pattern, *(x.shape for x in operands), dtype=operands[0].dtype)

    assert (on_gpu(program)(*operands) == np.einsum(pattern, *operands)).all()


def test_a_grid_that_is_too_small_for_its_blocks_goes_round_again():
    target = replace(cuda_target(), machine=Gpu(max_blocks=7))

    assert specialised(target, ROW_SUMS).emit().steps[0].blocks == 7
    assert (kernel_for(target, ROW_SUMS)(ROWS) == ROWS.sum(1)).all()


def test_partials_that_do_not_fit_shared_memory_stay_in_global_memory():
    target = replace(cuda_target(), machine=Gpu(shared_bytes=512))

    assert specialised(target, ROW_SUMS).emit().memory.shared_bytes >= ROWS.nbytes // 4
    assert (kernel_for(target, ROW_SUMS)(ROWS) == ROWS.sum(1)).all()


@pytest.mark.parametrize("rows", [1, 5])
def test_batch_invariant_bits_are_the_cpu_s(rows):
    x = np.random.default_rng(0).standard_normal((5, 40_000), "f4")
    whole, part = (sr.from_einops("r c -> r", "sum", (n, 40_000)) for n in (5, rows))

    got = on_gpu(part, batch_invariant=True)(x[:rows])

    assert_same(got, sr.compile(whole, batch_invariant=True)(x)[:rows])


@pytest.mark.parametrize("pattern", ["ik->i", "ki->i", "ik,kj->ij"])
def test_one_module_serves_every_dynamic_extent(pattern):
    terms, rng = pattern.partition("->")[0].split(","), np.random.default_rng(0)
    kernel = on_gpu(sr.from_einsum(pattern, *[(None, None)] * len(terms)))
    for sizes in [(1, 1, 1), (5, 3, 300), (70, 9, 41), (2, 2, 20_011)]:
        sizes = dict(zip("ijk", sizes))
        checked(kernel, *(rng.standard_normal([sizes[x] for x in own], "f4") for own in terms))

    assert kernel._module.cache_info().currsize == 1
