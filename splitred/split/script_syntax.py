"""Reading a file's transform script, whose ops the parser carries only as their spelling."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from splitred.errors import BadArgument, Error, Place, Unsupported
from splitred.ir import Block, Op, Opaque, Program, ScalarType, Value
from splitred.ir.program import MODULE
from splitred.ir.rewriting import replace_ops
from splitred.parser.attributes import Bracketed, Number, parse_attribute, parse_dictionary
from splitred.parser.lexer import Cursor, has_sigil, is_word
from splitred.parser.record import Record
from splitred.parser.types import parse_function_type
from splitred.split.loop_split import Form
from splitred.split.rereading import Aliases, aliases_of, reread
from splitred.split.tiling import Tiling
from splitred.split.transform import Split

MATCH = "transform.structured.match"
SPLIT = "transform.structured.split_reduction"
TILE_FOR = "transform.structured.tile_reduction_using_for"
TILE_FORALL = "transform.structured.tile_reduction_using_forall"
GENERALIZE = "transform.structured.generalize"
_NAMED_SEQUENCE, _SEQUENCE = "transform.named_sequence", "transform.sequence"
_MAIN = "__transform_main"
_FLAGS = ("inner_parallel", "use_scaling_algorithm", "use_alloc")
# MLIR's own attributes of the ops worth matching. The IR holds their meaning, not their values.
_UNMATCHABLE = {
    "indexing_maps", "dimensions", "strides", "dilations", "cast", "doc", "library_call",
    "operandSegmentSizes", "function_type", "sym_visibility",
}  # fmt: skip


@dataclass(frozen=True)
class Step:
    """An op of the script. It takes one handle, a set of the program's ops, and gives others."""

    target: Value
    results: tuple[Value, ...]
    place: Place


@dataclass(frozen=True)
class MatchStep(Step):
    names: tuple[str, ...] | None
    linalg_only: bool
    attributes: dict[str, object]


@dataclass(frozen=True)
class SplitStep(Step):
    options: Split
    alloc: bool


@dataclass(frozen=True)
class TileStep(Step):
    tiling: Tiling


@dataclass(frozen=True)
class GeneralizeStep(Step):
    pass


@dataclass(frozen=True)
class Script:
    root: Value  # the handle of the whole program
    steps: tuple[Step, ...]
    aliases: Aliases


def extract_script(program: Program) -> tuple[Script, Program]:
    """The script, and the program without it."""
    aliases, sequences = aliases_of(program.top), list(_sequences(program.top))
    mains = [op for op in sequences if op.name == _NAMED_SEQUENCE and _is_main(op, aliases)]
    mains = mains or [op for op in sequences if op.name == _SEQUENCE]
    if not mains:
        raise BadArgument(
            f"there is no {_NAMED_SEQUENCE} @{_MAIN} to apply;"
            " to split without a script, use `splitred split`"
        )
    if mains[1:]:
        raise BadArgument(
            "this is a second script; for a file of several cases, use --split-input-file",
            mains[1].place,
        )
    main = mains[0]
    if len(main.regions) != 1 or len(main.body.args) != 1 or main.operands:
        raise Unsupported("the script should have a body that takes one handle", main.place)
    if main.name == _SEQUENCE:
        _require_propagation(main, aliases)
    ops = [op for op in main.body.ops if not _is_named(op, "transform.yield")]
    script = Script(main.body.args[0], tuple(_step(op, aliases) for op in ops), aliases)
    types = [name for name, meaning in aliases.items() if _is_handle_type(meaning)]
    payload = replace_ops(
        program.top, lambda op: [] if _is_script(op) or _is_named(op, *types) else None
    )
    return script, replace(program, top=payload)


def _is_handle_type(meaning: object) -> bool:
    return isinstance(meaning, ScalarType) and meaning.name.startswith("!transform.")


def _is_named(op: Op, *names: str) -> bool:
    return isinstance(op, Opaque) and op.name in names


def _is_script(op: Op) -> bool:
    """Whether it is a sequence, or a module of nothing else."""
    if _is_named(op, MODULE):
        inner = [each for region in op.regions for each in region.ops]
        return bool(inner) and all(map(_is_script, inner))
    return _is_named(op, _NAMED_SEQUENCE, _SEQUENCE)


def _sequences(block: Block) -> Iterator[Opaque]:
    for op in block.ops:
        if isinstance(op, Opaque) and op.name.startswith("transform."):
            if not _is_script(op):
                raise _refusal(op)
            yield op
        elif _is_named(op, MODULE):
            for region in op.regions:
                yield from _sequences(region)


