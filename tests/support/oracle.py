"""Execute a function with the real MLIR toolchain, or apply MLIR's own transforms to it.

Arithmetic is strict: fast-math flags are dropped, no optimiser runs, and code is
generated for the baseline CPU, so nothing is reassociated or contracted to an FMA.
"""

from __future__ import annotations

import ctypes
import functools
import multiprocessing
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal

import llvmlite.binding as llvm
import ml_dtypes
import numpy as np

TOOLS = Path(shutil.which("mlir-opt-22") or "mlir-opt-22").resolve().parent
TIMEOUT_S = 60
TRANSFORM_TIMEOUT_S = 5  # a transform takes a fraction of a second, unless it hangs

_DTYPES = {
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "index": np.int64, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32,
    "f64": np.float64, "complex<f32>": np.complex64, "complex<f64>": np.complex128,
}  # fmt: skip
_ELEMENT = r"complex<f\d+>|index|bf16|[if]\d+"
_TYPE = re.compile(rf"tensor<((?:(?:\d+|\?)x)*)({_ELEMENT})>|({_ELEMENT})")
_LOWERING = (
    "--convert-elementwise-to-linalg",
    "--empty-tensor-to-alloc-tensor",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--scf-forall-to-for",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-complex-to-standard",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)


class OracleError(RuntimeError):
    """The toolchain rejected the program, or the compiled program died."""


@dataclass(frozen=True)
class Type:
    """An argument or result type. A `None` extent is dynamic; a scalar has shape ()."""

    shape: tuple[int | None, ...]
    element: str
    is_scalar: bool

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(_DTYPES[self.element])

    @property
    def tensor(self) -> str:
        extents = "".join("?x" if n is None else f"{n}x" for n in self.shape)
        return f"tensor<{extents}{self.element}>"

    def __str__(self) -> str:
        return self.element if self.is_scalar else self.tensor


@dataclass(frozen=True)
class Signature:
    name: str
    args: tuple[Type, ...]
    results: tuple[Type, ...]


@dataclass(frozen=True)
class Outcome:
    """What a transform did. `text` is the new IR when "ok", else the diagnostic."""

    status: Literal["ok", "refused", "invalid", "crash"]
    text: str


def _spawn(
    tool: str, text: str, *flags: str, timeout: float = TIMEOUT_S
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [TOOLS / tool, *flags], input=text, capture_output=True, text=True, errors="replace",
        timeout=timeout, env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
    )  # fmt: skip


def _diagnostic(done: subprocess.CompletedProcess[str]) -> str:
    first = re.search(r"(?:error|LLVM ERROR): (.*)", done.stderr)
    message = first[1] if first else ""
    return f"signal {-done.returncode} {message}".strip() if done.returncode < 0 else message


def _tool(tool: str, text: str, *flags: str) -> str:
    done = _spawn(tool, text, *flags)
    if done.returncode:
        raise OracleError(f"{tool}: {_diagnostic(done) or done.stderr}")
    return done.stdout


@functools.lru_cache(maxsize=64)
def _generic_form(mlir_text: str) -> str:
    flags = ("--mlir-print-op-generic", "--mlir-print-local-scope")
    return _tool("mlir-opt", mlir_text, *flags).rstrip()


def _types(text: str) -> tuple[Type, ...]:
    found = tuple(
        Type(tuple(None if n == "?" else int(n) for n in dims.split("x")[:-1]), el or sc, bool(sc))
        for dims, el, sc in _TYPE.findall(text)
    )
    if ", ".join(map(str, found)) != text or any(t.element not in _DTYPES for t in found):
        raise OracleError(f"unsupported type in ({text})")
    return found


def signature(mlir_text: str, entry: str | None = None) -> Signature:
    """Types of `entry` (default: @main, or else the first function)."""
    header = r'function_type = \(([^()]*)\) -> (?:\(([^()]*)\)|([^\s,]+)),.*?sym_name = "([^"]+)"'
    found = {m[4]: m for m in re.finditer(header, _generic_form(mlir_text))}
    name = entry or ("main" if "main" in found else next(iter(found), "main"))
    if name not in found:
        raise OracleError(f"no function @{name}")
    args, several, single, _ = found[name].groups("")
    return Signature(name, _types(args), _types(several or single))


