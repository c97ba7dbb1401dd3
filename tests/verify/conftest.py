import importlib

import pytest


def module(name):
    """`splitred.verify` is also a function, so its modules are not its attributes."""
    return importlib.import_module(f"splitred.verify.{name}")


@pytest.fixture(autouse=True)
def _no_extras(monkeypatch):
    """The planned probes must be enough, and they take a third of the time."""
    monkeypatch.setattr(module("verifier"), "EXTRAS", 0)
    monkeypatch.setattr(module("black_box.verifier"), "EXTRAS", 0)
