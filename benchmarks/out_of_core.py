"""Reductions over an array on disk, beside `dask.array`'s own: `python -m benchmarks.out_of_core`.

Both read the same chunks of one `.npy` file, on one single-threaded worker process for each core,
each limited to 1 GiB.
"""

import re
import statistics
import tempfile
import time
from pathlib import Path

import click
import numpy as np
from distributed import Client, LocalCluster

import splitred as sr
from benchmarks.machine import hardware, usable_cores
from splitred.distributed.storage import open_npy

COLUMNS = 32
JOBS = {
    "column sum": (lambda x: sr.reduce(x, "n c -> c", "sum"), lambda x: x.sum(axis=0)),
    "argmax": (lambda x: sr.reduce(x, "n c ->", "argmax"), lambda x: x.argmax()),
    "Gram matrix": (lambda x: sr.einsum("ki,kj->ij", x, x), lambda x: x.T @ x),
}


def write_array(path, gibibytes):
    """Returns each job's result, from f64. The file repeats one block, but for its maximum."""
    block = np.random.default_rng(0).random((2**26 // (4 * COLUMNS), COLUMNS), np.float32)
    repeats = 16 * gibibytes
    stored = np.lib.format.open_memmap(path, "w+", "f4", (repeats * len(block), COLUMNS))
    stored.reshape(repeats, *block.shape)[:] = block
    row = len(stored) * 3 // 4
    old, stored[row, 5] = stored[row].astype("f8"), 2
    new, wide = stored[row].astype("f8"), block.astype("f8")
    stored.flush()
    gram = repeats * (wide.T @ wide) + np.outer(new, new) - np.outer(old, old)
    return dict(zip(JOBS, [repeats * wide.sum(0) + new - old, row * COLUMNS + 5, gram]))


def peak_mebibytes():
    """Not `ru_maxrss`, which a worker inherits from the process that wrote the file."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(job, path, exact, rounds):
    """In fresh workers, so that the peak is this job's. The first round compiles."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GiB"}
    with LocalCluster(n_workers=usable_cores(), threads_per_worker=1, **options) as cluster:
        with Client(cluster) as client:
            times = []
            for _ in range(1 + rounds):
                start = time.perf_counter()
                result = job(open_npy(path)).compute()
                times.append(time.perf_counter() - start)
            peak = max(client.run(peak_mebibytes).values())
        error = np.max(np.abs(result - exact) / exact)
    return f"{times[0]:.2f} s | {statistics.median(times[1:]):.2f} s | {peak:.0f} MiB | {error:.0e}"


@click.command(help=__doc__)
@click.option("--gibibytes", default=8, type=click.IntRange(min=1), show_default=True)
@click.option("--rounds", default=3, type=click.IntRange(min=1), show_default=True)
def main(gibibytes, rounds):
    print("| job | engine | first run | later runs | peak of a worker | error |")
    print("|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "x.npy")
        for name, exact in write_array(path, gibibytes).items():
            for engine, job in zip(("splitred", "dask.array"), JOBS[name]):
                print(f"| {name} | {engine} | {measure(job, path, exact, rounds)} |", flush=True)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
