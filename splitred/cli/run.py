"""`splitred run`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import click
import numpy as np

import splitred as sr
from splitred.cli import options
from splitred.cli.arrays import load_arguments, save_arrays, storable
from splitred.cli.files import read_program, write_text
from splitred.cli.reporting import say
from splitred.ir import Array, Program, Type
from splitred.reference.arguments import Results, as_tuple
from splitred.targets import TARGETS
from splitred.verify import random_arguments

_SEED = 0


@click.command("run")
@options.file
@options.inputs
@click.option(
    "--target",
    type=click.Choice([*TARGETS, "numpy", "dask"]),
    default="cpu",
    help="Run on the CPU [default], on an NVIDIA GPU, in the NumPy interpreter, or on Dask.",
)
@options.no_plan
@options.batch_invariant
@options.exact
@options.threads
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster, not local threads.")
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
    batch_invariant: bool,
    exact: bool,
    threads: int | None,
    scheduler: str | None,
    entry: str | None,
    output: str | None,
) -> None:
    """Compile a program and run it.

    Without --inputs, the arguments are random, and the same on every run.
    """
    is_lazy = target == "dask"
    if scheduler is not None and (not is_lazy or threads):
        raise click.UsageError("--scheduler goes with --target dask, and without --threads")
    program = read_program(file, entry)
    function = program.function
    order = {"plan": not no_plan, "batch_invariant": batch_invariant, "exact": exact}
    execute = _executor(program, target, None if is_lazy else threads, order)
    arguments = load_arguments(function, inputs, lazily=is_lazy) if inputs else _random(program)
    results = list(as_tuple(execute(*arguments)))
    if is_lazy:
        from splitred.cli.cluster import compute

        results = list(compute(results, scheduler, threads))
    results = list(map(np.asarray, results))
    if output is not None:
        save_arrays(results, output, "out")
    elif results:
        write_text("\n".join(map(_shown, range(len(results)), function.result_types, results)))


def _random(program: Program) -> list[Array]:
    arguments = list(random_arguments(program, seed=_SEED))
    if arguments:
        say("note", f"no --inputs, so the arguments are random (seed {_SEED})")
    return arguments


def _executor(
    program: Program, target: str, threads: int | None, order: Mapping[str, Any]
) -> Callable[..., Results]:
    if target == "numpy":
        in_order = (
            sr.compile(program, plan=False, exact=True).program if order["exact"] else program
        )
        return partial(sr.run, in_order)
    kernel = sr.compile(program, target=target, threads=threads, **order)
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
