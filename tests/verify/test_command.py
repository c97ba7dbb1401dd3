import json

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.faulty_splits import LOST_LAST, Case
from splitred.cli import main
from tests.verify.programs import each, program, total


@pytest.fixture
def splitred(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = Case("sum", "bf16", 257, 5)
    files = {"before": case.original(), "right": case.split(), "wrong": case.split(LOST_LAST)}
    for name, epilogue in (("nan", lambda s: s * np.nan), ("also_nan", lambda s: s + np.nan)):
        files[name] = program(lambda b, x, f=epilogue: [each(b, f, total(b, x))], "3x4xf32")
    for name, text in files.items():
        (tmp_path / name).write_text(str(text))
    return lambda line: CliRunner().invoke(main, line, catch_exceptions=False)


@pytest.mark.parametrize(
    ("files", "status", "word"),
    [
        ("before right", 0, "equal"),
        ("before wrong", 1, "differs"),
        ("nan also_nan", 4, "inconclusive"),
    ],
)
def test_each_verdict_has_its_status(splitred, files, status, word):
    done = splitred(f"verify {files}")
    assert (done.exit_code, done.stdout.partition(":")[0]) == (status, word)
    done = splitred(f"verify {files} --json")
    assert (done.exit_code, json.loads(done.stdout)["status"]) == (status, word)


def test_the_counterexample_replays(splitred):
    splitred("verify before wrong --counterexample found.npz")
    for name in ("before", "wrong"):
        splitred(f"run {name} --target numpy --inputs found.npz -o {name}.npz")
    with np.load("before.npz") as before, np.load("wrong.npz") as wrong:
        assert (before["out0"].sum(), wrong["out0"].sum()) == (1, 0)
    assert "given inputs (1)" in splitred("verify before right --inputs found.npz").stdout


def test_equal_programs_leave_no_counterexample(splitred, tmp_path):
    assert splitred("verify before right --counterexample found.npz").exit_code == 0
    assert not (tmp_path / "found.npz").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("before nan", "signatures differ"),
        ("before missing", "missing"),
        ("before right --seed -1", "--seed"),
        ("before wrong --counterexample -", "needs a file"),
    ],
)
def test_bad_input_is_status_2(splitred, line, message):
    done = splitred(f"verify {line}")
    assert done.exit_code == 2
    assert message in done.stderr
