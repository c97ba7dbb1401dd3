"""The notebooks run, use only the public API, and are saved as a reader should find them.

With `SPLITRED_SAVE_NOTEBOOKS=1`, each is saved with the outputs of this run.
"""

import copy
import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_output

import splitred as sr

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

WIDGET = "application/vnd.jupyter.widget-view+json"
# Mistakes that a reader might make, which the check of each exercise must reject too.
NEAR_MISSES = {
    "1": """column_sum = sr.generic(
        lambda x, acc: x, ins=["3x4xf32"], outs=["4xf32"],
        indexing_maps=["(i, k) -> (i, k)", "(i, k) -> (k)"],
        iterator_types=["reduction", "parallel"])""",
    "2": "short = sr.parse(str(short).replace('addf', 'mulf'))",
    "3": "by_hand = sr.affine_map(lambda i, chunk, step: (3 * i + 5 * chunk + 2 * step,))",
    "4": "four = np.float32([2**24, 1, 1, -(2**24)])",
    "5": "gap_step = lambda state, x: (np.where(np.isnan(x), state[0] + 1, 0), state[0])",
    "6": "fast = sr.split_reduction(sr.split_reduction(dot, 4), 32, op=0)",
    "7": "row_max = lambda x: x[:, :96].max(axis=1)",
}


def saved(path):
    return nbformat.read(path, as_version=4)


def cells(notebook, kind):
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def picture(cell):
    (png,) = [x.data["image/png"] for x in cell.outputs if "image/png" in x.get("data", ())]
    return png


def views(notebook):
    """For each code cell, the kinds of rich output that it has."""
    return [
        {kind for output in cell.outputs for kind in output.get("data", ())}
        for cell in cells(notebook, "code")
    ]


def for_readers(notebook):
    """A copy without the outputs that mean nothing once the kernel is gone."""
    notebook = copy.deepcopy(notebook)
    for cell in cells(notebook, "code"):
        # A finished progress bar leaves a blank output.
        cell.outputs = [x for x in cell.outputs if x.get("data") != {"text/plain": ""}]
        if others := [x for x in cell.outputs if WIDGET not in x.get("data", ())]:
            note = {"text/plain": "(The sliders appear here when you run the notebook.)"}
            if others != cell.outputs:
                cell.outputs = [new_output("display_data", note), *others]
    return notebook


@each_notebook
def test_it_runs_and_its_sliders_and_exercise_work(path, tmp_path, monkeypatch):
    """One test does it all, since each would otherwise have to run the notebook again."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))  # none of the developer's own settings
    notebook = saved(path)
    client = NotebookClient(
        notebook,
        timeout=600,
        resources={"metadata": {"path": FOLDER}},
        record_timing=False,
        coalesce_streams=True,
    )
    client.create_kernel_manager().ip = "127.0.0.1"

    def execute(source):
        notebook.cells.append(new_code_cell(source))
        return client.execute_cell(notebook.cells[-1], len(notebook.cells) - 1)

    with client.setup_kernel(cleanup_kc=True):
        for index, cell in enumerate(notebook.cells):
            client.execute_cell(cell, index, execution_count=client.code_cells_executed + 1)
        fresh = for_readers(notebook)
        if os.environ.get("SPLITRED_SAVE_NOTEBOOKS"):
            nbformat.write(fresh, path)
        assert views(fresh) == views(saved(path))
        assert not [x for c in cells(fresh, "code") for x in c.outputs if x.get("name") == "stderr"]

        for cell in tagged(notebook, "sliders"):
            for slider in re.findall(r"(\w+) = \w+Slider", cell.source):
                ends = "options[0]", "options[-1]"
                for end in ends if slider == "form" else ("min", "max"):
                    before = picture(cell)
                    execute(f"{slider}.value = {slider}.{end}")
                    assert picture(cell) != before, (slider, end)

        (check,), (solution,) = tagged(notebook, "check"), tagged(notebook, "solution")
        assert printed(check).startswith("Not yet: ")
        execute(re.search(r"(?s)```python\n(.*)```", solution.source)[1])
        assert printed(execute(check.source)).startswith("Right: ")
        execute(NEAR_MISSES[path.name[0]])
        assert printed(execute(check.source)).startswith("Not yet: ")


def test_the_index_lists_every_notebook():
    listed = re.findall(r"\((\w+\.ipynb)\)", (FOLDER / "README.md").read_text())

    assert listed == [path.name for path in NOTEBOOKS] != []


@each_notebook
def test_it_is_saved_from_one_clean_run(path):
    counts = [cell.execution_count for cell in cells(saved(path), "code")]

    assert counts == list(range(1, len(counts) + 1))
    assert not re.search(r"site-packages|ipykernel_\d|/home/|/Users/|Warning:", path.read_text())
    assert not re.search(r"stderr|vnd\.jupyter\.widget", path.read_text())
    assert path.stat().st_size < 500_000


@each_notebook
def test_it_ends_with_its_exercise(path):
    tags = [cell.metadata.get("tags") for cell in saved(path).cells[-4:-1]]

    assert tags == [["exercise"], ["check"], ["solution"]]


@each_notebook
def test_it_uses_only_public_names(path):
    code = "\n".join(cell.source for cell in cells(saved(path), "code"))
    imports = set(re.findall(r"(?:from|import) splitred.*", code))

    assert imports - {"import splitred.numpy as snp"} == {"import splitred as sr"}
    assert set(re.findall(r"\bsr\.(\w+)", code)) <= set(sr.__all__)
    assert set(re.findall(r"\bsr\.display\.(\w+)", code)) <= set(sr.display.__all__)


@each_notebook
def test_its_links_lead_somewhere(path):
    text = "\n".join(cell.source for cell in cells(saved(path), "markdown"))
    links = re.findall(r"\]\(([^)#]+)#?([^)]*)\)", text)

    assert links
    for name, anchor in links:
        headings = re.findall(r"^#+ (.*)", (FOLDER / name).read_text(), re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
        ]


def test_the_witness_that_is_replayed_is_the_one_in_the_refusal():
    notebook = saved(FOLDER / "5_beyond_sums.ipynb")
    (replay,) = tagged(notebook, "witness")
    refusal = notebook.cells[notebook.cells.index(replay) - 2]

    assert re.findall(r"give ([\d.]*\d)", printed(refusal)) == printed(replay).split() != []
