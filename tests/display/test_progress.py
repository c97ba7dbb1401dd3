"""The progress bar, as a notebook shows it."""

import io
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import splitred as sr
from splitred.progress import progress


class KernelStream(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def shown(tmp_path, monkeypatch):
    """Runs a function as a cell would, and returns what it displayed, updates included."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    config = Config(HistoryManager={"enabled": False})
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    InteractiveShell.instance(config=config)

    def run(cell):
        with monkeypatch.context() as patch, capture_output(stdout=False, stderr=False) as captured:
            patch.setattr(sys, "stderr", stream := KernelStream())
            cell()
        assert stream.getvalue() == ""  # Jupyter would show it in red
        return captured.outputs

    yield run
    InteractiveShell.clear_instance()


def texts(outputs):
    return [output.data["text/plain"] for output in outputs]


def test_one_output_counts_the_steps_and_is_then_blank(shown):
    steps = []
    outputs = shown(lambda: steps.extend(progress("ab", "<timing>")))

    assert steps == ["a", "b"]
    assert texts(outputs) == ["<timing> 0/2", "<timing> 1/2", ""]
    assert [output.update for output in outputs] == [False, True, True]
    assert len({output.transient["display_id"] for output in outputs}) == 1
    assert outputs[1].data["text/html"].endswith('max="2"></progress> &lt;timing&gt; 1/2')


def test_a_loop_that_stops_early_leaves_no_bar(shown):
    assert texts(shown(lambda: next(progress("ab", "timing")))) == ["timing 0/2", ""]


@pytest.mark.parametrize("options", [{"delay": 60}, {"notebook": False}])
def test_a_bar_that_is_not_wanted_adds_no_output(shown, options):
    assert shown(lambda: list(progress("ab", "timing", **options))) == []


def test_tuning_shows_its_bars_and_writes_nothing_to_standard_error(shown):
    outputs = shown(lambda: sr.tune(sr.from_einsum("k->", (4,), dtype="i32")))

    assert {text.partition(" ")[0] for text in texts(outputs)} == {"compiling", "timing", ""}
