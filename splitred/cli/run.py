"""`splitred run`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import click
import numpy as np

import splitred as sr
from splitred.cli import options
from splitred.cli.arrays import load_arguments, save_arrays, storable
from splitred.cli.files import read_program, write_text
from splitred.cli.reporting import say
from splitred.ir import Array, Program, Type
from splitred.reference.arguments import Results

_SEED = 0


@click.command("run")
@options.file
@options.inputs
@click.option(
    "--target",
    type=click.Choice(["cpu", "numpy"]),
    default="cpu",
    help="Native code [the default], or the NumPy reference.",
)
@options.no_plan
@click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Use at most N threads.")
@options.entry
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="OUT.npz",
    help="Save the results as out0, out1, ... and do not print them.",
)
def command(
    file: str,
    inputs: tuple[str, ...],
    target: str,
    no_plan: bool,
    threads: int | None,
    entry: str | None,
    output: str | None,
) -> None:
    """Execute a function."""
    program = read_program(file, entry)
    function = program.function
    arguments = load_arguments(function, inputs) if inputs else _random(program)
    execute = partial(sr.run, program) if target == "numpy" else _native(program, threads, no_plan)
    returned = execute(*arguments)
    results = list(map(np.asarray, returned if isinstance(returned, tuple) else [returned]))
    if output is not None:
        save_arrays(results, output, "out")
    elif results:
        write_text("\n".join(map(_shown, range(len(results)), function.result_types, results)))


def _random(program: Program) -> list[Array]:
    from splitred.verify import random_arguments

    arguments = list(random_arguments(program, seed=_SEED))
    if arguments:
        say("note", f"no --inputs, so the arguments are random (seed {_SEED})")
    return arguments


def _native(program: Program, threads: int | None, no_plan: bool) -> Callable[..., Results]:
    kernel = sr.compile(program, threads=threads, plan=not no_plan)
    if kernel.libm_calls:
        say(
            "note",
            f"the kernel calls the C library's {', '.join(kernel.libm_calls)},"
            " so its last bits may differ from the reference's and between machines",
        )
    return kernel


def _shown(position: int, type_: Type, array: Array) -> str:
    """Large arrays are elided, but each number that is shown has all its digits."""
    numbers = np.array2string(storable(array), 100, formatter={"all": str}, separator=", ")
    return f"out{position}: {type_}\n{numbers}"
