"""The child process that executes a compiled stage. It is run as a script, without splitred.

It compiles `code.ll` once. Then, for each line on standard input, it forks a process that calls the
function as the file `request` says and writes `reply`. It answers with that process's exit code.
"""

from __future__ import annotations

import ctypes
import json
import marshal
import os
import re
import resource
import signal
import sys
from pathlib import Path
from typing import Any

SLOT = 16  # bytes for each parameter
_ALIGNMENT = 4096
_M_PERTURB = -6
_MATH = (
    "a?(sin|cos|tan)h?|atan2|exp2?|expm1|log(2|10|1p)?|pow|sqrt|cbrt|erfc?|fabs|fma|fmod"
    "|floor|ceil|trunc|round(even)?|copysign|fm(ax|in)"
)
# All that a program may call outside itself.
_ALLOWED = re.compile(rf"llvm\..*|malloc|aligned_alloc|free|memrefCopy|puts|abort|({_MATH})f?")


def _compile(symbol: str, libraries: list[str]) -> tuple[Any, int]:
    """The engine, and the address of `void call(parameters, results)`."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for library in libraries:
        llvm.load_library_permanently(library)
    text = Path("code.ll").read_text(encoding="utf-8")
    module = llvm.parse_assembly(text)
    for outside in [*module.functions, *module.global_variables]:
        if outside.is_declaration and not _ALLOWED.fullmatch(outside.name):
            raise RuntimeError(f"@{outside.name} has no body")
    if re.search(r'(?m)^module asm|^ [^"\n]*\bcall\b[^"\n]*\basm\b', text):
        raise RuntimeError("it has inline assembly")
    function = module.get_function(symbol)
    result, *parameters = map(str, function.global_value_type.elements)
    lines = ["define void @splitred.call(ptr %in, ptr %out) {"]
    for n, type_ in enumerate(parameters):
        lines.append(f"%at{n} = getelementptr i8, ptr %in, i64 {n * SLOT}")
        lines.append(f"%x{n} = load {type_}, ptr %at{n}, align 1")
    passed = ", ".join(f"{type_} %x{n}" for n, type_ in enumerate(parameters))
    name = "".join(f"\\{byte:02X}" for byte in symbol.encode())
    call = f'call {result} @"{name}"({passed})'
    lines += (
        [call] if result == "void" else [f"%r = {call}", f"store {result} %r, ptr %out, align 1"]
    )
    module = llvm.parse_assembly("\n".join([text, *lines, "ret void", "}"]))
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine, engine.get_function_address("splitred.call")


def _call(address: int) -> None:
    seconds, junk, contents, parameters, layout, size = marshal.loads(Path("request").read_bytes())
    storage = [ctypes.create_string_buffer(len(data) + _ALIGNMENT) for data in contents]
    starts = [-(-ctypes.addressof(block) // _ALIGNMENT) * _ALIGNMENT for block in storage]
    for start, data in zip(starts, contents):
        ctypes.memmove(start, data, len(data))
    slots = b"".join(
        (p if isinstance(p, bytes) else bytes(ctypes.c_int64(starts[p[0]] + p[1]))).ljust(
            SLOT, b"\0"
        )
        for p in parameters
    )
    out = ctypes.create_string_buffer(size + SLOT)
    function = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)(address)
    fill = getattr(
        ctypes.CDLL(None), "mallopt", lambda *_: None
    )  # glibc can fill what it allocates
    signal.setitimer(signal.ITIMER_PROF, seconds)  # CPU time, which a busy machine does not use up
    signal.alarm(20 * int(seconds + 1))
    fill(_M_PERTURB, 0x100 | junk ^ 0xFF)
    function(slots, out)
    fill(_M_PERTURB, 0)
    results = [_result(ctypes.addressof(out) + at, rank, item) for at, rank, item in layout]
    after = [ctypes.string_at(start, len(data)) for start, data in zip(starts, contents)]
    Path("reply").write_bytes(marshal.dumps((after, results)))


def _result(at: int, rank: int | None, item: int) -> tuple[bytes, int, list[int], list[int]]:
    """The bytes that a scalar or a memref spans, its offset in them, its shape and its strides."""
    if rank is None:
        return ctypes.string_at(at, item), 0, [], []
    _, data, offset, *rest = (ctypes.c_int64 * (3 + 2 * rank)).from_address(at)
    shape, strides = rest[:rank], rest[rank:]
    if min(shape, default=0) < 0:
        raise ValueError(f"a result has the shape {shape}")
    ends = [(size - 1) * stride for size, stride in zip(shape, strides)]
    low, high = sum(min(0, end) for end in ends), sum(max(0, end) for end in ends)
    span = (high - low + 1) * item if all(shape) else 0
    return ctypes.string_at(data + (offset + low) * item, span), -low, shape, strides


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        _engine, address = _compile(sys.argv[1], sys.argv[2:])
    except (RuntimeError, NameError) as error:
        print(json.dumps(str(error)), flush=True)
        return
    print("null", flush=True)
    for _ in sys.stdin:
        if not (child := os.fork()):
            output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            os.dup2(output, 1)
            os.dup2(output, 2)
            try:
                _call(address)
                os._exit(0)
            except Exception as error:
                print(error, flush=True)
            finally:
                os._exit(1)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