def _compile(mlir_text: str, sig: Signature, keep_fastmath: bool) -> str:
    """LLVM IR with an all-tensor wrapper, so that ctypes only ever passes pointers."""
    lines, passed, returned = [], [], []
    for i, t in enumerate(sig.args):
        if t.is_scalar:
            lines.append(f"%s{i} = tensor.extract %a{i}[] : {t.tensor}")
        passed.append(f"%s{i}" if t.is_scalar else f"%a{i}")
    lines.append(
        f'%r:{len(sig.results)} = func.call @"{sig.name}"({", ".join(passed)})'
        f" : ({', '.join(map(str, sig.args))}) -> ({', '.join(map(str, sig.results))})"
    )
    for i, t in enumerate(sig.results):
        if t.is_scalar:
            lines.append(f"%t{i} = tensor.from_elements %r#{i} : {t.tensor}")
        returned.append(f"%t{i}" if t.is_scalar else f"%r#{i}")
    params = ", ".join(f"%a{i}: {t.tensor}" for i, t in enumerate(sig.args))
    results = ", ".join(t.tensor for t in sig.results)
    wrapper = (
        f"func.func @oracle_entry({params}) -> ({results})"
        " attributes {llvm.emit_c_interface} {\n"
        + "\n".join(lines)
        + f"\nreturn {', '.join(returned)} : {results}\n}}\n"
    )
    module = _tool(
        "mlir-opt", mlir_text, "--mlir-print-op-generic"
    )  # local scope would drop resources
    if not keep_fastmath:
        module = re.sub(r"#arith\.fastmath<[^>]*>", "#arith.fastmath<none>", module)
    head, newline, rest = module.partition("({\n")
    lowered = _tool("mlir-opt", f"{head}{newline}{wrapper}{rest}", *_LOWERING)
    return _tool("mlir-translate", lowered, "--mlir-to-llvmir")


def _checked(sig: Signature, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    arrays = [np.array(x, order="C") for x in inputs]
    if len(arrays) != len(sig.args):
        raise ValueError(f"@{sig.name} takes {len(sig.args)} arguments, got {len(arrays)}")
    for i, (x, t) in enumerate(zip(arrays, sig.args)):
        dtype = np.dtype(f"i{x.itemsize}") if x.dtype.kind == "u" else x.dtype  # signless
        fits = x.ndim == len(t.shape) and all(n in (None, m) for n, m in zip(t.shape, x.shape))
        if dtype != t.dtype or not fits:
            raise ValueError(f"argument {i} must be {t}, got {x.dtype}{list(x.shape)}")
    return arrays


def _call(address: int, sig: Signature, arrays: list[np.ndarray]) -> list[np.ndarray]:
    # A memref descriptor is 64-bit words: allocation, data, offset, sizes..., strides...
    words = [np.zeros(sum(3 + 2 * len(t.shape) for t in sig.results), np.int64)]
    for x in arrays:
        strides = [s // x.itemsize for s in x.strides]
        words.append(np.array([x.ctypes.data, x.ctypes.data, 0, *x.shape, *strides], np.int64))
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(words))(address)
    function(*(w.ctypes.data for w in words))
    results, rest = [], words[0].tolist()
    for t in sig.results:
        rank, size = len(t.shape), t.dtype.itemsize
        data, offset, shape, rest = rest[1], rest[2], rest[3 : 3 + rank], rest[3 + 2 * rank :]
        raw = ctypes.string_at(data + offset * size, int(np.prod(shape)) * size)
        flat = np.frombuffer(raw, np.uint8)
        results.append(
            (flat & 1 if t.element == "i1" else flat.copy()).view(t.dtype).reshape(shape)
        )
    return results


def _child(pipe: Connection, ir: str, sig: Signature, batches: list[list[np.ndarray]]) -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # In order: f16 conversions, math functions, bf16 conversions and memref copies.
    for library in (
        "libgcc_s.so.1",
        "libm.so.6",
        TOOLS.parent / "lib/libmlir_c_runner_utils.so.22.1",
    ):
        llvm.load_library_permanently(str(library))
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(ir), machine)
    engine.finalize_object()
    address = engine.get_function_address("_mlir_ciface_oracle_entry")
    pipe.send([_call(address, sig, arrays) for arrays in batches])


