"""Running the original op where a guard does not hold."""

from __future__ import annotations

from collections.abc import Sequence

from splitred.affine import AffineMap
from splitred.combiners.rule import Literal, choose
from splitred.ir import I1, Builder, If, IteratorType, Value
from splitred.ir.draft import Draft, Operand
from splitred.ir.tracing import traced
from splitred.split.loop_split import Results, filled


def all_true(b: Builder, like: Operand) -> Operand:
    return Operand(filled(b, b.sizes(like.value), Literal.of(True, I1)), like.map)


def or_else(b: Builder, fast: Sequence[Value], holds: Operand, original: Draft) -> Results:
    """`fast` where `holds`, and elsewhere the results of `original`, which runs only if needed.

    The choice is made for each element, so that a NaN in one row changes no bit of another.
    """

    def slow(inner: Builder, _: object) -> Results:
        maps = [output.map for output in original.outputs]
        inputs = holds, *map(Operand, fast, maps)
        outputs = tuple(map(Operand, original.emit(inner, "in_order"), maps))

        def body(b: Builder, ins: Sequence[Value], accs: Sequence[Value], _: object) -> list[Value]:
            condition, *chosen = traced(b, ins)
            return [x.value for x in choose(condition, chosen, traced(b, accs))]

        unused = set(range(len(original.extents))).difference(*(m.used_dims for m in maps))
        return original.without(unused, inputs, outputs, body).emit(inner, "chosen")

    regions = b.block((), lambda *_: fast), b.block((), slow)
    results = b.values("guarded", [value.type for value in fast])
    b.ops.append(If((_everywhere(b, holds.value),), results, regions=regions, place=b.place))
    return results


def _everywhere(b: Builder, flags: Value) -> Value:
    def body(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        return [inner.scalar("arith.andi", *args)]

    if rank := len(flags.type.shape):
        maps, start = (
            (AffineMap.identity(rank), AffineMap.of(rank)),
            filled(b, (), Literal.of(True, I1)),
        )
        loops: list[IteratorType] = ["reduction"] * rank
        flags = b.generic([flags], [start], maps, loops, body, "all_hold").result
    return b.extract(flags, ())
