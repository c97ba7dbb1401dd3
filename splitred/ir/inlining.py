"""What executes when a function is called: one block, if all that it reaches is modelled."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from splitred.errors import Place, Unsupported
from splitred.ir import abi
from splitred.ir.builder import Builder
from splitred.ir.control_ops import Call, Function, Opaque
from splitred.ir.copier import Copier
from splitred.ir.core import Block, Op
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.ir.traversal import walk
from splitred.ir.types import Value
from splitred.limits import MAX_INLINED_OPS, MAX_NESTING

Callee = Callable[[Call], Function | None]
_MOST_LISTED = 40  # kinds of op, in one error


def inlined(function: Function, callee: Callee) -> Block:
    """Its body without calls or IREE's wrapper, and with every value named once."""
    require_executable(function, callee)
    inliner = _Inliner(callee, (function.symbol,), itertools.count())
    return abi.on_tensors(inliner.block(Builder(), function.body), function.declared)


def require_executable(function: Function, callee: Callee) -> None:
    """One error lists each kind of op that is not, with its first place."""
    found: dict[str, Place | None] = {}
    reached, seen = [function], {function.symbol}
    for op in (op for own in reached for op in walk(own.body.ops)):
        called = callee(op) if isinstance(op, Call) else None
        if called and called.symbol not in seen:
            seen.add(called.symbol)
            reached.append(called)
        if obstacle := _obstacle(op, called):
            found.setdefault(obstacle, op.place)
    # A terminator or a label is a part of some other op that is listed.
    whole = [x for x in found if not x.endswith((".yield", ".return")) and x[:1] != "^"]
    if not (names := whole or list(found)):
        return
    listed = [names[0], *(_placed(name, found[name]) for name in names[1:_MOST_LISTED])]
    if unlisted := len(names) - len(listed):
        listed.append(f"{unlisted} more")
    raise Unsupported(f"cannot execute {'; nor '.join(listed)}", found[names[0]])


def _placed(name: str, place: Place | None) -> str:
    return f"{name} (line {place.line})" if place else name


def _obstacle(op: Op, called: Function | None) -> str | None:
    if isinstance(op, Opaque):
        form = " in this form, such as with a rounding mode" * (op.name in SCALAR_OPS)
        is_on_scalars = all(value.type.is_modelled for value in op.results)
        return None if abi.is_wrapping(op) else op.name + form * is_on_scalars
    if isinstance(op, Call) and called is None:
        is_load = not op.name.endswith(".call")
        return f"@{op.callee}, which {'is no constant in the file' if is_load else 'has no body'}"
    for _, type_ in op.operands + op.results:
        if not type_.is_modelled and not (called and abi.is_handle(type_)):
            return f"an op on {type_}"
    return None


@dataclass
class _Inliner(Copier):
    """For one call of a function, since each has names of its own."""

    callee: Callee
    callers: tuple[str, ...]
    inlined: Iterator[int]  # counts the ops of all calls
    depth: int = 0

    def inline(self, b: Builder, block: Block, args: Sequence[Value]) -> tuple[Value, ...]:
        return Copier.inline(replace(self, depth=self.depth + 1), b, block, args)

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        if self.depth > MAX_NESTING or (self.callers[1:] and next(self.inlined) > MAX_INLINED_OPS):
            raise Unsupported(
                f"calls go past the limit of {MAX_NESTING} levels or {MAX_INLINED_OPS:,} ops",
                op.place,
            )
        operands = [self[value] for value in op.operands]
        if type(op) is Opaque:
            return abi.without_waiting(b, op, operands)
        if not isinstance(op, Call):
            return super().rewrite(b, op)
        if op.callee in self.callers:
            raise Unsupported(f"cannot execute the recursive call of @{op.callee}", op.place)
        function = self.callee(op)
        assert function
        inner = replace(self, callers=(*self.callers, op.callee), renaming={})
        return inner.inline(b, function.body, operands)
