"""The `linalg` dialect. Every op with loops becomes one `GenericOp`; softmax becomes several."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from splitred.affine import AffineMap, Dim
from splitred.ir import (
    F32,
    I1,
    I32,
    I64,
    INDEX,
    Block,
    Builder,
    GenericOp,
    IteratorType,
    LoopIndex,
    Op,
    Opaque,
    ScalarType,
    TensorType,
    Type,
    Value,
)
from splitred.ir.builder import BodyFunction
from splitred.ir.core import require_tensor, spell, types_of
from splitred.ir.generic import is_memref
from splitred.ir.named_bodies import ARITIES
from splitred.ir.named_ops import NAMED_OPS, REMOVED_OPS, NamedForm, NamedOptions, expand_named
from splitred.ir.printer import commas
from splitred.limits import MAX_RANK
from splitred.parser.attributes import Bracketed, parse_attribute
from splitred.parser.dialects import scalar
from splitred.parser.formats import form, terminator
from splitred.parser.literals import dense_data
from splitred.parser.record import SEGMENTS, OpDef, Record, Region
from splitred.parser.types import parse_optional_results

if TYPE_CHECKING:
    from splitred.parser.reader import Reader

# Those that say what an op computes. The others are the user's.
_INHERENT = frozenset(
    f"""{SEGMENTS} indexing_maps iterator_types strides dilations permutation dimensions cast kind
    fun doc library_call linalg.memoized_indexing_maps""".split()
)
_ITERATORS: dict[str, IteratorType] = {"parallel": "parallel", "reduction": "reduction"}
_AXES = {
    "linalg.transpose": "permutation",
    "linalg.broadcast": "dimensions",
    "linalg.reduce": "dimensions",
}


def _operands_syntax(reader: Reader, record: Record) -> None:
    """`{attributes} ins(...) outs(...)`, each optional."""
    reader.properties(record)
    reader.attributes(record)
    inputs, inits = reader.operand_group("ins"), reader.operand_group("outs")
    record.operands = inputs + inits
    record.attributes[SEGMENTS] = len(inputs), len(inits)


def _generic_syntax(reader: Reader, record: Record) -> None:
    if reader.token != "{":  # an alias
        first, traits = reader.at, parse_attribute(reader)
        if not isinstance(traits, dict):
            raise reader.error("expected the attributes indexing_maps and iterator_types", first)
        record.attributes.update(traits)
    _operands_syntax(reader, record)
    if reader.accept("attrs"):
        reader.expect("=")
        reader.attributes(record)
    reader.region(record)
    record.result_types = parse_optional_results(reader)


def _named_syntax(reader: Reader, record: Record) -> None:
    if reader.token == "<" and reader.tokens[reader.at + 2] == ">":  # `<add>`, after MLIR 22
        record.attributes["kind"] = Bracketed("", reader.bracketed("<", type(reader).take))
    reader.assignments(record, "kind", "indexing_maps")
    _operands_syntax(reader, record)
    reader.attributes(record)
    record.result_types = parse_optional_results(reader)
    reader.assignments(record, "indexing_maps")  # where MLIR 20 prints them


def _destination_syntax(reader: Reader, record: Record) -> None:
    """The ops whose result types are not written: those of the `outs`."""
    _operands_syntax(reader, record)
    if axes := _AXES.get(record.name):
        reader.expect(axes)
        reader.expect("=")
        record.attributes[axes] = tuple(reader.bracketed("[", type(reader).integer))
    reader.attributes(record)
    inits = record.operands[record.integers(SEGMENTS)[0] :]
    record.result_types = types_of(init for init in inits if not is_memref(init))


def _mapping_syntax(reader: Reader, record: Record) -> None:
    """`linalg.map` and `linalg.reduce`, with a region or with the name of its one op."""
    payload = None
    if reader.accept("{"):
        place = reader.place()
        name = reader.take().strip('"') if reader.token else ""
        payload = Record(scalar.OLD_NAMES.get(name, name), place)
        reader.attributes(payload)
        reader.expect("}")
    _destination_syntax(reader, record)
    if payload is None:
        reader.region(record, reader.bracketed("(", type(reader).argument))
    elif record.operands:
        record.regions.append(_short_region(reader, record, payload))


def _short_region(reader: Reader, record: Record, payload: Record) -> Region:
    b = reader.builder(record)
    *inputs, output = args = [b.value("in", value.type.element) for value in record.operands]
    payload.operands = (output, *inputs) if record.name == "linalg.reduce" else tuple(inputs)
    payload.results = (b.value("element", output.type),)
    ops = reader.build(scalar.OPS.get(payload.name), payload) or [_foreign_op(payload)]
    return Region(tuple(args), [*ops, Opaque(payload.results, (), "linalg.yield")], [0, 0])


def _foreign_op(record: Record) -> Opaque:
    """An op of an implicit body that is not modelled. It needs a spelling, though it had none."""
    operands, (result,) = record.operands, record.results
    op = Opaque(operands, record.results, record.name)
    signature = f"({commas(types_of(operands))}) -> {result.type}"
    spell(
        op, (f'{result} = "{record.name}"({commas(operands)}) : {signature}',), record.place, None
    )
    return op


def _num_inputs(record: Record, num_inits: int = 1) -> int:
    total = len(record.operands)
    segments = record.integers(SEGMENTS) if SEGMENTS in record.attributes else None
    inputs, *inits = segments or (total - num_inits, num_inits)
    if inits != [total - inputs] or not 0 <= inputs < total:
        raise record.fault("needs an `outs` operand" if inputs >= total else f"has bad {SEGMENTS}")
    return inputs


def _loops(
    record: Record,
    maps: Sequence[AffineMap],
    iterators: Sequence[IteratorType],
    num_inputs: int,
    body: Block | None = None,
) -> list[Op]:
    """`body` serves where the text shows none."""
    if record.regions or body is None:
        record.require_counts(None, None, 1)
        body = record.regions[0].body("linalg.yield")
    own = tuple([item for item in record.attribute_texts.items() if item[0] not in _INHERENT])
    structure = tuple(maps), tuple(iterators), num_inputs
    return [
        GenericOp(record.operands, record.results, *structure, record.name, own, regions=(body,))
    ]


def _generic(reader: Reader, record: Record) -> list[Op]:
    iterators = []
    for item in record.attribute("iterator_types", tuple, "a list"):
        word = "".join(item.tokens) if isinstance(item, Bracketed) else item
        if not isinstance(word, str) or word not in _ITERATORS:
            raise record.fault('has an iterator type that is neither "parallel" nor "reduction"')
        iterators.append(_ITERATORS[word])
    maps = record.items("indexing_maps", AffineMap, "affine maps")
    if record.integers(SEGMENTS) == (len(maps), 0) and not record.results:
        return _for_effect(reader, record, maps, iterators)
    return _loops(record, maps, iterators, _num_inputs(record))


def _for_effect(
    reader: Reader, record: Record, maps: Sequence[AffineMap], iterators: Sequence[IteratorType]
) -> list[Op]:
    """Fusion leaves an op that only asserts without `outs`. A `GenericOp` needs one, to ignore."""
    record.require_counts(len(maps), 0, 1)
    tensors = [n for n, value in enumerate(record.operands) if isinstance(value.type, TensorType)]
    if not tensors:
        raise record.fault("needs a tensor operand")
    b, init, body = (
        reader.builder(record),
        record.operands[tensors[0]],
        record.regions.pop().body("linalg.yield"),
    )
    out = b.value("out", init.type.element)
    record.operands += (init,)
    record.results = () if is_memref(init) else (b.value("unused", init.type),)
    body = Block((*body.args, out), body.ops, (*body.yields, out))
    return _loops(record, [*maps, maps[tensors[0]]], iterators, len(maps), body)


def _map(reader: Reader, record: Record) -> list[Op]:
    inputs, rank = _num_inputs(record), len(require_tensor("each operand", record.operands).shape)
    loops: list[IteratorType] = ["parallel"] * rank
    for region in record.regions:
        if len(region.args) == inputs:  # before MLIR 22, the init has no argument
            region.args += (reader.builder(record).value("out", record.operands[-1].type.element),)
    return _loops(record, [AffineMap.identity(rank)] * len(record.operands), loops, inputs)


def _reduction(rank: int, dims: Sequence[int]) -> tuple[AffineMap, list[IteratorType]]:
    """The output's map, and the iterator types."""
    kept = AffineMap.of(rank, *[Dim(n) for n in range(rank) if n not in dims])
    return kept, ["reduction" if n in dims else "parallel" for n in range(rank)]


