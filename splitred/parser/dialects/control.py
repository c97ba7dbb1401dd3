"""Modules, functions, calls, `scf` and `cf.assert`. IREE's functions and calls are here too."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from splitred.errors import InvalidProgram
from splitred.ir import (
    I1,
    INDEX,
    Assert,
    Block,
    Builder,
    Call,
    For,
    Function,
    If,
    InsertSlice,
    Op,
    Opaque,
    Type,
    Value,
    While,
)
from splitred.ir.core import (
    IMPLIED,
    mixed,
    require,
    require_indices,
    require_types,
    spell,
    types_of,
)
from splitred.limits import MAX_LOOPS, MAX_NESTING
from splitred.parser.attributes import SymbolRef, parse_attribute
from splitred.parser.formats import Found, form, mixed_list, terminator
from splitred.parser.lexer import Cursor
from splitred.parser.record import OpDef, Record, Region
from splitred.parser.scope import Visibility
from splitred.parser.types import (
    FunctionType,
    parse_function_type,
    parse_optional_results,
    parse_type,
)

if TYPE_CHECKING:
    from splitred.parser.reader import Argument, Reader

_BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")
_IN_PARALLEL = "scf.forall.in_parallel"


def _keyword_attributes(reader: Reader, record: Record) -> None:
    if reader.accept("attributes"):
        if reader.token != "{":
            raise reader.expected("`{`")
        reader.attributes(record)


def _module_syntax(reader: Reader, record: Record) -> None:
    if reader.token[:1] == "@":
        record.attributes["sym_name"] = reader.symbol()
    _keyword_attributes(reader, record)
    reader.region(record)


def _function_syntax(reader: Reader, record: Record) -> None:
    if reader.token in ("public", "private", "nested"):
        record.attributes["sym_visibility"] = reader.take()
    record.attributes["sym_name"] = reader.symbol()
    args: list[Argument] = []
    if reader.tokens[reader.at + 1][:1] == "%":
        args = reader.bracketed("(", type(reader).argument)
        inputs = [type_ for _, type_ in args]
    else:
        inputs = reader.bracketed("(", type(reader).annotated_type)
    results = _results(reader, record, args) if reader.accept("->") else ()
    record.attributes["function_type"] = FunctionType(tuple(inputs), results)
    _keyword_attributes(reader, record)
    if reader.token == "{":
        reader.region(record, args)
        if not record.regions[0].ops:
            raise reader.error("a function's body should end with `return`", reader.at - 1)


def _results(reader: Reader, record: Record, inputs: Sequence[Argument]) -> tuple[Type, ...]:
    """What follows an arrow. IREE names an input in place of a result that reuses its memory."""
    is_list, tied = reader.token == "(", {reader.tokens[at]: type_ for at, type_ in inputs}

    def result(_: Reader) -> Type:
        if record.name.startswith("util.") and reader.token in tied:
            type_ = tied[reader.take()]
            if not reader.accept("as"):
                return type_
        return reader.annotated_type() if is_list else parse_type(reader)

    return tuple(reader.bracketed("(", result) if is_list else [result(reader)])


def _function(reader: Reader, record: Record) -> list[Op] | None:
    symbol = record.attribute("sym_name", str, "a name")
    signature = record.attribute("function_type", FunctionType, "a function type")
    reader.symbols.declare(symbol, signature)
    if not any(region.ops for region in record.regions):
        return None
    record.require_counts(0, 0, 1)
    if record.name == "func.func":
        reader.symbols.define(symbol, record.place)
    (region,), last = record.regions, record.name.replace(".func", ".return")
    _require_stated(f"the arguments of @{symbol}", region.args, signature.inputs)
    returns = [op for op in region.ops if isinstance(op, Opaque) and op.name == last]
    for op in returns:
        try:
            _require_stated(f"the values that @{symbol} returns", op.operands, signature.results)
        except InvalidProgram as error:
            error.locate(op.place)
            raise
    if region.has_labels or (region.terminator() and not returns):
        # Its branches are `Opaque`, so it cannot run; the ops in it can still be rewritten.
        body = replace(region.block(), yields=reader.builder(record).values("r", signature.results))
    else:
        body = region.close(last)
    is_public = record.attributes.get("sym_visibility", "public") == "public"
    return [Function((), (), symbol, is_public, record.name, _declared(record), regions=(body,))]


def _declared(record: Record) -> tuple[Type, ...]:
    """IREE drops the import of an argument that nothing reads, but still notes its type."""
    notes = record.attributes.get("iree.reflection")
    text = notes.get("iree.abi.declaration") if isinstance(notes, dict) else ""
    tensors = re.findall(r"tensor<[\w?]+(?:<\w+>)?>", str(text).partition("->")[0])
    return tuple(parse_type(Cursor("", re.sub(r"[su](?=i\d+>)", "", own))) for own in tensors)


def _require_stated(what: str, values: Sequence[Value], types: Sequence[Type]) -> None:
    """As `require_types`, but aliases can give one foreign type two spellings."""
    if len(values) != len(types) or any(
        value.type != type_ and (value.type.is_modelled or type_.is_modelled)
        for value, type_ in zip(values, types)
    ):
        require_types(what, values, types)


def _call_syntax(reader: Reader, record: Record) -> None:
    record.attributes["callee"] = SymbolRef(reader.symbol())
    names = reader.bracketed("(", type(reader).name)
    reader.attributes(record)
    reader.expect(":")
    inputs = reader.bracketed("(", parse_type)
    reader.expect("->")
    record.result_types = _results(reader, record, list(zip(names, inputs)))
    record.operands = reader.uses(names, inputs)


def _call(reader: Reader, record: Record) -> list[Op]:
    callee = record.attribute("callee", SymbolRef, "a symbol").name
    signature = FunctionType(types_of(record.operands), types_of(record.results))
    if record.name == "func.call":
        reader.symbols.call(callee, signature, record.place)
    return [Call(record.operands, record.results, callee, record.name)]


def _assignment(reader: Reader) -> tuple[int, int]:
    argument = reader.name()
    reader.expect("=")
    return argument, reader.name()


def _carried(
    reader: Reader, record: Record, keyword: str
) -> tuple[list[Argument], tuple[Value, ...]]:
    """`iter_args(%a = %b) -> (f32)`, if it is there: the arguments and their first values."""
    if not reader.accept(keyword):
        return [], ()
    pairs = reader.bracketed("(", _assignment)
    types = record.result_types = parse_optional_results(reader)
    inits = reader.uses([init for _, init in pairs], types)
    return [(argument, type_) for (argument, _), type_ in zip(pairs, types)], inits


def _for_syntax(reader: Reader, record: Record) -> None:
    if reader.accept("unsigned"):
        record.attributes["unsignedCmp"] = None
    counter, bounds = reader.name(), []
    for word in ("=", "to", "step"):
        reader.expect(word)
        bounds.append(reader.name())
    args, inits = _carried(reader, record, "iter_args")
    type_ = parse_type(reader) if reader.accept(":") else INDEX
    record.operands = reader.uses(bounds, [type_] * 3) + inits
    reader.region(record, [(counter, type_), *args])
    reader.attributes(record)


def _for(_: Reader, record: Record) -> list[Op] | None:
    record.require_counts(None, None, 1)
    if not all(bound.type.is_modelled for bound in record.operands[:3]):
        return None
    body = record.regions[0].close("scf.yield", optional=not record.results)
    is_unsigned = "unsignedCmp" in record.attributes
    return [For(record.operands, record.results, is_unsigned, regions=(body,))]


def _while_syntax(reader: Reader, record: Record) -> None:
    pairs = reader.bracketed("(", _assignment) if reader.token == "(" else []
    reader.expect(":")
    inputs, record.result_types = parse_function_type(reader)
    record.operands = reader.uses([init for _, init in pairs], inputs)
    reader.region(record, [(argument, type_) for (argument, _), type_ in zip(pairs, inputs)])
    reader.expect("do")
    reader.region(record)
    _keyword_attributes(reader, record)


def _while(_: Reader, record: Record) -> list[Op]:
    record.require_counts(None, None, 2)
    blocks = map(Region.close, record.regions, ("scf.condition", "scf.yield"))
    return [While(record.operands, record.results, regions=tuple(blocks))]


def _condition_syntax(reader: Reader, record: Record) -> None:
    reader.expect("(")
    condition = reader.use(reader.name(), I1)
    reader.expect(")")
    terminator(reader, record)
    record.operands = (condition, *record.operands)


def _if_syntax(reader: Reader, record: Record) -> None:
    record.operands = (reader.use(reader.name(), I1),)
    record.result_types = parse_optional_results(reader)
    reader.region(record)
    if reader.accept("else"):
        reader.region(record)
    else:
        record.regions.append(Region((), [], [reader.offset]))
    reader.attributes(record)


def _if(_: Reader, record: Record) -> list[Op]:
    branches = [region.close("scf.yield", optional=not record.results) for region in record.regions]
    return [If(record.operands, record.results, regions=tuple(branches))]


def _forall_syntax(reader: Reader, record: Record) -> None:
    counters, names = reader.bracketed("(", type(reader).name), list[int]()
    bounds = {_BOUNDS[0]: (0,) * len(counters), _BOUNDS[2]: (1,) * len(counters)}
    words = {"in": _BOUNDS[1]} if reader.token == "in" else dict(zip(("=", "to", "step"), _BOUNDS))
    for word, name in words.items():
        reader.expect(word)
        bounds[name] = mixed_list(reader, "(", names)
    record.attributes.update(bounds)
    args, inits = _carried(reader, record, "shared_outs")
    record.operands = (*map(reader.use, names), *inits)
    reader.region(record, [*((counter, INDEX) for counter in counters), *args])
    reader.attributes(record)


def _forall(reader: Reader, record: Record) -> list[Op] | None:
    """A nest of `For` in lexicographic order, which is one of the orders that the op allows."""
    record.require_counts(None, None, 1)
    b, (region,), static = reader.builder(record), record.regions, list(map(record.sizes, _BOUNDS))
    rank, last = len(static[0]), region.terminator()
    if not 0 < rank <= MAX_LOOPS or {len(bound) for bound in static} != {rank}:
        raise record.fault(f"needs from 1 to {MAX_LOOPS} counters, each with its bounds and step")
    inserts = [op for inner in last.regions for op in inner.ops] if last else []
    inserts = inserts if last and last.name == _IN_PARALLEL else []
    if not all(isinstance(op, InsertSlice) for op in inserts):
        return None

    flat = static[0] + static[1] + static[2]
    dynamic, inits = record.operands[: flat.count(None)], record.operands[flat.count(None) :]
    require_indices("the dynamic bounds of scf.forall", dynamic, flat.count(None))
    require_types("the arguments of scf.forall", region.args, (INDEX,) * rank + types_of(inits))
    bounds = [b.index(size) for size in mixed(flat, iter(dynamic))]
    body = _with_inserts(record, region.close(_IN_PARALLEL, optional=not inits), rank, inserts)
    require(
        _height(body) + rank <= MAX_NESTING,
        f"nesting is limited to {MAX_NESTING} levels, and each counter of scf.forall is one",
    )
    for dim in range(rank - 1, 0, -1):
        body = _nested(b, bounds[dim::rank], body, region.args[dim - 1])
    return [*b.ops, For((*bounds[::rank], *inits), record.results, regions=(body,))]


def _with_inserts(record: Record, block: Block, rank: int, inserts: Sequence[Op]) -> Block:
    """The innermost body: each slice goes into the latest state of its shared output."""
    ops, latest = list(block.ops), {shared: shared for shared in block.args[rank:]}
    for insert in inserts:
        source, shared, *window = insert.operands
        if shared not in latest:
            raise InvalidProgram(f"{shared} is not one of the shared_outs", insert.place)
        ops.append(replace(insert, operands=(source, latest[shared], *window)))
        spell(ops[-1], IMPLIED, record.place, None)
        latest[shared] = insert.result
    return Block(block.args[rank - 1 :], tuple(ops), tuple(latest.values()))


def _nested(b: Builder, bounds: Sequence[Value], body: Block, counter: Value) -> Block:
    """The body of the loop over `counter`, which holds only the loop over `body`."""
    types = types_of(body.yields)
    carried = tuple(b.value("shared", type_) for type_ in types)
    loop = For((*bounds, *carried), b.values("loop", types), regions=(body,))
    spell(loop, IMPLIED, b.place, None)
    return Block((counter, *carried), (loop,), loop.results)


def _height(block: Block) -> int:
    return max((1 + _height(region) for op in block.ops for region in op.regions), default=0)


def _message(reader: Reader, record: Record, _: Found) -> None:
    record.attributes["msg"] = parse_attribute(reader)


def _assert(_: Reader, record: Record) -> list[Op]:
    return [Assert(record.operands, record.results, record.attribute("msg", str, "a string"))]


_ISOLATED = Visibility.ISOLATED
OPS = {
    "builtin.module": OpDef(_module_syntax, visibility=_ISOLATED),
    "func.func": OpDef(_function_syntax, _function, is_container=True, visibility=_ISOLATED),
    "func.call": OpDef(_call_syntax, _call, takes_any_type=True),
    "func.return": OpDef(terminator, is_terminator=True, owner="func.func"),
    "util.func": OpDef(
        _function_syntax, _function, is_container=True, visibility=_ISOLATED, varies=True
    ),
    "util.call": OpDef(_call_syntax, _call, takes_any_type=True, varies=True),
    "util.return": OpDef(terminator, varies=True),
    "scf.while": OpDef(_while_syntax, _while, takes_any_type=True, is_container=True, varies=True),
    "scf.condition": OpDef(_condition_syntax, varies=True),
    "scf.for": OpDef(_for_syntax, _for, takes_any_type=True, is_container=True),
    "scf.if": OpDef(_if_syntax, _if, takes_any_type=True, is_container=True),
    "scf.yield": OpDef(terminator, is_terminator=True, owner="scf."),
    "scf.forall": OpDef(_forall_syntax, _forall, is_container=True),
    _IN_PARALLEL: OpDef(
        form("region attrs", lambda: ([], [])), is_terminator=True, owner="scf.forall"
    ),
    "cf.assert": OpDef(form("% , message attrs", lambda: ([I1], []), message=_message), _assert),
}
