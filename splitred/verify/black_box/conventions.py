"""How a later stage takes the original's arguments and gives its results, and how memrefs lie."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from splitred.errors import BadArgument, Unsupported
from splitred.ir import Array, Function, ScalarType, TensorType, Type
from splitred.limits import MAX_RUN_BYTES
from splitred.parser.lexer import Cursor
from splitred.parser.types import parse_function_type
from splitred.split.memrefs.types import strided
from splitred.verify.signatures import as_tensor, buffer_arguments, destinations, is_buffer

_MAX_CONVENTIONS = 4096
_FENCE = 4096  # bytes of junk on each side of an argument
_DYNAMIC_OFFSET = 3

# Where a result is after a call: returned, in an extra argument, or in the argument of that number.
_Home = Literal["returned", "extra"] | int


@dataclass(frozen=True)
class Convention:
    """`parameters` are the original's arguments and then any extra ones, in the stage's types."""

    parameters: Sequence[Type]
    returned: Sequence[Type]
    homes: Sequence[_Home]  # of each output

    @staticmethod
    def find(generic: str, original: Function) -> tuple[str, Convention]:
        """The symbol and the convention of the entry, in a text that MLIR printed generically."""
        symbol, text = _entry(generic, original.symbol)
        stated = None if text.startswith("!llvm") else parse_function_type(Cursor(symbol, text))
        for convention in itertools.islice(_candidates(original), _MAX_CONVENTIONS):
            if stated is None and re.sub(r"\s|!llvm\.", "", text) == convention._llvm_type():
                return symbol, convention
            if stated and all(map(_agree, stated, (convention.parameters, convention.returned))):
                return symbol, Convention(stated.inputs, stated.results, convention.homes)
        hint = "" if stated else "; memrefs must be passed as descriptors, not as bare pointers"
        raise BadArgument(
            f"the programs' signatures differ: {list(original.arg_types)} ->"
            f" {list(original.result_types)} before, {text} after{hint}"
        )

    def _llvm_type(self) -> str:
        def fields(type_: Type) -> list[str]:
            if isinstance(type_, ScalarType):
                return [_llvm_scalar(type_)]
            return ["ptr", "ptr", "i64"] + ["i64"] * (2 * len(type_.shape))

        def packed(type_: Type) -> str:
            if isinstance(type_, ScalarType):
                return _llvm_scalar(type_)
            arrays = [f"array<{len(type_.shape)}xi64>"] * (2 if type_.shape else 0)
            return _struct(["ptr", "ptr", "i64", *arrays])

        results = list(map(packed, self.returned))
        result = _struct(results) if results[1:] else results[0] if results else "void"
        return f"func<{result}({','.join(x for t in self.parameters for x in fields(t))})>"

    def result_layout(self) -> tuple[list[tuple[int, int | None, int]], int]:
        """For each returned value its offset, its rank and its element's size; and the total."""
        layout, at = [], 0
        for type_ in self.returned:
            item, is_scalar = type_.element.dtype.itemsize, isinstance(type_, ScalarType)
            at += -at % (type_.element.part.dtype.itemsize if is_scalar else 8)
            layout.append((at, None if is_scalar else len(type_.shape), item))
            at += item if is_scalar else 8 * (3 + 2 * len(type_.shape))
        return layout, at


def _struct(fields: Sequence[str]) -> str:
    return f"struct<({','.join(fields)})>"


def _llvm_scalar(type_: ScalarType) -> str:
    if type_.kind == "complex":
        return _struct([type_.part.name] * 2)
    return type_.name if type_.kind == "float" and type_.bits >= 16 else f"i{type_.bits}"


def _agree(stated: Sequence[Type], wanted: Sequence[Type]) -> bool:
    return list(map(as_tensor, stated)) == list(map(as_tensor, wanted))


def _candidates(original: Function) -> Iterator[Convention]:
    """Bufferisation may drop a result that is an argument too, or turn it into an argument."""
    choices: list[list[_Home]] = []
    for type_, argument in zip(original.result_types, destinations(original)):
        others: list[_Home] = ["extra"] if isinstance(type_, TensorType) else []
        choices.append(["returned", *([] if argument is None else [argument]), *others])
    for homes in itertools.product(*choices):
        extra, returned = (
            [type_ for type_, home in zip(original.result_types, homes) if home == wanted]
            for wanted in ("extra", "returned")
        )
        outputs = [*homes, *buffer_arguments(original)]
        yield Convention([*original.arg_types, *extra], returned, outputs)


