"""Copying ops under fresh names. Every rewrite that renames values is a subclass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from splitred.ir.core import Block, Op
from splitred.ir.types import Type, Value

if TYPE_CHECKING:
    from splitred.ir.builder import Builder

Renaming = dict[str, Value]


@dataclass
class Copier:
    """`copier[old]` is the new value. One that was never bound stands for itself."""

    renaming: Renaming = field(default_factory=dict, kw_only=True)

    def __getitem__(self, value: Value) -> Value:
        return self.renaming.get(value.name, value)

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        self.renaming.update(zip([value.name for value in old], new, strict=True))

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        """Append what replaces `op`, and return its results. Override this."""
        b.ops.append(new := self.copy(b, op))
        return new.results

    def new_type(self, type_: Type) -> Type:
        return type_

    def ops(self, b: Builder, ops: Iterable[Op]) -> None:
        for op in ops:
            self.bind(op.results, self.rewrite(b, op))

    def inline(self, b: Builder, block: Block, args: Sequence[Value]) -> tuple[Value, ...]:
        self.bind(block.args, args)
        self.ops(b, block.ops)
        return tuple([self[value] for value in block.yields])

    def block(self, b: Builder, block: Block) -> Block:
        args = [(name, self.new_type(type_)) for name, type_ in block.args]
        return b.block(args, lambda inner, values: self.inline(inner, block, values))

    def copy(self, b: Builder, op: Op, hint: str = "") -> Op:
        """The op on the new operands, with its regions rewritten. It is not appended."""
        operands = tuple([self[value] for value in op.operands])
        regions = tuple([self.block(b, region) for region in op.regions])
        types = [self.new_type(result.type) for result in op.results]
        results = op.results and b.values(hint or op.result.name, types)
        place = op.place or b.place
        return replace(
            op, operands=operands, results=results, regions=regions, place=place, lead=None
        )

    @property
    def verbatim(self) -> Copier:
        """It shares the renaming, and rewrites nothing."""
        return Copier(renaming=self.renaming)
