"""Reading and writing the files that a command names."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import click

from splitred.cli.reporting import say
from splitred.errors import BadArgument, Unsupported
from splitred.ir import Program
from splitred.limits import MAX_FILE_BYTES
from splitred.parser.dumps import read_dumps
from splitred.parser.entry import decode, parse_text, read_text

STANDARD_STREAM = "-"
_DESCRIPTOR_FOLDERS = ("/dev", "/dev/fd", "/proc/self/fd")


def shown(path: str) -> str:
    """How messages name an input."""
    return "<stdin>" if path == STANDARD_STREAM else path


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    try:
        if path == STANDARD_STREAM:
            yield _standard_input()
        else:
            with open(path, "rb") as stream:
                yield stream
    except OSError as error:
        raise BadArgument(f"cannot read {shown(path)}: {error.strerror or error}") from None


def _standard_input() -> BinaryIO:
    state = click.get_current_context().meta
    if state.get(__name__):
        raise BadArgument("only one file can come from standard input")
    if sys.stdin is None:
        raise BadArgument("cannot read <stdin>: it is closed")
    state[__name__] = True
    return sys.stdin.buffer


def read_bytes(path: str) -> bytes:
    """The text of a program, before it is decoded."""
    data = bytearray()
    with opened(path) as stream:
        while block := stream.read(1 << 20):
            data += block
            if len(data) > MAX_FILE_BYTES:
                raise Unsupported(
                    f"{shown(path)} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
                )
    return bytes(data)


def read_source(path: str) -> str:
    return decode(read_bytes(path), shown(path)) if path == STANDARD_STREAM else read_text(path)


def read_program(path: str, entry: str | None) -> Program:
    text = read_source(path)
    program = parse_text(text, entry, file=shown(path))
    if (dumps := read_dumps(text))[1:] and str(program) != text:
        say(
            "note",
            f"{shown(path)} is a log of {len(dumps)} IR dumps, and the first, at line"
            f" {dumps[0].line}, is read; `splitred verify` compares them all",
        )
    return program


def write_text(text: object, path: str = STANDARD_STREAM) -> None:
    """In UTF-8 whatever the locale, with no blank line before it and a line break after it."""
    write_bytes((str(text).strip("\n") + "\n").encode(errors="replace"), path)


def write_bytes(data: bytes | memoryview, path: str) -> None:
    """A file gets all of the data or stays as it was."""
    try:
        if path == STANDARD_STREAM:
            _write_standard_output(memoryview(data))
        elif _is_stream(path):
            with open(path, "ab") as stream:
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "to standard output" if path == STANDARD_STREAM else path
        raise BadArgument(f"cannot write {name}: {error.strerror}") from None


def _write_standard_output(rest: memoryview) -> None:
    if sys.stdout is None:
        raise BadArgument("cannot write to standard output: it is closed")
    while rest:  # an unbuffered stream may take only a part
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


def _is_stream(path: str) -> bool:
    """Whether it cannot be replaced: a pipe, a device, or a name such as /dev/stdout."""
    if os.path.dirname(os.path.abspath(path)) in _DESCRIPTOR_FOLDERS:
        return os.path.exists(path)
    return not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path))


def _replace(path: str, data: bytes | memoryview) -> None:
    exists = os.path.exists(path)
    if exists:
        open(path, "ab").close()  # a rename alone would get past a read-only file's mode
    draft = os.path.join(os.path.dirname(path), f".splitred-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as stream:
            if exists:
                shutil.copymode(path, draft)
            stream.write(data)
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)
