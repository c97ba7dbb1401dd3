import io
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import splitred as sr
from splitred.cli.arrays import load_arguments, save_arrays
from splitred.ir import scalar_type

X = np.arange(6, dtype="f4").reshape(2, 3)


def function(*types):
    args = ", ".join(f"%a{n}: {type_}" for n, type_ in enumerate(types))
    return sr.parse(f"func.func @main({args}) {{ return }}").function


def npz(save=np.savez, **arrays):
    stream = io.BytesIO()
    save(stream, **arrays)
    return stream.getvalue()


def npy(array):
    return npz(np.save, arr=array)


def zipped(name, data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, data)
    return stream.getvalue()


def loaded(folder, contents, *types):
    paths = [folder / str(n) for n in range(len(contents))]
    for path, content in zip(paths, contents):
        path.write_bytes(content)
    return load_arguments(function(*types), list(map(str, paths)))


@pytest.mark.parametrize(
    "contents",
    [
        [npz(in1=np.int8(-1), in0=X, out0=X)],
        [npz(np.savez_compressed, in0=X, in1=np.uint8(255))],
        [npy(np.asfortranarray(X).astype(">f4")), npy(np.int8(-1))],
    ],
    ids=["npz with results", "compressed and unsigned", "big-endian npy"],
)
def test_ways_to_give_arguments(tmp_path, contents):
    x, n = loaded(tmp_path, contents, "tensor<2x?xf32>", "i8")
    assert_array_equal(x, X, strict=True)
    assert_array_equal(n, np.int8(-1), strict=True)


@pytest.mark.parametrize("name", ["bf16", "f8E4M3FN", "f8E5M2", "f8E8M0FNU"])
def test_every_narrow_float_goes_through_a_file_as_f32(tmp_path, name):
    dtype, path = scalar_type(name).dtype, str(tmp_path / "all")
    values = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)

    save_arrays([values], path, "in")
    (back,) = load_arguments(function(f"tensor<?x{name}>"), [path])

    with np.load(path) as stored, np.errstate(all="ignore"):
        assert (stored["in0"].dtype, back.dtype) == (np.float32, dtype)
        numbers = ~np.isnan(values)
        assert back[numbers].tobytes() == values[numbers].tobytes()
        assert np.isnan(back[~numbers]).all()


@pytest.mark.parametrize("name", ["bf16", "f8E4M3FN"])
def test_the_raw_bytes_that_numpy_saves_are_read(tmp_path, name):
    (x,) = loaded(tmp_path, [npy(X.astype(scalar_type(name).dtype))], f"tensor<2x3x{name}>")
    assert_array_equal(x.astype("f4"), X)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ([npz(in0=X.astype("f8"))], "has dtype float64"),
        ([npz(in0=X.astype("bfloat16"))], "has dtype |V2"),
        ([npz(in0=X.T)], "shape (3, 2)"),
        ([npz(in0=np.array("text"))], "has dtype <U4"),
        ([npz(x=X)], "needs the key in0, but the file has x"),
        ([npz(in0=X, in1=X)], "needs the key in0, but the file has in0, in1"),
        ([npz(**{"in" + "9" * 9000: X})], "but the file has in999"),
        ([npz(**{"a\nb": X})], "but the file has a b"),
        ([npz()], "but the file has none"),
        ([npy(X), npy(X)], "takes 1 argument(s)"),
        ([npz(in0=X), npy(X)], "give no other --inputs"),
        ([b""], "not an .npy or .npz"),
        ([b"1,2,3\n"], "not an .npy or .npz"),
        ([npy(X)[:-1]], "cannot read"),
        ([npz(in0=X)[:-30]], "cannot read"),
        ([npy(X).replace(b"(2, 3), }" + b" " * 15, b"(2, 3" + b"0" * 15 + b"), }")], "cannot read"),
        ([zipped("in0", b"text")], "in0 is not an array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_inputs_are_one_line_that_names_the_file(tmp_path, contents, words):
    with pytest.raises(sr.BadArgument) as raised:
        loaded(tmp_path, contents, "tensor<2x3xf32>")
    message = str(raised.value)
    assert words in message
    assert str(tmp_path / "0") in message
    assert "\n" not in message
    assert len(message.replace(str(tmp_path), "")) < 250


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("pack", [npy, lambda array: npz(in0=array)])
def test_nothing_is_unpickled(splitred, pack):
    Path("objects").write_bytes(pack(np.array([MakesFolder()])))
    done = splitred("run ops/row_sum.mlir --inputs objects")
    assert done.stderr == "error: cannot read objects: it holds Python objects, not numbers\n"
    assert done.exit_code == 2
    assert not Path("unpickled").exists()


def test_an_archive_is_not_unpacked_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("splitred.cli.arrays.MAX_RUN_BYTES", 1000)
    with pytest.raises(sr.BadArgument, match="more than the limit"):
        loaded(tmp_path, [npz(np.savez_compressed, in0=np.zeros(999, "f4"))], "tensor<?xf32>")


def test_arrays_pass_through_the_standard_streams(splitred):
    x = np.ones((4, 32), "f4")
    done = splitred("run ops/row_sum.mlir --target numpy --inputs - -o -", npz(in0=x))
    assert np.load(io.BytesIO(done.stdout_bytes))["out0"].tolist() == [32] * 4


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from([npy(X), npz(in0=X), npz(np.savez_compressed, in0=X)]), st.data())
def test_a_damaged_file_is_refused_or_has_the_right_type(tmp_path_factory, content, data):
    damaged = bytearray(content)
    damaged[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    with suppress(sr.BadArgument):
        (x,) = loaded(tmp_path_factory.getbasetemp(), [damaged], "tensor<2x3xf32>")
        assert (x.dtype, x.shape) == (X.dtype, X.shape)
