"""What all commands share: start-up, streams and the ways to fail."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from splitred.cli import COMMANDS

SPLIT = "split ops/matmul.mlir --ratio 4"
READERS = ["split {} --ratio 2", "opt {}", "explain {}", "run {}", "lower {} --to llvm"]


def process(line, *flags, **streams):
    command = [sys.executable, *flags, "-m", "splitred", *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(command, **pipes | streams, timeout=60)


def test_version(splitred):
    assert splitred("--version").stdout == f"splitred {version('splitred')}\n"


def test_the_manual_has_every_command_and_option(splitred):
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    for name in COMMANDS:
        assert f"  {name} " in splitred("--help").stdout
        options = re.findall(r"^  (?:-\w, )?(--[\w-]+)", splitred(f"{name} -h").stdout, re.M)
        synopsis = manual.partition(f"    splitred {name} ")[2].split("    splitred")[0]
        synopsis = synopsis.partition("\n\n")[0] + " --help --entry --output"
        assert "--entry" in options
        assert [option for option in options if option not in synopsis] == []


@pytest.mark.parametrize("line", [SPLIT, "split ops/matmul.mlir"])
def test_split_starts_without_the_code_generator(splitred, line):
    done = process(line, "-X", "importtime")
    assert done.stdout.decode() == splitred(line).stdout
    assert b"splitred.split.transform" in done.stderr
    assert b"llvmlite" not in done.stderr


@pytest.mark.parametrize("line", READERS)
@pytest.mark.parametrize(
    ("path", "stdin", "words"),
    [
        ("absent.mlir", None, "cannot read absent.mlir: No such file"),
        ("ops", None, "cannot read ops: Is a directory"),
        ("-", b"\n  func.func @", "<stdin>:2:13: expected a symbol"),
        ("-", b"\xff\xfe", "not UTF-8"),
        ("-", b"ML\xefR\x00", "bytecode"),
        ("ops/matmul.mlir --entry other", None, "no function @other"),
    ],
)
def test_a_bad_program_is_status_2(splitred, line, path, stdin, words):
    done = splitred(line.format(path), stdin)
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ")
    assert words in done.stderr


@pytest.mark.parametrize(
    ("raised", "status", "message"),
    [
        (KeyboardInterrupt, 130, ""),
        (MemoryError, 2, "error: out of memory"),
        (ZeroDivisionError, 70, "error: a fault in splitred; please report it"),
    ],
)
def test_no_failure_looks_like_a_difference(splitred, monkeypatch, raised, status, message):
    def interrupt(*_):
        raise raised

    monkeypatch.setattr("splitred.cli.split.split_where_possible", interrupt)
    done = splitred(SPLIT)
    assert (done.exit_code, done.stderr.partition("\n")[0]) == (status, message)


@pytest.mark.parametrize("line", [SPLIT, "--version"])
def test_a_closed_pipe_ends_quietly(splitred, line):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = process(line, stdout=pipe)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_line(splitred):
    with open("/dev/full", "wb") as full:
        done = process(SPLIT, stdout=full)
    assert done.returncode == 2
    assert done.stderr.decode().splitlines() == [
        "error: cannot write to standard output: No space left on device"
    ]


def test_dev_stdout_appends_to_a_redirection(splitred):
    Path("log").write_text("first\n")
    with open("log", "ab") as log:
        assert process(f"{SPLIT} -o /dev/stdout", stdout=log).returncode == 0
    assert Path("log").read_text() == "first\n" + splitred(SPLIT).stdout


def test_output_is_utf8_in_any_locale(splitred):
    text = "// Σ\n" + Path("ops/matmul.mlir").read_text()
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = process("split - --ratio 2", input=text.encode(), env=env)
    assert done.stdout.startswith("// Σ\n".encode())
