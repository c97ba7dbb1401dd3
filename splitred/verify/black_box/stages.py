"""A later stage of a program as a black box: lowered by MLIR, and run in a child process."""

from __future__ import annotations

import ctypes.util
import json
import marshal
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from splitred.errors import Trap, Unsupported
from splitred.ir import Array, Op, Opaque, Program, ScalarType, scalar_type
from splitred.ir.arithmetic import wrap
from splitred.ir.rewriting import replace_ops
from splitred.reference.work import Meter, work_of
from splitred.verify.black_box.conventions import Buffer, Convention, array_in
from splitred.verify.black_box.toolchain import MISSING, Rejected, Toolchain
from splitred.verify.probes import Probe
from splitred.verify.signatures import obstacle, output_types

SECONDS = 10.0  # of CPU time for one call, beside what its size earns it
_SECONDS_PER_POINT = 1e-6
_CALL = 4e-3  # the work of a fork
_RUNNER = Path(__file__).with_name("stage_runner.py")


class Hang(Trap):
    """A call used up its time."""


class CompiledStage:
    """`original` gives the arguments and the results that `program` is called with."""

    name = "the program after"

    def __init__(self, program: Program, original: Program, meter: Meter) -> None:
        self.original, self.meter, self.text = original.function, meter, _text(program)
        self.file = next((op.place.file for op in program.top.ops if op.place), "<string>")
        self.has_junk = bool(re.search(r"alloc|tensor\.empty", self.text))
        names = set(re.findall(r"(?:\b|(?<=[\d?]x))(?:bf16|f16|f32|f64|f8E\w+)\b", self.text))
        self.float_types = [scalar_type(name) for name in sorted(names)]
        self._resources = ExitStack()
        with ExitStack() as resources:
            self.folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
            self._start(program, resources)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def landmarks(self) -> tuple[int, ...]:
        found = re.findall(r"(?:constant[ (]|to |step |[<x])(\d{1,12})(?![\d.])", self.text)
        return tuple(n for n in dict.fromkeys(map(int, found)) if n > 1)

    def _start(self, program: Program, resources: ExitStack) -> None:
        cause = obstacle(program) or Unsupported("cannot execute the program after as the original")

        def refusal(reason: object) -> Unsupported:
            return Unsupported(f"{cause.message}; {reason}", cause.place)

        if (tools := Toolchain.find()) is None:
            raise refusal(MISSING)
        if not hasattr(os, "fork"):
            raise refusal("running a later stage needs Linux or macOS")
        try:
            generic = tools.generic_form(self.text, self.file)
            symbol, self.convention = Convention.find(generic, self.original)
            code = tools.llvm_ir(generic, self.file, self.folder)
        except Rejected as error:
            raise (cause if error.is_foreign else refusal(error)) from None
        (self.folder / "code.ll").write_text(code, encoding="utf-8")
        system = filter(None, map(ctypes.util.find_library, ("gcc_s", "m")))
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-u", _RUNNER, symbol, *system, *tools.libraries],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            cwd=self.folder,
            env={**os.environ, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"},  # see `mallopt`
            start_new_session=True,
        )
        resources.callback(self._stop)
        assert self.child.stdout
        if problem := json.loads(self.child.stdout.readline() or '"LLVM failed to compile it"'):
            raise refusal(f"nor can it be compiled: {problem[:300]}")

    def _stop(self) -> None:
        with suppress(OSError):
            os.killpg(self.child.pid, signal.SIGKILL)
        with suppress(OSError):
            self.child.__exit__(None, None, None)

    def __call__(self, probe: Probe, shapes: Sequence[tuple[int, ...]]) -> list[Array] | Trap:
        convention, given = self.convention, list(probe.arguments)
        extra = [shape for shape, home in zip(shapes, convention.homes) if home == "extra"]
        arrays: list[Array | None] = [*given, *(None for _ in extra)]
        buffers: dict[int, Buffer] = {}
        parameters: list[bytes | tuple[int, int]] = []
        for n, (type_, shape) in enumerate(
            zip(convention.parameters, [x.shape for x in given] + extra)
        ):
            if isinstance(type_, ScalarType):
                parameters.append(given[n].tobytes())
            else:
                buffers[n] = Buffer.of(type_, shape)
                parameters += buffers[n].parameters(len(buffers) - 1)
        contents = [buffer.filled(arrays[n], probe.junk) for n, buffer in buffers.items()]
        points = (
            sum(x.size for x in given) * max([1, *(max(x.shape, default=1) for x in given)]) ** 0.5
        )
        seconds = SECONDS + _SECONDS_PER_POINT * points * len(given)
        self.meter.spend(_CALL + work_of((), sum(x.size for x in given), copies=10))
        request = (
            seconds,
            probe.junk,
            list(map(bytes, contents)),
            parameters,
            *convention.result_layout(),
        )
        (self.folder / "request").write_bytes(marshal.dumps(request))
        if failure := self._failure(seconds):
            return failure
        memories, returned = marshal.loads((self.folder / "reply").read_bytes())
        final = {}
        for (n, buffer), memory in zip(buffers.items(), memories):
            final[n] = buffer.view(memory)
            if buffer.filled(final[n], probe.junk) != memory:
                return Trap(f"it writes outside the elements of argument {n}")
        values = (
            array_in(data, type_.element.dtype, at * type_.element.dtype.itemsize, shape, strides)
            for type_, (data, at, shape, strides) in zip(convention.returned, returned)
        )
        extras = (final[n] for n in range(len(given), len(arrays)))
        outputs = [
            next(values) if home == "returned" else next(extras) if home == "extra" else final[home]
            for home in convention.homes
        ]
        return [_stored(x, t.element) for x, t in zip(outputs, output_types(self.original))]

    def _failure(self, seconds: float) -> Trap | None:
        """Make the call."""
        assert self.child.stdin and self.child.stdout
        with suppress(OSError):
            print(file=self.child.stdin, flush=True)
        if not (answer := self.child.stdout.readline()):
            raise Unsupported("the process that runs the compiled program has ended")
        if (code := int(answer)) == 0:
            return None
        if -code in (signal.SIGPROF, signal.SIGALRM):
            self.meter.work += SECONDS
            return Hang(f"it was still running after {seconds:.0f} s")
        lines = (self.folder / "output").read_text(errors="replace").splitlines()
        said = [line.removeprefix("^ ") for line in lines if line.startswith("^ ")] or lines[-1:]
        where = re.search(r'Location: .*?"<stdin>"(:\d+:\d+)', "\n".join(lines))
        if said:
            return Trap(f"{self.file}{where[1]}: {said[0]}" if where else said[0][:300])
        return Trap(f"it crashed: {signal.strsignal(-code) if code < 0 else f'status {code}'}")


def _stored(x: Array, type_: ScalarType) -> Array:
    """LLVM leaves the spare bits of a narrow integer undefined."""
    x = np.array(x, order="C")
    return wrap(x.view(f"i{x.itemsize}"), type_) if type_.is_integer else x


def _text(program: Program) -> str:
    """Without the transform script that made it, which MLIR cannot lower."""

    def without_script(op: Op) -> Sequence[Op] | None:
        is_script = isinstance(op, Opaque) and op.name.startswith("transform.")
        return [] if is_script else None

    return str(replace(program, top=replace_ops(program.top, without_script)))
