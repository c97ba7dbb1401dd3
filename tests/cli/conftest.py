from pathlib import Path

import pytest
from click.testing import CliRunner

from splitred.cli import main

GALLERY = Path(__file__).parents[2] / "ops"


@pytest.fixture
def splitred(tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder that has the gallery as ops/."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ops").mkdir()
    for path in GALLERY.glob("*.mlir"):
        (tmp_path / "ops" / path.name).write_bytes(path.read_bytes())
    return lambda line, stdin=None: CliRunner().invoke(main, line, stdin, catch_exceptions=False)
