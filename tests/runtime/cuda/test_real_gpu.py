"""What only a real GPU can show: that CuPy and PyTorch behave as their stand-ins do."""

import numpy as np
import pytest

import splitred as sr
from tests.support.gpu import needs_real_gpu
from tests.support.random_ops import assert_same

pytestmark = needs_real_gpu
X = np.random.default_rng(0).standard_normal((512, 4099), "f4")
ROWS = sr.from_einops("r c -> r", "sum", X.shape)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    return torch


def test_cupy_arrays_on_a_stream_of_their_own(cupy):
    kernel = sr.compile(ROWS, target="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        result = kernel(cupy.asarray(X) * 2)
        assert isinstance(result, cupy.ndarray)
        assert_same(result.get(), sr.run(kernel.program, X * 2))


def test_torch_tensors_on_a_stream_of_their_own(torch):
    kernel = sr.compile(ROWS, target="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        result = kernel(torch.from_numpy(X).cuda() * 2)
        assert result.is_cuda
        assert_same(result.cpu().numpy(), sr.run(kernel.program, X * 2))


def test_drop_ins_take_transposed_and_narrow_tensors(torch):
    x = torch.from_numpy(X).cuda()

    assert torch.equal(sr.reduce(x.T, "c r -> r", "argmax"), x.argmax(1))
    assert torch.equal(sr.reduce(x.bfloat16(), "r c -> c", "max"), x.bfloat16().amax(0))


def test_more_elements_than_32_bits_count(cupy):
    x = cupy.ones(2**32 + 5, "i1")
    x[-1] = 100

    assert int(sr.reduce(x, "k ->", "sum")) == 2**32 + 104
    assert int(sr.reduce(x, "k ->", "argmax")) == 2**32 + 4
