"""Any chunking gives what the whole array would."""

import copy
import pickle
from pathlib import Path
from random import Random

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from splitred.runtime import engine
from splitred.verify import random_arguments
from tests.support.native import runs
from tests.support.random_ops import assert_same, random_ops

ROOT = Path(__file__).parents[2]


def computed(lazy):
    results = dask.compute(*(lazy if isinstance(lazy, tuple) else [lazy]), scheduler="sync")
    return [np.asarray(result) for result in results]


def chunked(random, x, cuts=2):
    """Unevenly, with some chunks empty."""

    def sizes(extent):
        edges = sorted(random.randint(0, extent) for _ in range(random.randint(0, cuts)))
        return tuple(np.diff([0, *edges, extent]).tolist())

    return da.from_array(x, tuple(map(sizes, x.shape))) if x.size else x


@runs(10)
@given(random_ops(), st.randoms(use_true_random=True))
def test_a_random_op_on_operands_that_are_chunked_differently(op, random):
    program, arguments = sr.parse(op.text), op.inputs[0]
    (reduction,) = program.reductions
    # A window needs its neighbours, so only loops that every operand indexes plainly are cut.
    results = [result for indexing in reduction.indexing_maps for result in indexing.results]
    whole = {dim for r in results if not hasattr(r, "position") for dim in r.used_dims}

    def lazy(x, indexing):
        is_free = [hasattr(r, "position") and r.position not in whole for r in indexing.results]
        cut = chunked(random, x, 1)
        return cut.rechunk({n: -1 for n, free in enumerate(is_free) if not free}) if x.size else x

    kernel = sr.compile(program, target="dask")
    try:
        got = kernel(*map(lazy, arguments, reduction.indexing_maps))
    except sr.Refused as refusal:
        assert "scf.for" in op.text and refusal.code == "not-chunkable"
    else:
        op.assert_same(computed(got), sr.run(program, *arguments))


@pytest.mark.parametrize("name", ["argmax_first", "argmax_last", "argmax_nan", "argmax_frozen"])
def test_argmax_has_global_positions_and_keeps_its_ties_and_nans(name):
    program = sr.load(ROOT / f"ops/{name}.mlir")
    (x,) = random_arguments(program, seed=0)
    x = np.random.default_rng(0).integers(0, 3, x.shape).astype(x.dtype)
    x[1, 5::4] = np.nan

    got = sr.compile(program, target="dask")(da.from_array(x, (-1, 1)))

    assert_same(computed(got), sr.run(program, x))


@pytest.mark.parametrize("name", ["welford", "online_softmax", "attention", "matmul"])
def test_coupled_accumulators_merge(name):
    program, random = sr.load(ROOT / f"ops/{name}.mlir"), Random(1)
    arguments = random_arguments(program, seed=0)

    got = sr.compile(program, target="dask")(*(chunked(random, x) for x in arguments))

    assert_same(computed(got), sr.run(program, *arguments), 1e-4, keeps_zero_sign=False)


@pytest.mark.parametrize("name", ["variance", "logsumexp", "attention"])
def test_one_reduction_feeds_the_next(name):
    text = (ROOT / f"benchmarks/programs/{name}.mlir").read_text()
    program = sr.parse(text.replace("<4194304x", "<90x").replace("<32768x", "<90x"))
    arguments = random_arguments(program, seed=0)

    got = sr.compile(program, target="dask")(*(da.from_array(x, 32) for x in arguments))

    np.testing.assert_allclose(computed(got)[0], sr.run(program, *arguments), 1e-3, 1e-9)


def horner():
    return sr.generic(
        lambda x, value, power: (value * 3 + x, power * 3),
        ins=["30xi64"],
        outs=["i64", "i64"],
        indexing_maps=[lambda k: (k,), lambda k: (), lambda k: ()],
        iterator_types=["reduction"],
    )


def test_a_user_s_combiner_merges_in_order_and_the_init_counts_once():
    combiner = sr.Combiner((0, 1), lambda a, b: (a[0] * b[1] + b[0], a[1] * b[1]))
    kernel = sr.compile(horner(), target="dask", combiner=combiner)

    value, power = computed(kernel(da.arange(30, chunks=2), 100, 1))

    assert (value, power) == (100 * 3**30 + sum(x * 3 ** (29 - x) for x in range(30)), 3**30)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_kernel_keeps_its_program_and_its_combiner(copied):
    combiner = sr.Combiner((0, 1), lambda a, b: (a[0] * b[1] + b[0], a[1] * b[1]))
    kernel = sr.compile(sr.parse(str(horner())), target="dask", combiner=combiner)
    arguments = da.arange(30, chunks=4), 100, 1

    twin = copied(kernel)

    assert str(twin.program) == str(kernel.program)
    assert computed(twin(*arguments)) == computed(kernel(*arguments))


