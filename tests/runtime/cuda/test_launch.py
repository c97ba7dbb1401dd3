"""The launch path, through NVIDIA's bindings, against the simulated driver."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import splitred as sr
from tests.support import stand_ins
from tests.support.gpu import has_real_gpu
from tests.support.random_ops import assert_same
from tests.support.stand_ins import CupyArray, Foreign, Runtime, TorchTensor

X = np.arange(300 * 512, dtype="i4").reshape(300, 512) % 1000
ROWS = sr.from_einops("r c -> r", "sum", X.shape, dtype="i32")
MATVEC = sr.from_einsum("rc,c->r", X.shape, X.shape[1:], dtype="i32")
WITH_A_TABLE = sr.parse("""func.func @main(%at: tensor<3xindex>) -> tensor<3xi32> {
  %table = arith.constant dense<[10, 20, 30]> : tensor<3xi32>
  %empty = tensor.empty() : tensor<3xi32>
  %r = linalg.map ins(%at : tensor<3xindex>) outs(%empty : tensor<3xi32>) (%i: index, %o: i32) {
    %x = tensor.extract %table[%i] : tensor<3xi32>
    linalg.yield %x : i32
  }
  return %r : tensor<3xi32>
}""")
KINDS = {"cupy": (CupyArray, stand_ins.cupy_module), "torch": (TorchTensor, stand_ins.torch_module)}


def installed(name, simulator, monkeypatch):
    """The library's state, and a function that puts a NumPy array in it."""
    (kind, module), runtime = KINDS[name], Runtime(simulator)
    monkeypatch.setitem(sys.modules, name, module(runtime))
    return runtime, lambda values: kind.of(runtime, np.asarray(values))


@pytest.fixture(params=KINDS)
def library(request, simulator, monkeypatch):
    return installed(request.param, simulator, monkeypatch)


def on_gpu(program):
    return sr.compile(program, target="cuda")


@pytest.mark.parametrize("stream", [0, 0x7000])
def test_arrays_are_read_in_place_on_their_stream_without_waiting(simulator, library, stream):
    runtime, put = library
    runtime.streams[0], x, kernel = stream, put(X), on_gpu(ROWS)
    gc.collect()
    simulator.reset_log()

    result = kernel(x)

    assert type(result) is type(x)
    assert not [name for name in simulator.calls if "Mem" in name or "Synchronize" in name]
    assert {launch.stream for launch in simulator.launches} == {stream or 1}
    assert x.host.ctypes.data in simulator.launches[0].params
    assert_same(result.get(), X.sum(1, "i4"))


def test_a_kernel_follows_its_arguments_to_another_gpu(simulator, library):
    (runtime, put), kernel = library, on_gpu(ROWS)
    runtime.streams[1] = 0x7100
    with runtime.using(1):
        far = put(X)

    results = [kernel(far), kernel(put(X))]

    assert [result.device for result in results] == [1, 0] and runtime.device == 0
    assert (simulator.launches[0].device, simulator.launches[0].stream) == (1, 0x7100)
    assert_same([result.get() for result in results], [X.sum(1, "i4")] * 2)
    with pytest.raises(sr.BadArgument, match=r"one GPU, but are on \[0, 1\]"):
        on_gpu(MATVEC)(far, put(X[0]))


@pytest.mark.parametrize("skipped", [1, 2, 3, 4])
def test_a_view_may_start_at_any_element(library, skipped):
    (_, put), flat = library, np.arange(X.size + 4, dtype="i4")
    x = put(flat)[skipped : skipped + X.size].reshape(X.shape)

    assert_same(on_gpu(ROWS)(x).get(), x.host.sum(1, "i4"))


