"""Where a long kernel looks for Ctrl-C. Short loops, which are the hot ones, are left alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

from splitred.ir import Block, For, Op, While
from splitred.loops.ops import AffineFor, LaneBand, Tasks
from splitred.sizes import most, product

POLL_INTERVAL = 1 << 18  # instructions, so about 0.1 ms


@dataclass(frozen=True, slots=True)
class Poll(Op):
    """Counts instructions, and polls once in every `POLL_INTERVAL` of them."""

    instructions: int


def with_polls(block: Block, vectors: int = 1) -> tuple[Block, int]:
    """The block with a `Poll` in each long loop, and the most instructions outside those loops.

    Each op of the block runs on `vectors` vectors.
    """
    ops, instructions = list[Op](), 0
    for op in block.ops:
        new, own = _with_polls(op, vectors) if op.regions else (op, vectors)
        ops.append(new)
        instructions += own
    return replace(block, ops=tuple(ops)), instructions


def _with_polls(op: Op, vectors: int) -> tuple[Op, int]:
    if isinstance(op, Tasks):  # each task is a function, which gets its own
        return op, POLL_INTERVAL
    if isinstance(op, LaneBand):
        vectors = -(-most(product(op.extents)) // op.width)
    regions, counts = zip(*(with_polls(region, vectors) for region in op.regions))
    trip = 1 + (sum(counts) if isinstance(op, While) else max(counts))
    trips = (
        op.most_trips if isinstance(op, AffineFor) else None if isinstance(op, For | While) else 1
    )
    if trips is not None and (trips == 1 or trips * trip <= POLL_INTERVAL):
        return replace(op, regions=regions), trips * trip
    body = replace(regions[0], ops=(Poll((), (), trip), *regions[0].ops))
    return replace(op, regions=(body, *regions[1:])), 1