def test_what_cannot_be_merged_runs_only_if_it_is_not_chunked():
    program, x = sr.load(ROOT / "ops/tanh_cell.mlir"), np.ones((4, 16), "f4")
    kernel = sr.compile(program, target="dask")

    assert_same(computed(kernel(da.from_array(x, (2, -1)))), sr.run(program, x), 1e-6)
    with pytest.raises(sr.Refused, match="cannot be chunked along its reduction"):
        kernel(da.from_array(x, 7))


@pytest.mark.parametrize("name", ["moving_average", "rolling_hash", "best_segment", "prefix_sum"])
def test_the_state_passes_from_chunk_to_chunk_and_through_a_failed_guard(name):
    program = sr.load(ROOT / f"ops/{name}.mlir")
    (x,) = random_arguments(program, seed=0)
    if x.dtype.kind == "f":
        x[1, 6], x[2, [3, 12]] = np.nan, (np.inf, -np.inf)

    got = sr.compile(program, target="dask")(da.from_array(x, (3, 5)))

    assert_same(computed(got), sr.run(program, x), 1e-5, keeps_zero_sign=False)


def test_a_split_with_a_guard_runs_on_chunks_too():
    program = sr.load(ROOT / "ops/welford.mlir")
    (x,) = random_arguments(program, seed=0)
    x[1, 6] = np.inf

    got = sr.compile(sr.split_reduction(program, 4), target="dask")(da.from_array(x, (3, 32)))

    assert_same(computed(got), sr.run(program, x), 1e-4, keeps_zero_sign=False)


def test_an_ordered_merge_joins_the_chunks_of_its_inner_loops():
    program = sr.generic(
        lambda x, total: total * 3 + x,
        ins=["6x5xi64"],
        outs=["i64"],
        indexing_maps=["(j, k) -> (j, k)", "(j, k) -> ()"],
        iterator_types=["reduction"] * 2,
    )

    got = sr.compile(program, target="dask")(da.arange(30).reshape(6, 5).rechunk(2), 0)

    assert computed(got) == [sum(x * 3 ** (29 - x) for x in range(30))]


def test_a_chunked_window_is_refused():
    program = sr.load(ROOT / "ops/conv.mlir")
    arguments = [da.from_array(x, 2) for x in random_arguments(program, seed=0)]

    with pytest.raises(sr.Refused, match="neighbours"):
        sr.compile(program, target="dask")(*arguments)


def test_wrong_arguments_are_refused_before_anything_runs():
    kernel, x = sr.compile(horner(), target="dask"), da.arange(30, chunks=7)

    for bad in (x[1:], x.astype("f4"), x[x > 0]):
        with pytest.raises(sr.BadArgument):
            kernel(bad, 0, 1)
    with pytest.raises(sr.BadArgument, match="threads"):
        sr.compile(horner(), target="dask", threads=2)


@pytest.mark.parametrize("reduction", ["sum", "max", "argmax", "mean", "var"])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_reduce_is_lazy_on_a_dask_array(reduction, dtype):
    x = np.random.default_rng(0).integers(0, 250, (6, 20, 3)).astype(dtype)
    want = getattr(x.transpose(2, 0, 1).reshape(3, -1), reduction)(axis=1)

    got = sr.reduce(da.from_array(x, (3, 10, -1)), "a b c -> c", reduction)

    assert isinstance(got, da.Array) and got.dtype == want.dtype
    np.testing.assert_allclose(computed(got)[0], want, rtol=1e-5)


def test_einsum_mixes_dask_and_numpy_operands():
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-9, 9, shape) for shape in [(5, 40), (40, 6), (6,)])

    got = sr.einsum("ik,kj,j", da.from_array(a, (3, 20)), da.from_array(b, (10, 6)), c)

    np.testing.assert_array_equal(computed(got)[0], a @ b @ c)


def test_a_terabyte_is_only_a_graph():
    x = da.zeros((2**32, 64), dtype="f4", chunks=(2**22, 64))

    total = sr.reduce(x, "n c -> c", "sum")

    # Each chunk has a check, which Dask fuses with the chunk's producer, and a partial.
    assert len(total.dask) - len(x.dask) < 1024 + 1024 * 8 / 7 + 10


def test_chunks_of_any_sizes_share_one_compiled_program(monkeypatch):
    seen, compile_ = [], engine.object_code
    x = np.arange(2100, dtype="i2").reshape(700, 3)
    lazy = sr.reduce(
        da.from_array(x, ((1, 50, 99, 200, 350), 3)), "n c -> c", "prod", dtype="int16"
    )
    sr.compile(sr.from_einsum("k->", (1,)))  # the code that all kernels share
    monkeypatch.setattr(engine, "object_code", lambda *own: seen.append(own) or compile_(*own))

    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), x.prod(0, "i2"))
    assert len(seen) == 2  # for the chunks, and for their merge
