import gc
import importlib.util
import os
from functools import partial

import pytest

import splitred as sr
from tests.support.gpu import has_real_gpu, simulated_gpu, why_no_simulator
from tests.support.native import kernel_for, small_gpu

# The simulated GPU's own tests import NVIDIA's bindings, which macOS lacks.
collect_ignore = [] if importlib.util.find_spec("cuda") else ["support/gpu"]


os.environ["SPLITRED_CACHE_DIR"] = ""  # the tests of the cache give it a folder of their own


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every test and every imported library
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def any_gpu():
    """The real one if there is one, or else the simulated one."""
    if not has_real_gpu():
        _simulated()


@pytest.fixture
def simulator():
    (gpu := _simulated()).reset_log()
    return gpu


@pytest.fixture(params=["cpu", "cuda"])
def target(request):
    if request.param == "cuda":
        request.getfixturevalue("any_gpu")
    return request.param


@pytest.fixture
def compile(target):
    """`sr.compile` for each target. A GPU's plan treats small programs as if they were large."""
    return partial(kernel_for, small_gpu()) if target == "cuda" else sr.compile


def _simulated():
    if reason := why_no_simulator():
        pytest.skip(reason)
    return simulated_gpu()
