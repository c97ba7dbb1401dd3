"""The command line of the benchmarks."""

from pathlib import Path

import click

from benchmarks import options, report, runner
from benchmarks.engines import ENGINES, SUBJECT
from benchmarks.results import Run
from benchmarks.workloads import GROUPS

NAMES = {group: [workload.name for workload in members] for group, members in GROUPS.items()}


def _read_run(_context, _parameter, path):
    try:
        return path and Run.from_json(path.read_text())
    except ValueError as error:
        raise click.BadParameter(f"{path}: {error}") from None


@click.command(epilog=options.listing(NAMES))
@options.workloads(NAMES)
@options.engines(ENGINES, default=f"all; with --peers-from, {SUBJECT}")
@options.json_path
@click.option(
    "--peers-from",
    "earlier",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_read_run,
    help="Take the peers that do not run now from an earlier --json file.",
)
@options.rounds
@options.seconds
@options.time_limit(90.0)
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