VIEWS = {
    "sliced": lambda x: x[3:, 1:-2],
    "stepped and reversed": lambda x: x[::-2, ::3],
    "transposed": lambda x: x[5:, 7:].T,
    "one column": lambda x: x[:, 4:5],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_is_read_in_place(simulator, view):
    runtime = Runtime(simulator)
    x, rows = view(Foreign.of(runtime, X)), sr.from_einsum("ik->i", (None, None), dtype="i32")

    assert_same(on_gpu(rows)(x), view(X).sum(1, "i4"))
    assert_same(sr.reduce(x, "r c -> c", "max"), view(X).max(0))
    assert len(runtime.pool) == 1


def test_numpy_arrays_may_be_among_them(library):
    _, put = library

    assert_same(on_gpu(MATVEC)(X, put(X[0])).get(), X @ X[0])


def test_a_second_library_s_stream_is_waited_for(simulator, monkeypatch):
    (first, put), (second, put_other) = (installed(name, simulator, monkeypatch) for name in KINDS)
    first.streams[0], second.streams[0] = 0x7000, 0x7200

    result = on_gpu(MATVEC)(put(X), put_other(X[0]))

    assert type(result) is CupyArray and second.waits == [0x7000] and not first.waits
    assert_same(result.host, X @ X[0])  # already, since the other library may reuse its memory


def test_any_other_library_is_read_in_place_and_gets_numpy_results(simulator):
    x = Foreign.of(Runtime(simulator), X)

    assert_same(on_gpu(ROWS)(x), X.sum(1, "i4"))
    assert "cuMemcpyHtoDAsync" not in simulator.calls
    assert_same(on_gpu(ROWS)(Foreign.of(x.runtime, X.T.copy()).T), X.sum(1, "i4"))
    assert_same(sr.reduce(x[:, ::2], "(r 2) c -> r", "max"), X[:, ::2].reshape(150, -1).max(1))


def test_a_cpu_kernel_says_what_an_array_on_a_gpu_needs(library):
    with pytest.raises(sr.BadArgument, match=r'on a GPU, so it needs .* target="cuda"'):
        sr.compile(ROWS)(library[1](X))


@pytest.mark.parametrize("bad", [X.astype("f4"), X[:5], X[0]], ids=["dtype", "extent", "rank"])
def test_a_wrong_array_is_refused_before_any_launch(simulator, library, bad):
    with pytest.raises(sr.BadArgument, match="argument 0 should be a tensor<300x512xi32>"):
        on_gpu(ROWS)(library[1](bad))
    assert not simulator.launches


def test_a_size_may_be_on_the_gpu(library):
    program = sr.parse("""func.func @main(%x: tensor<9xi32>, %n: index) -> tensor<?xi32> {
      %r = tensor.extract_slice %x[0] [%n] [1] : tensor<9xi32> to tensor<?xi32>
      return %r : tensor<?xi32>
    }""")
    kernel, put = on_gpu(program), library[1]

    for n in (4, 0, 9):
        assert_same(kernel(put(X[0, :9]), put(n)).get(), X[0, :n])


@pytest.mark.parametrize(
    ("ours", "numpy"),
    [
        (lambda x: sr.reduce(x, "r c -> c", "sum"), lambda x: x.sum(0)),
        (lambda x: sr.reduce(x.T, "c r -> r", "argmax"), lambda x: x.argmax(1)),
        (
            lambda x: sr.reduce(x.T, "(c 2) r -> c", "max"),
            lambda x: x.reshape(300, -1, 2).max((0, 2)),
        ),
        (lambda x: sr.reduce(x, "r c ->", "sum"), np.sum),
        (lambda x: sr.einsum("ki,kj->ij", x, x), lambda x: x.T @ x),
        (lambda x: sr.einsum("ik,k", x.T, np.ones(300, "u1")), lambda x: x.sum(0, x.dtype)),
    ],
)
@pytest.mark.parametrize("dtype", ["i4", "u1"])
def test_einsum_and_reduce_follow_their_inputs(library, ours, numpy, dtype):
    (_, put), values = library, X[:, :20].astype(dtype)
    x = put(values)

    result = ours(x)

    assert type(result) is type(x)
    np.testing.assert_array_equal(result.get(), numpy(values), strict=True)


def test_functions_on_arrays_load_one_module_for_many_shapes(simulator):
    x = Foreign.of(Runtime(simulator), X)
    for rows, columns in [(70, 130), (99, 200), (101, 255), (128, 131)]:
        part, want = x[:rows, :columns], X[:rows, :columns]
        assert_same(sr.reduce(part, "r c -> r", "min"), want.min(1))
        assert_same(sr.scan(np.add, np.int32(0), part), want.cumsum(1, "i4"))

    assert simulator.calls.count("cuModuleLoadData") == 2


CALLS = [
    "cuCtxGetCurrent", "cuCtxPushCurrent", "cuMemAlloc", "cuMemcpyHtoDAsync", "cuModuleLoadData",
    "cuModuleGetFunction", "cuMemsetD8Async", "cuLaunchKernel", "cuMemcpyDtoHAsync",
    "cuStreamSynchronize",
]  # fmt: skip


@pytest.mark.parametrize("name", CALLS)
def test_a_failed_call_is_named_and_leaks_nothing(simulator, name):
    from cuda.bindings import driver

    gc.collect()
    kernel, before = on_gpu(WITH_A_TABLE), simulator.allocations

    with (
        simulator.failing(name, driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY),
        pytest.raises(sr.Unsupported, match=f"^{name} failed: .*OUT_OF_MEMORY.$"),
    ):
        kernel([2, 0, 1])

    assert kernel([2, 0, 1]).tolist() == [30, 10, 20]
    assert int(driver.cuCtxGetCurrent()[1]) == 0
    del kernel
    gc.collect()
    assert simulator.allocations == before


def test_a_kernel_may_be_dropped_while_its_work_is_queued(library):
    result = on_gpu(ROWS)(library[1](X))
    gc.collect()

    assert_same(result.get(), X.sum(1, "i4"))


def test_code_is_loaded_once_and_serves_many_threads(simulator):
    kernel = on_gpu(ROWS)
    kernel(X)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: kernel(X + n), range(8)))

    assert_same(results, [(X + n).sum(1, "i4") for n in range(8)])
    assert simulator.calls.count("cuModuleLoadData") == 1


