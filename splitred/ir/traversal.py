"""Walking blocks, and following values through them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from splitred.ir.control_ops import Call, Opaque
from splitred.ir.core import Block, Op
from splitred.ir.scalar_ops import Assert
from splitred.ir.types import Value


def count_readers(block: Block) -> Counter[str]:
    """By name, how many ops read each value, at any depth. Each yield of it counts too."""
    ops = list(walk(block.ops))
    readers = Counter(name for op in ops for name in {value.name for value in op.operands})
    blocks = block, *(region for op in ops for region in op.regions)
    readers.update(value.name for own in blocks for value in own.yields)
    return readers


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
