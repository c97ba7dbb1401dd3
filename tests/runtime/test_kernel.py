"""What a kernel takes, and what it returns."""

import array
import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import splitred as sr


def row_sums(shape, element="f32"):
    x, y = f"tensor<{shape}x{element}>", f"tensor<{shape.split('x')[0]}x{element}>"
    add = "addi" if element[0] == "i" else "addf"
    return f"""func.func @main(%x: {x}, %y: {y}) -> {y} {{
      %r = linalg.reduce {{ arith.{add} }} ins(%x : {x}) outs(%y : {y}) dimensions = [1]
      return %r : {y}
    }}"""


def counting(*shape):
    return (np.arange(np.prod(shape)) % 7).astype("f4").reshape(shape)


def unaligned(x):
    raw = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    raw[...] = x
    return raw


class OnlyDLPack:
    def __init__(self, x):
        self.x = x

    def __dlpack__(self, **options):
        return self.x.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()


@pytest.fixture(scope="module")
def kernel():
    return sr.compile(sr.parse(row_sums("6x50000")), threads=2)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        unaligned,
        memoryview,
        OnlyDLPack,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(x.tobytes(), "f4").reshape(x.shape),
    ],
)
def test_any_kind_of_array_gives_the_same_sums(kernel, disguise):
    x, y = counting(6, 50000), array.array("f", range(6))

    np.testing.assert_array_equal(kernel(disguise(x), y), x.sum(1, dtype=int) + range(6))
    assert list(y) == list(range(6))


@pytest.mark.parametrize(
    "arguments",
    [
        (counting(6, 49999), counting(6)),
        (counting(6, 50000).astype("f8"), counting(6)),
        (counting(6, 50000),),
        (counting(6, 50000), None),
    ],
)
def test_a_wrong_argument_is_refused(kernel, arguments):
    with pytest.raises(sr.BadArgument, match="argument"):
        kernel(*arguments)


def test_unsigned_arrays_go_in_and_signed_ones_come_out():
    kernel = sr.compile(sr.parse(row_sums("1x3", "i8")))

    result = kernel(np.array([[200, 50, 5]], "u1"), np.zeros(1, "u1"))

    assert (result.dtype, result[0]) == (np.int8, -1)


def test_dynamic_extents_are_compiled_for_each_shape_and_must_agree():
    kernel = sr.compile(sr.parse(row_sums("?x?")))

    for rows, length in [(0, 5), (3, 0), (1, 1), (5, 17), (2, 20011)]:
        x, y = counting(rows, length), counting(rows)
        np.testing.assert_array_equal(kernel(x, y), x.sum(1, dtype=int) + y)
    with pytest.raises(sr.BadArgument, match="extent"):
        kernel(counting(3, 4), counting(2))


def test_bits_do_not_follow_the_thread_count():
    x = np.random.default_rng(0).random((3, 300_007), np.float32)
    x[0, :8] = [2**24, *[1] * 7]
    kernels = [sr.compile(sr.parse(row_sums("3x300007")), threads=n) for n in (1, 2, 3, 16)]

    want = sr.run(kernels[0].program, x, counting(3))

    assert {kernel(x, counting(3)).tobytes() for kernel in kernels} == {want.tobytes()}


def test_without_a_plan_the_order_is_the_program_s_own():
    program, x = sr.parse(row_sums("40x9001")), np.random.default_rng(0).random((40, 9001), "f4")

    got = sr.compile(program, plan=False)(x, np.zeros(40, "f4"))

    np.testing.assert_array_equal(got, np.add.accumulate(x, axis=1)[:, -1])


def test_python_threads_can_share_a_kernel(kernel):
    def call(n):
        return kernel(np.full((6, 50000), n, "f4"), counting(6)) - counting(6)

    with ThreadPoolExecutor(4) as pool:
        for n, sums in enumerate(pool.map(call, range(200))):
            np.testing.assert_array_equal(sums, 50000 * n)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "many", True, 10**6])
def test_a_bad_thread_count_is_refused(threads):
    with pytest.raises(sr.BadArgument, match="threads"):
        sr.compile(sr.parse(row_sums("2x2")), threads=threads)


@pytest.mark.parametrize("options", [{}, {"plan": False}, {"batch_invariant": True}], ids=str)
@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_kernel_keeps_its_options_and_its_bits(target, copied, options):
    x = np.random.default_rng(0).standard_normal((3, 5000), "f4")
    kernel = sr.compile(sr.from_einsum("ik,ik->i", (3, None), (3, None)), target=target, **options)
    want = kernel(x, x)

    other = copied(kernel)

    assert str(other.program) == str(kernel.program)
    assert other(x, x).tobytes() == want.tobytes()


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_lower_shows_the_batch_invariant_plan(target):
    program = sr.from_einsum("ik,k->i", (3, 5000), (5000,))

    plan = sr.lower(program, to="plan", target=target, batch_invariant=True)

    assert plan == str(sr.compile(program, batch_invariant=True).program)
    assert plan != sr.lower(program, to="plan", target=target)
