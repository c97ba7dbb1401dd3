"""Names that could be misread: a DataArray's dimensions, and a dtype."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import splitred as sr

CUBE = np.arange(64.0).reshape(4, 4, 4)
NAMED, LETTERED = xr.DataArray(CUBE, dims=("time", "lat", "lon")), xr.DataArray(CUBE, dims=[*"tyx"])


@pytest.mark.parametrize(
    "term",
    ["lat time lon", "a b time", "... lat", "lat ...", "(lat 2) time lon", "(time lon) lat 4"],
)
def test_reduce_refuses_dimensions_in_another_order(term):
    with pytest.raises(sr.BadArgument, match=r"argument 0 .* \(time, lat, lon\)") as caught:
        sr.reduce(NAMED, f"{term} ->", "sum")

    assert repr(term) in str(caught.value)


@pytest.mark.parametrize(
    "pattern",
    ["time lat lon -> lon time", "a b c -> b", "... lon -> lon", "(time 2) ... -> time"],
)
def test_reduce_accepts_dimensions_in_their_place_or_unnamed(pattern):
    np.testing.assert_array_equal(sr.reduce(NAMED, pattern, "sum"), sr.reduce(CUBE, pattern, "sum"))


@pytest.mark.parametrize(
    "operands",
    [
        (CUBE, NAMED, "lat time lon, time lon lat -> lat"),
        ("txy,txy->t", CUBE, LETTERED),
        ("txy, ...y", CUBE, LETTERED.variable),
    ],
)
def test_einsum_refuses_dimensions_in_another_order(operands):
    with pytest.raises(sr.BadArgument, match="argument 1 has the dimensions"):
        sr.einsum(*operands)


@pytest.mark.parametrize("pattern", ["tyx->xy", "ttx->t", "abc", "...x->x..."])
def test_einsum_accepts_dimensions_in_their_place_or_unnamed(pattern):
    np.testing.assert_array_equal(sr.einsum(pattern, LETTERED), np.einsum(pattern, CUBE))


def test_axis_numbers_name_no_dimension():
    x = xr.DataArray(CUBE, dims=[*"CBA"])

    np.testing.assert_array_equal(sr.einsum(x, [0, 1, 2], [0]), CUBE.sum((1, 2)))


def test_a_pattern_of_the_wrong_rank_is_reported_as_such():
    with pytest.raises(sr.BadArgument, match="expected 2 dims"):
        sr.reduce(NAMED, "lat time -> lat", "sum")


@pytest.mark.parametrize(
    "call",
    [
        lambda x: sr.reduce(x, "time lat lon -> lat", "sum"),
        lambda x: sr.einsum(x, "time lat lon -> lat"),
        lambda x: sr.compile(sr.from_einsum("ijk->j", x.shape, dtype="f64"), target="dask")(x),
    ],
)
def test_a_dask_backed_dataarray_stays_lazy(call):
    loads = []
    lazy = da.from_array(CUBE, 2).map_blocks(lambda x: loads.append(1) or x, meta=CUBE[:0])

    result = call(NAMED.copy(data=lazy))

    assert not loads
    np.testing.assert_array_equal(result.compute(), CUBE.sum((0, 2)))


BITS = np.array([True] * 100)
AMBIGUOUS = {
    "i8": (100, "int64; write 'int8' or 'int64'"),
    "i4": (4, "int32; write 'int32'"),
    "i2": (0, "int16; write 'int16'"),
    "i1": (True, "int8; write 'bool' or 'int8'"),
}
if hasattr(np, "float128"):
    AMBIGUOUS["f16"] = 100, "float128; write 'float16'"
TOTALS = [
    lambda dtype: sr.reduce(BITS, "k ->", "sum", dtype=dtype),
    lambda dtype: sr.einsum("k->", BITS, dtype=dtype),
]


@pytest.mark.parametrize("total", TOTALS)
@pytest.mark.parametrize("name", AMBIGUOUS)
def test_a_dtype_that_numpy_reads_otherwise_warns_its_caller_each_time(total, name):
    want, advice = AMBIGUOUS[name]

    with pytest.warns(UserWarning, match=f"NumPy reads it as {advice} to") as caught:
        assert total(name) == total(name) == want

    assert [(w.filename, w.lineno) for w in caught] == [
        (__file__, total.__code__.co_firstlineno)
    ] * 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("total", TOTALS)
@pytest.mark.parametrize("name", ["int8", "<i8", "u1", "i16", "f8", "f32", "bf16", np.dtype("i8")])
def test_a_dtype_with_one_reading_does_not_warn(total, name):
    assert total(name) == 100


def test_the_names_of_arrays_in_a_list_are_checked_too():
    xr = pytest.importorskip("xarray")
    x = xr.DataArray(np.arange(9.0).reshape(3, 3), dims=("a", "b"))

    assert sr.reduce([x, x], "n a b -> b", "sum").tolist() == [18, 24, 30]
    with pytest.raises(sr.BadArgument, match=r"\(_, b, a\)"):
        sr.reduce([x, x.T], "n a b -> b", "sum")
