"""Printed constants have, once MLIR has read them, the bits that they were given."""

import re

import numpy as np
import pytest

from splitred.ir import F64, Block, Constant, Program, TensorType, Value
from splitred.ir.printer import op_text
from splitred.ir.scalar_ops import encode
from tests.ir.scalars import (
    ALL_TYPES,
    COMPLEXES,
    E8M0,
    FLOATS,
    INTEGERS,
    around,
    assert_all,
    halfway_points,
    identical,
    operands,
    widen,
)
from tests.support.mlir import mlir_opt, needs_mlir

pytestmark = needs_mlir
each_type = pytest.mark.parametrize("type_", ALL_TYPES, ids=str)


def constant(x, type_, name="c"):
    return Constant((), (Value(name, type_),), x.tobytes())


def samples(type_):
    if type_.bits == 8:
        return np.arange(256, dtype=np.uint8).view(type_.dtype)
    if type_.kind == "complex":  # with NaN payloads and subnormals
        return np.stack(operands(type_.part, type_.part), -1).view(type_.dtype)[::5, 0]
    return operands(type_, count=500)[0]


def hex_data(literals, type_):
    """The bits that MLIR reads from a list of literals."""
    text = f"arith.constant dense<[{', '.join(literals)}]> : tensor<{len(literals)}x{type_}>"
    output = mlir_opt(text, "--mlir-print-elementsattrs-with-hex-if-larger=0")
    return bytes.fromhex(re.search(r'"0x(\w+)"', output)[1])


def read_back(ops):
    """Each constant's attribute as MLIR prints it, which tells any two bit patterns apart."""
    output = mlir_opt(str(Program.of(Block((), tuple(ops), ()))), "--mlir-print-op-generic")
    return re.findall(r"<\{value = (.*)\}>", output)


def from_bits(x, type_):
    """The literal of one real element, written without the printer."""
    if type_.is_integer:
        return str(x.item()).lower()
    return f"0x{x.tobytes()[::-1].hex().upper()}"


def same_constants(ops, literals):
    lines = [f"%c{n} = {literal}" for n, literal in enumerate(literals)]
    output = mlir_opt("\n".join(lines), "--mlir-print-op-generic")
    expected = re.findall(r"<\{value = (.*)\}>", output)
    assert len(expected) == len(ops)
    assert read_back(ops) == expected


def element(x, type_):
    if type_.kind != "complex":
        return from_bits(x, type_)
    return f"({from_bits(x.real, type_.part)}, {from_bits(x.imag, type_.part)})"


@pytest.mark.parametrize("type_", [*INTEGERS[1:], *FLOATS, E8M0], ids=str)
def test_scalars(type_):
    values = samples(type_)
    ops = [constant(x, type_, f"c{n}") for n, x in enumerate(values)]

    same_constants(ops, [f"arith.constant {from_bits(x, type_)} : {type_}" for x in values])


def test_booleans():
    ops = [constant(np.array(x), INTEGERS[0], f"c{x}") for x in (False, True)]

    assert read_back(ops) == ["false", "true"]


@pytest.mark.parametrize("type_", COMPLEXES, ids=str)
def test_complex_scalars(type_):
    values, part = samples(type_), type_.part
    ops = [constant(x, type_, f"c{n}") for n, x in enumerate(values)]
    pairs = [[f"{from_bits(p, part)} : {part}" for p in (x.real, x.imag)] for x in values]

    same_constants(ops, [f"complex.constant [{', '.join(pair)}] : {type_}" for pair in pairs])


@each_type
def test_tensors(type_):
    values = samples(type_)
    texts = [element(x, type_) for x in values]
    cases = [(x, (3, 2), text) for x, text in zip(values[::3], texts[::3])]
    cases += [
        (values[0], (), texts[0]),
        (values[0], (1,), texts[0]),
        (values[:0], (2, 0), ""),
        (values, (len(values),), f"[{', '.join(texts)}]"),
        (values[-6:], (2, 3), "[[{}, {}, {}], [{}, {}, {}]]".format(*texts[-6:])),
    ]
    ops = [constant(x, TensorType(shape, type_), f"c{n}") for n, (x, shape, _) in enumerate(cases)]

    literals = [f"arith.constant dense<{c[2]}> : {op.result.type}" for c, op in zip(cases, ops)]
    same_constants(ops, literals)


@pytest.mark.parametrize("type_", [t for t in [*FLOATS, E8M0] if t is not F64], ids=str)
def test_numbers_are_encoded_as_mlir_rounds_them(type_):
    points = np.concatenate([around(halfway_points(type_)), widen(operands(F64)[0])])
    points = points[np.isfinite(points) & ((points > 0) | (type_ is not E8M0))]  # it has no sign

    theirs = np.frombuffer(hex_data([f"{x:.17e}" for x in points], type_), type_.dtype)

    ours = np.frombuffer(b"".join(encode(x, type_) for x in points), type_.dtype)
    assert_all(identical(ours, theirs), type_, [points], ours, theirs)


def test_ordinary_numbers_print_short():
    ops = [constant(np.array(0.1, type_.dtype), type_) for type_ in FLOATS[2:4]]

    assert [op_text(op).split()[3] for op in ops] == ["1.0e-01", "1.0e-01"]
