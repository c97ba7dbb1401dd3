"""Stand-ins for CuPy and for PyTorch on a GPU, whose arrays are in the simulated GPU's memory.

They keep the rules of the real ones that a consumer could break: each device has its own current
stream, DLPack has no stream 0, and PyTorch exports only from the current device.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np


class Runtime:
    """One library's state."""

    def __init__(self, gpu):
        self.gpu, self.device, self.streams = gpu, 0, {0: 0, 1: 0}
        self.waits = []
        self.pool = []  # a caching allocator keeps what is freed

    @property
    def stream(self):
        return self.streams[self.device]

    @contextmanager
    def using(self, device):
        before, self.device = self.device, device
        try:
            yield
        finally:
            self.device = before

    def allocate(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        raw = np.full(size + 256, 0xA5, np.uint8)
        start = -raw.ctypes.data % 256
        self.pool.append(self.gpu.adopt(raw[start : start + size], self.device))
        return self.pool[-1].view(dtype).reshape(shape)


class Foreign:
    """An array of a library that offers DLPack and no more."""

    def __init__(self, runtime, host, device=None):
        self.runtime, self.host = runtime, host
        self.device = runtime.device if device is None else device

    @classmethod
    def of(cls, runtime, values):
        (host := runtime.allocate(values.shape, values.dtype))[...] = values
        return cls(runtime, host)

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream):
        assert type(stream) is int and (stream > 0 or (stream == -1 and type(self) is not Foreign))
        if stream not in (-1, self.runtime.stream or 1):
            self.runtime.waits.append(stream)
        return self.host.__dlpack__()

    def __getitem__(self, index):
        return self.with_host(self.host[index])

    def with_host(self, host):
        return type(self)(self.runtime, np.asarray(host), self.device)

    def get(self):
        """As the real ones do, it waits for its own stream alone."""
        self.runtime.gpu.synchronize(self.runtime.streams[self.device])
        return self.host.copy()

    ndim = property(lambda self: self.host.ndim)
    T = property(lambda self: self.with_host(self.host.T))


class CupyArray(Foreign):
    data = property(lambda self: SimpleNamespace(ptr=self.host.ctypes.data))

    def __getitem__(self, index):
        return self if index == () else super().__getitem__(index)

    def reshape(self, shape):
        return self.with_host(self.host.reshape(shape))

    def view(self, dtype):
        return self.with_host(self.host.view(dtype))


class TorchTensor(CupyArray):
    data = None

    def data_ptr(self):
        return self.host.ctypes.data

    def view(self, dtype):
        return super().view(dtype.numpy)

    def __dlpack__(self, *, stream):
        if self.device != self.runtime.device:
            raise BufferError("not on the current device")
        return super().__dlpack__(stream=stream)


class _Module(SimpleNamespace):
    __hash__, __eq__ = object.__hash__, object.__eq__


def cupy_module(runtime):
    return _Module(
        ndarray=CupyArray,
        empty=lambda shape, dtype: CupyArray(runtime, runtime.allocate(shape, dtype)),
        cuda=SimpleNamespace(
            Device=runtime.using, get_current_stream=lambda: SimpleNamespace(ptr=runtime.stream)
        ),
    )


def torch_module(runtime):
    def empty(shape, *, dtype, device):
        assert device == "cuda"
        return TorchTensor(runtime, runtime.allocate(shape, dtype.numpy))

    names = ["bool", "uint8", "int8", "int32", "int64", "uint64", "float16", "float32", "float64"]
    return _Module(
        Tensor=TorchTensor,
        empty=empty,
        cuda=SimpleNamespace(
            device=runtime.using, current_stream=lambda: SimpleNamespace(cuda_stream=runtime.stream)
        ),
        **{name: SimpleNamespace(numpy=np.dtype(name)) for name in names},
    )
