import pytest

from splitred.tuning.results import Candidate, Tuning


@pytest.fixture
def tuning():
    """Made-up measurements, so that no test depends on a clock."""
    rows = [
        ("unsplit", None, 8e-3, 70.0, 0, False),
        ("inner_parallel", 16, 1e-3, 3.0, 64, True),
        ("scaling", 128, 2e-3, None, 4096, True),
        ("contiguous", 4, 4e-3, float("inf"), 16, True),
    ]
    return Tuning(tuple(Candidate(None, None, *row) for row in rows), ("op 1 <stays> unsplit",))
