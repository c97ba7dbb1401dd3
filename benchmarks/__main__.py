"""The command line of the benchmarks."""

from pathlib import Path

import click

from benchmarks import report, runner
from benchmarks.engines import ENGINES, SUBJECT
from benchmarks.results import Run
from benchmarks.workloads import GROUPS, WORKLOADS

_SECONDS = click.FloatRange(0, 86_400, min_open=True)


def _require_known(chosen, known):
    for name in chosen:
        if name not in known:
            raise click.BadParameter(f"{name!r} is not one of {', '.join(known)}")


def _parse_workloads(_context, _parameter, chosen):
    _require_known(chosen, [*GROUPS, *WORKLOADS])
    return [
        workload.name
        for group, members in GROUPS.items()
        for workload in members
        if not chosen or group in chosen or workload.name in chosen
    ]


def _parse_engines(_context, _parameter, text):
    if text is None:
        return None
    chosen = text.split(",")
    _require_known(chosen, ENGINES)
    return [engine for engine in ENGINES if engine in chosen]


def _read_run(_context, _parameter, path):
    try:
        return path and Run.from_json(path.read_text())
    except ValueError as error:
        raise click.BadParameter(f"{path}: {error}") from None


def _check_folder(_context, _parameter, path):
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


@click.command(
    epilog="\n\n".join(
        f"{group}: {', '.join(workload.name for workload in members)}"
        for group, members in GROUPS.items()
    )
)
@click.argument("names", nargs=-1, metavar="[NAME|GROUP]...", callback=_parse_workloads)
@click.option(
    "--engines",
    metavar="A,B",
    callback=_parse_engines,
    help=f"Any of {', '.join(ENGINES)}.  [default: all; with --peers-from, {SUBJECT}]",
)
@click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_check_folder,
    help="Also write every figure to this file.",
)
@click.option(
    "--peers-from",
    "earlier",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_read_run,
    help="Take the peers that do not run now from an earlier --json file.",
)
@click.option(
    "--rounds",
    type=click.IntRange(1),
    default=1,
    help="Run all the engines in turn this many times, and take the median of their medians.",
)
@click.option("--seconds", type=_SECONDS, default=0.4, help="Time to spend on each median.")
@click.option(
    "--time-limit",
    type=_SECONDS,
    default=90.0,
    help="Seconds that an engine gets for one workload, compilation included.",
)
def main(names, engines, json_path, earlier, rounds, seconds, time_limit):
    """Check and time splitred and its peers, and print a Markdown report.

    Every engine may use all the cores that this process may; narrow them with taskset.
    The exit status is 1 if splitred did not give a right result on every chosen workload.
    """
    engines = engines or ([SUBJECT] if earlier else list(ENGINES))
    run = runner.run(names, engines, rounds=rounds, budget=seconds, time_limit=time_limit)
    if earlier:
        run = run.with_peers_of(earlier)
    click.echo(report.markdown(run))
    if json_path:
        json_path.write_text(run.to_json())
    if not all(found.ok for found in run.measurements.get(SUBJECT, {}).values()):
        raise SystemExit(1)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks", show_default=True)
