"""One kernel serves every shape and layout of a class, and reads nothing outside its arrays."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import splitred as sr
from splitred.compiler import pipeline
from splitred.plan.planner import Order
from splitred.runtime import engine
from tests.support import oracle
from tests.support.guards import between_guard_pages
from tests.support.mlir import needs_mlir
from tests.support.native import MACHINES, checked, runs, small_cpu

PATTERNS = "k-> ik->i ki->i abc->b abc->ac ik,k->i k,kj->j ik,kj->ij ki,jk->ij bik,bjk->bij ij,ij->"


@pytest.fixture
def compiles(monkeypatch):
    """Grows by one for each kernel that is compiled. No shape counts as hot."""
    sr.compile(sr.from_einsum("k->", (1,)))  # the code that all kernels share
    seen, compile_ = [], engine.object_code
    monkeypatch.setattr(engine, "object_code", lambda *own: seen.append(own) or compile_(*own))
    monkeypatch.setattr("splitred.runtime.cpu.routine.perf_counter", lambda: 0)
    return seen


def dynamic(pattern, random=None, **options):
    """With the static extent of each label, or None."""
    terms = pattern.partition("->")[0].split(",")
    fixed = {x: random and random.choice([None, None, 3, 8]) for x in sorted(set("".join(terms)))}
    return (
        sr.from_einsum(pattern, *([fixed[x] for x in own] for own in terms), **options),
        terms,
        fixed,
    )


@runs(22)
@given(st.sampled_from(PATTERNS.split()), st.randoms(use_true_random=True))
def test_general_code_has_the_reference_s_bits_at_any_extents(pattern, random):
    dtype, order = random.choice(["f4", "f4", "f8", "i2"]), random.choice(list(Order))
    program, terms, fixed = dynamic(pattern, random, dtype=np.dtype(dtype))
    target = small_cpu(random.choice(MACHINES), random.randint(1, 3))
    kernel, rng = target.runtime(pipeline(program, target, order)), np.random.default_rng(0)
    for _ in range(6):
        sizes = {x: n or random.choice([1, 2, 5, 16, 17, 33, 70]) for x, n in fixed.items()}
        drawn = (rng.normal(0, 9, [sizes[x] for x in own]).astype(dtype) for own in terms)
        arrays = list(map(between_guard_pages, drawn))
        want = np.einsum(pattern, *(x.astype("f8") for x in arrays)).astype(
            "i8" if dtype == "i2" else "f8"
        )
        np.testing.assert_allclose(checked(kernel, *arrays), want.astype(dtype), 1e-4, 0.05)


@pytest.mark.parametrize("pattern", ["ik->i", "ik,kj->ij"])
def test_a_dynamic_program_compiles_once(pattern, compiles):
    program, terms, _ = dynamic(pattern)
    kernel, rng = sr.compile(program), np.random.default_rng(0)
    for _ in range(20):
        sizes = dict(zip("ijk", rng.integers(1, 200, 3)))
        arrays = [rng.integers(0, 9, [sizes[x] for x in own]).astype("f4") for own in terms]
        np.testing.assert_array_equal(kernel(*arrays), np.einsum(pattern, *arrays))

    assert len(compiles) == 1


def test_a_growing_slice_compiles_once(compiles):
    keys = np.random.default_rng(0).integers(0, 9, (9, 300, 40)).astype("f8")
    for length in range(1, 301, 13):
        pair = keys[:, 0], keys[:, :length]
        np.testing.assert_array_equal(
            sr.einsum("hd,hkd->hk", *pair), np.einsum("hd,hkd->hk", *pair)
        )

    assert len(compiles) == 1


LOOPS = {
    "fold": (
        lambda x: sr.fold(lambda s, v: v - s, 0, x),
        lambda x: x[::-2].sum() - x[-2::-2].sum(),
    ),
    "scan": (lambda x: sr.scan(lambda s, v: s + v, 0, x), np.cumsum),
    "topk": (lambda x: sr.topk(x, 2)[0], lambda x: np.sort(x)[:-3:-1]),
}


@pytest.mark.parametrize(("ours", "numpy"), LOOPS.values(), ids=LOOPS)
def test_a_loop_compiles_once_for_many_lengths(ours, numpy, compiles):
    data = np.random.default_rng(0).integers(0, 10**9, 1_200_000)
    for length in [70_000, 528 * 200, 131_073, 1 << 19, (1 << 20) + 1, len(data)]:
        x = between_guard_pages(data[:length])
        np.testing.assert_array_equal(ours(x), numpy(x))

    assert len(compiles) <= 2  # topk's blocks are short, and then long


def test_narrow_rows_share_one_kernel(compiles):
    for columns in (2, 5, 8):
        x = np.ones((40_000, columns), "f4")
        np.testing.assert_array_equal(sr.reduce(x, "n c -> c", "prod"), x.prod(0))

    assert len(compiles) == 1


def test_a_hot_shape_gets_code_of_its_own_with_the_same_bits(compiles, monkeypatch):
    kernel, x = sr.compile(dynamic("ik->i")[0]), np.random.default_rng(0).random((9, 9001), "f4")
    want, clock = kernel(x).tobytes(), iter(range(0, 1000, 100))
    monkeypatch.setattr("splitred.runtime.cpu.routine.perf_counter", clock.__next__)

    assert {kernel(x).tobytes() for _ in range(4)} == {want}
    assert len(compiles) == 2


VIEWS = {
    "sliced": lambda x: x[3:, 1:-2],
    "stepped and reversed": lambda x: x[::-2, ::3],
    "reversed": lambda x: x[:, ::-1],
    "transposed": lambda x: x[5:, 7:].T,
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "windows": lambda x: sliding_window_view(x.ravel()[:9000], 100),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_is_read_in_place(view):
    x = view(between_guard_pages(np.random.default_rng(0).integers(0, 99, (700, 903)).astype("f4")))
    kernel = sr.compile(sr.from_einsum("ik->k", x.shape))
    for call, want in [(kernel, x.sum(0)), (lambda x: sr.reduce(x, "i k ->", "max"), x.max())]:
        call(x)
        tracemalloc.start()
        got, (_, peak) = call(x), tracemalloc.get_traced_memory()
        tracemalloc.stop()
        np.testing.assert_array_equal(got, want)
        assert peak < x.nbytes / 8


def test_extents_that_disagree_are_refused_after_some_that_agree():
    kernel = sr.compile(dynamic("ik,k->i")[0])
    kernel(np.ones((3, 4), "f4"), np.ones(4, "f4"))
    sr.einsum("ik,k->i", np.ones((3, 4)), np.ones(4))

    with pytest.raises(sr.BadArgument, match="extent 4, but operand 1 gives it 5"):
        kernel(np.ones((3, 4), "f4"), np.ones(5, "f4"))
    with pytest.raises(sr.BadArgument, match="extent 4, but operand 1 gives it 5"):
        sr.einsum("ik,k->i", np.ones((3, 4)), np.ones(5))


@pytest.mark.parametrize(
    ("pattern", "shapes", "message"),
    [
        ("k,k", [100, 101], "extent 100, but operand 1 gives it 101"),
        ("k,k", [100, 300], "extent 100, but operand 1 gives it 300"),
        ("ii", [(1, 5)], "unequal extents"),
        ("ii", [(100, 101)], "unequal extents"),
    ],
)
def test_a_message_has_the_true_extents(pattern, shapes, message):
    with pytest.raises(sr.BadArgument, match=message):
        sr.einsum(pattern, *map(np.ones, shapes))


def test_a_result_too_large_for_any_memory_is_refused():
    x = np.broadcast_to(np.float32(1), 2**40)
    with pytest.raises(sr.Unsupported):
        sr.einsum("i,j->ij", x, x)


def test_dtypes_that_are_equal_but_not_the_same_object_take_turns():
    for code in "lqlq":
        assert sr.reduce(np.arange(5, dtype=code), "k ->", "sum") == 10


@needs_mlir
@pytest.mark.parametrize("pattern", ["ik->i", "ik,kj->ij"])
@pytest.mark.parametrize("stage", ["plan", "affine"])
def test_mlir_runs_what_lower_prints_for_dynamic_shapes(pattern, stage):
    program, terms, _ = dynamic(pattern)
    sizes, rng = {"i": 7, "j": 70, "k": 141}, np.random.default_rng(0)
    arrays = [rng.standard_normal([sizes[x] for x in own], "f4") for own in terms]

    (got,) = oracle.run(sr.lower(program, to=stage), arrays)

    np.testing.assert_array_equal(got, sr.compile(program)(*arrays))


def test_like_layers_share_their_code():
    def tasks(layers):
        pattern = ",".join(f"{chr(97 + n)}{chr(98 + n)}" for n in range(layers + 1))
        program = sr.from_einsum(f"{pattern}->a{chr(98 + layers)}", *[(96, 96)] * (layers + 1))
        arrays = np.random.default_rng(0).integers(-1, 2, (layers + 1, 96, 96)).astype("f4")
        np.testing.assert_allclose(
            sr.compile(program)(*arrays), np.linalg.multi_dot(arrays), 1e-4, 9
        )
        return sr.lower(program, to="llvm").count("define void @task")

    assert tasks(6) <= 4


def test_layers_with_constants_and_several_nests_share_their_code():
    layer = """%e{n} = tensor.empty() : tensor<512x512xf32>
      %s{m} = linalg.softmax dimension(1) ins(%t{n} : tensor<512x512xf32>)
        outs(%e{n} : tensor<512x512xf32>) -> tensor<512x512xf32>
      %t{m} = linalg.transpose ins(%s{m} : tensor<512x512xf32>)
        outs(%e{n} : tensor<512x512xf32>) permutation = [1, 0]
    """

    def tasks(layers):
        body = "".join(layer.format(n=n, m=n + 1) for n in range(layers))
        text = f"""func.func @main(%t0: tensor<512x512xf32>) -> tensor<512x512xf32> {{
          {body} return %t{layers} : tensor<512x512xf32> }}"""
        return sr.lower(sr.parse(text), to="llvm").count("define void @task")

    assert tasks(8) == tasks(4)


@pytest.mark.parametrize("size", [0, 1, 5])
def test_a_slice_at_a_given_offset_is_checked_for_any_extents(size):
    program = sr.parse("""
    func.func @main(%x: tensor<?xi32>, %like: tensor<?xi32>, %at: index) -> tensor<?xi32> {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %like, %c0 : tensor<?xi32>
      %r = tensor.extract_slice %x[%at] [%n] [2] : tensor<?xi32> to tensor<?xi32>
      return %r : tensor<?xi32>
    }""")
    kernel, like = sr.compile(program), np.zeros(size, "i4")
    for length, at in itertools.product([9, 12], [-1, 0, 1, 3, 4, 11, 2**62]):
        x = between_guard_pages(np.arange(length, dtype="i4"))
        if at >= 0 and (not size or at + 2 * size - 1 <= length):
            np.testing.assert_array_equal(kernel(x, like, at), x[at::2][:size])
        else:
            with pytest.raises(sr.Error, match="does not fit"):
                kernel(x, like, at)


@pytest.mark.parametrize("length", [94, 95])
@pytest.mark.parametrize("pattern", ["ki->i", "ki,kj->ij"])
def test_a_tail_of_at_most_one_step_reads_nothing_when_it_is_empty(pattern, length):
    arrays = [between_guard_pages(np.ones((length, 64), "f4"))] * (pattern.count(",") + 1)
    program = sr.from_einsum(pattern, *[(None, 64)] * len(arrays))

    for split in (sr.split_reduction(program, 2), sr.split_reduction_by_scaling(program, 2)):
        assert (sr.compile(split, plan=False)(*arrays) == length).all()


def test_a_packed_operand_is_not_copied_for_an_empty_tail():
    a, b = (between_guard_pages(np.ones(x, "c8")) for x in [(600, 40, 8, 2), (2, 40, 14, 600)])

    assert (sr.einsum("abcd,dbea->ec", a, b) == 600 * 40 * 2).all()