def _refusal(op: Op) -> Unsupported:
    name = op.name if isinstance(op, Opaque) else "this op"
    return Unsupported(f"cannot apply {name}; a script may use {', '.join(_STEPS)}", op.place)


def _properties(cursor: Cursor) -> dict[str, object]:
    """Those of an op in the generic syntax."""
    cursor.skip_brackets()
    return parse_dictionary(cursor) if cursor.accept("<") else {}


def _is_main(op: Op, aliases: Aliases) -> bool:
    cursor = reread(op, aliases)
    if cursor.token == "(":
        return _properties(cursor).get("sym_name") == _MAIN
    cursor.at += not has_sigil(cursor.token, "@")  # a visibility
    return cursor.symbol() == _MAIN


def _require_propagation(op: Op, aliases: Aliases) -> None:
    cursor = reread(op, aliases)
    mode = _properties(cursor).get("failure_propagation_mode") if cursor.token == "(" else None
    words = mode.tokens if isinstance(mode, Bracketed) else cursor.tokens
    if "suppress" in words or (isinstance(mode, Number) and mode.literal == "2"):
        raise Unsupported("cannot apply failures(suppress); use failures(propagate)", op.place)


def _step(op: Op, aliases: Aliases) -> Step:
    if not isinstance(op, Opaque) or op.name not in _STEPS:
        raise _refusal(op)
    row = _STEPS[op.name]
    cursor = reread(op, aliases)
    record = Record(op.name, cursor.place(0), op.operands, results=op.results)
    try:
        if op.regions:
            raise record.fault("takes no region")
        if cursor.token == "(":
            cursor.skip_brackets()
        else:
            row.syntax(cursor, record)
        _options(cursor, record)
        cursor.expect(":")
        parse_function_type(cursor)
        cursor.skip_location()
        cursor.expect("")
        record.require_counts(1, row.num_results if op.results else None)
        if unknown := [name for name in record.attributes if name not in row.options]:
            raise _unknown_option(record, unknown[0])  # MLIR would pass over a misspelt one
        return row.build(record)
    except Error as error:
        error.locate(op.place)
        raise


def _handle(cursor: Cursor, record: Record) -> None:
    if not has_sigil(cursor.token, "%"):
        raise cursor.expected("a handle, such as `%0`")
    if not record.operands:
        raise cursor.error(f"{cursor.token} is not defined here")
    cursor.take()


def _options(cursor: Cursor, record: Record) -> None:
    """`<{a = 1}>` as in the generic syntax, `<a = 1>` as after MLIR 22, then `{a = 1}`."""

    def entry(_: Cursor) -> None:
        name = cursor.word("an option's name")
        first = cursor.at + 1
        record.attributes[name] = parse_attribute(cursor) if cursor.accept("=") else None
        record.attribute_texts[name] = cursor.text_since(first)

    if cursor.token == "<" and cursor.tokens[cursor.at + 1] != "{":
        cursor.bracketed("<", entry)
    elif cursor.accept("<"):
        record.attributes.update(parse_dictionary(cursor, record.attribute_texts))
        cursor.expect(">")
    if cursor.token == "{":
        record.attributes.update(parse_dictionary(cursor, record.attribute_texts))


def _match_syntax(cursor: Cursor, record: Record) -> None:
    while not cursor.accept("in"):
        name = cursor.word("a filter or `in`")
        if name == "attributes":
            record.attributes["op_attrs"] = parse_dictionary(cursor)
        elif name in ("ops", "interface"):
            cursor.expect("{")
            value = parse_attribute(cursor) if name == "ops" else cursor.word("an interface")
            record.attributes[name] = value
            cursor.expect("}")
        else:
            raise _unknown_option(record, name)
    _handle(cursor, record)


def _tile_syntax(cursor: Cursor, record: Record) -> None:
    """Older versions put commas between the options."""
    _handle(cursor, record)
    while is_word(cursor.token):
        if not cursor.accept("by"):
            name = cursor.take()
            cursor.expect("=")
            first, record.attributes[name] = cursor.at, parse_attribute(cursor)
            record.attribute_texts[name] = cursor.text_since(first)
            cursor.accept(",")


