"""The rewrites that choose a kernel's order of arithmetic."""

from __future__ import annotations

from enum import Enum, auto

from splitred.ir import Program
from splitred.ir.dead_code import drop_dead
from splitred.plan.chains import split_chains
from splitred.plan.exact_sums import Exactly, made_exact
from splitred.plan.fusion import fused
from splitred.plan.multiply_add import contract_multiply_add
from splitred.plan.policy import Policy
from splitred.plan.splitting import Splitter, split_for_speed


class Order(Enum):
    """Of the arithmetic."""

    FASTEST = auto()
    BATCH_INVARIANT = auto()
    AS_WRITTEN = auto()


def planned(
    program: Program, policy: Policy, order: Order, exactly: Exactly | None = None
) -> Program:
    """`program` has no calls, and names each value once. `exactly` computes its float sums."""
    block = program.function.body
    if exactly:
        splitter = Splitter(policy, batch_invariant=order is Order.BATCH_INVARIANT)
        otherwise = (lambda *_: None) if order is Order.AS_WRITTEN else splitter.if_possible
        block = made_exact(block, exactly, otherwise)
    elif order is Order.FASTEST:
        chained = split_chains(block := fused(block), policy.chain_block)
        block = block if chained is block else fused(chained)
        block = contract_multiply_add(split_for_speed(block, Splitter(policy)))
    elif order is Order.BATCH_INVARIANT:
        # What fuses follows the extents, so it must not decide what contracts.
        block = fused(contract_multiply_add(block, of_complex=False), cuts_loops=False)
        block = split_for_speed(block, Splitter(policy, batch_invariant=True))
    else:
        block = fused(block)
    return Program.of(drop_dead(block), program.function.symbol)