def _entry(generic: str, wanted: str) -> tuple[str, str]:
    """The name and the type of the function with that name, or else of the only public one."""
    found = {}
    for line in re.findall(r'(?m)^  "(?:func|llvm)\.func"\(\) (.*)\(\{\n(?!  \})', generic):
        name = re.search(r'sym_name = "([^"]*)"', line)
        type_ = re.search(r"function_type = (.*?)(?:, [a-zA-Z_]+(?: =|, sym_name)|\}>)", line)
        if name and type_:
            found[name[1]] = type_[1], 'sym_visibility = "private"' not in line
    public = [name for name, (_, is_public) in found.items() if is_public]
    if wanted not in found and len(public) != 1:
        raise BadArgument(f"the program after has no function @{wanted} at its top level")
    symbol = wanted if wanted in found else public[0]
    aliases = dict(re.findall(r"(?m)^([#!](?!loc)[\w.]+) = (.*)", generic))
    return symbol, re.sub(
        r"[#!][\w.]+", lambda name: aliases.get(name[0], name[0]), found[symbol][0]
    )


@dataclass(frozen=True)
class Buffer:
    """An argument's memory: its elements at the strides that its type asks for, amid junk."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    offset: int  # in elements, as are the strides
    strides: Sequence[int]

    @staticmethod
    def of(type_: Type, shape: tuple[int, ...]) -> Buffer:
        """A dynamic stride or offset gets a value that a contiguous array would not have."""
        offset, stated = _layout(type_)
        if stated is None:
            strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        else:
            reach = sum(abs(stride or 0) * max(0, size - 1) for stride, size in zip(stated, shape))
            strides = []
            for stride, size in zip(reversed(stated), reversed(shape)):
                strides.insert(0, reach + 2 if stride is None else stride)
                reach += strides[0] * max(0, size - 1) if stride is None else 0
        offset = _DYNAMIC_OFFSET if offset is None else offset
        buffer = Buffer(shape, type_.element.dtype, offset, strides)
        if buffer._span[1] > MAX_RUN_BYTES:
            raise Unsupported(f"a {type_} spans more than the limit of {MAX_RUN_BYTES >> 30} GiB")
        return buffer

    @property
    def _span(self) -> tuple[int, int]:
        """The byte that the pointer passed has, and how many there are."""
        ends = [max(0, size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        low = min(0, self.offset + sum(min(0, end) for end in ends)) * self.dtype.itemsize
        high = (self.offset + sum(max(0, end) for end in ends) + 1) * self.dtype.itemsize
        base = _FENCE - low + low % _FENCE
        return base, base + max(0, high) + _FENCE

    def parameters(self, number: int) -> list[bytes | tuple[int, int]]:
        """Its descriptor. A pointer is a buffer's number and a place in it."""
        words = np.array([self.offset, *self.shape, *self.strides], np.int64)
        return [(number, self._span[0]), (number, self._span[0]), *(w.tobytes() for w in words)]

    def filled(self, array: Array | None, junk: int) -> bytearray:
        memory = bytearray([junk]) * self._span[1]
        if array is not None:
            self.view(memory)[...] = array
        return memory

    def view(self, memory: bytes | bytearray) -> Array:
        start = self._span[0] + self.offset * self.dtype.itemsize
        return array_in(memory, self.dtype, start, self.shape, self.strides)


def array_in(
    memory: bytes | bytearray,
    dtype: np.dtype[np.generic],
    start: int,
    shape: Sequence[int],
    strides: Sequence[int],
) -> Array:
    if not all(shape):
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, memory, start, [n * dtype.itemsize for n in strides])


def _layout(type_: Type) -> tuple[int | None, Sequence[int | None] | None]:
    """The offset and the strides, with `None` for a dynamic one; no strides if contiguous."""

    if not isinstance(type_, TensorType) or not is_buffer(type_):
        return 0, None
    if (memref := strided(type_, {})) is None:
        raise Unsupported(f"cannot lay out a {type_}; write its layout as strided<...>")
    return memref.offset, None if memref.is_identity else memref.strides
