"""The examples of the README and docs run, their links lead somewhere, and the API is listed."""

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

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("*/README.md")), *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]


def pages_with(pattern):
    found = {page: re.findall(pattern, page.read_text(), re.M) for page in PAGES}
    return [
        pytest.param(page, examples, id=str(page.relative_to(ROOT)))
        for page, examples in found.items()
        if examples
    ]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "ops", tmp_path / "ops")
    np.savez(tmp_path / "arguments.npz", in0=np.ones((4, 64), "f4"), in1=np.ones((64, 6), "f4"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MPLBACKEND", "Agg")


def succeeds(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"{command}\n{done.stderr}"


@pytest.mark.parametrize(("page", "blocks"), pages_with(r"(?s)^```python\n(.*?)^```"))
def test_python_examples_run_in_order(scratch, page, blocks):
    succeeds(sys.executable, "-c", "\n".join(["import numpy as np, splitred as sr", *blocks]))


@pytest.mark.parametrize(
    ("page", "commands"),
    pages_with(r"(?:^(?: {4})?(?:\$ )?|&& )((?:\.venv/bin/)?splitred \w+ ops/.*)"),
)
def test_commands_on_the_gallery_run_in_order(scratch, page, commands):
    for command in commands:
        succeeds("bash", "-o", "pipefail", "-c", command.replace(".venv/bin/", ""))


@pytest.mark.parametrize(("page", "links"), pages_with(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)"))
def test_links_lead_somewhere(page, links):
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", sr.__all__)
def test_every_public_name_has_a_docstring_and_is_listed(name):
    assert inspect.getdoc(getattr(sr, name))
    assert re.search(rf"`(sr\.)?{name}\b", (ROOT / "docs/api.md").read_text())
