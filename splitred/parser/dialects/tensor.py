"""The `tensor` dialect and `bufferization.alloc_tensor`. What the IR lacks is built of the rest."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from splitred.affine import AffineMap
from splitred.ir import (
    INDEX,
    Block,
    Builder,
    Cast,
    CollapseShape,
    Constant,
    Empty,
    ExpandShape,
    Extent,
    Extract,
    ExtractSlice,
    Insert,
    InsertSlice,
    IteratorType,
    LoopIndex,
    Op,
    Shape,
    Size,
    Type,
    Value,
)
from splitred.ir.core import mixed, require_indices, require_tensor
from splitred.ir.scalar_ops import encode
from splitred.ir.tracing import Traced
from splitred.ir.types import shapes_agree, static_shape
from splitred.parser.attributes import parse_attribute
from splitred.parser.formats import Found, form, mixed_list, terminator
from splitred.parser.record import SEGMENTS, OpDef, Record
from splitred.parser.types import UNKNOWN, parse_type

if TYPE_CHECKING:
    from splitred.parser.reader import Reader

_WINDOW = ("static_offsets", "static_sizes", "static_strides")
_SLICE = " ".join(f"[{name}]" for name in _WINDOW)


def _element(type_: Type) -> Type:
    """An unranked tensor is a foreign type, which does not tell its element."""
    return UNKNOWN if type_.element is type_ else type_.element


def _gives(type_: Type) -> tuple[list[Type], list[Type]]:
    return [], [type_]


def _converts(source: Type, result: Type) -> tuple[list[Type], list[Type]]:
    return [source], [result]


def _plain(kind: type[Op], _: Reader, record: Record) -> list[Op]:
    return [kind(record.operands, record.results)]


def _result(record: Record) -> tuple[Shape, Type]:
    record.require_counts(None, 1, len(record.regions))
    type_ = require_tensor(f"the result of {record.name}", record.results)
    return type_.shape, type_.element


def finish(b: Builder, record: Record, value: Value) -> list[Op]:
    """The builder's ops, the last of which gave `value`, ending in the record's result."""
    stated = record.results[0].type
    if not shapes_agree(value.type.shape, stated.shape):
        raise record.fault(f"gives {value.type}, not {stated}")
    if value.type == stated:
        return [*b.ops[:-1], replace(b.ops[-1], results=record.results)]
    return [*b.ops, Cast((value,), record.results)]


def _empty(b: Builder, record: Record, dynamic: Sequence[Value]) -> Value:
    """Of the result's type."""
    shape, element = _result(record)
    require_indices(f"the sizes of {record.name}", dynamic, shape.count(None))
    return b.empty(mixed(shape, iter(dynamic)), element.element)


def _alloc_syntax(reader: Reader, record: Record) -> None:
    sizes, copied, hints = reader.bracketed("(", type(reader).name), [], []
    if reader.accept("copy"):
        copied = reader.bracketed("(", type(reader).name)
    if reader.accept("size_hint"):
        reader.expect("=")
        hints = [reader.name()]
    reader.attributes(record)
    reader.expect(":")
    record.result_types = (parse_type(reader),)
    record.attributes[SEGMENTS] = len(sizes), len(copied), len(hints)
    source = reader.uses(copied, record.result_types[: len(copied)])
    record.operands = (*map(reader.use, sizes), *source, *map(reader.use, hints))


def _alloc(_: Reader, record: Record) -> list[Op]:
    segments = record.integers(SEGMENTS)
    if len(segments) != 3 or min(segments) < 0 or sum(segments) != len(record.operands):
        raise record.fault(f"has operands that `{SEGMENTS}` does not describe")
    operands = record.operands[: segments[0] + segments[1]]
    return [
        Cast(operands, record.results)
        if segments[1]
        else Empty(operands, record.results, alloc=True)
    ]


