"""The capsule reader, on real producers. A capsule is laid out alike for any device."""

import numpy as np
import pytest

import splitred as sr
from splitred.reference.dlpack import exported, gpu_ordinal


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("index", [np.s_[:], np.s_[1:, ::-2], np.s_[2, 3, ...], np.s_[:, 1]])
def test_numpy_s_arrays(dtype, index):
    x = np.zeros((3, 5), dtype)[index]

    assert exported(x, None)[1:] == (x.ctypes.data, x.shape, x.strides, x.dtype)
    assert gpu_ordinal(x) is None


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"])
def test_torch_s_narrow_floats(name):
    torch = pytest.importorskip("torch")
    x = torch.empty((3, 5), dtype=getattr(torch, name))[1:].T

    found = exported(x, None)

    assert (found.pointer, found.shape, found.dtype.name) == (x.data_ptr(), (5, 2), name)
    assert found.strides == (x.itemsize, 5 * x.itemsize)


def test_a_lazily_negated_tensor_keeps_its_sign():
    torch = pytest.importorskip("torch")
    z = torch.tensor([1 + 2j]).conj().imag

    assert sr.reduce(z, "k ->", "sum") == sr.run(sr.from_einops("k ->", "sum", (1,)), z) == -2
