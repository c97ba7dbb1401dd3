import json
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def no_tuning(monkeypatch):
    monkeypatch.setattr("splitred.cli.tune.tune", lambda *_, **__: pytest.fail("it tuned"))


def test_the_table_has_one_best_and_no_progress_bar(splitred):
    done = splitred("tune ops/row_sum.mlir --threads 1")
    assert (done.exit_code, done.stderr) == (0, "")
    assert done.stdout.splitlines()[1].startswith("unsplit")
    assert done.stdout.count("<- best") == 1


def test_json_is_measured_on_the_inputs_and_notes_stay_out_of_it(splitred):
    # In order, each 1 is lost against 2**24, where an ulp is 2.
    x = np.array([[2**24] + [1] * 16], "f4")
    np.savez("in.npz", in0=x, in1=np.ones(17, "f4"))
    rows = json.loads(splitred("tune ops/dynamic_extent.mlir --inputs in.npz --json").stdout)
    assert rows[0] | {"time": 0, "best": False} == {
        "form": "unsplit",
        "factor": None,
        "time": 0,
        "error": 8.0,
        "workspace": 0,
        "changes_bits": False,
        "best": False,
    }
    assert all(row["changes_bits"] and row["error"] < 8 for row in rows[1:])
    assert [row for row in rows if row["best"]] == [min(rows, key=lambda row: row["time"])]


@pytest.mark.parametrize(("name", "start"), [("out.png", b"\x89PNG"), ("out.SVG", b"<?xml")])
def test_a_plot_is_in_the_format_of_its_name(splitred, name, start):
    pytest.importorskip("matplotlib")
    assert splitred(f"tune ops/row_sum.mlir --plot {name}").exit_code == 0
    assert Path(name).read_bytes().startswith(start)


def test_a_missing_matplotlib_is_one_line(splitred, monkeypatch, no_tuning):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    done = splitred("tune ops/row_sum.mlir --plot out.png")
    assert done.exit_code == 2
    assert done.stderr == "error: --plot needs matplotlib: pip install 'splitred[notebook]'\n"


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("ops/row_sum.mlir --plot -", 2, "needs a file"),
        ("ops/row_sum.mlir --plot out.txt", 2, ".png, .svg, .pdf"),
        ("ops/row_sum.mlir --plot absent/out.png", 2, "its folder does not exist"),
        ("ops/row_sum.mlir --op 1", 2, "there is no op 1"),
        ("absent.mlir", 2, "cannot read absent.mlir"),
        ("ops/tanh_cell.mlir", 3, "depends on the order"),
    ],
)
def test_what_cannot_work_fails_before_any_tuning(splitred, no_tuning, line, status, words):
    done = splitred(f"tune {line}")
    assert (done.exit_code, done.stdout) == (status, "")
    assert words in done.stderr
