"""The reductions of `iree_linalg_ext` and `tm_tensor`, each as `GenericOp`s that can be split.

They compute what IREE's lowering to loops does, for any region.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from splitred.affine import AffineMap, Dim
from splitred.ir import (
    F32,
    I1,
    INDEX,
    Block,
    Builder,
    For,
    GenericOp,
    If,
    IteratorType,
    Op,
    Opaque,
    ScalarType,
    Size,
    TensorType,
    Value,
)
from splitred.ir.core import require, require_tensor, require_types, types_of
from splitred.ir.simplification import is_total
from splitred.ir.tracing import Traced, call, traced, where
from splitred.ir.traversal import walk
from splitred.parser.formats import terminator
from splitred.parser.record import SEGMENTS, OpDef, Record
from splitred.parser.types import parse_type

if TYPE_CHECKING:
    from splitred.parser.reader import Reader

# Any other attribute without a dialect's prefix may change what an op computes.
_ATTRIBUTES = frozenset(
    f"""{SEGMENTS} dimension inclusive indexing_maps decomposition_config lowering_config
    compilation_info""".split()
)
_LOG2_E = math.log2(math.e)
Loops = tuple[int, ...]


class _Indexed(NamedTuple):
    """An operand, with the loop along each of its axes."""

    value: Value
    loops: Loops


@dataclass(frozen=True)
class _Expansion:
    b: Builder
    record: Record
    region: Block

    def generic(
        self,
        inputs: Sequence[_Indexed],
        inits: Sequence[_Indexed],
        body: Callable[..., Sequence[Traced]],
        hint: str,
    ) -> tuple[Value, ...]:
        """Over the loops that the operands have. Those that some output lacks are reductions."""
        loops = sorted({loop for operand in (*inputs, *inits) for loop in operand.loops})
        maps = [
            AffineMap.of(len(loops), *(Dim(loops.index(loop)) for loop in operand.loops))
            for operand in (*inputs, *inits)
        ]
        kinds: list[IteratorType] = [
            "parallel" if all(loop in init.loops for init in inits) else "reduction"
            for loop in loops
        ]
        return self.b.generic(
            [operand.value for operand in inputs],
            [operand.value for operand in inits],
            maps,
            kinds,
            lambda b, args: [x.value for x in body(*traced(b, args))],
            hint,
            self.record.name,
        ).results

    def along(self, source: Value) -> tuple[int, Loops, Loops]:
        """The op's dimension, the loops of its source, and those but that one."""
        dim, rank = (
            self.record.integer("dimension"),
            len(require_tensor("the source", [source]).shape),
        )
        require(0 <= dim < rank, f"{source.type} has no axis {dim}")
        return dim, tuple(range(rank)), tuple(n for n in range(rank) if n != dim)

    def expect(self, element: ScalarType, arity: int, result: ScalarType) -> None:
        require_types("the region's arguments", self.region.args, [element] * arity)
        require_types("what the region yields", self.region.yields, [result])


def _syntax(reader: Reader, record: Record) -> None:
    reader.properties(record)
    reader.attributes(record)
    for name in ("dimension", "inclusive"):
        if reader.accept(name):
            reader.expect("(")
            record.attributes[name] = (
                reader.integer() if name == "dimension" else reader.take() == "true"
            )
            reader.expect(")")
    reader.attributes(record)
    groups = [reader.operand_group(keyword) for keyword in ("ins", "outs", "index_base")]
    record.operands = tuple(value for group in groups for value in group)
    if reader.token == "{":
        reader.region(record)
    record.result_types = tuple(reader.separated(parse_type) if reader.accept("->") else ())


def _expanded(
    expand: Callable[[_Expansion], object], reader: Reader, record: Record
) -> list[Op] | None:
    """`expand` ends in an op that gives all the results."""
    if any("." not in name for name in record.attributes.keys() - _ATTRIBUTES):
        return None
    b, last = reader.builder(record), f"{record.name.partition('.')[0]}.yield"
    if not record.regions and record.name.endswith("attention"):  # as in earlier releases
        region = b.block([("score", F32)], lambda _, args: args)
    else:
        record.require_counts(None, None, 1)
        region = record.regions[0].body(last)
    if any(isinstance(op, Opaque | GenericOp) for op in walk(region.ops)):
        return None
    expand(_Expansion(b, record, region))
    require_types("the results", record.results, types_of(b.ops[-1].results))
    return [*b.ops[:-1], replace(b.ops[-1], results=record.results)]


def _position(x: Traced, dim: int) -> Traced:
    return Traced(x.builder, x.builder.loop_index(dim))


def _either(
    b: Builder, condition: Value, *branches: Callable[[Builder], Sequence[Value]]
) -> tuple[Value, ...]:
    regions = tuple(b.block([], lambda inner, _, own=own: own(inner)) for own in branches)  # type: ignore[misc]
    results = b.values("either", types_of(regions[0].yields))
    b.ops.append(If((condition,), results, regions=regions, place=b.place))
    return results


