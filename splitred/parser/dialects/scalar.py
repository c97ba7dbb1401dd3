"""The ops of `arith`, `math` and `complex`, on scalars and on whole tensors, and `affine.apply`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from splitred.affine import AffineMap
from splitred.ir import (
    I1,
    I64,
    INDEX,
    AffineApply,
    Builder,
    GenericOp,
    IteratorType,
    Op,
    ScalarOp,
    ScalarType,
    TensorType,
    Type,
    Value,
)
from splitred.ir.core import require_types
from splitred.ir.scalar_ops import FLAG_NAMES
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.parser.attributes import Bracketed, parse_attribute
from splitred.parser.record import OpDef, Record
from splitred.parser.types import UNKNOWN, parse_type

if TYPE_CHECKING:
    from splitred.parser.reader import Reader

# Appends the scalar ops that give a record's results, from scalar operands.
Compute = Callable[[Builder, Record, Sequence[Value]], Sequence[Value]]

_FLAG_ATTRIBUTES = {"fastmath": "fastmath", "overflow": "overflowFlags"}
_ROUNDINGS = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
OLD_NAMES = {"arith.maxf": "arith.maximumf", "arith.minf": "arith.minimumf"}
_NON_NEGATIVE = ("arith.extui", "arith.uitofp", "arith.index_castui")  # may promise it, as `nneg`


def _scalar_syntax(reader: Reader, record: Record) -> None:
    row = SCALAR_OPS[record.name]
    signature = row.signature
    if row.predicates:
        record.attributes["predicate"] = _choice(reader, row.predicates)
        reader.expect(",")
    if record.name == "math.clampf":
        names = [reader.name()]
        reader.expect("to")
        names += reader.bracketed("[", type(reader).name)
    else:
        names = reader.optional_names()
    if len(names) != signature.arity:
        raise reader.error(f"{record.name} takes {signature.arity} operand(s), not {len(names)}")
    if row.flags == "fastmath" and reader.token in _ROUNDINGS:
        record.attributes["roundingmode"] = _choice(reader, _ROUNDINGS)
    if record.name in _NON_NEGATIVE:
        reader.accept("nneg")  # a promise, which the result does not depend on
    _flags_syntax(reader, record, row.flags)
    first = parse_type(reader)

    types: list[Type] = [first] * signature.arity
    result: Type | None = None
    if signature.syntax == "cast":
        for n in range(1, signature.arity):
            reader.expect(",")
            types[n] = parse_type(reader)
        reader.expect("to")
        result = parse_type(reader)
    elif signature.syntax == "result":
        result, types = first, [first.element.part if first.is_modelled else UNKNOWN] * 2
    elif signature.syntax == "operands":
        reader.expect(",")
        types[1] = parse_type(reader)
    elif record.name == "arith.select":
        types = [first, *[parse_type(reader)] * 2] if reader.accept(",") else [I1, first, first]
    record.operands = reader.uses(names, types)
    record.result_types = (result or _result_type(signature.result, types),)


def _result_type(infer: Callable[..., ScalarType] | None, types: Sequence[Type]) -> Type:
    last = types[-1]
    if infer is None or not (types[0].is_modelled and last.is_modelled):
        return UNKNOWN
    element = infer(*[type_.element for type_ in types])
    return last if element is last.element else last.with_element(element)


def _choice(reader: Reader, options: Collection[str]) -> int:
    """The position of a keyword, which is how the generic syntax writes it."""
    if reader.token.strip('"') not in options:
        raise reader.expected(f"one of {', '.join(options)}")
    return list(options).index(reader.take().strip('"'))


def _flags_syntax(reader: Reader, record: Record, kind: str | None) -> None:
    """All from the operands to the types."""
    if kind == "exact" and reader.accept(kind):
        record.attributes["isExact"] = None
    elif kind and reader.accept(kind):
        first = reader.at
        reader.bracketed("<", lambda _: reader.word("a flag"))
        words = reader.tokens[first + 1 : reader.at - 1]
        record.attributes[_FLAG_ATTRIBUTES[kind]] = Bracketed(f"#arith.{kind}", words)
    reader.attributes(record)
    reader.expect(":")


def _flags(record: Record, kind: str | None) -> frozenset[str]:
    if not record.attributes or kind is None:
        return frozenset()
    if kind == "exact":
        return frozenset(["exact"] if "isExact" in record.attributes else [])
    words = frozenset(record.keywords(_FLAG_ATTRIBUTES[kind]))
    return (words - {"none", "fast"}).union(FLAG_NAMES["fastmath"] if "fast" in words else ())


def _scalar_op(record: Record, operands: tuple[Value, ...], results: tuple[Value, ...]) -> ScalarOp:
    row, predicate = SCALAR_OPS[record.name], None
    if row.predicates:
        position = record.integer("predicate")
        if not 0 <= position < len(row.predicates):
            raise record.fault(f"has no predicate {position}")
        predicate = list(row.predicates)[position]
    flags = _flags(record, row.flags)
    return ScalarOp(operands, results, record.name, predicate, flags, place=record.place)


def _one_op(b: Builder, record: Record, operands: Sequence[Value]) -> list[Value]:
    result = b.value("element", record.results[0].type.element)
    return [b.add(_scalar_op(record, tuple(operands), (result,)))]


def _scalar(reader: Reader, record: Record) -> Sequence[Op] | None:
    record.require_counts(SCALAR_OPS[record.name].signature.arity, 1)
    if "roundingmode" in record.attributes and record.integer("roundingmode") != 0:
        return None
    if isinstance(record.results[0].type, TensorType):
        return _on_tensors(reader.builder(record), record, _one_op)
    return [_scalar_op(record, record.operands, record.results)]


def _on_tensors(b: Builder, record: Record, compute: Compute) -> list[Op]:
    """An elementwise `GenericOp`. Only the condition of a select may be a scalar."""
    operands, results = record.operands, record.results
    tensors = operands[1:] if record.name == "arith.select" else operands
    if not all(isinstance(value.type, TensorType) for value in tensors + results):
        raise record.fault("cannot mix tensors and scalars")
    shape = results[0].type.shape
    if any(len(value.type.shape) != len(shape) for value in tensors):
        raise record.fault("needs tensors of one shape")
    sizes = [b.extent(tensors[0], n) if size is None else size for n, size in enumerate(shape)]
    inits = [b.cast(b.empty(sizes, result.type.element), shape) for result in results]
    every, identity = (*operands, *inits), AffineMap.identity(len(shape))
    maps = [identity if isinstance(v.type, TensorType) else AffineMap.of(len(shape)) for v in every]
    body = b.block(
        [("in", value.type.element) for value in operands]
        + [("out", init.type.element) for init in inits],
        lambda inner, args: compute(inner, record, args[: len(operands)]),
    )
    loops = tuple[IteratorType, ...](["parallel"] * len(shape))
    op = GenericOp(every, results, tuple(maps), loops, len(operands), record.name, regions=(body,))
    return [*b.ops, op]


def _pair_syntax(reader: Reader, record: Record) -> None:
    names = reader.optional_names()
    _flags_syntax(reader, record, "fastmath" if record.name == "math.sincos" else None)
    first = second = parse_type(reader)
    if record.name == "arith.addui_extended":
        reader.expect(",")
        second = parse_type(reader)
    record.operands = reader.uses(names, [first] * len(names))
    record.result_types = (first, second)


def _pair(compute: Compute, arity: int, reader: Reader, record: Record) -> Sequence[Op]:
    """An op with two results, as ops with one each. `compute` uses neither of those it returns."""
    record.require_counts(arity, 2)
    b = reader.builder(record)
    if isinstance(record.results[0].type, TensorType):
        return _on_tensors(b, record, compute)
    computed = compute(b, record, record.operands)
    require_types(f"the results of {record.name}", record.results, [v.type for v in computed])
    renamed = dict(zip(computed, record.results))
    return [replace(op, results=(renamed.get(op.result, op.result),)) for op in b.ops]


def _sine_and_cosine(b: Builder, record: Record, operands: Sequence[Value]) -> list[Value]:
    flags = _flags(record, "fastmath")
    return [b.scalar(name, *operands, flags=flags) for name in ("math.sin", "math.cos")]


def _sum_and_carry(b: Builder, _: Record, operands: Sequence[Value]) -> list[Value]:
    x, y = operands
    total = b.scalar("arith.addi", x, y)
    room = b.scalar("arith.xori", x, b.constant(-1, x.type.element))
    return [total, b.scalar("arith.cmpi", y, room, predicate="ugt")]


def _low_and_high(
    sign: Literal["s", "u"], b: Builder, _: Record, operands: Sequence[Value]
) -> list[Value]:
    """The halves of a product of twice the width, worked out in i64."""
    low = b.scalar("arith.muli", *operands)
    type_ = low.type.element
    widen, narrow = (f"ext{sign}i", "trunci") if type_ is not INDEX else ("index_cast",) * 2
    x, y = (v if type_ is I64 else b.scalar(f"arith.{widen}", v, to=I64) for v in operands)

    def op(name: str, left: Value, right: Value | int) -> Value:
        second = right if isinstance(right, Value) else b.constant(right, I64)
        return b.scalar(f"arith.{name}", left, second)

    if type_.bits <= 32:
        high = op("shrui", op("muli", x, y), type_.bits)
    else:
        high = _high_word(op, x, y)
        if sign == "s":  # read as unsigned, a negative factor is 2**64 too large
            for factor, other in ((x, y), (y, x)):
                high = op("subi", high, op("andi", op("shrsi", factor, 63), other))
        if type_.bits < 64:
            rest = op("shrui", op("muli", x, y), type_.bits)
            high = op("ori", op("shli", high, 64 - type_.bits), rest)
    return [low, high if type_ is I64 else b.scalar(f"arith.{narrow}", high, to=type_)]


def _high_word(op: Callable[[str, Value, Value | int], Value], x: Value, y: Value) -> Value:
    """Of the unsigned 128-bit product, by long multiplication in two digits."""

    def digits(word: Value) -> tuple[Value, Value]:
        return op("andi", word, (1 << 32) - 1), op("shrui", word, 32)

    (x0, x1), (y0, y1) = digits(x), digits(y)
    middle, carry = digits(op("addi", op("muli", x1, y0), op("shrui", op("muli", x0, y0), 32)))
    more = op("shrui", op("addi", op("muli", x0, y1), middle), 32)
    return op("addi", op("addi", op("muli", x1, y1), carry), more)


def _affine_syntax(reader: Reader, record: Record) -> None:
    first = reader.at
    applied = record.attributes["map"] = parse_attribute(reader)
    names = reader.bracketed("(", type(reader).name)
    if isinstance(applied, AffineMap) and len(names) != applied.num_dims:
        raise reader.error(f"the map has {applied.num_dims} dimension(s), not {len(names)}", first)
    if reader.token == "[":
        names += reader.bracketed("[", type(reader).name)
    reader.attributes(record)
    record.operands, record.result_types = tuple(map(reader.use, names)), (INDEX,)


def _affine(kind: Literal["apply", "min", "max"], _: Reader, record: Record) -> list[Op]:
    applied = record.attribute("map", AffineMap, "an affine map")
    return [AffineApply(record.operands, record.results, applied, kind)]


OPS = {
    **dict.fromkeys(SCALAR_OPS, OpDef(_scalar_syntax, _scalar)),
    "math.sincos": OpDef(_pair_syntax, partial(_pair, _sine_and_cosine, 1)),
    "arith.addui_extended": OpDef(_pair_syntax, partial(_pair, _sum_and_carry, 2)),
    "arith.mulsi_extended": OpDef(_pair_syntax, partial(_pair, partial(_low_and_high, "s"), 2)),
    "arith.mului_extended": OpDef(_pair_syntax, partial(_pair, partial(_low_and_high, "u"), 2)),
    "affine.apply": OpDef(_affine_syntax, partial(_affine, "apply")),
    "affine.min": OpDef(_affine_syntax, partial(_affine, "min")),
    "affine.max": OpDef(_affine_syntax, partial(_affine, "max")),
}