def test_offsets_past_32_bits(simulator):
    """Untouched pages cost no memory, and only the first and the last row are read."""
    length = 2**32 + 4096
    program = sr.parse(f"""func.func @main(%x: tensor<{length}xi8>) -> tensor<2xi8> {{
      %r = tensor.extract_slice %x[7] [2] [{2**32}] : tensor<{length}xi8> to tensor<2xi8>
      return %r : tensor<2xi8>
    }}""")
    x = simulator.adopt(np.zeros(length, "i1"))
    x[7], x[2**32 + 7] = 3, 5

    assert on_gpu(program)(Foreign(Runtime(simulator), x)).tolist() == [3, 5]


@pytest.mark.parametrize(
    ("rows", "message"), [(2**34, "out of memory"), (2**61, "above the limit")]
)
def test_a_result_that_is_too_large_is_refused(simulator, rows, message):
    type_ = f"tensor<{rows}xf64>"
    program = sr.parse(f"""func.func @main(%x: f64) -> {type_} {{
      %r = tensor.splat %x : {type_}
      return %r : {type_}
    }}""")

    with pytest.raises(sr.Unsupported, match=message):
        on_gpu(program)(1.0)


SIMULATED = "from tests.support.gpu import simulated_gpu; simulated_gpu()"


@pytest.mark.skipif(has_real_gpu(), reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("sys.modules['cuda'] = None", "install splitred's `cuda` extra"),
        ("", "no NVIDIA GPU can be used: cannot load its driver: "),
        (f"{SIMULATED}.device_count = 0", "no NVIDIA GPU can be used: cuInit failed: no CUDA"),
        (f"{SIMULATED}.capability = 6, 1", "GPU 0 has compute capability 6.1"),
    ],
)
def test_what_is_missing_is_said_in_one_line(simulator, pytestconfig, setup, message):
    script = f"import sys\n{setup}\nfrom splitred.cli import main\nmain()"
    program = "func.func @main() -> i32 { %c = arith.constant 1 : i32\n return %c : i32 }"

    done = subprocess.run(
        [sys.executable, "-c", script, "run", "-", "--target", "cuda"],
        input=program,
        capture_output=True,
        text=True,
        cwd=pytestconfig.rootpath,
    )

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_the_reason_why_the_driver_did_not_load_is_shown(simulator, monkeypatch):
    from splitred.runtime.cuda import driver

    def fail(_):
        raise RuntimeError("libcuda.so.1: wrong ELF class")

    monkeypatch.setattr(driver.cuda, "cuInit", fail)
    with pytest.raises(sr.Unsupported, match="wrong ELF class"):
        driver.require_gpu.__wrapped__()


def test_options_for_the_cpu_are_refused():
    with pytest.raises(sr.BadArgument, match="does not apply on a GPU"):
        sr.compile(ROWS, target="cuda", threads=2)
