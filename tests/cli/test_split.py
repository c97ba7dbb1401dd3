from dataclasses import replace
from pathlib import Path

import pytest

import splitred as sr
from splitred.split.transform import split_where_possible


def joined(**functions):
    """Gallery programs as the functions of one file."""
    return "".join(
        Path(f"ops/{stem}.mlir").read_text().replace("@main", f"@{name}")
        for name, stem in functions.items()
    )


def extents(done):
    return [op.extents for op in sr.parse(done.stdout).reductions]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ops/matmul.mlir --ratio 2", [(2, 4, 6, 32), (2, 4, 6)]),
        ("ops/matmul.mlir --ratio 2 --inner-parallel", [(4, 6, 32, 2), (2, 4, 6)]),
        ("ops/matmul.mlir --chunk 2 --index 1", [(4, 6, 32, 2), (4, 32, 6)]),
        ("ops/conv.mlir --ratio 3 --dim 5", [(3, 1, 4, 4, 2, 3, 1, 8), (3, 1, 4, 4, 2)]),
    ],
)
def test_options_shape_the_split(splitred, line, expected):
    done = splitred(f"split {line}")
    assert (done.exit_code, done.stderr) == (0, "")
    assert extents(done) == expected


@pytest.mark.parametrize("choice", ["--op 1", "--entry b", "--entry b --op 0"])
def test_one_op_can_be_chosen(splitred, choice):
    done = splitred(f"split - --ratio 2 {choice}", joined(a="matmul", b="row_sum"))
    assert extents(done) == [(4, 6, 64), (2, 4, 16), (2, 4)]


def test_without_a_factor_the_planner_chooses_and_the_rest_keeps_its_text(splitred):
    text = joined(a="tanh_cell", b="row_sum", c="matmul")
    done = splitred("split - --verify", text)
    assert done.exit_code == 0
    assert done.stdout.startswith(joined(a="tanh_cell"))
    assert extents(done)[:3] == [(4, 16), (4, 2, 16), (4, 16)]
    first, second, warning = done.stderr.splitlines()[:3]
    assert first.endswith("the planner's choice is lanes (strided, ratio 16)")
    assert second.startswith("note: op 2 (linalg.matmul): ")
    assert warning.startswith("warning: <stdin>:")
    assert extents(splitred("split - --op 1", text)) == [(4, 16), (4, 2, 16), (4, 16), (4, 6, 64)]
    assert splitred("split - --op 0", text).exit_code == 3


def test_refused_ops_stay_with_a_warning_each(splitred):
    done = splitred("split - --ratio 2", joined(a="tanh_cell", b="row_sum", c="tanh_cell"))
    assert done.exit_code == 0
    assert extents(done) == [(4, 16), (2, 4, 16), (2, 4), (4, 16)]
    assert done.stdout.startswith(joined(a="tanh_cell"))
    warnings = done.stderr.splitlines()
    assert [line.startswith("warning: <stdin>:") for line in warnings] == [True, True]


@pytest.mark.parametrize(
    ("functions", "choice"),
    [({}, ""), ({"a": "tanh_cell"}, ""), ({"a": "tanh_cell", "b": "matmul"}, "--op 0")],
)
def test_nothing_split_is_status_3_and_no_output(splitred, functions, choice):
    done = splitred(f"split - --ratio 2 -o out {choice}", joined(**functions))
    assert done.exit_code == 3
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--inner-parallel", "--inner-parallel goes with --ratio"),
        ("--index 0", "--index goes with --ratio or --chunk"),
        ("--dim 2", "--dim goes with --ratio or --chunk"),
        ("--partial-type float", "an element type"),
        ("--ratio 2 --chunk 2", "either --ratio N or --chunk N"),
        ("--chunk 2 --inner-parallel", "--inner-parallel goes with --ratio"),
        ("--ratio 1", "from 2 up"),
        ("--ratio four", "not a valid integer"),
        ("--ratio 2 --op 1", "there is no op 1"),
        ("--ratio 2 --partial-type float", "an element type"),
    ],
)
def test_bad_options_are_status_2(splitred, options, words):
    done = splitred(f"split ops/matmul.mlir {options}")
    assert (done.exit_code, done.stdout) == (2, "")
    assert words in done.stderr


def test_verify_reports_beside_the_program(splitred):
    done = splitred("split ops/matmul.mlir --ratio 4 --verify")
    assert done.exit_code == 0
    assert done.stdout == splitred("split ops/matmul.mlir --ratio 4").stdout
    assert "equal" in done.stderr


def test_a_wrong_split_is_status_1_and_is_not_written(splitred, monkeypatch):
    def wrong(program, control):
        text = str(split_where_possible(program, control)[0])
        return sr.parse(text.replace("-0.0e+00", "1.0")), []

    monkeypatch.setattr("splitred.cli.split.split_where_possible", wrong)
    done = splitred("split ops/matmul.mlir --ratio 4 --verify -o out")
    assert done.exit_code == 1
    assert "differ" in done.stderr
    assert not Path("out").exists()


def test_an_inconclusive_check_is_status_4_and_the_split_is_written(splitred, monkeypatch):
    program = sr.load("ops/matmul.mlir")
    verdict = replace(sr.verify(program, program), status="inconclusive")
    monkeypatch.setattr(sr, "verify", lambda *_: verdict)
    assert splitred("split ops/matmul.mlir --ratio 4 --verify -o out").exit_code == 4
    assert len(sr.load("out").reductions) == 2


def test_verify_checks_every_function_that_was_split(splitred):
    text = joined(main="matmul", refused="tanh_cell", other="row_sum")
    done = splitred("split - --ratio 2 --verify", text)
    assert done.exit_code == 0
    checked = [line.partition(":")[0] for line in done.stderr.splitlines() if line[:1] == "@"]
    assert checked == ["@main", "@other"]


def test_a_split_that_cannot_run_is_not_called_verified(splitred):
    foreign = joined(other="row_sum").replace("func.func", "my.func").replace("return", "my.return")
    text = joined(main="matmul") + foreign
    assert len(extents(splitred("split - --ratio 2", text))) == 4
    done = splitred("split - --ratio 2 --verify", text)
    assert (done.exit_code, done.stdout) == (2, "")
    assert "only func.func can run" in done.stderr
