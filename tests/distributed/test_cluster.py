"""On real worker processes, all on this machine."""

import os
import signal
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from click.testing import CliRunner
from distributed import Client, Event, LocalCluster, get_worker

import splitred as sr
from splitred.cli import main

GALLERY = Path(__file__).parents[2] / "ops"
DATA = np.random.default_rng(0).normal(size=(40_000, 8)).astype("f4")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def statistics(x):
    return [
        sr.reduce(x, "n c -> c", "var"),
        sr.reduce(x, "n c -> c", "argmax"),
        sr.einsum("ki,kj", x, x),
    ]


def as_bytes(results):
    return [np.asarray(result).tobytes() for result in results]


def held_up(chunk, block_id=None):
    """The worker that gets the middle chunk first says who it is, and waits to be killed."""
    if block_id[0] == 10 and not Event("victim").is_set():
        get_worker().log_event("victim", os.getpid())
        Event("victim").set()
        Event("never").wait(60)
    return chunk


def test_the_bits_are_the_same_on_one_worker_on_two_and_when_one_is_killed(client):
    x = da.from_array(DATA, (2000, 8))
    want = as_bytes(da.compute(*statistics(x), scheduler="sync"))
    first = min(client.scheduler_info()["workers"])

    assert as_bytes(client.gather(client.compute(statistics(x), workers=[first]))) == want
    assert as_bytes(client.gather(client.compute(statistics(x)))) == want

    futures = client.compute(statistics(x.map_blocks(held_up, meta=DATA[:0])))
    assert Event("victim").wait(60)
    ((_, victim),) = client.get_events("victim")
    os.kill(victim, signal.SIGKILL)
    assert as_bytes(client.gather(futures)) == want


@pytest.mark.parametrize("store", ["x.npy", "fortran.npy", "x.zarr"])
@pytest.mark.parametrize("where", ["threads", "cluster", "cpu"])
def test_the_command_reads_files_and_stores(client, tmp_path, monkeypatch, store, where):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("splitred.distributed.storage.CHUNK_BYTES", 100)
    program = GALLERY / "row_sum.mlir"
    (type_,) = sr.load(program).function.arg_types
    x = np.arange(np.prod(type_.shape), dtype="f4").reshape(type_.shape)
    np.save("x.npy", x)
    np.save("fortran.npy", np.asfortranarray(x))
    zarr.create_array("x.zarr", data=x, chunks=(2, 5))
    options = {
        "threads": ["--target", "dask"],
        "cluster": ["--target", "dask", "--scheduler", client.scheduler.address],
        "cpu": [],
    }[where]

    done = CliRunner().invoke(
        main, ["run", str(program), "--inputs", store, "-o", "y.npz", *options]
    )

    assert done.exit_code == 0, done.output
    with np.load("y.npz") as results:
        np.testing.assert_array_equal(results["out0"], x.sum(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--scheduler", "tcp://127.0.0.1:1"], "--target dask"),
        (["--target", "dask", "--no-plan"], "do not apply"),
        (["--target", "dask", "--inputs", "short.npy"], "argument 0"),
        (["--target", "dask", "--inputs", "group.zarr"], "cannot read group.zarr"),
    ],
)
def test_bad_usage_is_one_message(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    np.save("short.npy", np.ones(3, "f4"))
    zarr.create_group("group.zarr")

    done = CliRunner().invoke(main, ["run", str(GALLERY / "row_sum.mlir"), *options])

    assert (done.exit_code, message in done.stderr) == (2, True), done.output