def _reduce(_: Reader, record: Record) -> list[Op]:
    count = _num_inputs(record, len(record.operands) // 2)
    rank, dims = len(record.operands[0].type.shape), record.integers("dimensions")
    if list(dims) != [n for n in range(rank) if n in dims]:
        raise record.fault(f"needs `dimensions` that increase and are below the rank, {rank}")
    kept, iterators = _reduction(rank, dims)
    return _loops(record, [AffineMap.identity(rank)] * count + [kept] * count, iterators, count)


def _steps(record: Record, name: str) -> tuple[int, ...]:
    """Strides or dilations: `dense<2> : tensor<2xi64>`, or the same with a vector type."""
    value = record.attribute(name, Bracketed, "dense integers")
    length = re.fullmatch(r"\w+<(\d\d?)xi64>", str(value.type).replace(" ", ""))
    if value.name != "dense" or not length or int(length[1]) > MAX_RANK:
        raise record.fault(f"needs the attribute `{name}` to hold a few dense i64 integers")
    shape = (int(length[1]),)
    steps = np.frombuffer(dense_data(value.tokens, shape, I64), I64.dtype)
    return tuple(np.broadcast_to(steps, shape).tolist())


_OPTIONS: dict[str, Callable[[Record, str], Any]] = {
    "indexing_maps": lambda record, name: record.items(name, AffineMap, "affine maps"),
    "strides": _steps,
    "dilations": _steps,
    "permutation": Record.integers,
    "dimensions": Record.integers,
    **dict.fromkeys(("cast", "kind", "fun"), lambda record, name: "".join(record.keywords(name))),
}


def _named(reader: Reader, record: Record) -> list[Op] | None:
    given = {
        name: read(record, name) for name, read in _OPTIONS.items() if name in record.attributes
    }
    options, inputs, types = NamedOptions(**given), _num_inputs(record), types_of(record.operands)
    if options.kind and options.kind not in ARITIES:  # each release has more
        return None
    kinds = tuple([(type_ is type_.element, len(type_.shape), type_.element) for type_ in types])
    key: Hashable = record.name, kinds, inputs, options
    if key not in reader.named_forms:
        is_modelled = all(type_.element.is_modelled for type_ in types)
        stand_ins = types if is_modelled else _stand_ins(types)
        named = expand_named(_row(record.name, stand_ins), stand_ins, inputs, options, reader.names)
        reader.named_forms[key] = (
            named if is_modelled else _with_foreign_body(reader, record, named)
        )
    named = reader.named_forms[key]
    return _loops(record, named.indexing_maps, named.iterator_types, inputs, named.body)


def _row(name: str, types: Sequence[Type]) -> str:
    """Before MLIR 22, a fill converts its value, and a pooling of floats may be called unsigned."""
    if name == "linalg.fill" and types[0] is types[0].element is not types[-1].element:
        return "linalg.copy"
    are_floats = types[0].element.kind == types[-1].element.kind == "float"
    return name.removesuffix("_unsigned") if are_floats and "pooling" in name else name


def _stand_ins(types: Sequence[Type]) -> list[Type]:
    """Modelled types that give the same loops as these."""
    element: ScalarType = I32 if re.fullmatch(r"[su]?i\d+", types[-1].element.name) else F32
    return [type_ if type_.element is I1 else type_.with_element(element) for type_ in types]


def _with_foreign_body(reader: Reader, record: Record, named: NamedForm) -> NamedForm:
    def build(b: Builder, args: tuple[Value, ...]) -> list[Value]:
        result = b.value("element", args[-1].type)
        return [b.add(_foreign_op(Record(record.name, record.place, args, results=(result,))))]

    args = [("in", value.type.element) for value in record.operands]
    return replace(named, body=reader.builder(record).block(args, build))


def _softmax_syntax(reader: Reader, record: Record) -> None:
    reader.attributes(record)
    reader.expect("dimension")
    reader.expect("(")
    record.attributes["dimension"] = reader.integer()
    reader.expect(")")
    _named_syntax(reader, record)


def _softmax(reader: Reader, record: Record) -> list[Op]:
    """MLIR's own decomposition."""
    record.require_counts(2, 1)
    b, (source, init), dim = reader.builder(record), record.operands, record.integer("dimension")
    rank, element = len(source.type.shape), source.type.element
    if not 0 <= dim < rank or element.kind != "float" or not isinstance(init.type, TensorType):
        raise record.fault(f"needs tensors of floats that have an axis {dim}")
    every, (kept, iterators) = AffineMap.identity(rank), _reduction(rank, [dim])
    parallel: list[IteratorType] = ["parallel"] * rank
    empty = b.empty([b.extent(source, n) for n in range(rank) if n != dim], element)

    def reduce(name: str, neutral: float, terms: Value, hint: str) -> Value:
        start = b.fill(b.constant(neutral, element), empty)
        body: BodyFunction = lambda inner, args: [inner.scalar(name, *args)]  # noqa: E731
        return b.generic([terms], [start], [every, kept], iterators, body, hint, record.name).result

    def combine(left: Value, right: Value, body: BodyFunction, hint: str) -> GenericOp:
        maps = [every, kept, every]
        return b.generic([left, right], [init], maps, parallel, body, hint, record.name)

    def shifted_exp(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        return [inner.scalar("math.exp", inner.scalar("arith.subf", *args[:2]))]

    largest = reduce("arith.maxnumf", -math.nan, source, "max")
    powers = combine(source, largest, shifted_exp, "exp").result
    total = reduce("arith.addf", 0.0, powers, "sum")
    last = combine(powers, total, lambda inner, a: [inner.scalar("arith.divf", *a[:2])], "softmax")
    return [*b.ops[:-1], replace(last, results=record.results)]


def _index(_: Reader, record: Record) -> list[Op]:
    return [LoopIndex(record.operands, record.results, record.integer("dim"))]


OPS = {
    **{
        name: OpDef(
            _destination_syntax if name in _AXES else _named_syntax, _named, takes_any_type=True
        )
        for name in NAMED_OPS
    },
    **dict.fromkeys(REMOVED_OPS, OpDef(_named_syntax, _named, takes_any_type=True, varies=True)),
    "linalg.generic": OpDef(_generic_syntax, _generic, takes_any_type=True),
    "linalg.map": OpDef(_mapping_syntax, _map, takes_any_type=True),
    "linalg.reduce": OpDef(_mapping_syntax, _reduce, takes_any_type=True),
    "linalg.softmax": OpDef(_softmax_syntax, _softmax),
    "linalg.index": OpDef(
        form("$dim attrs : index", lambda: ([], [INDEX])), _index, owner="linalg."
    ),
    "linalg.yield": OpDef(terminator, is_terminator=True, owner="linalg."),
}
