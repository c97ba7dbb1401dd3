"""The command line of the GPU's benchmark."""

import re

import click

from benchmarks import options
from benchmarks.engines import SUBJECT
from benchmarks.gpu import report, runner
from benchmarks.gpu.engines import ENGINES
from benchmarks.gpu.measure import NoGpu
from benchmarks.gpu.workloads import GIB, NAMES

_UNITS = {"MiB": 1 << 20, "GiB": GIB}
_MAX_SIZE = 4 * GIB  # at twice this, argmax's place no longer fits in its 32 bits


def _parse_size(_context, _parameter, text):
    match = re.fullmatch(r"([0-9]{1,4}) ?([MG]iB)", text)
    size = int(match[1]) * _UNITS[match[2]] if match else 0
    if not 0 < size <= _MAX_SIZE:
        raise click.BadParameter(f"{text!r} is not a whole number of MiB or GiB from 1MiB to 4GiB")
    return size


@click.command(epilog=options.listing(NAMES))
@options.workloads(NAMES)
@click.option(
    "--size",
    default="1GiB",
    metavar="SIZE",
    callback=_parse_size,
    help="Of each workload's inputs, from 1MiB to 4GiB. matmul and min_plus are not scaled.",
)
@options.engines(ENGINES, default="all")
@options.json_path
@options.rounds
@options.seconds
@options.time_limit(600.0)
def main(names, size, engines, json_path, rounds, seconds, time_limit):
    """Check and time splitred and its peers on a GPU, and print a Markdown report.

    It uses the first GPU; choose another with CUDA_VISIBLE_DEVICES. The exit status is 1 if any
    engine gave a wrong result, or splitred gave none. A missed target does not change it.
    """
    limits = {"rounds": rounds, "budget": seconds, "time_limit": time_limit}
    try:
        run = runner.run(names, engines or list(ENGINES), size=size, **limits)
    except NoGpu as error:
        raise click.ClickException(f"cannot run on a GPU: {error}") from None
    except ChildProcessError as error:
        raise click.ClickException(f"the GPU's first check or timed copy failed: {error}") from None
    click.echo(report.markdown(run))
    if json_path:
        json_path.write_text(run.to_json())
    for engine, column in run.measurements.items():
        for found in column.values():
            if found.status == "wrong" or (engine == SUBJECT and not found.ok):
                raise SystemExit(1)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.gpu", show_default=True)
