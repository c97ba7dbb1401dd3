"""NumPy's own tests of its nan- functions, from the installed package, on splitred's.

They compare each with NumPy's plain function, or with fixed values.
"""

import importlib.util
import sys
import types
import warnings

import numpy as np
import pytest

import splitred.numpy as snp


def numpy_s_tests():
    """Their module, imported with an `np` whose nan- functions are splitred's."""
    stand_in = types.ModuleType("numpy")
    stand_in.__getattr__ = lambda name: getattr(snp if is_ours(name) else np, name)
    spec = importlib.util.find_spec("numpy.lib.tests.test_nanfunctions")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
        patch.setitem(sys.modules, "numpy", stand_in)
        spec.loader.exec_module(module)
    assert module.np.nanmean is snp.nanmean
    return module


def is_ours(name):
    return name.startswith("nan") and name in snp.__all__


theirs = numpy_s_tests()
TestMinMax = theirs.TestNanFunctions_MinMax
TestArgminArgmax = theirs.TestNanFunctions_ArgminArgmax
TestSumProd = theirs.TestNanFunctions_SumProd
TestCumSumProd = theirs.TestNanFunctions_CumSumProd
TestMeanVarStd = theirs.TestNanFunctions_MeanVarStd


@pytest.mark.parametrize("dtype", np.typecodes["AllInteger"] + np.typecodes["AllFloat"] + "O")
@pytest.mark.parametrize("array", theirs._TEST_ARRAYS.values(), ids=theirs._TEST_ARRAYS)
class TestNumberTypes:
    """Their class, without its medians and quantiles."""

    cases = theirs.TestNanFunctions_NumberTypes()

    @pytest.mark.parametrize("name", list(filter(is_ours, snp.__all__)))
    def test_nanfunc(self, array, dtype, name):
        self.cases.test_nanfunc(array, dtype, getattr(snp, name), getattr(np, name[3:]))

    @pytest.mark.parametrize("name", ["nanvar", "nanstd"])
    def test_ddof(self, array, dtype, name, request):
        if (name, dtype, array.ndim) == ("nanstd", "f", 1):
            assert snp.nanstd(array.astype("f"), ddof=0.5) == np.float32(array.std(ddof=0.5))
            reason = "it wants the very bits of np.std, which is not the nearest f32 here"
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
        self.cases.test_nanfunc_ddof(array, dtype, getattr(snp, name), getattr(np, name[3:]))

    @pytest.mark.parametrize("name", ["nanvar", "nanstd"])
    def test_correction(self, array, dtype, name):
        self.cases.test_nanfunc_correction(array, dtype, getattr(snp, name))
