"""Which memrefs the text shows to share memory. All others are assumed not to."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import zip_longest

from splitred.ir import Block, Call, For, Function, GenericOp, If, Op, Value
from splitred.ir.generic import is_memref
from splitred.ir.traversal import captured, uses
from splitred.parser.types import UNKNOWN

Origins = frozenset[Hashable]  # the allocations, globals and arguments that a memref may lie in

# Their results lie in their first operand.
_VIEWS = re.compile(
    r"memref\.(subview|view|transpose|reshape|(expand|collapse)_shape|\w*cast"
    r"|assume_alignment|extract_strided_metadata)"
    r"|bufferization\.to_(buffer|memref|tensor)|tensor\.cast|builtin\.unrealized_conversion_cast"
)
_CHOICES = ("arith.select", "func.call_indirect")  # each may give any operand


class Sharing:
    def __init__(self, top: Block) -> None:
        self._origins: dict[tuple[int, str], Origins] = {}  # of each operand of each GenericOp
        self._calls: dict[str, list[list[Origins]]] = defaultdict(list)
        self._visible: dict[str, Origins] = {}
        self._visit(top, ())

    def may_overlap(self, op: GenericOp, a: Value, b: Value) -> bool:
        """Two arguments of a function do if some call passes overlapping memrefs for them."""
        start = self._origins[id(op), a.name], self._origins[id(op), b.name]
        pending, seen = [start], {start}
        while pending:
            left, right = pending.pop()
            if left & right:
                return True
            functions = {x[0] for x in left | right if isinstance(x, tuple)}
            for function in functions:
                for passed in self._calls[function]:
                    pair = _at_call(left, function, passed), _at_call(right, function, passed)
                    pending += [] if pair in seen else [pair]
                    seen.add(pair)
        return False

    def _visit(self, block: Block, args: Sequence[Origins]) -> list[Origins]:
        """The origins of what it yields. An argument with none is a memref of its own."""
        self._define(block.args, args, block)
        for op in block.ops:
            self._define(op.results, self._results(op), op)
        return [self._of([value]) for value in block.yields]

    def _define(self, values: Sequence[Value], origins: Sequence[Origins], owner: object) -> None:
        for n, (value, own) in enumerate(zip_longest(values, origins[: len(values)])):
            self._visible[value.name] = own or Origins([f"{id(owner)}#{n}"])

    def _of(self, values: Iterable[Value]) -> Origins:
        memrefs = (value for value in values if is_memref(value) or value.type is UNKNOWN)
        return Origins().union(*(self._visible.get(value.name, ()) for value in memrefs))

    def _results(self, op: Op) -> list[Origins]:
        name, operands = getattr(op, "name", ""), [self._of([value]) for value in op.operands]
        if isinstance(op, GenericOp):
            self._origins.update(((id(op), x.name), own) for x, own in zip(op.operands, operands))
            return []
        if isinstance(op, Function):
            return self._visit(
                op.body, [Origins([(op.symbol, n)]) for n in range(len(op.body.args))]
            )
        if isinstance(op, If):
            return list(map(Origins.union, *(self._visit(branch, ()) for branch in op.regions)))
        if isinstance(op, For):
            return self._carried(op.body, operands[3:])
        if isinstance(op, Call):
            self._calls[op.callee].append(operands)
        if name == "memref.get_global":
            return [Origins(re.findall(r'@(?:"[^"]*"|[\w$.]+)', "".join(op.spelling or ())))]
        if _VIEWS.fullmatch(name):
            return operands[:1]
        may_pass_on = op.results and (op.regions or isinstance(op, Call) or name in _CHOICES)
        found = self._of(uses(op)) if may_pass_on else Origins()
        for region in op.regions:
            self._visit(region, [found] * len(region.args))
        return [found] * len(op.results)

    def _carried(self, body: Block, inits: list[Origins]) -> list[Origins]:
        """Unless a loop keeps each memref in its place, any that it uses may come anywhere."""
        pairs = zip(body.args[1:], body.yields)
        if any(is_memref(arg) and arg.name != value.name for arg, value in pairs):
            inits = [Origins().union(*inits, self._of(captured(body)))] * len(inits)
        self._visit(body, [Origins(), *inits])
        return inits


def _at_call(origins: Origins, function: str, passed: list[Origins]) -> Origins:
    """With a function's arguments replaced by what one call passes."""
    arguments: dict[Hashable, Origins] = {(function, n): own for n, own in enumerate(passed)}
    return Origins().union(*(arguments.get(x, [x]) for x in origins))
