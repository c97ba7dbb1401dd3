"""docs/architecture.md shows real output, real files, and the order that import-linter holds."""

import re
import tomllib
from pathlib import Path

import numpy as np

import splitred as sr

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()


def unindented(text):
    return re.sub(r"(?m)^ +", "", text)


def test_each_stage_prints_what_the_page_shows(capsys):
    examples = re.findall(r"(?s)```python\n(.*?)```\n\n```text\n(.*?)```", PAGE)
    scope = {"np": np, "sr": sr}

    assert len(examples) == PAGE.count("```python") >= 7
    for code, shown in examples:
        exec(code, scope)
        pattern = ".*".join(map(re.escape, unindented(shown).split("...\n")))
        assert re.search(pattern, unindented(capsys.readouterr().out), re.S), code


def test_every_path_exists():
    paths = set(re.findall(r"`([\w/]+(?:/|\.py|\.ll))`", PAGE)) - {"tests/"}

    assert [path for path in paths if not (ROOT / "splitred" / path).exists()] == []


def test_the_table_of_folders_is_the_order_of_imports():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    (contract,) = settings["tool"]["importlinter"]["contracts"]
    table = PAGE.partition("## Folders")[2].partition("\n## ")[0]

    assert re.findall(r"(?m)^\| `(\w+)", table) == contract["layers"][-3::-1]
