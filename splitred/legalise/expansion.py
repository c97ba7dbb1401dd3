"""Replaces each op outside the core with a copy of its expansion, which is traced once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from splitred.ir import I1, Block, Builder, Names, Op, Program, ScalarOp, ScalarType
from splitred.ir.dead_code import drop_dead
from splitred.ir.rewriting import rebuild, replace_ops
from splitred.ir.simplification import tidy
from splitred.ir.tracing import Traced, trace, where
from splitred.ir.traversal import names_in, walk
from splitred.legalise.exponents import constant_exponents
from splitred.legalise.rules import rule_for


def legalised(program: Program) -> Program:
    """Named afresh, since dropping some of an op's results leaves gaps in their numbers."""
    block = drop_dead(legalise(program.function.body))
    return Program.of(rebuild(block, lambda *_: None), program.function.symbol)


def legalise(block: Block) -> Block:
    """The block with only core scalar ops, and no flags. Its values must have unique names."""
    names, exponents = Names(names_in(block)), constant_exponents(block)

    def rewrite(op: Op) -> Sequence[Op] | None:
        if not isinstance(op, ScalarOp):
            return None
        expansion = _expansion(op.name, op.types, op.predicate, exponents.get(op.result.name))
        if expansion is None:
            return [replace(op, flags=frozenset())] if op.flags else None
        (b := Builder(names, op.place)).inline(expansion, op.operands)
        return [*b.ops[:-1], replace(b.ops[-1], results=op.results)]

    return replace_ops(block, rewrite)


def libm_calls(block: Block) -> tuple[str, ...]:
    """The C functions on doubles that a legalised block calls, sorted."""
    called = {op.definition.libm for op in walk(block.ops) if isinstance(op, ScalarOp)}
    return tuple(sorted(name for name in called if name))


@lru_cache(maxsize=1024)
def _expansion(
    name: str, types: tuple[ScalarType, ...], predicate: str | None, exponent: float | None
) -> Block | None:
    """A rule may use any op that is nearer to the core, since its trace is legalised in turn."""
    rule = rule_for(name, types, predicate, exponent)
    if rule is None:
        return None

    def expand(operands: Sequence[Traced]) -> list[Traced]:
        result = rule(*operands)
        if result is operands[0]:  # some op must still define the result's name
            return [where(result.like(True, I1), result, result)]
        return [result]

    return tidy(legalise(trace(expand, types[:-1])))
