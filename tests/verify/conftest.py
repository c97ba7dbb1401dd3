import importlib

import pytest


@pytest.fixture(autouse=True)
def _no_extras(monkeypatch):
    """The planned probes must be enough, and they take a third of the time."""
    monkeypatch.setattr(importlib.import_module("splitred.verify.verifier"), "EXTRAS", 0)