def _rank(_: Reader, record: Record) -> list[Op]:
    require_indices("the result of tensor.rank", record.results, 1)
    rank = len(require_tensor("the source of tensor.rank", record.operands).shape)
    return [Constant((), record.results, encode(rank, INDEX))]


def _extract_slice(_: Reader, record: Record) -> list[Op]:
    offsets, sizes, strides = map(record.sizes, _WINDOW)
    return [ExtractSlice(record.operands, record.results, offsets, sizes, strides)]


def _insert_slice(_: Reader, record: Record) -> list[Op]:
    offsets, sizes, strides = map(record.sizes, _WINDOW)
    return [InsertSlice(record.operands, record.results, offsets, sizes, strides)]


def _parallel_insert_slice(reader: Reader, record: Record) -> list[Op]:
    """It gets a result, which `scf.forall` carries to the next iteration."""
    record.require_counts(None, 0)
    whole = require_tensor(f"the destination of {record.name}", record.operands[1:])
    record.results = (reader.builder(record).value("inserted", whole),)
    return _insert_slice(reader, record)


def _groups(reader: Reader, record: Record, _: Found) -> None:
    record.attributes["reassociation"] = parse_attribute(reader)


def _collapse(_: Reader, record: Record) -> list[Op]:
    return [CollapseShape(record.operands, record.results, record.integer_lists("reassociation"))]


def _output_shape(reader: Reader, record: Record, found: Found) -> None:
    if reader.accept("output_shape"):
        record.attributes["static_output_shape"] = mixed_list(reader, "[", found.names)


def _inferred_expand(reader: Reader, record: Record) -> list[Op]:
    """Before MLIR 19, the dynamic extent of a group is what its static ones leave of the source."""
    record.require_counts(1, 1)
    b, (shape, _), (source,) = reader.builder(record), _result(record), record.operands
    groups, dynamic = record.integer_lists("reassociation"), []
    for axis, group in zip(range(len(source.type.shape)), groups):
        extents = [extent for n, extent in enumerate(shape) if n in group]
        factor = math.prod(extent for extent in extents if extent is not None)
        if extents.count(None) > 1 or (None in extents and not factor):
            raise record.fault(f"needs an output_shape, to tell the extents of group {axis}")
        if None in extents:
            dynamic.append(b.index(b.affine(operator.floordiv, b.extent(source, axis), factor)))
    return [*b.ops, ExpandShape((source, *dynamic), record.results, groups)]


def _expand(reader: Reader, record: Record) -> list[Op]:
    """`output_shape` may give a number for an extent that the type leaves dynamic."""
    if "static_output_shape" not in record.attributes:
        return _inferred_expand(reader, record)
    b, (shape, _), static = (
        reader.builder(record),
        _result(record),
        record.sizes("static_output_shape"),
    )
    require_indices("the output_shape", record.operands[1:], static.count(None))
    if not shapes_agree(static, shape):
        raise record.fault(f"has an output_shape that is not that of {record.results[0].type}")
    sizes = mixed(static, iter(record.operands[1:]))
    dynamic = [b.index(size) for size, extent in zip(sizes, shape) if extent is None]
    operands = (*record.operands[:1], *dynamic)
    return [*b.ops, ExpandShape(operands, record.results, record.integer_lists("reassociation"))]


def _reshape_syntax(reader: Reader, record: Record) -> None:
    reader.typed_call(record, [reader.name(), *reader.bracketed("(", type(reader).name)])


