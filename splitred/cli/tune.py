"""`splitred tune`."""

from __future__ import annotations

import io
import json
import math
import os
from importlib.util import find_spec

import click

from splitred.cli import options
from splitred.cli.arrays import load_arguments
from splitred.cli.files import STANDARD_STREAM, read_program, write_bytes, write_text
from splitred.cli.reporting import Status, fail, say
from splitred.errors import BadArgument
from splitred.tuning.proposals import tunable
from splitred.tuning.results import Candidate, Tuning, tune

_PICTURES = {".png": "png", ".svg": "svg", ".pdf": "pdf"}


@click.command("tune")
@options.file
@options.inputs
@options.op
@options.threads
@click.option(
    "--plot",
    type=options.PATH,
    metavar="OUT.png",
    help="Draw time against error, in a .png, .svg or .pdf.",
)
@options.as_json
@options.entry
def command(
    file: str,
    inputs: tuple[str, ...],
    op: int | None,
    threads: int | None,
    plot: str | None,
    as_json: bool,
    entry: str | None,
) -> None:
    """Measure the time and the rounding error of several splits.

    Tries the contiguous, strided and scaling forms.
    """
    if plot is not None:
        _require_drawable(plot)
    program = read_program(file, entry)
    ops, reasons = tunable(program, op)
    if not ops:
        for reason in reasons:
            say("warning", reason)
        fail(Status.NOTHING_SPLIT, "nothing could be split")
    given = load_arguments(program.function, inputs) if inputs else None
    tuning = tune(program, inputs=given, op=op, threads=threads)
    for note in tuning.notes:
        say("note", note)
    if as_json:
        write_text(json.dumps([_fields(own, tuning) for own in tuning.candidates], indent=2))
    else:
        write_text(Tuning(tuning.candidates))
    if plot is not None:
        _draw(tuning, plot)


def _fields(candidate: Candidate, tuning: Tuning) -> dict[str, object]:
    return {
        "form": candidate.form,
        "factor": candidate.factor,
        "time": candidate.time,
        # JSON has no infinity, which is the error of a result that overflowed.
        "error": "inf" if candidate.error == math.inf else candidate.error,
        "workspace": candidate.workspace,
        "changes_bits": candidate.changes_bits,
        "best": candidate is tuning.best,
    }


def _require_drawable(path: str) -> None:
    """What can be known before any time is spent."""
    if path == STANDARD_STREAM:
        raise click.UsageError("--plot needs a file; the table takes standard output.")
    if _picture_format(path) is None:
        raise click.UsageError(f"--plot needs a name that ends in one of {', '.join(_PICTURES)}.")
    if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise BadArgument(f"cannot write {path}: its folder does not exist")
    if find_spec("matplotlib") is None:
        raise BadArgument("--plot needs matplotlib: pip install 'splitred[notebook]'")


def _picture_format(path: str) -> str | None:
    return _PICTURES.get(os.path.splitext(path)[1].lower())


def _draw(tuning: Tuning, path: str) -> None:
    from splitred.display import time_against_error

    picture = io.BytesIO()
    time_against_error(tuning).savefig(picture, format=_picture_format(path))
    write_bytes(picture.getbuffer(), path)
