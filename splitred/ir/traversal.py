"""Walking and rewriting blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from splitred.ir.control_ops import Call, Opaque
from splitred.ir.core import Block, Op, spell
from splitred.ir.generic import GenericOp
from splitred.ir.scalar_ops import Assert
from splitred.ir.types import Value


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    """Every op, nested ones too, in text order."""
    for op in ops:
        yield op
        for region in op.regions:
            yield from walk(region.ops)


def uses(op: Op) -> tuple[Value, ...]:
    """The operands, and the values that the regions capture."""
    if not op.regions:
        return op.operands
    return op.operands + tuple(value for region in op.regions for value in captured(region))


def captured(block: Block) -> tuple[Value, ...]:
    """The values that a block uses and does not define, once each."""
    used = {value.name: value for op in block.ops for value in uses(op)}
    used.update((value.name, value) for value in block.yields)
    defined = {arg.name for arg in block.args}.union(r.name for op in block.ops for r in op.results)
    return tuple(value for name, value in used.items() if name not in defined)


def names_in(block: Block) -> set[str]:
    """Every SSA name that appears, without any `#n`."""
    values = list(block.args)
    for op in walk(block.ops):
        values += op.operands + op.results
        for region in op.regions:
            values += region.args
    return {value.name.partition("#")[0] for value in values}


def has_effect(op: Op) -> bool:
    return any(isinstance(inner, Assert | Call | Opaque) for inner in walk([op]))


def needed_for(ops: Sequence[Op], wanted: Iterable[Value], *, effects: bool = False) -> list[Op]:
    """The ops that `wanted` depends on, in order; with `effects`, also those that have one."""
    live, kept = {value.name for value in wanted}, []
    for op in reversed(ops):
        if any(result.name in live for result in op.results) or (effects and has_effect(op)):
            live.update(value.name for value in uses(op))
            kept.append(op)
    return kept[::-1]


def depending_on(ops: Iterable[Op], sources: Iterable[Value]) -> set[str]:
    """The names of `sources`, and of all that `ops` compute from them."""
    tainted = {value.name for value in sources}
    for op in ops:
        if any(value.name in tainted for value in uses(op)):
            tainted.update(result.name for result in op.results)
    return tainted


def replace_ops(block: Block, rewrite: Callable[[Op], Sequence[Op] | None]) -> Block:
    """Offer each op to `rewrite`, in text order; `None` keeps it and goes into its regions.

    The replacement must define the same results. All else keeps its spelling, comments included.
    """
    ops: list[Op] = []
    stale: set[int] = set()  # the places whose text no longer describes the ops that it implied
    for op in block.ops:
        new = rewrite(op)
        if new is None:
            ops.append(_with_regions(op, tuple(replace_ops(r, rewrite) for r in op.regions)))
            if ops[-1] is not op and isinstance(op, GenericOp):  # its text includes its body
                stale.add(id(op.place))
        else:
            stale.add(id(op.place))
            ops += [replace(first, lead=op.lead) for first in new[:1]] + list(new[1:])
    if not stale and all(new is old for new, old in zip(ops, block.ops)):
        return block
    fresh = [replace(op) if op.spelling is not None and id(op.place) in stale else op for op in ops]
    return Block(block.args, tuple(fresh), block.yields)


def _with_regions(op: Op, regions: tuple[Block, ...]) -> Op:
    if all(new is old for new, old in zip(regions, op.regions)):
        return op
    changed = replace(op, regions=regions)
    if op.spelling is not None and len(op.spelling) != 1:
        spell(changed, op.spelling, op.place, op.lead)
    return changed


def accumulators_read(body: Block, accumulators: Sequence[Value]) -> list[frozenset[int]]:
    """For each result, its own accumulator and all those that it depends on, however remotely."""
    sources = {value.name: frozenset([n]) for n, value in enumerate(accumulators)}
    for op in body.ops:
        found = frozenset[int]().union(*(sources.get(value.name, ()) for value in uses(op)))
        sources.update((result.name, found) for result in op.results)
    closure = [sources.get(value.name, frozenset()) | {n} for n, value in enumerate(body.yields)]
    while True:
        wider = [frozenset[int]().union(*(closure[m] for m in own)) for own in closure]
        if wider == closure:
            return closure
        closure = wider
