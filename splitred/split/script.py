"""Applying a file's own transform script, as MLIR's transform interpreter would."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from splitred.errors import InvalidProgram, Place, Refused
from splitred.ir import Block, Builder, Function, GenericOp, Op, Opaque, Program, Value
from splitred.ir.core import IMPLIED
from splitred.ir.printer import op_name
from splitred.ir.program import MODULE
from splitred.ir.traversal import walk
from splitred.parser.attributes import Bracketed, Number, parse_attribute, parse_dictionary
from splitred.parser.dialects import SHORT_NAMES
from splitred.parser.lexer import CLOSERS, Cursor
from splitred.split.loop_split import Results
from splitred.split.rewriting import Constants, rewrite_reductions
from splitred.split.script_syntax import Aliases, MatchStep, SplitStep, extract_script
from splitred.split.transform import split_op
from splitred.split.unmodelled import is_unmodelled_reduction

# A rewrite rebuilds the ops around it, so handles know an op by its place and its results.
Key = tuple[int | None, tuple[Value, ...]]
Handle = frozenset[Key]

_ROOT: Key = None, ()
_NAME = re.compile(r"[\w$.]+")


class Applied(NamedTuple):
    program: Program  # without the script
    splits: list[tuple[Place, int]]  # each split of the script, and how many ops it split


def apply_script(program: Program) -> Applied:
    """Raises `Refused` at the first op that the script is to split and that cannot be split."""
    script, program = extract_script(program)
    handles, splits = {script.root.name: Handle([_ROOT])}, []
    for step in script.steps:
        target = handles.get(step.target.name)
        if target is None:
            raise InvalidProgram(
                f"an earlier split consumed {step.target} or one of its ops;"
                " match again, or use the handles that the split returned",
                step.place,
            )
        if isinstance(step, MatchStep):
            inside = _within(_root(program), target)
            found = [Handle(_key(op) for op in inside if _matches(op, step, script.aliases))]
        else:
            assert isinstance(step, SplitStep)
            program, found, count = _split(program, target, step)
            splits.append((step.place, count))
            handles = {name: ops for name, ops in handles.items() if ops.isdisjoint(target)}
        handles.update(zip([result.name for result in step.results], found))
    return Applied(program, splits)


def _root(program: Program) -> Block:
    """MLIR wraps a file in a module, which a script can match."""
    return Block((), (Opaque((), (), MODULE, regions=(program.top,)),), ())


def _key(op: Op) -> Key:
    return op.place.offset if op.place else None, op.results


def _within(block: Block, handle: Handle) -> Iterator[Op]:
    """The handle's ops and all those nested in them, as far as the text shows them."""
    for op in block.ops:
        if _key(op) in handle:
            yield from (inner for inner in walk([op]) if inner.spelling != IMPLIED)
        else:
            for region in op.regions:
                yield from _within(region, handle)


def _name(op: Op) -> str:
    """As written, since an op such as `linalg.softmax` is modelled by others."""
    written = op.spelling and op.place and _NAME.search(op.place.text, op.place.offset)
    return SHORT_NAMES.get(written[0], written[0]) if written else op_name(op)


def _is_linalg(op: Op) -> bool:
    return isinstance(op, GenericOp) and op.name.startswith("linalg.") and op.name == _name(op)


def _matches(op: Op, step: MatchStep, aliases: Aliases) -> bool:
    if step.names is not None and _name(op) not in step.names:
        return False
    if step.linalg_only and not _is_linalg(op):
        return False
    own = _attributes(op, aliases) if step.attributes else {}
    return all(
        name in own and _meaning(own[name]) == _meaning(value)
        for name, value in step.attributes.items()
    )


def _attributes(op: Op, aliases: Aliases) -> dict[str, object]:
    def cursor(text: str) -> Cursor:
        fresh = Cursor("<attribute>", text)
        fresh.known = aliases
        return fresh

    if not isinstance(op, GenericOp):
        found = _dictionaries(cursor(" ".join(op.spelling or ())))
        return found | ({"sym_name": op.symbol} if isinstance(op, Function) else {})
    found = {name: parse_attribute(cursor(text)) for name, text in op.attributes}
    if op.name == "linalg.generic":
        kinds = [Bracketed("#linalg.iterator_type", [kind]) for kind in op.iterator_types]
        found["iterator_types"] = tuple(kinds)
    return found


def _dictionaries(cursor: Cursor) -> dict[str, object]:
    """The entries of each `{a = 1}` and `<{a = 1}>` outside the op's other brackets."""
    found: dict[str, object] = {}
    while cursor.token:
        start = cursor.at
        if cursor.token == "{":
            try:
                found |= parse_dictionary(cursor)
                continue
            except InvalidProgram:  # these braces hold a region
                cursor.at, cursor.depth = start, 0
        if cursor.token in CLOSERS and cursor.token != "<":
            cursor.skip_brackets()
        else:
            cursor.take()
    return found


def _meaning(attribute: object) -> object:
    """Equal for two spellings of one attribute, such as `1.0` and `1.000000e+00`."""
    match attribute:
        case Number(literal, type_):
            return float(literal) if "." in literal else literal.lower(), type_
        case Bracketed(name, tokens, type_):
            return name, tokens, type_
        case tuple():
            return list(map(_meaning, attribute))
        case dict():
            return {name: _meaning(value) for name, value in attribute.items()}
    return attribute


def _split(program: Program, target: Handle, step: SplitStep) -> tuple[Program, list[Handle], int]:
    """The new program, the four handles that MLIR's op returns, and the number of ops split."""
    for op in walk(_root(program).ops):
        is_reduction = isinstance(op, GenericOp) and _is_linalg(op) and op.reduction_dims
        if _key(op) in target and op.spelling != IMPLIED and not is_reduction:
            fault = (
                "splitred does not model"
                if is_unmodelled_reduction(op)
                else "is not a Linalg op with a reduction loop"
            )
            raise Refused(
                "not-a-reduction",
                f"{step.target} holds this {_name(op)}, which {fault}; narrow the match",
                op.place or step.place,
            )
    made: list[set[Key]] = [set(), set(), set(), set()]
    done: list[Op] = []

    def rewrite(b: Builder, op: GenericOp, constants: Constants) -> Results | None:
        if _key(op) not in target:
            return None
        results = split_op(b, op, constants, step.options, alloc=step.alloc)
        for role, new in _roles(b.ops):
            made[role].add(_key(op if new.results == results else new))  # it takes over the names
        done.append(op)
        return results

    return rewrite_reductions(program, rewrite), list(map(Handle, made)), len(done)


def _roles(ops: Sequence[Op]) -> Iterator[tuple[int, Op]]:
    """Among a split's ops, the empty tensors (0), their fills (1), partials (2) and merges (3)."""
    makers = {result: op for op in ops for result in op.results}
    reductions = {op.results: op for op in ops if isinstance(op, GenericOp) and op.reduction_dims}
    for merge in reductions.values():
        if partial := reductions.get(merge.inputs):
            for init in partial.inits:
                yield from ((0, makers[makers[init].operands[-1]]), (1, makers[init]))
            yield from ((2, partial), (3, merge))
