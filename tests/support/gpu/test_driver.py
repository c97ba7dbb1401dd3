"""The stand-in driver is as strict as the real one, and as lazy as the real one may be."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver as cu

from tests.support.gpu import PtxasError, assemble, needs_ptxas, needs_simulator, simulated_gpu
from tests.support.gpu.driver import DriverError
from tests.support.gpu.harness import call, context, launch, load, module

COPY = module("ld.global.u32 %r0, [%a]; st.global.u32 [%b], %r0;")


@pytest.fixture
def gpu():
    gpu = simulated_gpu()
    with context():
        yield gpu


def refused(code):
    return pytest.raises(DriverError, match=f"CUDA_ERROR_{code}")


@needs_simulator
class TestDriver:
    def test_devices(self, gpu, monkeypatch):
        monkeypatch.setattr(gpu, "capability", (7, 5))
        minor = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
        assert call(cu.cuDeviceGetAttribute, minor, 1) == 5
        assert call(cu.cuDeviceGetCount) == 2
        assert call(cu.cuDeviceGetName, 64, 0).startswith(b"Simulated GPU\0")
        load(module("", target=75))
        with refused("INVALID_PTX"):
            load(module("", target=80))
        with refused("INVALID_DEVICE"):
            call(cu.cuDeviceGet, 2)
        monkeypatch.setattr(gpu, "device_count", 0)
        with refused("NO_DEVICE"):
            call(cu.cuInit, 0)

    def test_each_thread_has_its_own_contexts(self, gpu):
        with context(1):
            assert int(call(cu.cuCtxGetDevice)) == 1
        assert int(call(cu.cuCtxGetDevice)) == 0
        with ThreadPoolExecutor(1) as pool:
            assert int(pool.submit(call, cu.cuCtxGetCurrent).result()) == 0
            with refused("INVALID_CONTEXT"):
                pool.submit(call, cu.cuMemAlloc, 4).result()

    def test_functions_belong_to_a_loaded_module_of_the_current_context(self, gpu):
        handle = call(cu.cuModuleLoadData, COPY.encode())
        function = call(cu.cuModuleGetFunction, handle, b"k")
        with refused("NOT_FOUND"):
            call(cu.cuModuleGetFunction, handle, b"other")
        with context(1), refused("INVALID_HANDLE"):
            launch(function, [0, 0])
        call(cu.cuModuleUnload, handle)
        with refused("INVALID_HANDLE"):
            launch(function, [0, 0])

    @pytest.mark.parametrize(
        ("directives", "shape"),
        [
            ("", {"blocks": 0}),
            ("", {"blocks": 2**31}),
            ("", {"threads": 1025}),
            ("", {"shared": 49153}),
            (".maxntid 32, 1, 1", {"threads": 33}),
            (".reqntid 32", {"threads": 31}),
        ],
    )
    def test_launch_limits(self, gpu, directives, shape):
        with refused("INVALID_VALUE"):
            launch(*load(module("", directives)), [0, 0], **shape)

    def test_too_much_shared_memory(self, gpu):
        with refused("INVALID_PTX.*49153 bytes of .shared"):
            load(module(".shared .b8 big[49153]; st.shared.u8 [big], 0;"))

    def test_memory(self, gpu):
        pointer, host = int(call(cu.cuMemAlloc, 10)), np.zeros(11, "u1")
        assert pointer % 256 == 0 and (pointer, 10, 0) in gpu.allocations
        call(cu.cuMemsetD8Async, pointer, 0, 4, 5)
        call(cu.cuMemcpyDtoDAsync, pointer + 8, pointer, 2, 5)
        call(cu.cuMemcpyDtoHAsync, host.ctypes.data, pointer, 10, 5)
        assert np.flatnonzero(host).tolist() == [4, 5, 6, 7]
        with refused("INVALID_VALUE"):
            call(cu.cuMemcpyHtoDAsync, pointer, host.ctypes.data, 11, 0)
        call(cu.cuMemFree, pointer)
        assert (pointer, 10, 0) not in gpu.allocations
        for function, argument in [(cu.cuMemFree, pointer), (cu.cuMemAlloc, 0)]:
            with refused("INVALID_VALUE"):
                call(function, argument)
        with refused("OUT_OF_MEMORY"):
            call(cu.cuMemAlloc, 2**40)

    def test_work_waits_for_its_own_stream(self, gpu):
        a, b, c = (gpu.adopt(np.array([value], "i4")) for value in (1, 2, 3))
        (copy,) = load(COPY)
        launch(copy, [a.ctypes.data, b.ctypes.data], stream=7)
        assert gpu.launches[-1] == ("k", 1, 1, 7, 0, (a.ctypes.data, b.ctypes.data))
        call(cu.cuStreamSynchronize, 8)
        gpu.synchronize(0)
        assert b == 2
        launch(copy, [b.ctypes.data, c.ctypes.data], stream=8)
        call(cu.cuCtxSynchronize)
        assert (b, c) == (1, 2)

    def test_a_kernel_sees_only_live_memory_of_its_device(self, gpu):
        here, there = gpu.adopt(np.ones(1, "i4")), gpu.adopt(np.ones(1, "i4"), device=1)
        base = np.ones(1, "i4")
        gpu.adopt(base[:])  # this view dies at once
        for source in (there, base):
            launch(*load(COPY), [source.ctypes.data, here.ctypes.data])
            call(cu.cuMemFree, call(cu.cuMemAlloc, 1))
            with refused("ILLEGAL_ADDRESS"):
                call(cu.cuStreamSynchronize, 0)
            call(cu.cuCtxSynchronize)

    def test_failing_and_the_log(self, gpu):
        gpu.reset_log()
        with gpu.failing("cuCtxSynchronize", 2), refused("OUT_OF_MEMORY"):
            call(cu.cuCtxSynchronize)
        call(cu.cuCtxSynchronize)
        sync = "cuCtxSynchronize"
        assert gpu.calls == [sync, "cuGetErrorName", "cuGetErrorString", sync]


@needs_ptxas
def test_assemble_reports_resources_and_errors():
    body = """mov.u64 %d0, s; add.s64 %d0, %d0, %i; st.shared.u32 [%d0], %t; bar.sync 0;
    ld.shared.u32 %r0, [s]; st.global.u32 [%a], %r0;"""
    used = assemble(module(body))["k"]
    assert used.registers > 0
    assert (used.spill_bytes, used.stack_bytes, used.shared_bytes) == (0, 8, 64)
    with pytest.raises(PtxasError, match="line 10"):
        assemble(module("add.s32 %r0, %d0, 1;"))
