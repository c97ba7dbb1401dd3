import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitred as sr
from splitred.display.highlighting import MAX_COLUMNS, MAX_LINES, highlighted
from splitred.display.theme import GREY, SERIES

OPS = Path(__file__).parents[2] / "ops"
MARKUP = "<script>alert('&amp;')</script></pre></td>"
OUR_TAGS = {"pre", "span", "table", "thead", "tbody", "tr", "th", "td", "p"}


class Page(HTMLParser):
    """What a browser would find."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.rows = "", set(), []
        self.feed(html)
        self.close()
        assert self.tags <= OUR_TAGS

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_data(self, data):
        self.text += data
        if self.rows and self.rows[-1]:
            self.rows[-1][-1] += data.strip("\n")


def page(view):
    return Page(view._repr_html_())


@pytest.mark.parametrize("path", sorted(OPS.glob("*.mlir")), ids=lambda path: path.stem)
def test_a_program_shows_its_own_text(path):
    shown = page(sr.load(path))

    assert shown.text == path.read_text().strip("\n")
    assert "span" in shown.tags


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text('<>&"\\/%@#$ af1.x;', max_size=40) | st.text(max_size=40))
def test_any_line_stays_text(line):
    assert Page(highlighted(line)).text == line


def test_markup_in_a_program_or_a_diff_stays_text():
    plain = sr.parse("func.func @main() {\n  return\n}\n")
    marked = sr.parse(f'// {MARKUP}\nfunc.func @main() attributes {{a = "{MARKUP}"}} {{ return }}')

    assert page(marked).text.count(MARKUP) == 2
    assert page(sr.display.diff(plain, marked)).text.count(MARKUP) == 2


def test_a_huge_constant_is_cut():
    line = f"%c = arith.constant dense<{list(range(50_000))}> : tensor<50000xi32>"
    shown = page(sr.parse(f"func.func @main() {{\n{line}\nreturn\n}}")).text

    assert f"{line[:MAX_COLUMNS]} ... {len(line) - MAX_COLUMNS:,} more characters\nreturn" in shown


def test_a_long_program_is_cut():
    shown = page(sr.parse("// remark\n" * (MAX_LINES + 7) + "func.func @main() { return }")).text

    assert shown.count("remark") == MAX_LINES
    assert "8 more lines" in shown


def test_a_verdict_has_a_row_for_each_line_of_its_report():
    program = sr.load(OPS / "row_sum.mlir")
    verdict = sr.verify(program, sr.parse(str(program).replace("addf", "mulf")))

    rows = page(verdict).rows

    assert [row[0] for row in rows[:2]] == ["differs", "in0"]
    assert [": ".join(row) for row in rows] == [line.strip() for line in str(verdict).split("\n")]


def test_markup_in_a_verdict_stays_text():
    verdict = sr.Verdict("inconclusive", MARKUP, warnings=(MARKUP,))

    assert page(verdict).rows == [["inconclusive", MARKUP], ["warning", MARKUP]]


def test_an_explanation_gives_the_reason_for_a_refusal():
    explanation = sr.explain(sr.load(OPS / "tanh_cell.mlir"))

    heading, row, reason = page(explanation).rows

    assert dict(zip(heading, row, strict=True))["split"] == "refused: order-dependent"
    assert reason[-1] == explanation[0].refusal.message
    assert page(sr.explain(sr.parse("func.func @main() { return }"))).text == "no reductions"


def test_a_tuning_shows_the_table_that_it_prints(tuning):
    rows = page(tuning).rows
    printed = str(tuning).replace("inner_parallel", "strided")

    assert [" ".join(row).split() for row in rows] == [
        line.split() for line in printed.split("\n") if line
    ]
    assert [row[0] for row in rows if "best" in row[-1]] == ["strided"]


def test_a_diff_holds_both_programs():
    before = sr.parse("func.func @main() {\n  // old\n  return\n}\n")
    after = sr.parse("func.func @main() {\n  return\n  // new\n}\n")

    lines = page(sr.display.diff(before, after)).text.split("\n")[3:]

    assert [line[2:] for line in lines if line[0] != "+"] == str(before).splitlines()
    assert [line[2:] for line in lines if line[0] != "-"] == str(after).splitlines()
    assert page(sr.display.diff(before, before)).text == "the programs are identical"


def test_a_diff_refuses_what_it_cannot_compare():
    long = sr.parse("// remark\n" * 20_001)
    with pytest.raises(sr.Unsupported, match="20,000 lines"):
        sr.display.diff(long, long)
    with pytest.raises(sr.BadArgument, match="expected a Program"):
        sr.display.diff("text", long)


@pytest.mark.parametrize("colour", [GREY, *SERIES])
def test_colours_stand_out_from_both_themes(colour):
    def luminance(code):  # as WCAG defines it
        channels = [(byte / 255 + 0.055) / 1.055 for byte in bytes.fromhex(code[1:])]
        return sum(w * c**2.4 for w, c in zip((0.2126, 0.7152, 0.0722), channels)) + 0.05

    assert luminance("#ffffff") / luminance(colour) > 3.9
    assert luminance(colour) / luminance("#111111") > 3.9


def test_views_load_lazily_and_need_no_matplotlib():
    script = """
import sys
sys.modules["matplotlib"] = sys.modules["pygments"] = sys.modules["IPython"] = None
import splitred as sr
assert "splitred.display" not in sys.modules
assert not hasattr(sr, "displays")
assert "<pre" in sr.parse("func.func @main() { return }")._repr_html_()
try:
    sr.display.partials(8, 2)
except sr.Unsupported as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert "splitred[notebook]" in done.stdout, done.stderr
