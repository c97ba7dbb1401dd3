"""The Program that a kernel executes."""

from __future__ import annotations

from splitred.errors import compiling
from splitred.ir import Block, Program
from splitred.ir.inlining import inline_calls
from splitred.plan.splits import chain_block
from splitred.plan.splitting import split_for_speed
from splitred.reference import executable_body
from splitred.transforms.chains import split_chains
from splitred.transforms.dead_code import drop_dead
from splitred.transforms.fusion import fuse
from splitred.transforms.legalisation import legalise
from splitred.transforms.multiply_add import contract_multiply_add
from splitred.transforms.passes import rebuild


def planned(program: Program, *, reorder: bool, batch_invariant: bool = False) -> Program:
    """Without `reorder`, the arithmetic keeps the program's own order."""
    executable_body(program)
    block = inline_calls(program)
    with compiling():
        if not reorder:
            block = _fused(block)
        elif (
            batch_invariant
        ):  # what fuses follows the extents, so it must not decide what contracts
            block = split_for_speed(_fused(contract_multiply_add(block)), batch_invariant=True)
        else:
            block = _fused(split_chains(_fused(block), chain_block))
            block = contract_multiply_add(split_for_speed(block))
        block = drop_dead(legalise(drop_dead(block)))
    return Program.of(rebuild(block, lambda *_: None), program.function.symbol)


def _fused(block: Block) -> Block:
    return drop_dead(fuse(drop_dead(block)))