def _scan(e: _Expansion) -> None:
    """Of `n` elements, `n - 1` are combined. The second result is the last that this gives, if any.

    An inclusive scan starts from its first element, and an exclusive one leaves out its last.
    """
    e.record.require_counts(3, 2, 1)
    b, (source, out, init) = e.b, e.record.operands
    (dim, every, kept), is_inclusive = (
        e.along(source),
        e.record.attribute("inclusive", bool, "a bool"),
    )
    e.expect(source.type.element, 2, source.type.element)
    length = b.extent(source, dim)
    left_out = 0 if is_inclusive else b.affine(lambda n: n - 1, length)

    def step(x: Traced, _: Traced, state: Traced) -> list[Traced]:
        inner = x.builder
        counts = _position(x, dim) != Traced(inner, inner.index(left_out))
        if all(map(is_total, e.region.ops)):
            new = where(counts, call(e.region, [state, x])[0], state)
        else:
            combine = lambda own: own.inline(e.region, [state.value, x.value])  # noqa: E731
            (new,) = traced(inner, _either(inner, counts.value, combine, lambda _: [state.value]))
        return [new if is_inclusive else state, new]

    def first(old: Traced) -> Sequence[Traced]:
        inner, at = old.builder, [_position(old, n).value for n in range(len(kept))]

        def read(own: Builder) -> list[Value]:
            return [own.extract(source, [*at[:dim], 0, *at[dim:]])]

        if isinstance(length, int):
            return traced(inner, read(inner))
        return traced(
            inner, _either(inner, (Traced(inner, length) > 0).value, read, lambda _: [old.value])
        )

    start = init
    if is_inclusive and length != 0:
        (start,) = e.generic([], [_Indexed(init, kept)], first, "first")
    outputs = [_Indexed(out, every), _Indexed(start, kept)]
    results = e.generic([_Indexed(source, every)], outputs, step, "scan")
    if is_inclusive and (length == 1 or isinstance(length, Value)):
        has_steps = Traced(b, b.index(length)) > 1
        _either(b, has_steps.value, lambda _: results, lambda _: [results[0], init])


def _arg_compare(e: _Expansion) -> None:
    """An element replaces the best so far if the region says that it beats that."""
    tensors = [value for value in e.record.operands if isinstance(value.type, TensorType)]
    bases = e.record.operands[len(tensors) :]
    require(len(tensors) + len(bases) <= 4 and len(tensors) >= 3, "it needs inputs and two outputs")
    require_types("the index base", bases, [INDEX] * len(bases))
    dim, every, kept = e.along(tensors[0])
    e.expect(tensors[0].type.element, 2, I1)

    def step(x: Traced, *rest: Traced) -> list[Traced]:
        *given, best, place = rest
        own = given[0] if given else sum(traced(x.builder, bases), _position(x, dim))
        (wins,), own = call(e.region, [x, best]), own.astype(place.type)
        return [where(wins, x, best), where(wins, own, place)]

    inputs = [_Indexed(value, every) for value in tensors[:-2]]
    e.generic(inputs, [_Indexed(value, kept) for value in tensors[-2:]], step, "best")


