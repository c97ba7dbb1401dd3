"""The CUDA driver API over the simulated machine, as ctypes callbacks."""

import contextlib
import ctypes
import gc
import itertools
import threading
import traceback
import weakref
from ctypes import c_int, c_uint, c_uint64
from typing import NamedTuple

import numpy as np
from cuda.bindings.driver import CUdevice_attribute, CUresult

from tests.support.gpu import machine
from tests.support.gpu.instructions import PtxError
from tests.support.gpu.ptx import LIMITS, translate

MEMORY_BYTES = 8 << 30
CONTEXTS = 0xC0000  # plus a device's number gives the handle of its primary context
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
ARGUMENT_TYPES = {"i": c_int, "u": c_uint, "p": c_uint64}  # p: a pointer, a handle or a size
SIGNATURES = {}
WORK_BEFORE_INIT = {"cuInit", "cuDriverGetVersion", "cuGetErrorName", "cuGetErrorString"}


class DriverError(RuntimeError):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = getattr(CUresult, f"CUDA_ERROR_{code}") if isinstance(code, str) else code


class Launch(NamedTuple):
    name: str
    blocks: int
    threads: int
    stream: int
    device: int
    params: tuple


class Allocation(NamedTuple):
    address: int
    size: int
    device: int


class ContextStack(threading.local):
    def __init__(self):
        self.devices = []


def require(condition, code, message):
    if not condition:
        raise DriverError(code, message)


def put(pointer, value, type_=c_uint64):
    require(pointer, "INVALID_VALUE", "a result's pointer is null")
    type_.from_address(pointer).value = value


def api(signature):
    def register(method):
        SIGNATURES[method.__name__] = [ARGUMENT_TYPES[letter] for letter in signature]
        return method

    return register


