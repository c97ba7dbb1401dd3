"""Files, bytes and single types."""

import os

import pytest

from splitred.errors import BadArgument, InvalidProgram, Unsupported
from splitred.ir import F32, TensorType, scalar_type
from splitred.limits import MAX_FILE_BYTES
from splitred.parser import load, parse, parse_bytes, parse_type
from tests.parser.samples import RUNNABLE
from tests.support.mlir import mlir_opt, needs_mlir

TEXT = "// déjà vu\n" + RUNNABLE["functions"]


def test_a_file_saved_on_windows_loads(tmp_path):
    path = tmp_path / "a.mlir"
    path.write_text(TEXT, encoding="utf-8-sig", newline="\r\n")

    assert str(load(path)) == str(load(str(path))) == TEXT


def test_errors_name_the_file():
    with pytest.raises(InvalidProgram, match=r"^<stdin>:2:1: "):
        parse_bytes(b"\n}", file="<stdin>")


@pytest.mark.parametrize("entry", ["sum and max", "@sum and max"])
def test_the_entry_can_be_named(entry):
    assert parse(TEXT).function.symbol == "main"
    assert parse(TEXT, entry).function.symbol == "sum and max"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda folder: load(folder / "absent.mlir"), "absent.mlir: No such file"),
        (lambda folder: load(folder), "cannot read"),
        (lambda _: load("a\0b"), "cannot read"),
        (lambda _: load(TEXT), "use `parse`"),
        (lambda _: load(0), "expected the path"),
        (lambda folder: parse(folder), "`load` takes a path"),
        (lambda _: parse(TEXT, "absent"), "no function @absent"),
        (lambda _: parse(TEXT, 1), "function's name"),
    ],
)
def test_a_wrong_argument_is_explained(tmp_path, call, message):
    with pytest.raises(BadArgument, match=message):
        call(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_another_encoding_is_refused(encoding):
    with pytest.raises(InvalidProgram, match=r"a\.mlir:1: .* not UTF-8"):
        parse_bytes(TEXT.encode(encoding), file="a.mlir")


def test_an_oversize_file_is_refused(tmp_path):
    path = tmp_path / "huge.mlir"
    path.touch()
    os.truncate(path, MAX_FILE_BYTES + 1)

    with pytest.raises(Unsupported, match="limit of 1024 MiB"):
        load(path)


@needs_mlir
def test_bytecode_gets_the_command_that_converts_it(tmp_path):
    path = tmp_path / "a.mlirbc"
    mlir_opt(TEXT, "--emit-bytecode", "-o", str(path))

    with pytest.raises(Unsupported, match=r"bytecode.*mlir-opt"):
        load(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f32", F32),
        ("tensor<f32>", TensorType((), F32)),
        ("tensor<0x4x?xf32>", TensorType((0, 4, None), F32)),
        ("tensor < 0x1 x ? x f32 >", TensorType((0, 1, None), F32)),
        ("tensor<2xindex>", TensorType((2,), scalar_type("index"))),
        ("tensor<0xcomplex< f64 >>", TensorType((0,), scalar_type("complex<f64>"))),
        ("tensor<2x!a.b<1>>", TensorType((2,), scalar_type("!a.b<1>"))),
        ("memref<2xf32, 1>", TensorType((2,), F32, "memref<2xf32, 1>")),
        ("tensor<*xf32>", scalar_type("tensor<*xf32>")),
        ("ui8", scalar_type("ui8")),
    ],
)
def test_types(text, expected):
    assert parse_type(text) == expected


@pytest.mark.parametrize(
    "text", ["", "float", "tensor<4>", "tensor<4xf32", "tensor<-1xf32>", "f32 a"]
)
def test_what_is_not_a_type_is_refused(text):
    with pytest.raises(InvalidProgram):
        parse_type(text)