def _reshape(reader: Reader, record: Record) -> list[Op]:
    """By way of one axis."""
    record.require_counts(2, 1)
    b, (source, extents), (shape, _) = reader.builder(record), record.operands, _result(record)
    whole = require_tensor("the source of tensor.reshape", record.operands)
    if extents.type.shape != (len(shape),) or not extents.type.element.is_integer:
        raise record.fault(f"needs {len(shape)} integers as its shape")
    # Compiled code needs sizes that come from the arguments' extents, and not from memory.
    listed = reader.listed.get(extents.name, ())

    def size(axis: int) -> Value:
        element = (
            listed[1 + axis] if listed and listed[0] is extents else b.extract(extents, [axis])
        )
        return Traced(b, element).astype(INDEX).value

    sizes = [size(axis) if extent is None else extent for axis, extent in enumerate(shape)]
    if whole.shape:
        flat = b.collapse(source, (tuple(range(len(whole.shape))),))
    else:
        flat = b.add(ExpandShape((source,), b.values("flat", [replace(whole, shape=(1,))]), ()))
    return finish(
        b, record, b.expand(flat, [sizes]) if sizes else b.collapse(b.cast(flat, (1,)), ())
    )


def _generated(b: Builder, record: Record, init: Value) -> Value:
    """Every element from the record's region, whose arguments are the indices."""
    record.require_counts(None, 1, 1)
    rank, source = len(init.type.shape), record.regions[0].body("tensor.yield")
    require_indices(f"the arguments of {record.name}'s body", source.args, rank)
    indices = [LoopIndex((), (arg,), dim) for dim, arg in enumerate(source.args)]
    body = Block((b.value("out", init.type.element),), (*indices, *source.ops), source.yields)
    loops: list[IteratorType] = ["parallel"] * rank
    maps = [AffineMap.identity(rank)]
    return b.generic([], [init], maps, loops, body, name=record.name).result


def _generate(reader: Reader, record: Record) -> list[Op]:
    b = reader.builder(record)
    return finish(b, record, _generated(b, record, _empty(b, record, record.operands)))


def _pad(reader: Reader, record: Record) -> list[Op] | None:
    """As MLIR lowers it: the region fills the whole result, then the source is inserted."""
    b, (shape, element) = reader.builder(record), _result(record)
    rank = len(require_tensor("the source of tensor.pad", record.operands).shape)
    amounts = record.sizes("static_low"), record.sizes("static_high")
    if {len(shape), *map(len, amounts)} != {rank}:
        raise record.fault(f"needs {rank} low amounts, high amounts and result extents")
    static, (source, *dynamic) = amounts[0] + amounts[1], record.operands
    require_indices("the dynamic amounts of tensor.pad", dynamic, static.count(None))
    if any((amount or 0) < 0 for amount in static):
        return None
    both = mixed(static, iter(dynamic))
    parts = zip(both[:rank], b.sizes(source), both[rank:])
    sizes = [b.affine(lambda low, size, high: low + size + high, *part) for part in parts]
    filled = _generated(b, record, b.empty(sizes, element.element))
    return finish(b, record, b.insert_slice(source, filled, both[:rank]))


def _concat_syntax(reader: Reader, record: Record) -> None:
    reader.expect("dim")
    reader.expect("(")
    record.attributes["dim"] = reader.integer()
    reader.expect(")")
    reader.typed_call(record, reader.optional_names())


def _concat(reader: Reader, record: Record) -> list[Op]:
    b, (shape, element), dim = reader.builder(record), _result(record), record.integer("dim")
    if not record.operands or not 0 <= dim < len(shape):
        raise record.fault(f"needs at least one operand, and an axis below {len(shape)}")
    across = (*shape[:dim], None, *shape[dim + 1 :])
    offsets: list[Size] = [0]
    for part in record.operands:
        if not shapes_agree(part.type.shape, across):
            raise record.fault(f"cannot make {part.type} a part of {record.results[0].type}")
        offsets.append(b.affine(lambda x, y: x + y, offsets[-1], b.extent(part, dim)))
    sizes = list(b.sizes(record.operands[0]))
    sizes[dim] = offsets[-1]
    whole = b.empty(sizes, element.element)
    for part, offset in zip(record.operands, offsets):
        whole = b.insert_slice(part, whole, [offset if n == dim else 0 for n in range(len(shape))])
    return finish(b, record, whole)