def _unknown_option(record: Record, name: str) -> Unsupported:
    options = ", ".join(_STEPS[record.name].options) or "no option"
    known = "ops, attributes and interface{LinalgOp}" if record.name == MATCH else options
    return Unsupported(f"cannot apply {record.name} with `{name}`; it may have {known}")


def _match(record: Record) -> Step:
    given = record.attributes
    if "interface" in given and (interface := _interface(given["interface"])) != "LinalgOp":
        raise _unknown_option(record, f"interface{{{interface}}}")
    names = record.items("ops", str, "a list of op names") if "ops" in given else None
    wanted = record.attribute("op_attrs", dict, "a dictionary") if "op_attrs" in given else {}
    if own := _UNMATCHABLE.intersection(wanted):
        raise Unsupported(f"cannot match on `{min(own)}`; tag the op with an attribute of your own")
    handles = record.operands[0], record.results, record.place
    return MatchStep(*handles, names, "interface" in given, wanted)


def _interface(value: object) -> str:
    """The generic syntax has the enum's number, or its name in brackets."""
    if isinstance(value, Number):
        numbered = {"0": "LinalgOp", "1": "TilingInterface", "2": "LoopLikeInterface"}
        return numbered.get(value.literal, value.literal)
    return "".join(value.tokens) if isinstance(value, Bracketed) else str(value)


def _split(record: Record) -> Step:
    given = record.attributes
    for flag in _FLAGS:
        if given.get(flag) is not None:
            raise record.fault(f"takes `{flag}` without a value")
    inner_parallel, scaling, alloc = (flag in given for flag in _FLAGS)
    factor = record.integer("split_factor") if "split_factor" in given else 0
    index = record.integer("insert_split_dimension") if "insert_split_dimension" in given else 0
    if factor < 2 or index < 0:
        raise record.fault(
            "needs a split_factor from 2 up, and an insert_split_dimension from 0 up"
        )
    if scaling and inner_parallel:
        raise record.fault("cannot have both use_scaling_algorithm and inner_parallel")
    options = (
        Split(chunk=factor, index=index)
        if scaling
        else Split(ratio=factor, index=index, inner_parallel=inner_parallel)
    )
    return SplitStep(record.operands[0], record.results, record.place, options, alloc)


def _tile(record: Record) -> Step:
    """As in MLIR 22, `num_threads` comes before `tile_sizes`."""
    threads, sizes, dims = (
        record.integers(name) if name in record.attributes else ()
        for name in ("num_threads", "tile_sizes", "reduction_dims")
    )
    factors = threads or sizes
    tiled = [dim for dim, factor in enumerate(factors) if factor]
    if not tiled or not all(0 <= factor < 1 << 62 for factor in factors):
        raise record.fault("needs a positive size for a loop, and no negative one")
    if dims and sorted(dims) != tiled:
        raise Unsupported(f"`reduction_dims` should list the loops that have a size, {tiled}")
    devices = record.attribute("mapping", tuple, "a list") if "mapping" in record.attributes else ()
    if devices and len(devices) != len(tiled):
        raise record.fault(f"tiles {len(tiled)} loop(s), but its mapping has {len(devices)}")
    if len(record.results) % 2 or len(record.results) == 2:
        raise record.fault("gives two handles for each result of its op, and two more")
    by_threads = Form.CONTIGUOUS if threads else Form.SCALING
    tiling = Tiling(
        Form.INNER_PARALLEL if record.name == TILE_FOR else by_threads,
        factors,
        record.attribute_texts["mapping"] if devices else "",
    )
    return TileStep(record.operands[0], record.results, record.place, tiling)


def _generalize(record: Record) -> Step:
    return GeneralizeStep(record.operands[0], record.results, record.place)


class _Row(NamedTuple):
    syntax: Callable[[Cursor, Record], None]  # the custom form, up to a dictionary of options
    build: Callable[[Record], Step]
    num_results: int | None
    options: tuple[str, ...] = ()


_SIZES = ("reduction_dims", "tile_sizes")
_STEPS = {
    MATCH: _Row(_match_syntax, _match, 1, ("ops", "interface", "op_attrs")),
    SPLIT: _Row(_handle, _split, 4, ("split_factor", "insert_split_dimension", *_FLAGS)),
    TILE_FOR: _Row(_tile_syntax, _tile, None, _SIZES),
    TILE_FORALL: _Row(_tile_syntax, _tile, None, (*_SIZES, "num_threads", "mapping")),
    GENERALIZE: _Row(_handle, _generalize, 1),
}
