"""Running a nest inside the one that reads its results, so that those stay in registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from splitred.affine import Const, Dim, Expr
from splitred.bufferise.nest import Fold, Nest, NestOp, Slot
from splitred.bufferise.ops import Access, Buffer, BufferProgram
from splitred.ir import Block, Builder, Names, Op, Value
from splitred.ir.rewriting import map_blocks
from splitred.schedule.schedule import count_users

IsWorthwhile = Callable[[Nest, Nest], bool]  # of the producer, and the nest that both would become
_REACH = 8  # nests between the two


def with_folds(program: BufferProgram, is_worthwhile: IsWorthwhile) -> BufferProgram:
    users, b = count_users(program), Builder(Names(program.names))

    def folded(block: Block, _: object) -> Block:
        ops: list[Op] = []
        for op in block.ops:
            if isinstance(op, NestOp) and (found := _producer(ops, op.nest)):
                at, producer = found
                may_fold = _is_read_only_as_input(producer, op.nest, users)
                both = _folded_into(b, producer, op.nest) if may_fold else None
                if both and is_worthwhile(producer, both):
                    del ops[at]
                    op = NestOp((), (), both)
            ops.append(op)
        return replace(block, ops=tuple(ops))

    body = map_blocks(program.body, folded)
    return replace(program, body=body, names=frozenset(b.names))


def _producer(ops: Sequence[Op], consumer: Nest) -> tuple[int, Nest] | None:
    """The last nest to write one of the consumer's inputs, if nothing since has changed its own."""
    wanted, written = {slot.buffer for slot in consumer.inputs}, set[object]()
    for at in reversed(range(len(ops))):
        if isinstance(op := ops[at], NestOp):
            own = {slot.buffer for slot in op.nest.outputs}
            if own & wanted:
                return None if written & op.nest.touched else (at, op.nest)
            written |= own
        if op.regions or isinstance(op, Access) or len(written) > _REACH:
            break
    return None


def _is_read_only_as_input(producer: Nest, consumer: Nest, users: Counter[Buffer]) -> bool:
    """A folded result is never stored, and folding replaces no read but the consumer's inputs."""
    results, inputs = ({x.buffer for x in own} for own in (producer.outputs, consumer.inputs))
    otherwise = consumer.gathered.union(x.buffer for x in (*consumer.sources, *consumer.outputs))
    return results.isdisjoint(otherwise) and all(users[x] == 1 + (x in inputs) for x in results)


def _folded_into(b: Builder, producer: Nest, consumer: Nest) -> Nest | None:
    """Its loops are the consumer's, and then the producer's ordered ones."""
    starts = tuple(init for init in producer.inits if isinstance(init, Value))
    shapes = producer.footprint, consumer.footprint
    if len(starts) < len(producer.inits) or consumer.limits or consumer.folds:
        return None
    if any(own.stands_alone or own.is_scan or own.has_branches for own in shapes):
        return None
    if (loops := _matched(producer, consumer)) is None:
        return None
    loops |= {dim: n for n, dim in enumerate(shapes[0].ordered, len(consumer.extents))}
    at: list[Expr] = [
        Dim(loops[d]) if d in loops else Const(0) for d in range(len(producer.extents))
    ]

    def moved(block: Block) -> Block:
        def build(inner: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
            return inner.inline(
                block, args, lambda d: inner.loop_index(loops[d]) if d in loops else inner.index(0)
            )

        return b.block(block.args, build)

    written, given = (
        [x.buffer for x in producer.outputs],
        [*zip(consumer.inputs, consumer.body.args)],
    )
    results = {slot.buffer: arg for slot, arg in given}
    others = [(slot, arg) for slot, arg in given if slot.buffer not in written]
    args = [results.get(buffer) or b.value("unread", buffer.element) for buffer in written]
    body = replace(consumer.body, args=(*args, *(arg for _, arg in others), *consumer.accumulators))

    def relocated(slots: Iterable[Slot]) -> tuple[Slot, ...]:
        return tuple(Slot(slot.buffer, slot.offset.substitute(at)) for slot in slots)

    folds = [
        *(x._replace(body=moved(x.body), inputs=relocated(x.inputs)) for x in producer.folds),
        Fold(tuple(shapes[0].resumable), starts, body, tuple(slot for slot, _ in others)),
    ]
    return replace(
        consumer,
        extents=(*consumer.extents, *(producer.extents[dim] for dim in shapes[0].ordered)),
        inputs=relocated(producer.inputs),
        body=moved(producer.body),
        place=producer.place,
        limits=tuple(limit.substitute(at) for limit in producer.limits),
        folds=tuple(
            fold._replace(dims=tuple(loops[d] for d in fold.dims if d in loops)) for fold in folds
        ),
    )


def _matched(producer: Nest, consumer: Nest) -> dict[int, int] | None:
    """For each independent loop of the producer, the consumer's, if each result is read once."""
    written, ours = {slot.buffer: slot for slot in producer.outputs}, producer.footprint.independent
    theirs = sorted(consumer.footprint.independent + consumer.footprint.ordered)
    read = [slot for slot in consumer.inputs if slot.buffer in written]
    forms = [(producer.strides(written[x.buffer].offset), consumer.strides(x.offset)) for x in read]
    pairs = [(a, b) for a, b in forms if a and b and a.start == b.start]
    if len(pairs) < len(forms) or len({slot.buffer for slot in read}) < len(forms):
        return None
    loops = {
        own: other
        for own in ours
        for other in theirs
        if producer.extents[own] == consumer.extents[other]
        and all(a.strides.get(own) == b.strides.get(other, 0) for a, b in pairs)
    }
    return loops if len(loops) == len(ours) and sorted(loops.values()) == theirs else None
