"""Numbers, dense lists, hex strings and resources, to the bytes that a `Constant` holds."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from splitred.errors import InvalidProgram
from splitred.ir import I1, Array, ScalarType
from splitred.ir.arithmetic import from_bits, round_to, wrap
from splitred.ir.core import require
from splitred.parser.lexer import Cursor, shorten, to_integer

_LITERAL = re.compile(r"((?:- )?[^ ,()\[\]]++)")
_ALIGNMENT_BYTES = 4  # a resource starts with the alignment that its data asks for


@lru_cache(maxsize=1024)
def scalar_data(literal: str, type_: ScalarType) -> bytes:
    return _numbers([literal], type_).tobytes()


def dense_data(tokens: list[str], shape: tuple[int, ...], element: ScalarType) -> bytes:
    """From the tokens inside `dense<>`. A splat gives one element."""
    count = math.prod(shape)
    if len(tokens) == 1 and tokens[0][0] == '"':
        raw = _hex(tokens[0])
        return _packed_bits(raw, count) if element is I1 else _stored(raw, (1, count), element)
    if not tokens:
        require(count == 0, f"dense<> has none of the {count} elements of its type")
        return b""
    # Without its literals, the text must be exactly the brackets and commas of the shape.
    pieces = _LITERAL.split(" ".join(tokens))
    found, literals = "_".join(pieces[::2]).replace(" ", ""), pieces[1::2]
    wanted = "(_,_)" if element.kind == "complex" else "_"
    for extent in reversed(shape if tokens[0] == "[" else ()):
        fits = extent * len(wanted) <= len(found)
        wanted = f"[{','.join([wanted] * extent)}]" if fits else "?"
    require(found == wanted, f"the elements are not {element} numbers in the shape {list(shape)}")
    return _numbers([literal.replace(" ", "") for literal in literals], element.part).tobytes()


def resource_data(string: str, shape: tuple[int, ...], element: ScalarType) -> bytes:
    """Unlike in a dense string, an i1 takes a whole byte, and there are no splats."""
    raw = _hex(string)
    require(len(raw) >= _ALIGNMENT_BYTES, "the resource lacks its 4 bytes of alignment")
    return _stored(raw[_ALIGNMENT_BYTES:], (math.prod(shape),), element)


def find_resources(cursor: Cursor) -> dict[str, str]:
    """The string token of each built-in resource. They come after the ops that name them."""
    found: dict[str, str] = {}

    def entry(path: tuple[str, ...]) -> None:
        key = cursor.string() if cursor.token[:1] == '"' else cursor.word("a key")
        cursor.expect(":")
        if cursor.token == "{":
            cursor.bracketed("{", lambda _: entry((*path, key)))
        elif cursor.token[:1] != '"' and cursor.token not in ("true", "false"):
            raise cursor.expected("a string")
        elif path == ("dialect_resources", "builtin"):
            found[key] = cursor.take()
        else:
            cursor.take()

    for _ in range(cursor.tokens.count("{-#")):
        try:
            cursor.at = cursor.tokens.index("{-#", cursor.at)
        except ValueError:
            break
        cursor.bracketed("{-#", lambda _: entry(()))
    cursor.at = 0
    return found


def _numbers(literals: Sequence[str], type_: ScalarType) -> Array:
    if type_.is_integer:
        return wrap(np.array([_integer(literal, type_) for literal in literals], np.uint64), type_)
    # As in MLIR, a decimal is rounded to a double first. Anything else is the number's bits.
    is_decimal = ["." in literal and literal.lstrip("-")[0].isdigit() for literal in literals]
    doubles = [float(literal) if decimal else 0.0 for literal, decimal in zip(literals, is_decimal)]
    with np.errstate(all="ignore"):
        numbers = round_to(np.array(doubles, np.float64), type_)
    if others := [n for n, decimal in enumerate(is_decimal) if not decimal]:
        bits = np.array([_float_bits(literals[n], type_) for n in others], f"u{numbers.itemsize}")
        numbers[others] = from_bits(bits, type_)
    return numbers


def _integer(literal: str, type_: ScalarType) -> int:
    """A signless integer may be written as signed or as unsigned."""
    if type_ is I1 and literal in ("true", "false"):
        return int(literal == "true")
    is_negative = literal[0] == "-"
    value = to_integer(literal[is_negative:])
    if value is None or value > (1 << type_.bits - 1 if is_negative else (1 << type_.bits) - 1):
        raise InvalidProgram(f"{shorten(literal)} is not a value of {type_}")
    return -value % (1 << 64) if is_negative else value


def _float_bits(literal: str, type_: ScalarType) -> int:
    bits = to_integer(literal) if literal.startswith("0x") else None
    if bits is None or bits >> type_.bits:
        raise InvalidProgram(
            f"{shorten(literal)} is not a value of {type_};"
            f" write a decimal with a point, or {type_.bits} bits in hexadecimal"
        )
    return bits


def _hex(string: str) -> bytes:
    try:
        data = bytes.fromhex(string[3:-1])
    except ValueError:
        data = b""
    is_whole = string.startswith('"0x') and 2 * len(data) == len(string) - len('"0x"')
    require(is_whole, "the data should be a string of 0x and pairs of hexadecimal digits")
    return data


def _packed_bits(raw: bytes, count: int) -> bytes:
    if raw in (b"\x00", b"\xff"):
        return bytes([raw[0] & 1])
    require(len(raw) == -(-count // 8), f"{len(raw)} bytes are not the bits of {count} elements")
    return np.unpackbits(np.frombuffer(raw, np.uint8), count=count, bitorder="little").tobytes()


def _stored(raw: bytes, counts: tuple[int, ...], element: ScalarType) -> bytes:
    """MLIR gives an integer the fewest whole bytes, and may leave junk in the spare bits."""
    size = -(-element.bits // 8)
    require(
        len(raw) in [size * count for count in counts],
        f"{len(raw)} bytes are not {counts[-1]} elements of {element}",
    )
    if element.bits == 8 * element.dtype.itemsize:
        return raw
    if element.saturates:
        return from_bits(np.frombuffer(raw, np.uint8), element).tobytes()
    wide = np.zeros((len(raw) // size, element.dtype.itemsize), np.uint8)
    wide[:, :size] = np.frombuffer(raw, np.uint8).reshape(-1, size)
    return wrap(wide.view(f"<u{element.dtype.itemsize}"), element).tobytes()
