"""The Program that a kernel executes."""

from __future__ import annotations

from dataclasses import dataclass

from splitred.errors import compiling
from splitred.ir import Block, Program
from splitred.ir.dead_code import drop_dead
from splitred.ir.rewriting import rebuild
from splitred.legalise import legalise
from splitred.plan import cpu_policy, gpu_policy
from splitred.plan.chains import BlockSize, split_chains
from splitred.plan.fusion import fuse
from splitred.plan.multiply_add import contract_multiply_add
from splitred.plan.policy import Policy
from splitred.plan.splitting import split_for_speed
from splitred.reference import flat_body


@dataclass(frozen=True)
class Tactics:
    """All that differs between the plans for a CPU and for a GPU."""

    policy: Policy
    chain_block: BlockSize


FOR_CPU = Tactics(cpu_policy.fastest_split, cpu_policy.chain_block)
FOR_GPU = Tactics(gpu_policy.over_blocks, gpu_policy.chain_block)


def planned(
    program: Program, tactics: Tactics = FOR_CPU, *, reorder: bool, batch_invariant: bool = False
) -> Program:
    """Without `reorder`, the arithmetic keeps the program's own order."""
    block = flat_body(program)
    with compiling():
        if not reorder:
            block = _fused(block)
        elif batch_invariant:
            # What fuses follows the extents, so it must not decide what contracts.
            block = _fused(contract_multiply_add(block))
            block = split_for_speed(block, tactics.policy, batch_invariant=True)
        else:
            block = _fused(split_chains(_fused(block), tactics.chain_block))
            block = contract_multiply_add(split_for_speed(block, tactics.policy))
        block = drop_dead(legalise(drop_dead(block)))
    return Program.of(rebuild(block, lambda *_: None), program.function.symbol)


def _fused(block: Block) -> Block:
    return drop_dead(fuse(drop_dead(block)))