def _topk(e: _Expansion) -> None:
    """IREE passes each element down the `k` places, and each keeps the better of two.

    Here the loops are swapped. Each place is then a scan, which hands on all that it does not keep.
    """
    require(len(e.record.operands) in (3, 4), "it needs inputs and two outputs")
    b, (*stream, values, places) = e.b, e.record.operands
    dim, every, kept = e.along(stream[0])
    e.expect(stream[0].type.element, 2, I1)
    require({len(x.type.shape) for x in e.record.operands} == {len(every)}, "the ranks differ")
    if len(stream) == 1:
        blank = _Indexed(b.empty(b.sizes(stream[0]), places.type.element), every)
        stream += e.generic([], [blank], lambda x: [_position(x, dim).astype(x.type)], "places")

    def step(x: Traced, at: Traced, best: Traced, place: Traced, *_: Traced) -> list[Traced]:
        (wins,), (loses,) = call(e.region, [x, best]), call(e.region, [best, x])
        moves = wins | ((wins == loses) & (at < place))
        kept = [where(wins, x, best), where(moves, at, place)]
        return [*kept, where(wins, best, x), where(moves, place, at)]

    def one_place(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        n, wholes, inputs = args[0], args[1:3], [_Indexed(x, every) for x in args[3:]]
        offsets: list[Size] = [n if loop == dim else 0 for loop in every]
        states = [
            _Indexed(
                inner.slice(
                    x, offsets, [1 if loop == dim else inner.extent(x, loop) for loop in every], dim
                ),
                kept,
            )
            for x in wholes
        ]
        blanks = [_Indexed(inner.empty(inner.sizes(x), x.type.element), every) for x, _ in inputs]
        found = replace(e, b=inner).generic(inputs, [*states, *blanks], step, "place")
        return [
            *(inner.insert_slice(*pair, offsets, dim) for pair in zip(found, wholes)),
            *found[2:],
        ]

    inits = (values, places, *stream)
    bounds = map(b.index, (0, b.extent(values, dim), 1))
    body = b.block([("n", INDEX), *(("carried", x.type) for x in inits)], one_place)
    results = b.values("top", types_of(inits))
    b.ops.append(For((*bounds, *inits), results, regions=(body,)))
    _either(b, b.constant(True, I1), lambda _: results[:2], lambda _: results[:2])


def _attention(e: _Expansion) -> None:
    """`softmax(region(scale * q @ k) + mask) @ v`, in the type of the region's argument.

    IREE takes powers of 2, and its region sees the scores in that base.
    """
    config, is_plain = (
        e.record.attributes.get("decomposition_config"),
        e.region.yields == e.region.args,
    )
    names_base = isinstance(config, dict) and config.get("use_exp2") is False
    require(is_plain or not names_base, "IREE's pipelines may overrule `use_exp2`")
    b, maps = e.b, e.record.items("indexing_maps", AffineMap, "affine maps")
    require(len(maps) == len(e.record.operands) in (5, 6), "it needs a map for each operand")
    axes = [tuple(x.position for x in own.results if isinstance(x, Dim)) for own in maps]
    for own, loops, operand in zip(maps, axes, e.record.operands):
        require(
            len(set(loops)) == len(own.results) == len(operand.type.shape),
            f"{own} is no permutation",
        )
    query, key, value, scale, *masks, out = operands = list(map(_Indexed, e.record.operands, axes))
    wide = e.region.args[0].type.element if e.region.args else F32
    e.expect(wide, 1, wide)
    floats = [wide, *(x.value.type.element for x in (query, key, value, scale, out))]
    require({x.kind for x in floats} == {"float"} and not scale.loops, "it needs floats")
    rows = tuple(loop for loop in out.loops if loop in query.loops + key.loops)
    keys = tuple(loop for loop in key.loops if loop in value.loops and loop not in out.loops)
    pairs = rows + keys
    require(
        all(set(mask.loops) <= set(pairs) for mask in masks), "the mask does not fit the scores"
    )
    require(set(value.loops) <= {*pairs, *out.loops}, "the values do not fit the result")

    def stage(
        hint: str,
        inputs: Sequence[_Indexed],
        loops: Loops,
        start: float | None,
        body: Callable[..., Traced],
    ) -> _Indexed:
        holders = [next(x for x in operands if loop in x.loops) for loop in loops]
        init = b.empty([b.extent(x.value, x.loops.index(n)) for x, n in zip(holders, loops)], wide)
        init = init if start is None else b.fill(b.constant(start, wide), init)
        (result,) = e.generic(inputs, [_Indexed(init, loops)], lambda *xs: [body(*xs)], hint)
        return _Indexed(result, loops)

    def multiply_add(x: Traced, y: Traced, total: Traced) -> Traced:
        return total + x.astype(wide) * y.astype(wide)

    def score(product: Traced, factor: Traced, *rest: Traced) -> Traced:
        x = product * factor.astype(wide)
        x = x if is_plain else call(e.region, [x * _LOG2_E])[0] / _LOG2_E
        for mask in rest[:-1]:
            if mask.type.is_integer:  # only its lowest bit counts
                mask = where(mask if mask.type is I1 else mask & 1, x.like(0), -math.inf)
            x += mask.astype(wide)
        return x

    products = stage("products", [query, key], pairs, 0.0, multiply_add)
    scores = stage("scores", [products, scale, *masks], pairs, None, score)
    top = stage("max", [scores], rows, -math.inf, lambda x, top: top.op("arith.maximumf", x))
    weights = stage("exp", [scores, top], pairs, None, lambda x, top, _: (x - top).op("math.exp"))
    total = stage("sum", [weights], rows, 0.0, lambda x, total: total + x)
    mixed = stage("weighted", [weights, value], out.loops, 0.0, multiply_add)
    e.generic([mixed, total], [out], lambda x, y, old: [(x / y).astype(old.type)], "attention")


_EXPANSIONS = {
    "tm_tensor.scan": _scan,
    "iree_linalg_ext.scan": _scan,
    "iree_linalg_ext.arg_compare": _arg_compare,
    "iree_linalg_ext.topk": _topk,
    "iree_linalg_ext.attention": _attention,
}
OPS = {
    **{
        name: OpDef(_syntax, partial(_expanded, own), varies=True)
        for name, own in _EXPANSIONS.items()
    },
    **dict.fromkeys(("tm_tensor.yield", "iree_linalg_ext.yield"), OpDef(terminator, varies=True)),
}