class SimulatedGpu:
    """Work waits on its stream until something synchronises it. No stream waits for another."""

    def __init__(self):
        self.capability, self.device_count = (9, 0), 2
        self.calls, self.launches = [], []
        self._lock, self._handles = threading.RLock(), itertools.count(0x1000, 16)
        self._initialised, self._retained, self._stack = False, set(), ContextStack()
        self._modules, self._functions = {}, {}
        self._owned, self._adopted = {}, {}
        self._queues, self._faults = {}, {}  # by (device, stream, thread)
        self._failures, self._messages, self._strings = {}, {}, {}

    @property
    def allocations(self):
        """What cuMemAlloc gave out and cuMemFree has not taken back."""
        return [allocation for allocation, _ in list(self._owned.values())]

    def adopt(self, array, device=0):
        """Makes an array's memory count as device memory while the array lives. Returns it."""
        start, end = np.lib.array_utils.byte_bounds(array)
        key = next(self._handles)
        reference = weakref.ref(array, lambda _: self._adopted.pop(key))
        self._adopted[key] = Allocation(start, (end - start) * bool(array.size), device), reference
        return array

    @contextlib.contextmanager
    def failing(self, name, code):
        """Makes one driver function return an error, and do nothing else."""
        assert name in SIGNATURES, f"{name} is not simulated"
        self._failures[name] = int(code)
        try:
            yield
        finally:
            del self._failures[name]

    def synchronize(self, stream=None):
        """Runs the work of one stream, or of all. Raises `DriverError` for a kernel's fault."""
        with self._lock:
            self._finish(lambda key: stream is None or key[1:] == self._stream(stream))

    def reset_log(self):
        self.calls.clear()
        self.launches.clear()

    def install(self):
        lookup = ctypes.cast(machine.runtime().cuGetProcAddress_v2, ctypes.c_void_p).value
        addresses = {"cuGetProcAddress": lookup}  # version 12.9.0 of the bindings asks for it too

        def find(name, version):
            # CUDA 13 gave these two a second form, which takes a context.
            newer = version >= 13000 and name in (b"cuCtxGetDevice", b"cuCtxSynchronize")
            return None if newer else addresses.get(name.decode())

        def pointer(prototype, function):
            callback = prototype(function)
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))  # finalisers call it at exit
            return ctypes.cast(callback, ctypes.c_void_p).value

        for name, types in SIGNATURES.items():
            prototype = ctypes.CFUNCTYPE(c_int, *types)
            addresses[name] = pointer(prototype, lambda *args, name=name: self._call(name, args))
        hook = ctypes.c_void_p.in_dll(machine.runtime(), "ptx_driver_function")
        hook.value = pointer(ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, c_int), find)

    def _call(self, name, arguments):
        with self._lock:
            collecting = gc.isenabled()
            gc.disable()  # a finaliser must not enter the driver in the middle of a call
            try:
                self.calls.append(name)
                if name in self._failures:
                    raise DriverError(self._failures[name], f"simulated failure of {name}")
                require(self._initialised or name in WORK_BEFORE_INIT, "NOT_INITIALIZED", name)
                getattr(self, name)(*arguments)
                return 0
            except DriverError as error:
                code, message = error.code, str(error)
            except BaseException:  # ctypes would swallow it, and return anything
                code, message = CUresult.CUDA_ERROR_UNKNOWN, traceback.format_exc()
            finally:
                if collecting:
                    gc.enable()
            self._messages[int(code)] = message
            return int(code)

    def _device(self):
        require(self._stack.devices, "INVALID_CONTEXT", "this thread has no current context")
        return self._stack.devices[-1]

    def _check_device(self, device):
        require(0 <= device < self.device_count, "INVALID_DEVICE", f"there is no device {device}")

    def _in_context(self, table, handle):
        device = self._device()
        require(handle in table, "INVALID_HANDLE", "no such module or function")
        require(table[handle][0] == device, "INVALID_HANDLE", "it belongs to another context")
        return table[handle][1:]

    def _live_memory(self):
        """Each allocation with its array, which keeps it alive for as long as it is held."""
        adopted = [(span, reference()) for span, reference in list(self._adopted.values())]
        return [pair for pair in [*self._owned.values(), *adopted] if pair[1] is not None]

    def _check_span(self, address, size):
        spans = [span for span, _ in self._live_memory()]
        inside = any(0 <= address - span.address <= span.size - size for span in spans)
        require(
            inside or not size,
            "INVALID_VALUE",
            f"{size} bytes at {address:#x} are outside every device allocation",
        )

    def _stream(self, stream):
        return stream or LEGACY_STREAM, stream == PER_THREAD_STREAM and threading.get_ident()

    def _enqueue(self, stream, work):
        key = self._device(), *self._stream(stream)
        self._queues.setdefault(key, []).append(work)

    def _enqueue_transfer(self, stream, size, addresses, transfer):
        def check():
            for address in addresses:
                self._check_span(address, size)

        check()
        self._enqueue(stream, lambda: (check(), transfer()))

    def _drain(self, chosen):
        # The newest stream goes first, to upset work that counts on an order between streams.
        for key in reversed([key for key in self._queues if chosen(key)]):
            for work in self._queues.pop(key, ()):
                try:
                    work()
                except DriverError as fault:
                    self._faults.setdefault(key, (fault.code, str(fault)))

    def _finish(self, chosen):
        self._drain(chosen)
        if faults := [self._faults.pop(key) for key in list(self._faults) if chosen(key)]:
            raise DriverError(*faults[0])

    def _put_string(self, pointer, text):
        kept = self._strings.setdefault(text, ctypes.create_string_buffer(text.encode()))
        put(pointer, ctypes.addressof(kept))

    @api("u")
    def cuInit(self, flags):
        require(flags == 0, "INVALID_VALUE", "the flags must be 0")
        require(self.device_count, "NO_DEVICE", "no CUDA-capable device is detected")
        self._initialised = True

    @api("p")
    def cuDriverGetVersion(self, result):
        put(result, 13000, c_int)

    @api("ip")
    def cuGetErrorName(self, code, result):
        self._put_string(result, CUresult(code).name)

    @api("ip")
    def cuGetErrorString(self, code, result):
        self._put_string(result, self._messages.get(code, CUresult(code).name))

    @api("p")
    def cuDeviceGetCount(self, result):
        put(result, self.device_count, c_int)

    @api("pi")
    def cuDeviceGet(self, result, device):
        self._check_device(device)
        put(result, device, c_int)

    @api("pii")
    def cuDeviceGetName(self, result, length, device):
        self._check_device(device)
        require(length > 0, "INVALID_VALUE", "no room for a name")
        put(result, b"Simulated GPU"[: length - 1], ctypes.c_char * length)

    @api("pii")
    def cuDeviceGetAttribute(self, result, attribute, device):
        self._check_device(device)
        known = dict(zip(["COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR"], self.capability))
        name = CUdevice_attribute(attribute).name.removeprefix("CU_DEVICE_ATTRIBUTE_")
        require(name in known, "NOT_SUPPORTED", f"the attribute {name} is not simulated")
        put(result, known[name], c_int)

    @api("pi")
    def cuDevicePrimaryCtxRetain(self, result, device):
        self._check_device(device)
        self._retained.add(device)
        put(result, CONTEXTS + device)

    @api("p")
    def cuCtxGetCurrent(self, result):
        put(result, CONTEXTS + self._device() if self._stack.devices else 0)

    @api("p")
    def cuCtxGetDevice(self, result):
        put(result, self._device(), c_int)

    @api("p")
    def cuCtxPushCurrent(self, context):
        require(context - CONTEXTS in self._retained, "INVALID_CONTEXT", "no such context")
        self._stack.devices.append(context - CONTEXTS)

    @api("p")
    def cuCtxPopCurrent(self, result):
        device = self._device()
        self._stack.devices.pop()
        if result:
            put(result, CONTEXTS + device)

    @api("")
    def cuCtxSynchronize(self):
        device = self._device()
        self._finish(lambda key: key[0] == device)

    @api("p")
    def cuStreamSynchronize(self, stream):
        wanted = self._device(), *self._stream(stream)
        self._finish(lambda key: key == wanted)

    @api("pp")
    def cuModuleLoadData(self, result, image):
        device = self._device()
        require(image, "INVALID_VALUE", "the image is null")
        try:
            module = translate(ctypes.string_at(image).decode("ascii"))
        except (PtxError, UnicodeDecodeError) as error:
            raise DriverError("INVALID_PTX", str(error)) from None
        too_new = f".target {module.capability} is above the device's capability {self.capability}"
        require(module.capability <= self.capability, "INVALID_PTX", too_new)
        self._modules[handle := next(self._handles)] = device, module
        put(result, handle)

    @api("ppp")
    def cuModuleGetFunction(self, result, module_handle, name):
        (module,), name = self._in_context(self._modules, module_handle), ctypes.string_at(name)
        kernel = module.kernels.get(name.decode())
        require(kernel, "NOT_FOUND", f"the module has no kernel {name.decode()}")
        self._functions[handle := next(self._handles)] = self._device(), module_handle, kernel
        put(result, handle)

    @api("p")
    def cuModuleUnload(self, handle):
        self._in_context(self._modules, handle)
        del self._modules[handle]

    @api("puuuuuuuppp")
    def cuLaunchKernel(self, function, blocks, *arguments):
        grid_y, grid_z, threads, block_y, block_z, shared, stream, pointers, extra = arguments
        module_handle, kernel = self._in_context(self._functions, function)
        (module,), device = self._in_context(self._modules, module_handle), self._device()
        allowed = {
            f"a grid of {blocks} blocks": 0 < blocks < 2**31,
            f"a block of {threads} threads": 0 < threads <= min(1024, kernel.max_threads)
            and kernel.required_threads in (None, threads),
            f"{shared} more shared bytes": shared + kernel.bytes_in("shared") <= LIMITS["shared"],
            "no parameters": pointers or not kernel.params,
        }
        for what, valid in allowed.items():
            require(valid, "INVALID_VALUE", f"kernel {kernel.name} cannot run with {what}")
        flat = grid_y == grid_z == block_y == block_z == 1
        require(flat and not extra, "NOT_SUPPORTED", "only plain 1-D launches are simulated")
        params = tuple(
            int.from_bytes(ctypes.string_at(c_uint64.from_address(at).value, size), "little")
            for at, size in zip(itertools.count(pointers, 8), kernel.params.values())
        )

        def work():
            memory = self._live_memory()
            spans = [(span.address, span.size) for span, _ in memory if span.device == device]
            code, message = machine.run(module, kernel, blocks, threads, params, spans)
            require(code == 0, code, message)

        self.launches.append(Launch(kernel.name, blocks, threads, stream, device, params))
        self._enqueue(stream, work)

    @api("pp")
    def cuMemAlloc(self, result, size):
        device = self._device()
        require(size, "INVALID_VALUE", "cannot allocate 0 bytes")
        used = sum(span.size for span in self.allocations if span.device == device)
        require(used + size <= MEMORY_BYTES, "OUT_OF_MEMORY", "out of memory")
        memory = machine.junk(size + 256)
        address = memory.ctypes.data + -memory.ctypes.data % 256
        put(result, address)
        self._owned[address] = Allocation(address, size, device), memory

    @api("p")
    def cuMemFree(self, address):
        self._device()
        if address:
            require(address in self._owned, "INVALID_VALUE", f"{address:#x} is not an allocation")
            # A fault stays for the next synchronisation: a finaliser that frees would lose it.
            device = self._owned[address][0].device
            self._drain(lambda key: key[0] == device)
            del self._owned[address]

    @api("pppp")
    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self._check_span(target, size)
        staged = bytes((ctypes.c_char * size).from_address(source))
        self._enqueue_transfer(stream, size, [target], lambda: ctypes.memmove(target, staged, size))

    @api("pppp")
    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self._enqueue_transfer(stream, size, [source], lambda: ctypes.memmove(target, source, size))
        self.cuStreamSynchronize(stream)  # the host's memory is pageable

    @api("pppp")
    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        spans = [target, source]
        self._enqueue_transfer(stream, size, spans, lambda: ctypes.memmove(target, source, size))

    @api("pupp")
    def cuMemsetD8Async(self, target, byte, size, stream):
        self._enqueue_transfer(stream, size, [target], lambda: ctypes.memset(target, byte, size))
