"""A program as a function from Dask arrays to lazy Dask arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
from dask.array.core import asarray, map_blocks
from dask.array.routines import where

from splitred.combiners.user import Combiner
from splitred.distributed.arrays import Classic, checked_chunks, in_users_backend
from splitred.distributed.graph import Held, generic_arrays
from splitred.distributed.pieces import scalar_program
from splitred.distributed.preparation import prepare
from splitred.distributed.worker import Run
from splitred.errors import Error, Refused
from splitred.ir import (
    Block,
    Cast,
    CollapseShape,
    ExpandShape,
    Extent,
    Extract,
    ExtractSlice,
    GenericOp,
    If,
    Op,
    Program,
    ScalarOp,
    Value,
)
from splitred.ir.printer import op_name
from splitred.ir.traversal import captured, has_effect
from splitred.legalise import legalise, libm_calls
from splitred.reference.arguments import Results, as_results, checked_arguments
from splitred.reference.arrays import is_lazy, unlabelled
from splitred.reference.scalars import evaluate
from splitred.reference.tensors import TENSOR_HANDLERS, Memory, slice_window
from splitred.split.exact.sums import FloatSum


class DaskKernel:
    """Call it on Dask arrays, or NumPy ones, for lazy results.

    The chunking fixes the bits: they do not depend on the workers, or on when tasks finish.
    """

    def __init__(
        self,
        program: Program,
        combiner: Combiner | None,
        batch_invariant: bool = False,
        exact: bool = False,
    ) -> None:
        self.program, self._combiner, self._options = program, combiner, (batch_invariant, exact)
        self._prepared = prepare(program, combiner, batch_invariant, exact)
        self.libm_calls = libm_calls(legalise(self._prepared.body))

    def __call__(self, *arrays: Any) -> Results:
        body, function = self._prepared.body, self.program.function
        arrays = tuple(map(unlabelled, arrays))
        taken = [checked_chunks(x, n) if is_lazy(x) else x for n, x in enumerate(arrays)]
        checked = checked_arguments(function, [_stand_in(x) if is_lazy(x) else x for x in taken])
        env: dict[str, Held] = {
            arg.name: _viewed(given, own.dtype) if is_lazy(given) else own
            for arg, given, own in zip(body.args, taken, checked)
        }
        with np.errstate(all="ignore"):
            results = list(map(asarray, self._block(body, env)))
        stays_classic = any(isinstance(x, Classic) for x in arrays)
        return as_results(results if stays_classic else list(map(in_users_backend, results)))

    def _block(self, block: Block, env: dict[str, Held]) -> list[Held]:
        for op in block.ops:
            try:
                env.update(zip([result.name for result in op.results], self._op(op, env)))
            except Error as error:
                error.locate(op.place)
                raise
        return [env[value.name] for value in block.yields]

    def _branches(self, op: If, env: dict[str, Held]) -> list[Held]:
        """A graph cannot wait for a lazy condition, so it holds both branches."""
        if not is_lazy(condition := env[op.operands[0].name]):
            return self._block(op.regions[0 if condition else 1], env)
        pairs = list(zip(*(self._block(region, env) for region in op.regions)))
        if any(a.shape != b.shape for a, b in pairs):
            raise Refused("not-chunkable", "the shape of this scf.if depends on a lazy condition")
        return [where(condition, a, b) for a, b in pairs]

    def _op(self, op: Op, env: dict[str, Held]) -> Sequence[Held]:
        operands = [env[value.name] for value in op.operands]
        if isinstance(op, GenericOp):
            if op.name == "linalg.fill" and not op.body.ops and not is_lazy(operands[0]):
                return [np.broadcast_to(operands[0], operands[1].shape)]
            captures = [(value, env[value.name]) for value in captured(op.body)]
            joining = self._prepared.reductions.get(op.results[0].name)
            if isinstance(joining, FloatSum) and isinstance(joining.divisor, Value):
                joining = replace(joining, divisor=_known(env[joining.divisor.name]))
            return generic_arrays(op, operands, captures, joining)
        if isinstance(op, If) and not has_effect(op):
            return self._branches(op, env)
        # On stand-ins, the reference checks the op and finds the shape of its result.
        local = {v.name: _stand_in(x) if is_lazy(x) else x for v, x in zip(op.operands, operands)}
        is_local = not any(map(is_lazy, operands)) or isinstance(op, Extent)
        if isinstance(op, ScalarOp) and not is_local:
            return [_scalar(op, operands)]
        is_view = type(op) in _VIEWS and not any(map(is_lazy, operands[1:]))
        if op.regions or not (is_local or is_view):
            raise Refused(
                "not-chunkable",
                f"{op_name(op)} cannot run on chunks; only elementwise ops, reductions, reshapes"
                " and slices can",
            )
        if type(op) in TENSOR_HANDLERS:
            results = [TENSOR_HANDLERS[type(op)](op, local, Memory(limit=math.inf))]
        else:
            evaluate([op], local)
            results = [local[result.name] for result in op.results]
        return results if is_local else [_VIEWS[type(op)](op, operands[0], local, results[0].shape)]

    def __reduce__(self) -> tuple[Any, ...]:
        """A combiner's merge is often a lambda, which only cloudpickle can carry."""
        return _unpickled, (self.program, cloudpickle.dumps(self._combiner), *self._options)

    def __repr__(self) -> str:
        function = self.program.function
        types = f"{list(function.arg_types)} -> {list(function.result_types)}"
        return f"<Dask kernel @{function.symbol}: {types}>"


def _unpickled(program: Program, combiner: bytes, *options: bool) -> DaskKernel:
    return DaskKernel(program, cloudpickle.loads(combiner), *options)


def _known(divisor: Held) -> int:
    if is_lazy(divisor):
        raise Refused("not-chunkable", "an exact mean needs its count before the graph is built")
    return int(divisor)


def _stand_in(array: Held) -> Held:
    """Of the same shape and dtype, in no memory."""
    return np.broadcast_to(np.zeros((), array.dtype.newbyteorder("=")), array.shape)


def _viewed(array: Held, dtype: np.dtype[Any]) -> Held:
    return array if array.dtype == dtype else array.astype(dtype)


def _scalar(op: ScalarOp, operands: Sequence[Held]) -> Held:
    run, meta = Run(scalar_program(op)), np.empty((), op.result.type.element.dtype)
    return map_blocks(lambda *xs: run(*xs)[0], *map(asarray, operands), meta=meta)


def _reshaped(_: Op, array: Held, __: object, shape: tuple[int, ...]) -> Held:
    return array.reshape(shape)


_VIEWS: dict[type[Op], Callable[[Any, Held, Any, tuple[int, ...]], Held]] = {
    Cast: _reshaped,
    ExpandShape: _reshaped,
    CollapseShape: _reshaped,
    ExtractSlice: lambda op, x, env, shape: x[slice_window(op, x.shape, env)[0]].reshape(shape),
    Extract: lambda op, x, env, _: x[tuple(int(env[value.name]) for value in op.operands[1:])],
}
