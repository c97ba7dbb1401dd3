"""The command-line options that the CPU's and the GPU's benchmarks share."""

from pathlib import Path

import click

_SECONDS = click.FloatRange(0, 86_400, min_open=True)


def _require_known(chosen, known):
    for name in chosen:
        if name not in known:
            raise click.BadParameter(f"{name!r} is not one of {', '.join(known)}")


def _check_folder(_context, _parameter, path):
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


def listing(groups):
    """For the help. `groups` has the names of each group's workloads."""
    return "\n\n".join(f"{group}: {', '.join(names)}" for group, names in groups.items())


def workloads(groups):
    group_of = {name: group for group, names in groups.items() for name in names}

    def parse(_context, _parameter, chosen):
        _require_known(chosen, [*groups, *group_of])
        return [name for name in group_of if not chosen or {name, group_of[name]} & set(chosen)]

    return click.argument("names", nargs=-1, metavar="[NAME|GROUP]...", callback=parse)


def engines(known, default):
    def parse(_context, _parameter, text):
        if text is None:
            return None
        chosen = text.split(",")
        _require_known(chosen, known)
        return [engine for engine in known if engine in chosen]

    explanation = f"Any of {', '.join(known)}.  [default: {default}]"
    return click.option("--engines", metavar="A,B", callback=parse, help=explanation)


def time_limit(default):
    return click.option(
        "--time-limit",
        type=_SECONDS,
        default=default,
        help="Seconds that an engine gets for one workload, compilation included.",
    )


json_path = click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_check_folder,
    help="Also write every figure to this file.",
)
rounds = click.option(
    "--rounds",
    type=click.IntRange(1),
    default=1,
    help="Run all the engines in turn this many times, and take the median of their medians.",
)
seconds = click.option(
    "--seconds", type=_SECONDS, default=0.4, help="Time to spend on each median."
)
