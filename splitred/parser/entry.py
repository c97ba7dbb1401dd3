"""From a path, bytes or a string to the reader."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from splitred.affine import AffineMap
from splitred.errors import BadArgument, InvalidProgram, Unsupported
from splitred.float_mode import ieee_mode
from splitred.ir import Program, Type
from splitred.limits import MAX_FILE_BYTES
from splitred.parser import affine, types
from splitred.parser.dumps import read_dumps
from splitred.parser.lexer import Cursor
from splitred.parser.reader import Reader

_STRING = "<string>"
_BYTECODE = b"ML\xefR"


def parse(text: str, entry: str | None = None) -> Program:
    """Read MLIR text into a `Program`.

    `entry` names the function that runs. The default is `@main`, else the only public function.
    If the text is a log of several IR dumps, the first is read. Text that breaks a rule of MLIR
    raises `InvalidProgram`.
    """
    return parse_text(text, entry)


def load(path: str | os.PathLike[str], entry: str | None = None) -> Program:
    """Read an MLIR file, in UTF-8, into a `Program`. `entry` is as for `parse`."""
    return parse_text(read_text(path), entry, file=os.fsdecode(path))


def read_text(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise BadArgument(f"expected the path of an MLIR file, not {type(path).__name__}")
    name = os.fsdecode(path)
    try:
        with open(path, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            _require_size(size, name)
            data = stream.read(size or MAX_FILE_BYTES + 1)  # a pipe does not tell its size
    except (OSError, ValueError) as error:
        if "\n" in name:
            raise BadArgument(
                "`load` takes a path; for the text of a program, use `parse`"
            ) from None
        raise BadArgument(f"cannot read {name}: {getattr(error, 'strerror', error)}") from None
    return decode(data, name)


def parse_bytes(data: bytes, entry: str | None = None, *, file: str) -> Program:
    return parse_text(decode(data, file), entry, file=file)


def decode(data: bytes, file: str) -> str:
    _require_size(len(data), file)
    if data.startswith(_BYTECODE):
        raise Unsupported(
            f"{file} is MLIR bytecode; convert it to text with `mlir-opt {file} -o text.mlir`"
        )
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidProgram(f"{file}:{line}: the file is not UTF-8 text") from None


@ieee_mode()
def parse_text(text: str, entry: str | None = None, *, file: str = _STRING) -> Program:
    if not isinstance(text, str):
        raise BadArgument(f"expected MLIR text, not {type(text).__name__}; `load` takes a path")
    if not isinstance(entry, str | None):
        raise BadArgument(f"`entry` should be a function's name, not {type(entry).__name__}")
    _require_size(len(text), file)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    entry = entry and entry.removeprefix("@")
    try:
        return Reader(file, text).program(entry)
    except InvalidProgram:
        if not (dumps := read_dumps(text)):
            raise
    return Reader(file, dumps[0].text).program(entry)


def parse_type(text: str) -> Type:
    cursor = Cursor(_STRING, text)
    parsed = types.parse_type(cursor)
    cursor.expect("")
    return parsed


def affine_map(source: str | Callable[..., Any] | AffineMap) -> AffineMap:
    """An affine map, from MLIR's text or from a Python function of the dimensions.

    >>> affine_map("(i, k)[n] -> (i * n + k)").evaluate((2, 3), (4,))
    (11,)
    >>> print(affine_map(lambda i, k: (k, i // 2)))
    (d0, d1) -> (d1, d0 floordiv 2)
    """
    if isinstance(source, AffineMap):
        return source
    if callable(source):
        return AffineMap.from_callable(source)
    if not isinstance(source, str):
        raise BadArgument(f"expected a map's text or a function, not {type(source).__name__}")
    cursor = Cursor(_STRING, source)
    is_wrapped = cursor.token.startswith("affine_map")
    parsed = affine.parse_map_attribute(cursor) if is_wrapped else affine.parse_map(cursor)
    cursor.expect("")
    return parsed


def _require_size(size: int, file: str) -> None:
    if size > MAX_FILE_BYTES:
        raise Unsupported(f"{file} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