def _from_elements_syntax(reader: Reader, record: Record) -> None:
    names = reader.optional_names()
    reader.attributes(record)
    reader.expect(":")
    record.result_types = (parse_type(reader),)
    record.operands = reader.uses(names, [_element(record.result_types[0])] * len(names))


def _from_elements(reader: Reader, record: Record) -> list[Op]:
    b = reader.builder(record)
    whole = _empty(b, record, [])
    shape = static_shape(whole.type) or ()
    record.require_counts(math.prod(shape), 1)
    reader.listed[record.results[0].name] = record.results + record.operands
    positions = itertools.product(*map(range, shape)) if record.operands else ()
    for element, position in zip(record.operands, positions):
        operands = (element, whole, *map(b.index, position))
        whole = b.add(Insert(operands, (b.value("inserted", whole.type),)))
    return finish(b, record, whole)


def _splat_sizes(reader: Reader, _: Record, found: Found) -> None:
    if reader.token == "[":
        found.names.extend(reader.bracketed("[", type(reader).name))


def _splat(reader: Reader, record: Record) -> list[Op]:
    b, (shape, _) = reader.builder(record), _result(record)
    record.require_counts(1 + shape.count(None), 1)
    return finish(b, record, b.fill(record.operands[0], _empty(b, record, record.operands[1:])))


OPS = {
    "tensor.empty": OpDef(form("( %* ) attrs : type", _gives), partial(_plain, Empty)),
    "bufferization.alloc_tensor": OpDef(_alloc_syntax, _alloc),
    "tensor.dim": OpDef(
        form("attrs % , % : type", lambda t: ([t], [INDEX])), partial(_plain, Extent)
    ),
    "tensor.rank": OpDef(form("% attrs : type", lambda t: ([t], [INDEX])), _rank),
    "tensor.cast": OpDef(form("% attrs : type to type", _converts), partial(_plain, Cast)),
    "tensor.extract": OpDef(
        form("% [ %* ] attrs : type", lambda t: ([t], [_element(t)])), partial(_plain, Extract)
    ),
    "tensor.insert": OpDef(
        form("% into % [ %* ] attrs : type", lambda t: ([_element(t), t], [t])),
        partial(_plain, Insert),
    ),
    "tensor.extract_slice": OpDef(
        form(f"% {_SLICE} attrs : type to type", _converts), _extract_slice
    ),
    "tensor.insert_slice": OpDef(
        form(f"% into % {_SLICE} attrs : type into type", lambda a, b: ([a, b], [b])), _insert_slice
    ),
    "tensor.parallel_insert_slice": OpDef(
        form(f"% into % {_SLICE} attrs : type into type", lambda a, b: ([a, b], [])),
        _parallel_insert_slice,
        owner="scf.forall.in_parallel",
    ),
    "tensor.collapse_shape": OpDef(
        form("% groups attrs : type into type", _converts, groups=_groups), _collapse
    ),
    "tensor.expand_shape": OpDef(
        form(
            "% groups shape attrs : type into type", _converts, groups=_groups, shape=_output_shape
        ),
        _expand,
    ),
    "tensor.reshape": OpDef(_reshape_syntax, _reshape, varies=True),
    "tensor.generate": OpDef(form("%* region attrs : type", _gives), _generate),
    "tensor.pad": OpDef(
        form(
            "% ?nofold low [static_low] high [static_high] region attrs : type to type", _converts
        ),
        _pad,
    ),
    "tensor.yield": OpDef(terminator, is_terminator=True, owner="tensor."),
    "tensor.concat": OpDef(_concat_syntax, _concat),
    "tensor.from_elements": OpDef(_from_elements_syntax, _from_elements),
    "tensor.splat": OpDef(
        form("% sizes attrs : type", lambda t: ([_element(t)], [t]), sizes=_splat_sizes), _splat
    ),
}
