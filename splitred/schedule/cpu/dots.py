"""Contractions of 8- and 16-bit integers, several steps to one instruction.

Integer sums wrap, so grouping the steps changes no bit.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from splitred.affine import Dim
from splitred.affine.row_major import flat_index, loop_dims
from splitred.bufferise.nest import Nest, NestOp, Slot
from splitred.bufferise.ops import Buffer, BufferProgram
from splitred.bufferise.views import known
from splitred.ir import I8, I16, I32, Builder, Names, Op, ScalarOp, Value, integer_type
from splitred.ir.rewriting import replace_ops
from splitred.ir.tracing import Traced, traced
from splitred.schedule.cpu.contraction import is_tiled
from splitred.schedule.cpu.machine import Machine

_BIAS = 128


@dataclass(frozen=True, slots=True)
class PackedDot(Op):
    """An i32, plus the products of the `parts` fields of two more.

    Halves are signed. Of bytes, the first word's are unsigned and the second's signed.
    """

    parts: int  # 2 or 4

    def expand(self, b: Builder) -> None:
        """The same, in `arith`."""
        total, *words = traced(b, self.operands)
        part = integer_type(32 // self.parts)
        for n in range(self.parts):
            x, y = ((word >> n * part.bits).astype(part) for word in words)
            total += x.op("arith.extui" if self.parts == 4 else "arith.extsi", to=I32) * y
        b.ops[-1] = replace(b.ops[-1], results=self.results)


class _Factor(NamedTuple):
    slot: Slot
    extension: str

    @property
    def is_signed_byte(self) -> bool:
        return self.slot.buffer.element is I8 and self.extension == "arith.extsi"


def with_packed_dots(program: BufferProgram, machine: Machine) -> BufferProgram:
    names = Names(program.names)

    def rewrite(op: Op) -> list[Op] | None:
        if not isinstance(op, NestOp):
            return None
        nests = _in_dots(b := Builder(names), op.nest, machine)
        return [*b.ops, *(NestOp((), (), nest) for nest in nests)]

    body = replace_ops(program.body, rewrite)
    return replace(program, body=body, names=frozenset(names))


def _in_dots(b: Builder, nest: Nest, machine: Machine) -> list[Nest]:
    """Nests that compute the same: just this one, unless it is `acc + ext(x) * ext(y)` in i32."""
    factors = _factors(nest) if is_tiled(nest.footprint) and machine.dot_parts else None
    extents = known(nest.extents)
    if factors is None or extents is None or nest.limits:
        return [nest]
    last = nest.footprint.outer_to_inner(nest.footprint.independent)[-1]
    rows, columns = sorted(factors, key=lambda factor: last in factor.slot.offset.used_dims)
    parts = machine.dot_parts if rows.is_signed_byte and columns.is_signed_byte else 2
    dim = nest.footprint.ordered[-1]
    steps, rest = divmod(extents[dim], parts)
    if steps < 2:
        return [nest]

    def body(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        x, y = traced(inner, args[:parts]), traced(inner, args[parts:-1])
        first, second = _word(x, rows, parts), _word(y, columns, parts)
        # The instruction for bytes takes one side unsigned, so that side is raised by the bias.
        raised = first ^ 0x80808080 if parts == 4 else first
        result = inner.value("dot", I32)
        return [inner.add(PackedDot((args[-1], raised.value, second.value), (result,), parts))]

    inputs = [_moved(f.slot, nest, dim, parts, n) for f in (rows, columns) for n in range(parts)]
    block = b.block([*(("x", slot.buffer.element) for slot in inputs), ("acc", I32)], body)
    main = replace(_shortened(nest, dim, steps), inputs=tuple(inputs), body=block)
    nests = _unbiased(b, main, columns.slot, nest, dim, steps * parts) if parts == 4 else [main]
    if rest:
        tail = tuple(_moved(slot, nest, dim, 1, steps * parts) for slot in nest.inputs)
        nests.append(_resumed(replace(_shortened(nest, dim, rest), inputs=tail)))
    return nests


def _factors(nest: Nest) -> list[_Factor] | None:
    ops = {op.result: op for op in nest.body.ops if isinstance(op, ScalarOp)}
    if len(nest.body.ops) != 4 or len(ops) != 4 or [v.type for v in nest.accumulators] != [I32]:
        return None
    *extensions, product, total = ops.values()
    slots = dict(zip(nest.body.args, nest.inputs))
    is_dot = (product.name, total.name) == ("arith.muli", "arith.addi") and (
        set(product.operands) == {op.result for op in extensions}
        and set(total.operands) == {product.result, *nest.accumulators}
        and nest.body.yields == total.results
    )
    allowed = {("arith.extsi", I8), ("arith.extui", I8), ("arith.extsi", I16)}
    fit = all((op.name, op.types[0]) in allowed and op.operands[0] in slots for op in extensions)
    return (
        [_Factor(slots[op.operands[0]], op.name) for op in extensions] if is_dot and fit else None
    )


def _word(elements: Sequence[Traced], factor: _Factor, parts: int) -> Traced:
    if parts == 2 and elements[0].type is I8:
        elements = [x.op(factor.extension, to=I16) for x in elements]
    fields = (x.op("arith.extui", to=I32) << n * 32 // parts for n, x in enumerate(elements))
    return reduce(operator.or_, fields)


def _moved(slot: Slot, nest: Nest, dim: int, scale: int, shift: int) -> Slot:
    at = loop_dims(len(nest.extents))
    at[dim] = at[dim] * scale + shift
    return replace(slot, offset=slot.offset.substitute(at))


def _shortened(nest: Nest, dim: int, extent: int) -> Nest:
    return replace(nest, extents=(*nest.extents[:dim], extent, *nest.extents[dim + 1 :]))


def _resumed(nest: Nest) -> Nest:
    return replace(nest, inits=nest.outputs)


def _unbiased(
    b: Builder, main: Nest, columns: Slot, whole: Nest, dim: int, length: int
) -> list[Nest]:
    """Start each column of the result lower, by what the bias will add to it."""
    kept = [d for d in whole.independent if d in columns.offset.used_dims]
    shape = [whole.footprint.extents[d] for d in kept]
    buffer = Buffer(b.names.fresh("bias"), I32, whole.footprint.count(kept))
    starts = Slot(buffer, flat_index([Dim(d) for d in kept], shape))
    (init,) = whole.inits

    def added(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        return [inner.scalar("arith.addi", *args[:2])]

    def lowered(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        x, total = traced(inner, args)
        return [(total - x.astype(I32) * _BIAS).value]

    extents = _shortened(whole, dim, length).extents
    sums = Nest(
        tuple(1 if d in whole.independent and d not in kept else n for d, n in enumerate(extents)),
        whole.independent,
        (columns,),
        (init if isinstance(init, Value) else b.constant(0, I32),),
        (starts,),
        b.block([("x", I8), ("acc", I32)], lowered),
    )
    sums = replace(sums, sizes=whole.sizes)
    if isinstance(init, Value):
        return [sums, replace(main, inits=(starts,))]
    outputs = tuple(n if d in whole.independent else 1 for d, n in enumerate(extents))
    body = b.block([("x", I32)] * 3, added)
    prepared = Nest(outputs, whole.independent, (init, starts), sums.inits, whole.outputs, body)
    return [sums, replace(prepared, sizes=whole.sizes), _resumed(main)]
