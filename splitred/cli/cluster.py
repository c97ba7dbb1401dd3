"""Computing lazy results for `splitred run --target dask`, with a progress bar on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from typing import Any

from dask.base import compute as compute_locally
from dask.diagnostics.progress import ProgressBar

from splitred.errors import BadArgument, Unsupported
from splitred.ir import Array
from splitred.limits import MAX_RUN_BYTES

_CONNECT_SECONDS = 10


def compute(results: Sequence[Any], scheduler: str | None, threads: int | None) -> Sequence[Array]:
    if (size := sum(result.nbytes for result in results)) > MAX_RUN_BYTES:
        raise Unsupported(
            f"the results take {size / 2**30:.3g} GiB, above the limit of"
            f" {MAX_RUN_BYTES >> 30} GiB; from Python, store them with to_zarr"
        )
    if scheduler is not None:
        return _on_cluster(results, scheduler)
    with ProgressBar(minimum=1, out=sys.stderr) if sys.stderr.isatty() else nullcontext():
        return list(compute_locally(*results, scheduler="threads", num_workers=threads))


def _on_cluster(results: Sequence[Any], address: str) -> Sequence[Array]:
    from distributed import Client, progress

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadArgument(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        futures = client.compute(list(results))
        if sys.stderr.isatty():
            with redirect_stdout(sys.stderr):
                progress(futures)
        try:
            return list(client.gather(futures))
        except OSError as error:
            raise BadArgument(f"a worker cannot read an input at its path: {error}") from None
