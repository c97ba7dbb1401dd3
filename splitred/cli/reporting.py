"""What a command says on standard error, and the status that it exits with."""

from __future__ import annotations

import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import Literal, NoReturn

import click

from splitred.errors import Error, Refused


class Status(IntEnum):
    DONE = 0
    DIFFERS = 1
    BAD_INPUT = 2
    NOTHING_SPLIT = 3
    INCONCLUSIVE = 4
    OWN_FAULT = 70  # EX_SOFTWARE
    INTERRUPTED = 130  # these two are what a shell reports for SIGINT and SIGPIPE
    CLOSED_PIPE = 141


VERDICT_STATUS = {
    "equal": Status.DONE,
    "differs": Status.DIFFERS,
    "inconclusive": Status.INCONCLUSIVE,
}


def say(kind: Literal["note", "warning", "error"], message: object) -> None:
    click.echo(f"{kind}: {message}", err=True)


def fail(status: Status, message: object) -> NoReturn:
    with suppress(OSError):  # where standard error is gone too, the status is all that is left
        say("error", message)
    sys.exit(status.value)


@contextmanager
def failures_reported() -> Iterator[None]:
    """Turn whatever is raised into a message and an exit status, and warnings into messages."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except Error as error:
        fail(Status.NOTHING_SPLIT if isinstance(error, Refused) else Status.BAD_INPUT, error)
    except MemoryError:
        fail(Status.BAD_INPUT, "out of memory")
    except KeyboardInterrupt:
        sys.exit(Status.INTERRUPTED.value)
    except BrokenPipeError:
        sys.exit(Status.CLOSED_PIPE.value)
    except OSError as error:
        fail(Status.BAD_INPUT, error)
    except Exception:
        fail(Status.OWN_FAULT, f"a fault in splitred; please report it\n{traceback.format_exc()}")
    finally:
        _discard_unwritten()


def _discard_unwritten() -> None:
    """Python flushes its streams on the way out, and would fail there a second time."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
