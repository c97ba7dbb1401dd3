"""Dask's query-planning backend. It is chosen on import, so this file runs itself as a script."""

import os
import subprocess
import sys
import tempfile

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import splitred as sr
from splitred.distributed.storage import open_npy, open_zarr

X = np.arange(96, dtype="f4").reshape(12, 8)


@pytest.mark.skipif("query-planning" not in dask.config.get("array"), reason="needs a newer Dask")
def test_planned_arrays_go_in_and_come_out():
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}

    done = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr


def check_results():
    x, small = da.from_array(X, (4, 3)), X.astype("u1")
    rows = sr.compile(sr.from_einsum("ij->i", X.shape), target="dask")
    pools = sr.compile(sr.from_einops("(h 2) w -> h", "max", X.shape), target="dask")
    assert hasattr(x, "expr")
    cases = [
        (sr.reduce(x, "n c -> c", "sum"), X.sum(0)),
        (sr.reduce(x + 1, "n c -> c", "sum"), (X + 1).sum(0)),
        (sr.reduce(x.T[1:].rechunk(5), "n c ->", "argmax"), 83),
        (sr.reduce(x, "(h 2) (w 2) -> (h w)", "max"), X[1::2, 1::2].ravel()),
        (sr.reduce(da.from_array(small, 5), "n c -> n", "sum"), small.sum(1)),
        (sr.einsum("ki,kj", x, x.rechunk(5)), X.T @ X),
        (sr.einsum("ki,i,->", x, X[0], x.sum() * 0 + 2), 2 * (X @ X[0]).sum()),
        (sr.reduce(sr.reduce(x, "n c -> c", "min"), "c ->", "sum"), 28),
        (rows(x), X.sum(1)),
        (rows(X), X.sum(1)),
        (pools(x), X[1::2, -1]),
    ]
    together = dask.compute(*(got for got, _ in cases))
    for (got, want), computed in zip(cases, together):
        assert type(got) is da.Array
        assert_array_equal(computed, want)
        assert_array_equal((got + x[0, 1]).compute(), want + 1)


def check_laziness():
    loads = []

    def load(chunk):
        loads.append(chunk.shape)
        return chunk

    result = sr.reduce(da.from_array(X, 4).map_blocks(load, meta=X[:0]), "n c -> c", "sum")
    assert not loads
    assert_array_equal(result.persist().compute(), X.sum(0))


def check_masks():
    with pytest.raises(sr.BadArgument, match="mask"):
        sr.reduce(da.from_array(np.ma.masked_equal(X, 50), 4), "n c -> c", "sum").compute()


def check_files():
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", X)
        zarr.save_array(f"{folder}/x.zarr", X)
        for stored in open_npy(f"{folder}/x.npy"), open_zarr(f"{folder}/x.zarr"):
            assert_array_equal(sr.reduce(stored, "n c -> c", "sum").compute(), X.sum(0))


if __name__ == "__main__":
    check_results()
    check_laziness()
    check_masks()
    check_files()
