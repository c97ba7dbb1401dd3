"""Functions, calls, structured control flow, and ops that splitred only carries."""

from __future__ import annotations

from dataclasses import dataclass

from splitred.ir.core import Op, require, require_types, types_of
from splitred.ir.types import I1, ScalarType, Type, Value


@dataclass(frozen=True, slots=True)
class Function(Op):
    """`func.func` or `util.func` with a body; or a constant global, whose body gives its value."""

    symbol: str
    is_public: bool = True
    name: str = "func.func"
    declared: tuple[Type, ...] = ()  # the tensor in each buffer view that it takes, if IREE says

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
    """`func.call`, `util.call`, or the load of a global."""

    callee: str
    name: str = "func.call"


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
class While(Op):
    """`scf.while`. Its first region yields the condition, then the values that it passes on."""

    def __post_init__(self) -> None:
        require(len(self.regions) == 2, "scf.while has two regions")
        before, after = self.regions
        carried, passed = types_of(self.operands), types_of(self.results)
        require_types("the arguments of scf.while's first region", before.args, carried)
        require_types("the operands of scf.condition", before.yields, (I1, *passed))
        require_types("the arguments of scf.while's second region", after.args, passed)
        require_types("the values that scf.while yields", after.yields, carried)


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


@dataclass(frozen=True, slots=True)
class ViewOp(Opaque):
    """One of IREE's ops on a `!hal.buffer_view`, with only the operands that matter.

    It imports or exports the first, or gives its extent along the axis in the second.
    """
