"""In: a command line. Out: text and an exit status. Each subcommand has a file of its name."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import click

from splitred.cli.reporting import failures_reported

COMMANDS = ("split", "opt", "explain", "verify", "run", "lower", "tune")


class _Commands(click.Group):
    """Imports a subcommand only when it is asked for, so that none pays for another's imports."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    # Left to click, a closed pipe and Ctrl-C would exit with 1, which means "programs differ".
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with failures_reported():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with failures_reported():
            return super().invoke(ctx)


@click.group("splitred", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="splitred", message="%(prog)s %(version)s")
def main() -> None:
    """Split the reductions of MLIR Linalg programs, check each split, and run the result.

    A file named `-` is standard input, or standard output after -o.

    Exit status: 0 done, 1 the programs differ, 2 bad input or usage, 3 nothing could be split,
    4 the check was inconclusive.
    """
