"""A whole MLIR file, and the function in it that runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from splitred.errors import BadArgument, InvalidProgram, Unsupported
from splitred.forking import cached_property
from splitred.ir.abi import is_handle
from splitred.ir.control_ops import Call, Function, Opaque
from splitred.ir.core import Block, Op, types_of
from splitred.ir.generic import GenericOp
from splitred.ir.inlining import inlined
from splitred.ir.printer import print_ops
from splitred.ir.traversal import walk

MODULE = "builtin.module"


@dataclass(frozen=True, repr=False)
class Program:
    """An immutable MLIR program. `str(program)` is its text.

    Get one from `load`, `parse`, `from_einsum`, `from_einops` or `generic`. `reductions` holds its
    ops that have a reduction loop.
    """

    top: Block
    entry: str | None = None
    trailer: str = field(default="\n", compare=False)  # the text after the last op

    def __post_init__(self) -> None:
        if self.entry is not None and self.entry not in self.functions:
            raise BadArgument(f"there is no function @{self.entry}; {self._choices()}")

    @staticmethod
    def of(body: Block, symbol: str = "main") -> Program:
        """A program with one function."""
        return Program(Block((), (Function((), (), symbol, regions=(body,), lead=""),), ()))

    @cached_property
    def _symbols(self) -> Mapping[str, Sequence[Function]]:
        """With the constant globals. Only IREE's ops can share a name, in separate modules."""
        found: dict[str, list[Function]] = {}
        for function in _functions(self.top):
            found.setdefault(function.symbol, []).append(function)
        return found

    @cached_property
    def functions(self) -> Mapping[str, Function]:
        return {
            name: own for name, (own, *_) in self._symbols.items() if own.name.endswith(".func")
        }

    def _only(self, symbol: str) -> Function:
        first, *others = self._symbols[symbol]
        if others:
            raise Unsupported(f"cannot tell which @{symbol} to execute", others[0].place)
        return first

    @cached_property
    def function(self) -> Function:
        """The entry: the one named when loading, else `@main`, else the only public function.

        One that takes or returns IREE's buffer views is given as a function of their tensors.
        """
        entry = self._entry()
        if not any(map(is_handle, entry.arg_types + entry.result_types)):
            return entry
        return replace(entry, regions=(inlined(entry, self.callee),))

    def _entry(self) -> Function:
        if self.entry or "main" in self.functions:
            return self._only(self.entry or "main")
        public = [function for function in self.functions.values() if function.is_public]
        choices = public or list(self.functions.values())
        for found in (choices, [function for function in choices if function.name == "func.func"]):
            if len(found) == 1:
                return self._only(found[0].symbol)
        if self.functions:
            raise BadArgument(f"name the entry function; {self._choices()}")
        for op in walk(self.top.ops):
            if isinstance(op, Opaque) and op.regions and op.name != MODULE:
                raise Unsupported(f"cannot execute {op.name}, and found no function", op.place)
        raise BadArgument("the program has no function to run")

    def callee(self, call: Call) -> Function | None:
        if call.callee not in self._symbols:
            return None
        function = self._only(call.callee)
        signature = types_of(call.operands), types_of(call.results)
        if signature != (function.arg_types, function.result_types):
            raise InvalidProgram(f"the call's types are not those of @{call.callee}", call.place)
        return function

    @cached_property
    def reductions(self) -> tuple[GenericOp, ...]:
        """The ops with a reduction loop, nested ones too, in text order.

        If an entry was named, only those in it and in the functions that it calls.
        """
        ops = walk(self.top.ops if self.entry is None else self._reachable(self.entry))
        return tuple(op for op in ops if isinstance(op, GenericOp) and op.reduction_dims)

    def _reachable(self, entry: str) -> list[Op]:
        seen, pending = {entry}, [entry]
        while pending:
            for op in walk([self.functions[pending.pop()]]):
                if isinstance(op, Call) and op.callee in self.functions and op.callee not in seen:
                    seen.add(op.callee)
                    pending.append(op.callee)
        return [function for name, function in self.functions.items() if name in seen]

    def _choices(self) -> str:
        return f"the program has {', '.join(f'@{name}' for name in self.functions) or 'none'}"

    def __str__(self) -> str:
        return "".join(print_ops(self.top.ops)) + self.trailer

    __repr__ = __str__


def require_program(given: object) -> None:
    if not isinstance(given, Program):
        raise BadArgument(
            f"expected a Program from sr.load or sr.parse, not {type(given).__name__}"
        )


def _functions(block: Block) -> Iterator[Function]:
    for op in block.ops:
        if isinstance(op, Function):
            yield op
        elif isinstance(op, Opaque) and op.name == MODULE:
            for region in op.regions:
                yield from _functions(region)
