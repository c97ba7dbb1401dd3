from pathlib import Path

import pytest

import splitred as sr

MARKER = "\n// -----\n"


@pytest.fixture
def case(splitred):
    return Path("ops/transform_script.mlir").read_text()


def test_the_script_is_applied_and_left_out(splitred):
    assert splitred("opt ops/transform_script.mlir -o out").output == ""
    assert len(sr.load("out").reductions) == 3
    assert "transform." not in Path("out").read_text().partition("func.func")[2]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_case_has_its_own_script(splitred, case, newline):
    text = MARKER.join(["// a title", case, case.replace("factor = 4", "factor = 2"), ""])
    done = splitred("opt - --split-input-file", text.replace("\n", newline).encode())
    title, first, second, _ = done.stdout.split("// -----")
    assert title.strip() == "// a title"
    assert [sr.parse(part).reductions[-1].extents for part in (first, second)] == [
        (4, 2, 3),
        (2, 2, 3),
    ]


def test_an_error_in_a_later_case_has_the_line_in_the_file(splitred, case):
    text = MARKER.join([case, case, case.replace("transform.yield", "transform.print")])
    line = text.splitlines().index("    transform.print") + 1
    done = splitred("opt - --split-input-file", text)
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.startswith(f"error: <stdin>:{line}:5: cannot apply transform.print;")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('["linalg.matmul"]', '["linalg.dot"]', "the handle holds no op"),
        ('["linalg.matmul"]', '["linalg.fill"]', "[not-a-reduction]"),
        ("dimension = 3", "dimension = 4", "[index-out-of-range]"),
    ],
)
def test_nothing_split_is_status_3(splitred, case, old, new, words):
    done = splitred("opt -", case.replace(old, new))
    assert (done.exit_code, done.stdout) == (3, "")
    assert words in done.stderr
