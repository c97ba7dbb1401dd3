"""`fold` and `scan`: a Python step is traced, split by a derived merge, and compiled."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from splitred.arrays.calls import argument, kernel_for, program_of, with_sign
from splitred.arrays.operands import as_operand, as_result, axis_of
from splitred.arrays.requests import LOOP, Options, Request, request_for
from splitred.arrays.stored import Signature, Stored, adapted, kinds_of, signature_of, target_of
from splitred.builders.labels import Labels, broadcast_labels
from splitred.builders.loops import Pack, Step, looped, merged_as_numpy
from splitred.combiners.user import Combiner
from splitred.errors import BadArgument, blame_unhashable
from splitred.float_mode import ieee_mode
from splitred.ir import Array, Builder, Program
from splitred.ir.elements import Element
from splitred.layouts import Extents
from splitred.limits import CACHED_CALLS
from splitred.plan.planner import Order
from splitred.reference.arguments import as_tuple
from splitred.reference.arrays import as_array
from splitred.runtime.cache import cached
from splitred.split.explain import explanation


def fold(
    step: Callable[..., Any],
    init: Any,
    *arrays: Any,
    axis: int = -1,
    combiner: Combiner | None = None,
    threads: int | None = None,
) -> Any:
    """The last state of the loop `state = step(state, *elements)` along an axis, as native code.

    The state is a scalar, or a tuple of them, with the types of `init`. The step is called with
    symbolic values, so it may use operators, NumPy's ufuncs and `np.where`, but not `if`. The
    arrays broadcast against each other, and an init may be an array over the other axes.

    A merge is derived from the step and proved, so that the loop runs on vector lanes and threads;
    or pass your own as `combiner`. With none, the loop runs in order, with a `RuntimeWarning`.

    >>> sr.fold(lambda number, digit: 10 * number + digit, 0, [4, 0, 9, 6])
    np.int64(4096)
    """
    return run_loop(step, init, arrays, axis, LoopOptions(False, combiner, threads))


def scan(
    step: Callable[..., Any],
    init: Any,
    *arrays: Any,
    axis: int = -1,
    combiner: Combiner | None = None,
    threads: int | None = None,
) -> Any:
    """As `fold`, but it returns the state after every step: an array, or a tuple of arrays.

    >>> sr.scan(lambda average, x: 0.5 * average + 0.5 * x, 0, [8.0, 8.0, 2.0])
    array([4., 6., 4.])
    """
    return run_loop(step, init, arrays, axis, LoopOptions(True, combiner, threads))


@dataclass(frozen=True)
class LoopOptions:
    is_scan: bool
    combiner: Combiner | None
    threads: int | None
    is_split: bool = True


class _Loop(NamedTuple):
    call: Callable[[Sequence[Array]], list[Any]]  # of the arrays, then the inits
    refusal: str


def run_loop(
    function: Callable[..., Any], init: Any, given: Sequence[Any], axis: int, options: LoopOptions
) -> Any:
    if not callable(function) or not given:
        raise BadArgument("a loop takes a function, an init and at least one array")
    arrays = [x if type(x) is np.ndarray else as_operand(x, n, None) for n, x in enumerate(given)]
    dtypes, pack = [_native(x.dtype) for x in arrays], _packing(init)
    inits = [_init(x, dtypes) for x in (init if isinstance(init, tuple) else [init])]
    with ieee_mode():
        step = Step.of(function, pack, [x.dtype for x in inits], dtypes)
    signatures = tuple(map(signature_of, arrays))
    # A user's merge may be right only on the states that can follow from this init.
    is_fixed = options.combiner is not None and not any(x.ndim for x in inits)
    fixed = tuple(x.tobytes() for x in inits if is_fixed)
    try:
        loop = _loop(step, signatures, tuple(x.shape for x in inits), fixed, axis, options)
    except TypeError as error:
        blame_unhashable(error, axis, options.threads, getattr(options.combiner, "neutral", 0))
    if loop.refusal:
        message = f"the loop runs in order: {loop.refusal}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return pack([as_result(x if x.ndim else x[()]) for x in loop.call([*arrays, *inits])])


@lru_cache
def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return Element.of(dtype).dtype


def _packing(init: Any) -> Pack:
    if not isinstance(init, tuple):
        return lambda parts: parts[0]
    if not init:
        raise BadArgument("the init should hold at least one value")
    return getattr(init, "_make", tuple)


def _init(given: Any, dtypes: Sequence[np.dtype[Any]]) -> Array:
    """A Python number takes its type from the arrays, as it would in NumPy."""
    try:
        if type(given) in (int, float, complex):
            return np.array(given, np.result_type(given, *dtypes))
    except (OverflowError, TypeError) as error:
        raise BadArgument(
            f"the init {given} needs a type, as in np.int64({given}): {error}"
        ) from None
    array = as_array(given, "init")
    if array.dtype.kind in "OSU":
        raise BadArgument(
            f"the init should be a number, an array or a tuple of those, not {given!r}"
        )
    return np.asarray(array, _native(array.dtype))


@lru_cache(CACHED_CALLS)
def _loop(
    step: Step,
    signatures: tuple[Signature, ...],
    init_shapes: tuple[Extents, ...],
    fixed: tuple[bytes, ...],
    axis: int,
    options: LoopOptions,
) -> _Loop:
    shapes = [own for own, *_ in signatures]
    shape, axis = _broadcast(shapes, init_shapes, axis)
    kinds = kinds_of(signatures, follows_memory=True)
    stored = [Stored.of(kind, broadcast_labels(own, shape)) for kind, own in zip(kinds, shapes)]
    # Results are laid out as the largest array is.
    leading = max(stored, key=lambda x: math.prod(x.shape)).labels
    order = (*(n for n in range(len(shape)) if n not in leading), *(n for n in leading if n >= 0))
    kept, states = tuple(n for n in order if n != axis), list(map(Element.of, step.states))
    request = request_for(stored, kept, LOOP, Options(None, options.threads, False))
    kernel, refusal = _kernel(step, request, order, fixed, target_of(stored), options)
    adapters = [
        *map(Stored.adapter, stored, shapes),
        *(_laying_out(shape, kept, x) for x in states),
    ]
    back = np.argsort(order if options.is_scan else kept).tolist()

    def call(arrays: Sequence[Array]) -> list[Any]:
        found = as_tuple(kernel(*adapted(adapters, arrays)))
        signed = (with_sign(x, own) if own.is_unsigned else x for x, own in zip(found, states))
        return [x if back == sorted(back) else x.transpose(back) for x in signed]

    return _Loop(call, refusal)


@lru_cache(CACHED_CALLS)
@ieee_mode()
def _kernel(
    step: Step,
    request: Request,
    order: Labels,
    fixed: tuple[bytes, ...],
    target: str,
    options: LoopOptions,
) -> tuple[Callable[..., Any], str]:
    """For a class of shapes; and why the loop cannot be split, if it cannot."""
    program = _program(step, request, order if options.is_scan else None, fixed)
    combiner, refusal = options.combiner, ""
    if isinstance(combiner, Combiner) and callable(combiner.merge):
        combiner = replace(combiner, merge=partial(merged_as_numpy, combiner.merge, step.states))
    if combiner is None and options.is_split:
        refusal = cached(f"refusal of {program}", partial(_refusal, program)).decode()
    elif combiner is not None and (refused := explanation(program, combiner)[0].refusal):
        raise refused
    how = Order.FASTEST if options.is_split else Order.AS_WRITTEN
    return kernel_for(program, target, options.threads, how, request.hints, combiner), refusal


def _refusal(program: Program) -> bytes:
    refused = explanation(program, None)[0].refusal
    return refused.message.encode() if refused else b""


def _program(
    step: Step, request: Request, traces: Labels | None, fixed: Sequence[bytes]
) -> Program:
    b, kept = Builder(), request.output
    inputs = [argument(b, *operand) for operand in request.operands]
    extents = {label: n for x in request.operands for label, n in zip(x.labels, x.shape)}
    args = [argument(b, kept, [extents[n] for n in kept], dtype) for dtype in step.states]
    inits = [
        replace(x, value=b.fill(b.constant(data, x.element.type), x.value))
        for x, data in zip(args, fixed)
    ]
    return program_of(b, [*inputs, *args], looped(b, step, inputs, inits or args, traces))


def _broadcast(
    shapes: Sequence[Extents], inits: Sequence[Extents], axis: int
) -> tuple[Extents, int]:
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise BadArgument(f"the shapes {', '.join(map(str, shapes))} do not broadcast") from None
    axis = axis_of(axis, len(shape))
    others = shape[:axis] + shape[axis + 1 :]
    for init in inits:
        if len(init) > len(others) or any(
            n not in (1, m) for n, m in zip(init[::-1], others[::-1])
        ):
            raise BadArgument(
                f"an init of shape {init} does not fit the other axes, {others};"
                " a state of several values should be a tuple"
            )
    return shape, axis


def _laying_out(shape: Extents, kept: Labels, element: Element) -> Callable[[Array], Array]:
    others, order = tuple(shape[n] for n in sorted(kept)), np.argsort(np.argsort(kept)).tolist()
    return lambda x: np.asarray(np.full(others, x).transpose(order), order="C").view(
        element.type.dtype
    )
