"""A compiled kernel as plain data: machine code, and what a call must allocate and pass to it."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from splitred.runtime.formulas import Formulas


class Binary(NamedTuple):
    """Sizes are positions among the values of `formulas`."""

    objects: Sequence[bytes]  # object files
    constants: Sequence[bytes]
    formulas: Formulas
    arguments: Sequence[tuple[int, int]]  # each one's rank, and the bytes of an element
    results: Sequence[tuple[str, Sequence[int]]]  # the name of each one's dtype, and its shape
    workspace: int  # bytes
    memory: int  # bytes, with the results
    sizes: Sequence[int]  # those that the code reads
    seconds: float = 0  # that it took to compile, once planned
    checks: Sequence[Any] = ()  # the `Assert` ops, which are not stored

    def to_bytes(self) -> bytes:
        header = json.dumps([[list(map(len, blobs)) for blobs in self[:2]], *self[2:-1]])
        return b"".join([header.encode(), b"\n", *self.objects, *self.constants])

    @staticmethod
    def from_bytes(data: bytes) -> Binary:
        stream = io.BytesIO(data)
        lengths, formulas, *rest = json.loads(stream.readline())
        objects, constants = (list(map(stream.read, own)) for own in lengths)
        return Binary(objects, constants, Formulas(*formulas), *rest)
