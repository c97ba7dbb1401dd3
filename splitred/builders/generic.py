"""A program of one `linalg.generic`, whose body is a Python function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from splitred.affine import AffineMap
from splitred.errors import BadArgument, InvalidProgram
from splitred.float_mode import ieee_mode
from splitred.ir import Block, Builder, IteratorType, Program, TensorType, Value
from splitred.ir.elements import kind_rank
from splitred.ir.tracing import Traced
from splitred.parser import affine_map, parse_type

_Item = TypeVar("_Item")


@ieee_mode()
def generic(
    body: Callable[..., Any],
    *,
    ins: Sequence[str],
    outs: Sequence[str],
    indexing_maps: Sequence[str | Callable[..., Any] | AffineMap],
    iterator_types: Sequence[IteratorType],
) -> Program:
    """A program of one `linalg.generic`. It takes the inputs, then the outputs' initial values.

    `body` is called once, with a traced element of each input and then of each output, and returns
    each output's next value. It may use operators, NumPy's ufuncs, `np.where` and `.astype`.
    A type is written as in MLIR, such as "4x?xf32". A map is a function of the loops, or text.

    >>> sr.generic(lambda x, acc: acc + x, ins=["4x12xf32"], outs=["4xf32"],
    ...         indexing_maps=[lambda i, k: (i, k), lambda i, k: (i,)],
    ...         iterator_types=["parallel", "reduction"]).reductions[0].extents
    (4, 12)
    """
    b = Builder()
    inputs = [b.value("x", _tensor_type(text)) for text in _listed(ins, "ins")]
    inits = [b.value("init", _tensor_type(text)) for text in _listed(outs, "outs")]
    _require_arity(body, len(inputs), len(inits))

    def build(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        elements = [Traced(inner, arg, counts_booleans=True) for arg in args]
        return _yields(body(*elements), elements[len(inputs) :])

    try:
        maps = [affine_map(source) for source in _listed(indexing_maps, "indexing_maps")]
        op = b.generic(inputs, inits, maps, _listed(iterator_types, "iterator_types"), build)
    except InvalidProgram as error:
        raise BadArgument(error.message, error.place) from None
    return Program.of(Block((*inputs, *inits), tuple(b.ops), op.results))


def _listed(given: Sequence[_Item], name: str) -> Sequence[_Item]:
    if not isinstance(given, list | tuple):
        raise BadArgument(f"{name} should be a list, not a {type(given).__name__}")
    return given


def _tensor_type(text: str) -> TensorType:
    try:
        type_ = parse_type(text if str(text).startswith("tensor<") else f"tensor<{text}>")
    except InvalidProgram:
        type_ = None
    if not isinstance(type_, TensorType) or not type_.is_modelled:
        raise BadArgument(f'expected a type such as "4x?xf32", not {text!r}')
    return type_


def _require_arity(body: Callable[..., Any], inputs: int, outputs: int) -> None:
    try:
        inspect.signature(body).bind(*range(inputs + outputs))
    except TypeError:
        raise BadArgument(
            f"the body should be a function of {inputs} input(s) and then {outputs} output(s)"
        ) from None
    except ValueError:
        pass  # some built-in functions have no signature


def _yields(returned: Any, accumulators: Sequence[Traced]) -> list[Value]:
    results = (
        returned if isinstance(returned, tuple | list) else [] if returned is None else [returned]
    )
    if len(results) != len(accumulators):
        raise BadArgument(
            f"the body should return {len(accumulators)} value(s), one for each output,"
            f" not {len(results)}"
        )
    for n, (result, accumulator) in enumerate(zip(results, accumulators)):
        if isinstance(result, Traced) and kind_rank(result.type) > kind_rank(accumulator.type):
            raise BadArgument(
                f"the body gives {result.type} for output {n}, which holds {accumulator.type};"
                f' to convert it, write .astype("{accumulator.type}")'
            )
    return [accumulator.like(result).value for result, accumulator in zip(results, accumulators)]
