"""The docs' examples print what the pages show, links lead somewhere, and the API is listed.

A page's code blocks run in order, in a folder that has the gallery as ops/:

| block      | what happens                                                        |
|------------|---------------------------------------------------------------------|
| `pycon`    | it runs as a doctest                                                |
| `console`  | each `$ command` runs, and must print the lines below it            |
| `python`   | it runs, and must print the `text` or `mlir` block right after it   |
| `sh`       | the same, but only if there is such a block; its set-up is left out |
| `py`       | if its first line is `# name.py`, it is saved under that name       |

Any other line that is a `splitred` command on the gallery must succeed. In an output, `...` stands
for any text, and any stretch of white space matches any other. `np`, `sr` and `snp` are imported.
"""

import doctest
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import splitred as sr
import splitred.numpy as snp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("*/README.md")), *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (sr, snp)
    for name in module.__all__
}

ANYTHING = "...\n"
BLOCK_OR_COMMAND = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>(?s:.*?))^```\n"
    r"(?:\n```(?:text|mlir)\n(?P<output>(?s:.*?))^```\n)?"
    r"|^ {4}(?:\$ )?(?P<command>splitred \w+ ops/.*)",
    re.M,
)
TRANSCRIPT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
SET_UP = re.compile(r"^python3 -m venv .*?pip install .*?&& |\.venv/bin/")


def examples_of(text):
    """The code of a page, as doctests."""
    for found in BLOCK_OR_COMMAND.finditer(text):
        for example in examples_in(**found.groupdict()):
            example.lineno += text.count("\n", 0, found.start())
            yield example


def examples_in(language, code, output, command):
    if command:
        yield call("shell", command)
    elif language == "pycon":
        yield from doctest.DocTestParser().get_examples(code)
    elif language == "python":
        yield call("exec", code, want=output or ANYTHING)
    elif language == "console":
        yield from (call("shell", line, want=shown) for line, shown in TRANSCRIPT.findall(code))
    elif language == "sh" and output:
        yield call("shell", SET_UP.sub("", code), want=output)
    elif language == "py" and (named := re.match(r"# (\w+\.py)\n", code)):
        yield call("save", named[1], code)
    else:
        yield from (call("shell", line) for line in re.findall(r"(?m)^splitred \w+ ops/.*", code))


def call(function, *arguments, want=ANYTHING):
    return doctest.Example(f"{function}({', '.join(map(repr, arguments))})", want)


def shell(command):
    """Prints both streams, as a terminal would show them."""
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}"
    print(done.stdout, end="")


def save(name, text):
    Path(name).write_text(text)


def failures(examples, name, names=None):
    """doctest's report, which is empty if all passed."""
    scope = {**(names or {}), "np": np, "sr": sr, "snp": snp, "shell": shell, "save": save}
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    report = []
    test = doctest.DocTest(list(examples), scope, name, name, 0, None)
    doctest.DocTestRunner(verbose=False, optionflags=flags).run(test, out=report.append)
    return "".join(report)


def each_page(find):
    found = {page: list(find(page.read_text())) for page in PAGES}
    params = [
        pytest.param(page, own, id=str(page.relative_to(ROOT)))
        for page, own in found.items()
        if own
    ]
    return pytest.mark.parametrize(("page", "found"), params)


def prose(text):
    return re.sub(r"(?ms)^```.*?^```$", "", text)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "ops", tmp_path / "ops")
    np.savez(tmp_path / "arguments.npz", in0=np.ones((4, 64), "f4"), in1=np.ones((64, 6), "f4"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MPLBACKEND", "Agg")


@each_page(examples_of)
def test_examples_print_what_the_page_shows(scratch, page, found):
    if page.name == "pipelines.md" and not os.environ.get("SPLITRED_PIPELINES"):
        pytest.skip("it is slow, and needs JAX and IREE; set SPLITRED_PIPELINES=1")
    if report := failures(found, str(page)):
        pytest.fail(report, pytrace=False)


@pytest.mark.parametrize(
    "page",
    [
        "```pycon\n>>> 1 + 1\n{}\n```\n",
        "```python\nprint(1 + 1)\n```\n\n```text\n{}\n```\n",
        "```console\n$ true\n$ expr 1 \\\n  + 1\n{}\n```\n",
        "```sh\npython3 -m venv .venv && pip install . && echo 2\n```\n\n```text\n{}\n```\n",
    ],
    ids=["pycon", "python", "console", "sh"],
)
def test_a_wrong_output_is_noticed(page):
    assert not failures(examples_of(page.format(2)), "right")
    assert failures(examples_of(page.format(3)), "wrong")


def test_a_failing_command_is_noticed(scratch):
    assert "exit status 2" in failures(
        examples_of("    splitred explain ops/absent.mlir\n"), "page"
    )


@each_page(lambda text: re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(text)))
def test_links_lead_somewhere(page, found):
    for path, anchor in found:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target.read_text()), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@each_page(lambda text: re.findall(r"(?m)(?:^\|.*\n)+", prose(text)))
def test_every_table_has_a_header_for_each_column(page, found):
    for table in found:
        header, rule, *rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
        assert all(cell.strip() for cell in header), table
        assert all(re.fullmatch(r" *:?-+:? *", cell) for cell in rule), table
        assert {len(row) for row in [rule, *rows]} == {len(header)}, table


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(\w+\.md)\)", (ROOT / "README.md").read_text())
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_a_docstring_and_is_listed(name):
    assert inspect.getdoc(PUBLIC[name])
    assert re.search(rf"`(sr\.)?{name.rpartition('.')[2]}\b", (ROOT / "docs/api.md").read_text())


@pytest.mark.parametrize(
    "public", [pytest.param(x, id=name) for name, x in {**PUBLIC, "splitred.numpy": snp}.items()]
)
def test_examples_in_docstrings_print_what_they_show(public):
    examples = doctest.DocTestParser().get_examples(inspect.getdoc(public))
    if report := failures(examples, public.__name__, vars(inspect.getmodule(public))):
        pytest.fail(report, pytrace=False)
