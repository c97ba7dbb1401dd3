"""Each detector fires, and stays quiet on the correct kernel next to the faulty one."""

import numpy as np
import pytest

from tests.support.gpu import needs_simulator, simulated_gpu
from tests.support.gpu.driver import DriverError
from tests.support.gpu.harness import context, launch, load, module, run

pytestmark = needs_simulator
OWN = "add.s64 %d0, %a, %i; mov.u64 %d1, s; add.s64 %d1, %d1, %i;"  # this thread's two words
FIRST = "setp.eq.u32 %p0, %t, 0;"


@pytest.fixture(autouse=True)
def in_context():
    simulated_gpu()
    with context():
        yield


def outcome(body, blocks=1, threads=2):
    arrays = np.arange(4, dtype="i4"), np.zeros(7, "u1")
    return run(*load(module(body)), *arrays, blocks=blocks, threads=threads)[0].tolist()


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("ld.global.u8 %r0, [%b+7];", "ILLEGAL_ADDRESS.*1-byte load.*outside every device"),
        ("ld.global.u32 %r0, [%b+4];", "ILLEGAL_ADDRESS.*4-byte load"),
        ("st.u32 [%a+-4], 0;", "ILLEGAL_ADDRESS.*4-byte store"),
        ("st.shared.u8 [s+64], 0;", "ILLEGAL_ADDRESS.*outside every shared array"),
        ("ld.local.u8 %r0, [l+8];", "ILLEGAL_ADDRESS.*outside every local array"),
        ("cvta.shared.u64 %d0, s; ld.global.u8 %r0, [%d0];", "ILLEGAL_ADDRESS"),
        ("ld.u8 %r0, [s];", "ILLEGAL_ADDRESS"),
        ("ld.global.v2.u32 {%r0, %r1}, [%a+4];", "MISALIGNED_ADDRESS.*8-byte load"),
        ("ld.local.u64 %d0, [l];", "MISALIGNED_ADDRESS"),
        ("st.global.u32 [%a], %t;", "thread 1.*writes bytes that thread 0 wrote"),
        (f"{OWN} st.shared.u32 [%d1], 1; ld.shared.u8 %r0, [s+3];", "reads .* thread 0 wrote"),
        (f"{OWN} ld.shared.u32 %r0, [s+4]; st.shared.u8 [%d1+1], 1;", "writes .* thread 0 read"),
        (f"{FIRST} st.u8 [%b], 1; @!%p0 st.u8 [%b], 2;", "writes bytes that thread 0 wrote"),
        (f"{OWN} ld.global.nc.u32 %r0, [%d0]; st.global.u32 [%d0], %r0;", "ld.global.nc"),
        (f"{OWN} st.u32 [%d0], 1; bar.sync 0; ld.global.nc.u8 %r0, [%d0];", "ld.global.nc"),
        (f"{FIRST} @%p0 bar.sync 0;", "thread 1.*it exits, but thread 0 waits"),
        (f"{FIRST} @!%p0 bar.sync 0;", "thread 1.*thread 0 exits"),
        ("trap;", "LAUNCH_FAILED.*trap"),
    ],
)
def test_faults_of_one_block(body, complaint):
    with pytest.raises(DriverError, match=complaint) as error:
        outcome(body)
    error.match(r"kernel k, block 0, thread \d, PTX line 10: ")


def test_threads_at_different_barriers():
    with pytest.raises(DriverError, match=r"thread 1, PTX line 11.*barrier of line 10"):
        outcome(f"{FIRST} @%p0 bar.sync 0;\n@!%p0 bar.sync 0;")


@pytest.mark.parametrize(
    "body",
    [
        "st.global.u32 [%a], %block;",
        "setp.eq.u32 %p0, %block, 0; @%p0 st.u32 [%a], 1; bar.sync 0; ld.u32 %r0, [%a];",
        "setp.eq.u32 %p0, %block, 1; ld.u32 %r0, [%a]; bar.sync 0; @%p0 st.u32 [%a], 1;",
    ],
)
def test_barriers_do_not_order_blocks(body):
    outcome(body, blocks=1, threads=1)
    with pytest.raises(DriverError, match=r"block 1, thread 0.*data race.*another block"):
        outcome(body, blocks=2, threads=1)


def test_a_race_through_two_views_of_one_array():
    gpu, array = simulated_gpu(), np.zeros(4, "i4")
    a, b = gpu.adopt(array[:3]), gpu.adopt(array[2:])
    body = f"{FIRST} @%p0 st.u32 [%a+8], 1; @!%p0 ld.u64 %d0, [%b];"
    launch(*load(module(body)), [a.ctypes.data, b.ctypes.data], threads=2)
    with pytest.raises(DriverError, match="data race"):
        gpu.synchronize()


def test_correct_kernels_pass():
    swap = f"""{OWN} ld.global.u32 %r0, [%d0]; st.shared.u32 [%d1], %r0; st.local.u32 [l], %t;
    bar.sync 0;
    xor.b64 %d1, %d1, 4; ld.shared.u32 %r0, [%d1]; ld.local.u32 %r1, [l];
    mad.lo.s32 %r0, %r0, 10, %r1; st.global.u32 [%d0], %r0;"""
    assert outcome(swap, threads=4) == [10, 1, 32, 23]
    assert outcome("ld.global.nc.u8 %r0, [%b+6]; st.global.u32 [%a+12], 9;", 3) == [0, 1, 2, 9]
    outcome(f"{OWN} st.shared.u32 [%d1], %block;", blocks=2)


@pytest.mark.parametrize("source", ["", "ld.shared.u32 %r0, [s];", "ld.local.u32 %r0, [l];"])
def test_each_block_starts_with_junk(source):
    body = f"""{source} mul.wide.u32 %d0, %block, 4; add.s64 %d0, %d0, %a; st.u32 [%d0], %r0;
    mov.u32 %r0, 0; st.shared.u32 [s], 0; st.local.u32 [l], 0;"""
    assert all(outcome(body, blocks=4, threads=1))
