"""Compiled code on disk. Whatever goes wrong here costs only a recompile.

An entry is named by a hash of the request, splitred's source, LLVM and the CPU. It starts with a
hash of that name and its contents, so a damaged or misplaced entry is never loaded.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import Path

import platformdirs

from splitred import limits
from splitred.runtime.engine import compiler_identity

_SOURCE = re.compile(r"\w+\.(py|ll)")
_SUFFIX = ".kernel"
_DIGEST_BYTES = hashlib.sha256().digest_size


def cached(request: str, make: Callable[[], bytes]) -> bytes:
    if (folder := _folder()) is None:
        return make()
    name = hashlib.sha256(
        f"{_everything_else()} {request}".encode(errors="surrogatepass")
    ).hexdigest()
    path = folder / f"{name}{_SUFFIX}"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(name, data := stored[_DIGEST_BYTES:]):
            with suppress(OSError):
                os.utime(path)
            return data
    data = make()
    if len(data) <= limits.MAX_CACHE_BYTES // 8:
        with suppress(OSError):
            _write(path, _digest(name, data) + data)
            _trim(folder)
    return data


def _folder() -> Path | None:
    """None if it is turned off, or if another user could put code into it."""
    chosen = os.environ.get("SPLITRED_CACHE_DIR")
    with suppress(OSError, RuntimeError):
        folder = Path(platformdirs.user_cache_dir("splitred") if chosen is None else chosen)
        if chosen != "":
            # The chosen folder may be anyone's, so entries go into one of our own within it.
            (folder := folder / f"kernels-{os.getuid()}").mkdir(0o700, parents=True, exist_ok=True)
            found = folder.lstat()
            is_private = found.st_uid == os.getuid() and not found.st_mode & 0o077
            return folder if is_private and stat.S_ISDIR(found.st_mode) else None
    return None


@cache
def _everything_else() -> str:
    digest = hashlib.sha256(compiler_identity().encode())
    for folder, inner, names in os.walk(Path(__file__).parents[1]):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(filter(_SOURCE.fullmatch, names)):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                digest.update(name.encode() + file.read())
    return digest.hexdigest()


def _digest(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def _write(path: Path, data: bytes) -> None:
    draft = path.with_name(f"{os.urandom(8).hex()}{_SUFFIX}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Drop the entries that have gone unused the longest."""
    with os.scandir(folder) as listing:
        entries = [(own.stat(), own.path) for own in listing if own.name.endswith(_SUFFIX)]
    entries.sort(key=lambda entry: -entry[0].st_mtime_ns)
    sizes = accumulate(found.st_size for found, _ in entries)
    for count, ((_, path), total) in enumerate(zip(entries, sizes), 1):
        if total > limits.MAX_CACHE_BYTES or count > limits.MAX_CACHE_ENTRIES:
            os.unlink(path)
