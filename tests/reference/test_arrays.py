"""Every entry point reads arrays alike: no mask is dropped, and other libraries' tensors fit."""

import ctypes
import gc
import subprocess
import sys
from collections import deque
from importlib.util import find_spec

import dask.array as da
import ml_dtypes
import numpy as np
import pytest
import xarray as xr

import splitred as sr
from splitred.reference import dlpack
from splitred.reference.arrays import as_array

VALUES = np.float32([[1, 2], [4, 8]])
MASKED = np.ma.masked_equal(VALUES, 4)


def total(dtype):
    return sr.from_einsum("ij->", (2, 2), dtype=dtype)


def on(target):
    return lambda x, dtype: np.asarray(sr.compile(total(dtype), target=target)(x))


def verified(x, dtype):
    program = total(dtype)
    sr.assert_equivalent(program, sr.split_reduction(program, 2), inputs=[x])
    return sr.run(program, x)


SUMS = {
    "run": lambda x, dtype: sr.run(total(dtype), x),
    "cpu": on("cpu"),
    "cuda": on("cuda"),
    "dask": on("dask"),
    "einsum": lambda x, _: np.asarray(sr.einsum("ij->", x)),
    "reduce": lambda x, _: np.asarray(sr.reduce(x, "i j ->", "sum")),
    "verify": verified,
}


@pytest.fixture(params=SUMS)
def summed(request):
    if request.param == "cuda":
        request.getfixturevalue("any_gpu")
    return lambda x, dtype="float32": SUMS[request.param](x, dtype)


class FileVariable:
    """As netCDF4's, it shows its mask only when it is read."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def undeclared(x):
    """Only a later chunk is a masked array, and the Dask array's meta is a plain one."""
    rows = [x.data[:1], x[1:]]
    lazy = da.from_array(x.data, (1, 2))
    return lazy.map_blocks(lambda _, block_id: rows[block_id[0]], meta=VALUES[:0, :0])


HOLDERS = {
    "itself": lambda x: x,
    "transposed": lambda x: x.T,
    "list_of_rows": list,
    "deque_of_rows": deque,
    "nested_elements": lambda x: [tuple(row) for row in x],
    "read_from_a_file": FileVariable,
    "chunks": lambda x: da.from_array(x, 1),
    "undeclared_chunks": undeclared,
    "list_of_lazy_rows": lambda x: list(da.from_array(x, 1)),
    "labelled_chunks": lambda x: xr.Variable(("p", "q"), undeclared(x)),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_mask_is_refused_only_if_it_hides_something(summed, holder):
    assert summed(HOLDERS[holder](np.ma.masked_equal(VALUES, 3))) == 15
    with pytest.raises(sr.BadArgument, match=r"argument 0 has masked elements.*filled"):
        summed(HOLDERS[holder](MASKED))


@pytest.mark.parametrize(
    "call",
    [
        lambda p, *xs: sr.run(p, *xs),
        lambda p, *xs: sr.tune(p, inputs=xs),
        lambda p, *xs: sr.display.error_against_ratio(p, *xs),
        lambda p, *xs: sr.einsum("ij,ij->", *xs),
        lambda p, *xs: sr.einsum("ij,ij->", *map(da.from_array, xs)).compute(),
        lambda p, *xs: sr.compile(p, target="dask")(*map(da.from_array, xs)).compute(),
    ],
)
def test_the_masked_argument_is_named(call):
    with pytest.raises(sr.BadArgument, match="argument 1 has masked"):
        call(sr.from_einsum("ij,ij->", (2, 2), (2, 2)), VALUES, MASKED)


def test_a_masked_scalar_is_refused():
    with pytest.raises(sr.BadArgument, match="masked"):
        sr.run(sr.from_einsum("->", (), dtype="f64"), np.ma.masked)


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)

    with pytest.raises(sr.BadArgument, match="cannot read a list"):
        as_array(endless, 0)


class Tensor:
    """As PyTorch's, it exports types that NumPy cannot import, and nothing that has a gradient."""

    def __init__(self, values, requires_grad=False):
        self.values, self.requires_grad = values, requires_grad

    def detach(self):
        return Tensor(self.values)

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **_):
        if self.requires_grad:
            raise BufferError("cannot export a tensor that requires a gradient")
        name = self.values.dtype.name
        if name == "float32":
            return self.values.__dlpack__()
        capsule = self.values.view(f"u{self.values.itemsize}").__dlpack__()
        code = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}[name]
        address = dlpack._contents(capsule, b"dltensor") + dlpack._Tensor.code.offset
        ctypes.c_uint8.from_address(address).value = code
        return capsule


def torch_tensor(values, requires_grad=False):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(values.astype("f4")).to(getattr(torch, values.dtype.name))
    return torch.nn.Parameter(tensor) if requires_grad else tensor


@pytest.mark.parametrize("library", [Tensor, torch_tensor])
@pytest.mark.parametrize("name", ["float32", "bfloat16", "float8_e4m3fn"])
def test_a_parameter_of_any_float_type_gives_a_numpy_result(summed, library, name):
    dtype = np.dtype(name)

    result = summed(library(VALUES.astype(dtype), requires_grad=True), dtype)

    assert (result, result.dtype) == (15, dtype)


@pytest.mark.parametrize("library", [Tensor, torch_tensor])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2"])
def test_narrow_floats_keep_their_values_after_the_tensor_is_dropped(library, shape, name):
    values = np.arange(np.prod(shape)).reshape(shape).astype(name)

    array = as_array(library(values.copy()), 0)
    gc.collect()

    assert (array.dtype, array.shape, array.tolist()) == (name, shape, values.tolist())


def test_a_strided_narrow_tensor_is_read_in_place():
    values = np.arange(24).reshape(4, 6).astype(ml_dtypes.bfloat16)[1:, ::-2].T

    array = as_array(Tensor(values), 0)

    assert np.shares_memory(array, values) and array.tolist() == values.tolist()


def test_a_list_of_narrow_parameters(summed):
    rows = [Tensor(row, requires_grad=True) for row in VALUES.astype(ml_dtypes.bfloat16)]

    assert summed(rows, "bf16") == 15


def test_a_lazily_conjugated_tensor_keeps_its_sign():
    z = pytest.importorskip("torch").tensor([1 + 2j]).conj()

    assert sr.reduce(z, "k ->", "sum") == 1 - 2j


def succeeds(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX")
def test_jax_s_narrow_floats():
    """In a process of its own, since JAX warns of every later fork."""
    succeeds("""if True:
        import jax.numpy as jnp, numpy as np, splitred as sr
        for name in ["bfloat16", *(n for n in dir(jnp) if n.startswith("float8"))]:
            x = jnp.asarray([[1, 4], [2, 1]], name)
            want = np.asarray([4, 2], name)
            program = sr.from_einops("i j -> i", "max", (2, 2), dtype=name)
            for got in sr.reduce(x, "i j -> i", "max"), sr.run(program, x), sr.compile(program)(x):
                assert type(got) is np.ndarray and got.dtype == name and (got == want).all(), name
    """)


def test_no_other_array_library_is_imported():
    succeeds("""if True:
        import sys, splitred as sr
        assert sr.reduce([[1, 2]], "i j ->", "sum") == 3
        assert not {"torch", "jax", "xarray", "dask", "numpy.ma", "ml_dtypes"} & set(sys.modules)
        assert sr.reduce([[1, 2]], "i j ->", "sum", dtype="bfloat16").dtype == "bfloat16"
    """)