def run_many(
    mlir_text: str,
    batches: Sequence[Sequence[np.ndarray]],
    entry: str | None = None,
    *,
    keep_fastmath: bool = False,
) -> list[list[np.ndarray]]:
    """Like `run` for several input lists, compiling only once."""
    sig = signature(mlir_text, entry)
    arrays = [_checked(sig, inputs) for inputs in batches]
    ir = _compile(mlir_text, sig, keep_fastmath)
    context = multiprocessing.get_context("forkserver")  # the tests start threads
    context.set_forkserver_preload([__name__])
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(writer, ir, sig, arrays))
    with reader:
        with writer:
            child.start()
        try:
            if not reader.poll(TIMEOUT_S):
                raise OracleError(f"no result within {TIMEOUT_S} s")
            return reader.recv()
        except EOFError:
            child.join()
            raise OracleError(f"execution died with exit code {child.exitcode}") from None
        finally:
            child.kill()
            child.join()


def run(mlir_text: str, inputs: Sequence[np.ndarray], entry: str | None = None) -> list[np.ndarray]:
    """Execute a function in a child process. Scalars go in and come out as 0-d arrays.

    Integers come back signed. Dynamic extents are trusted to agree with each other.
    """
    return run_many(mlir_text, [inputs], entry)[0]


def reductions(mlir_text: str) -> list[str]:
    """Maps, iterators and operand types of each op with a reduction loop, as MLIR prints them."""
    text = _tool("mlir-opt", mlir_text, "--linalg-generalize-named-ops", "--mlir-print-local-scope")
    heads = re.findall(r'linalg\.generic (\{indexing_maps.*"reduction".*) \{$', text, re.M)
    return [re.sub(r"%[\w#.-]+", "%", head) for head in heads]


def transform(mlir_text: str, step: str, tool: str = "mlir-opt") -> Outcome:
    """Apply one transform-dialect `step` to `%op`, the handle of every Linalg op present."""
    script = f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: !transform.any_op {{transform.readonly}}) {{
        %op = transform.structured.match interface{{LinalgOp}} in %root
          : (!transform.any_op) -> !transform.any_op
        {step}
        transform.yield
      }}
    }}"""
    _generic_form(mlir_text)  # bad input is the caller's fault, not an upstream outcome
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        file.write(script)
        file.flush()
        library = f"--transform-preload-library=transform-library-paths={file.name}"
        flags = (library, "--transform-interpreter", "--mlir-print-local-scope")
        try:
            done = _spawn(tool, mlir_text, *flags, timeout=TRANSFORM_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return Outcome("crash", f"hang: killed after {TRANSFORM_TIMEOUT_S} s")
    if done.returncode == 0:
        return Outcome("ok", done.stdout)
    if done.returncode < 0:
        return Outcome("crash", _diagnostic(done))
    message = _diagnostic(done)
    # Verifier errors and the refusals of tiling are both reported on an op.
    from_verifier = re.match(r"'[\w.]+' op (?!Failed to)", message)
    return Outcome("invalid" if from_verifier else "refused", message)


def upstream_split(
    mlir_text: str,
    factor: int,
    insert_dim: int = 0,
    inner_parallel: bool = False,
    scaling: bool = False,
    *,
    use_alloc: bool = False,
    tool: str = "mlir-opt",
) -> Outcome:
    """Upstream's split of a program holding one Linalg op. "ok" means verified, not right."""
    flags = {
        "inner_parallel": inner_parallel,
        "use_scaling_algorithm": scaling,
        "use_alloc": use_alloc,
    }
    options = [f"split_factor = {factor}", f"insert_split_dimension = {insert_dim}"]
    options += [name for name, on in flags.items() if on]
    step = (
        f'%new:4 = "transform.structured.split_reduction"(%op) <{{{", ".join(options)}}}>'
        f" : (!transform.any_op) -> ({', '.join(['!transform.any_op'] * 4)})"
    )
    return transform(mlir_text, step, tool)
