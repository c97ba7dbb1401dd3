"""The notebooks run, use only the public API, and are saved as a reader should find them.

With `SPLITRED_SAVE_NOTEBOOKS=1`, each is saved with the outputs of this run.
"""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import splitred as sr

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def cells(notebook, kind):
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def views(notebook):
    """For each code cell, the kinds of rich output that it has."""
    return [
        {kind for output in cell.outputs for kind in output.get("data", ())}
        for cell in cells(notebook, "code")
    ]


def test_the_index_lists_every_notebook():
    listed = re.findall(r"\((\w+\.ipynb)\)", (FOLDER / "README.md").read_text())

    assert listed == [path.name for path in NOTEBOOKS] != []


@each_notebook
def test_it_runs_and_shows_what_is_saved(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))  # none of the developer's own settings
    notebook = nbformat.read(path, as_version=4)
    saved = views(notebook)
    client = NotebookClient(
        notebook,
        timeout=600,
        resources={"metadata": {"path": FOLDER}},
        record_timing=False,
        coalesce_streams=True,
    )
    client.create_kernel_manager().ip = "127.0.0.1"

    client.execute(cleanup_kc=True)

    if os.environ.get("SPLITRED_SAVE_NOTEBOOKS"):
        for cell in cells(notebook, "code"):  # what progress bars leave behind
            cell.outputs = [x for x in cell.outputs if x.get("name") != "stderr" or x.text.strip()]
        nbformat.write(notebook, path)
    else:
        assert views(notebook) == saved


@each_notebook
def test_it_is_saved_from_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in cells(notebook, "code")]

    assert counts == list(range(1, len(counts) + 1))
    assert not re.search(r"site-packages|ipykernel_\d|/home/|/Users/|Warning:", path.read_text())
    assert path.stat().st_size < 300_000


@each_notebook
def test_it_uses_only_public_names(path):
    code = "\n".join(cell.source for cell in cells(nbformat.read(path, as_version=4), "code"))

    assert re.findall(r"(?:from|import) splitred.*", code) == ["import splitred as sr"]
    assert set(re.findall(r"\bsr\.(\w+)", code)) <= set(sr.__all__)
    assert set(re.findall(r"\bsr\.display\.(\w+)", code)) <= set(sr.display.__all__)
