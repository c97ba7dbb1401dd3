"""Scalar code on its way into loops: constants fold, and whatever could trap is checked first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from splitred import sizes
from splitred.affine import Binary, Const, Expr, Kind
from splitred.bufferise.conditions import Conditions
from splitred.bufferise.indexing import Indexing
from splitred.bufferise.intervals import dynamic_size
from splitred.bufferise.views import View, known
from splitred.bufferise.workers import Read, Write
from splitred.errors import Trap, Unsupported
from splitred.ir import (
    INDEX,
    AffineApply,
    Array,
    Assert,
    Builder,
    Constant,
    Extent,
    Extract,
    For,
    If,
    LoopIndex,
    Op,
    ScalarOp,
    ScalarType,
    Size,
    Value,
    While,
)
from splitred.ir.arithmetic import signed
from splitred.ir.copier import Copier
from splitred.ir.printer import op_name
from splitred.ir.tracing import Traced, where
from splitred.reference.scalars import evaluate
from splitred.sizes import Dynamic


def check(b: Builder, condition: Traced, message: str) -> None:
    b.ops.append(Assert((condition.value,), (), message, place=b.place))


def checked_index(b: Builder, index: Traced, extent: Size, what: str) -> Traced:
    """The index if it is in range. Otherwise 0, and the kernel will report it."""
    is_inside = index.op("arith.cmpi:ult", Traced(b, b.index(extent)))
    check(b, is_inside, f"{what}: an index is outside an axis whose extent is {extent}")
    return where(is_inside, index, 0)


@dataclass
class Scalars(Copier):
    """Copies scalar ops. Every value is renamed, since one op may be copied many times."""

    indexing: Indexing
    views: Mapping[str, View]
    known: dict[str, Array]  # by new name
    conditions: Conditions = field(default_factory=Conditions)
    dynamic: dict[str, Dynamic] = field(default_factory=dict)  # by new name
    # They go at the start of the function, once each, so that like stages use the same values.
    constants: dict[tuple[bytes, ScalarType], Op] = field(default_factory=dict)

    def size(self, value: Value) -> sizes.Extent | None:
        """What a new integer is, if the arguments' shapes decide it."""
        if (
            isinstance(value.type, ScalarType)
            and value.type.is_integer
            and value.name in self.known
        ):
            return int(signed(self.known[value.name], value.type))
        return self.dynamic.get(value.name)

    def measured(self, b: Builder, size: sizes.Extent) -> Value:
        if isinstance(size, int):
            return self.constant(b, np.array(size), INDEX)
        self.dynamic[(value := self.indexing.measured(size)).name] = size
        return value

    def constant(self, b: Builder, array: Array, type_: ScalarType) -> Value:
        if (key := (np.asarray(array).tobytes(), type_)) not in self.constants:
            value = (start := Builder(b.names)).constant(*key)
            (self.constants[key],), self.known[value.name] = start.ops, np.asarray(array)
        return self.constants[key].result

    def element(self, b: Builder, view: View, indices: Sequence[Expr]) -> Value:
        if view.buffer is None or not all(view.shape):
            return view.splat or b.constant(0, view.element)
        return self.indexing.load(b, view.buffer, view.offset(self.indexing, indices))

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        b.place = op.place or b.place
        if (size := self._as_size(op)) is not None:
            return [self.measured(b, size)]
        folded = self._folded(b, op)
        return self._guarded(b, op) if folded is None else folded

    def _as_size(self, op: Op) -> sizes.Extent | None:
        if isinstance(op, Extent):
            shape, axis = self.views[op.operands[0].name].shape, self.size(self[op.operands[1]])
            return shape[axis] if isinstance(axis, int) and 0 <= axis < len(shape) else None
        if not any(self[value].name in self.dynamic for value in op.operands):
            return None
        operands = [size for x in op.operands if (size := self.size(self[x])) is not None]
        return (
            dynamic_size(op, operands, self.conditions)
            if len(operands) == len(op.operands)
            else None
        )

    def _folded(self, b: Builder, op: Op) -> Sequence[Value] | None:
        if not isinstance(op, Constant | ScalarOp | AffineApply | Assert | Extract):
            return None
        env: dict[str, Array] = {}
        for value in op.operands:
            view = self.views.get(value.name)
            shape = known(view.shape) if view and view.is_whole else None
            if view and shape is not None and view.buffer and view.buffer.data is not None:
                env[value.name] = view.buffer.data.reshape(shape)
            elif view is None and self[value].name in self.known:
                env[value.name] = self.known[self[value].name]
            else:
                return None
        try:
            with np.errstate(all="ignore"):
                evaluate([op], env)
        except Trap:  # only if the op is reached, so the kernel must find out
            return None
        return [self.constant(b, env[result.name], result.type.element) for result in op.results]

    def _guarded(self, b: Builder, op: Op) -> Sequence[Value]:
        match op:
            case Extract(operands=(tensor, *indices)):
                view = self.views[tensor.name]
                return [self.element(b, view, self.checked(b, view, indices, "tensor.extract"))]
            case Read(operands=(tensor, *indices)):
                return [self.element(b, self.views[tensor.name], self._symbols(indices))]
            case Write(operands=(scalar, tensor, *indices)):
                view = self.views[tensor.name]
                assert view.buffer
                offset = view.offset(self.indexing, self._symbols(indices))
                self.indexing.store(b, self[scalar], view.buffer, offset)
                return []
            case Extent(operands=(tensor, axis)):
                return [
                    _extent(
                        b,
                        [Traced(b, self.measured(b, n)) for n in self.views[tensor.name].shape],
                        Traced(b, self[axis]),
                    )
                ]
            case ScalarOp() if op.definition.can_trap:
                return [_division(b, op, *(Traced(b, self[value]) for value in op.operands))]
            case AffineApply() if not all(result.is_pure_affine for result in op.map.results):
                self._check_divisors(b, op)
            case For():
                bounds, new = self.bounds(b, op), self.copy(b, op)
                b.ops.append(replace(new, operands=(*bounds, *new.operands[3:])))
                return new.results
            case Assert():
                op = replace(op, message=f"assertion failed: {op.message}")
            case LoopIndex() | ScalarOp() | AffineApply() | If() | While():
                pass
            case _:
                raise Unsupported(
                    f"cannot compile {op_name(op)} in the body of a Linalg op", op.place
                )
        return super().rewrite(b, op)

    def _symbols(self, indices: Sequence[Value]) -> list[Expr]:
        return [self.indexing.symbol(self[index]) for index in indices]

    def checked(self, b: Builder, view: View, indices: Sequence[Value], what: str) -> list[Expr]:
        for extent in view.shape:  # a bad index is replaced by 0
            self.conditions.at_most(1, extent)
        extents = [n if isinstance(n, int) else self.measured(b, n) for n in view.shape]
        safe = (checked_index(b, Traced(b, self[i]), n, what) for i, n in zip(indices, extents))
        return [self.indexing.symbol(index.value) for index in safe]

    def _check_divisors(self, b: Builder, op: AffineApply) -> None:
        """Generated code divides by 1 in place of a divisor below it."""
        pending, operands = list(op.map.results), tuple(map(self.__getitem__, op.operands))
        while pending:
            if isinstance(expr := pending.pop(), Binary):
                pending += [expr.left, expr.right]
                if expr.kind not in (Kind.ADD, Kind.MUL) and not isinstance(expr.right, Const):
                    result = (b.value("divisor", op.result.type),)
                    divisor = b.add(
                        AffineApply(operands, result, replace(op.map, results=(expr.right,)))
                    )
                    check(b, Traced(b, divisor) > 0, "an affine map divides by less than 1")

    def bounds(self, b: Builder, op: For) -> list[Value]:
        """A loop with a bad step is reported, and takes no trip."""
        lower, upper, step = (Traced(b, self[value]) for value in op.operands[:3])
        if self.known.get(step.value.name, np.array(0)) > 0:
            return [lower.value, upper.value, step.value]
        advances = step != 0 if op.is_unsigned else step > 0
        check(b, advances, "the step of scf.for is not positive")
        return [lower.value, where(advances, upper, lower).value, where(advances, step, 1).value]


def _extent(b: Builder, shape: Sequence[Traced], axis: Traced) -> Value:
    axis = checked_index(b, axis, len(shape), "tensor.dim")
    extent = shape[0]
    for n, other in enumerate(shape[1:], 1):
        extent = where(axis == n, other, extent)
    return extent.value


def _division(b: Builder, op: ScalarOp, numerator: Traced, divisor: Traced) -> Value:
    """The CPU traps on a divisor of 0, and on the least integer over -1, whose quotient wraps."""
    check(b, divisor != 0, "integer division by zero")
    if op.name.endswith("ui"):
        return numerator.op(op.name, where(divisor == 0, 1, divisor)).value
    is_negation = divisor == -1
    special = numerator.op("arith.muli", -1 if op.name == "arith.divsi" else 0)
    if divisor.type.bits == 1:
        return special.value
    return where(
        is_negation, special, numerator.op(op.name, where((divisor == 0) | is_negation, 1, divisor))
    ).value
