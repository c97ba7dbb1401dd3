"""Functions, calls, structured control flow, and ops that splitred only carries."""

from __future__ import annotations

from dataclasses import dataclass

from splitred.ir.core import Op, require, require_types, types_of
from splitred.ir.types import I1, ScalarType, Type, Value


@dataclass(frozen=True, slots=True)
class Function(Op):
    """`func.func` with a body."""

    symbol: str
    is_public: bool = True

    def __post_init__(self) -> None:
        require(len(self.regions) == 1 and not self.results, "a function has one region only")

    @property
    def arg_types(self) -> tuple[Type, ...]:
        return types_of(self.body.args)

    @property
    def result_types(self) -> tuple[Type, ...]:
        return types_of(self.body.yields)


@dataclass(frozen=True, slots=True)
class Call(Op):
    """`func.call`."""

    callee: str


@dataclass(frozen=True, slots=True)
class For(Op):
    """`scf.for`. Operands are the lower bound, the upper bound, the step and the inits."""

    is_unsigned: bool = False

    def __post_init__(self) -> None:
        require(
            len(self.regions) == 1 and len(self.operands) >= 3, "scf.for needs bounds and a body"
        )
        counter, carried = self.operands[0].type, types_of(self.inits)
        require(
            isinstance(counter, ScalarType) and counter.is_integer, f"cannot count in {counter}"
        )
        require_types("the bounds of scf.for", self.operands[:3], (counter,) * 3)
        require_types("the arguments of scf.for's body", self.body.args, (counter, *carried))
        require_types("the values that scf.for yields", self.body.yields, carried)
        require_types("the results of scf.for", self.results, carried)

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.operands[3:]


@dataclass(frozen=True, slots=True)
class If(Op):
    """`scf.if`. Without an `else`, the second region is empty."""

    def __post_init__(self) -> None:
        require_types("the condition of scf.if", self.operands, (I1,))
        require(len(self.regions) == 2, "scf.if has two regions")
        for branch in self.regions:
            require(not branch.args, "a branch of scf.if has no arguments")
            require_types("the values that scf.if yields", branch.yields, types_of(self.results))


@dataclass(frozen=True, slots=True)
class Opaque(Op):
    """An op that is not modelled, a module, or an alias. It exists only as its spelling.

    Every `%name` in its text counts as an operand.
    """

    name: str
