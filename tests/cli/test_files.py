import errno
import os
import stat
from pathlib import Path

import pytest

SPLIT = "split ops/matmul.mlir --ratio 4"


def test_the_output_may_be_the_input(splitred):
    path, expected = Path("ops/matmul.mlir"), splitred(SPLIT).stdout
    path.chmod(0o640)
    before = sorted(os.listdir("ops"))

    done = splitred(f"{SPLIT} -o {path}")

    assert (done.exit_code, done.output) == (0, "")
    assert path.read_text() == expected
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert sorted(os.listdir("ops")) == before


def test_a_link_stays_a_link(splitred):
    Path("link").symlink_to("real")
    splitred(f"{SPLIT} -o link")
    assert Path("link").is_symlink()
    assert Path("real").read_text() == splitred(SPLIT).stdout


def test_a_named_pipe_is_written_and_not_replaced(splitred):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        splitred(f"{SPLIT} -o pipe")
        assert reader.read().decode() == splitred(SPLIT).stdout
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(errno.ENOSPC, "No space"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_failed_write_leaves_the_old_file_and_no_other(splitred, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    Path("out").write_text("old")
    monkeypatch.setattr(os, "replace", fail)
    assert splitred(f"{SPLIT} -o out").exit_code == status
    assert Path("out").read_text() == "old"
    assert sorted(os.listdir()) == ["ops", "out"]


@pytest.mark.parametrize("path", ["absent/out", "ops", "new/", "ops/matmul.mlir/out", "x" * 300])
def test_an_impossible_output_is_one_line(splitred, path):
    done = splitred(f"{SPLIT} -o {path}")
    assert done.exit_code == 2
    assert done.stderr.startswith(f"error: cannot write {path}: ")
    assert (done.stderr.count("\n"), os.listdir()) == (1, ["ops"])


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
@pytest.mark.parametrize("locked", ["ops", "ops/conv.mlir"])
def test_what_is_read_only_stays_as_it_was(splitred, locked):
    old = Path("ops/conv.mlir").read_text()
    Path(locked).chmod(0o555)
    done = splitred(f"{SPLIT} -o ops/conv.mlir")
    assert done.stderr == "error: cannot write ops/conv.mlir: Permission denied\n"
    assert Path("ops/conv.mlir").read_text() == old


def test_standard_input_has_the_size_limit(splitred, monkeypatch):
    monkeypatch.setattr("splitred.cli.files.MAX_FILE_BYTES", 1 << 20)
    done = splitred("explain -", b" " * (3 << 20))
    assert done.stderr == "error: <stdin> is larger than the limit of 1 MiB\n"


def test_standard_input_serves_one_file(splitred):
    done = splitred("run - --inputs -", Path("ops/matmul.mlir").read_text())
    assert done.exit_code == 2
    assert "only one file can come from standard input" in done.stderr
