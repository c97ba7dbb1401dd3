import ctypes
import platform

import numpy as np
import pytest

import splitred as sr
from splitred.float_mode import ieee_mode
from tests.verify.programs import reduction

FLUSH_TO_ZERO = 0x9FC0


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="sets x86's MXCSR"
)
def test_flush_to_zero_does_not_change_a_verdict():
    before = reduction(lambda x, acc: acc + x, "8xf32", "f32")
    after = reduction(lambda x, acc: acc + np.where(x * 1e20 * 1e20 == 0, 0, x), "8xf32", "f32")
    flushing = reduction(lambda x, acc: acc + np.where(abs(x) < 1e-40, 0, x), "8xf32", "f32")
    inputs = [np.ones(8, "i4").view("f4"), 0]

    def reports():
        return [str(sr.verify(before, other, inputs=inputs)) for other in (after, flushing)]

    usual = reports()
    libc, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    with ieee_mode():  # which restores the mode afterwards
        libc.fegetenv(environment)
        environment[7] = FLUSH_TO_ZERO
        libc.fesetenv(environment)
        assert reports() == usual
        assert inputs[0].sum() == 0
    assert [report.partition(":")[0] for report in usual] == ["equal", "differs"]
