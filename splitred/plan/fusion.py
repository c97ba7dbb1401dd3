"""Computing elementwise, broadcast and transposed results where they are used. No bit changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from splitred.affine import AffineMap, Const, Dim, Expr, linear_form
from splitred.affine.row_major import flat_index, loop_dims, unflatten
from splitred.ir import (
    Block,
    Builder,
    CollapseShape,
    Constant,
    ExpandShape,
    ExtractSlice,
    GenericOp,
    InsertSlice,
    Op,
    ScalarType,
    Shape,
    Size,
    Value,
)
from splitred.ir.copier import Copier
from splitred.ir.dead_code import drop_dead
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.footprint import cost
from splitred.ir.generic import PARALLEL
from splitred.ir.rewriting import rebuild, replace_ops
from splitred.ir.simplification import is_total, tidy
from splitred.ir.traversal import captured, count_readers
from splitred.ir.types import static_shape
from splitred.plan.expansion import expanded
from splitred.plan.reindexing import is_filled, reindexed, trimmed
from splitred.plan.stacks import stacked

CHEAP = 2  # a body of this cost is recomputed rather than stored
_MAX_BODY = 128  # ops; it bounds the copying as a long chain fuses


def is_elementwise(op: Op | None) -> bool:
    """Whether any one element of its result can be computed alone, and harmlessly."""
    if not isinstance(op, GenericOp) or len(op.results) != 1 or len(op.body.ops) > _MAX_BODY:
        return False
    axes, count = op.output_maps[0].results, len(op.iterator_types)
    is_permutation = len(axes) == count and set(axes) == set(loop_dims(count))
    # Composed with another map, a compound index may become a lone loop, which needs `trimmed`.
    is_plain = all(isinstance(r, Dim | Const) for m in op.input_maps for r in m.results)
    is_static = all(None not in value.type.shape for value in op.operands)
    return is_permutation and (is_plain or is_static) and all(map(is_total, op.body.ops))


def fused(block: Block, *, cuts_loops: bool = True) -> Block:
    """Cutting a loop keeps its order, but may change how the planner later splits it."""
    block = drop_dead(block)
    users = count_readers(block)
    constants: dict[str, Constant] = {}
    producers: dict[str, tuple[Builder, GenericOp, bool]] = {}  # and whether it has one user
    inserts: dict[Value, InsertSlice] = {}
    reshapes: dict[Value, Value] = {}  # from a producer's result, which nothing else uses

    def worthwhile(b: Builder, value: Value, *, is_read_once: bool) -> GenericOp | None:
        if value.name not in producers:
            return None
        home, op, has_one_user = producers[value.name]
        # One from an enclosing block would be recomputed on every trip of a loop.
        return (
            op if cost(op.body) <= CHEAP or (has_one_user and is_read_once and home is b) else None
        )

    def is_free(b: Builder, value: Value) -> bool:
        """Whether it need never be stored."""
        return value.name in producers and producers[value.name][::2] == (b, True)

    def through_reshape(b: Builder, draft: Draft) -> Draft:
        for n, (value, indexing) in enumerate(draft.inputs):
            source = reshapes.get(value)
            if cuts_loops and source and is_free(b, source) and _is_read_once(draft, indexing):
                return expanded(b, draft, n, source) or draft
        return draft

    def with_producers(b: Builder, draft: Draft, hint: str) -> GenericOp:
        chosen = [
            worthwhile(b, x.value, is_read_once=_is_read_once(draft, x.map)) for x in draft.inputs
        ]
        return emit_tidily(b, absorbed(draft, chosen), hint)

    def visit(b: Builder, old: Op, op: Op) -> Sequence[Value] | None:
        b.place, is_sole = op.place, True
        if isinstance(op, Constant) and isinstance(op.result.type, ScalarType):
            constants[op.result.name] = op
        if isinstance(op, GenericOp) and op.name == "linalg.fill":
            b.keep(new := op)
        elif isinstance(op, GenericOp):
            draft = Draft.of(b, op, tidy(_without_tables(b, op.body), constants))
            new = with_producers(b, through_reshape(b, draft), old.result.name)
        elif isinstance(op, InsertSlice) and 0 in op.sizes:  # MLIR rejects one at the very end
            return op.operands[1:2]
        elif isinstance(op, InsertSlice):
            stack = stacked(b, op, inserts)
            if stack is None or not all(is_free(b, x.value) for x in stack.inputs):
                b.ops.append(inserts.setdefault(op.result, op))
                return op.results
            new = with_producers(b, stack, old.result.name)
        elif isinstance(op, ExpandShape | CollapseShape | ExtractSlice):
            producer = worthwhile(b, op.operands[0], is_read_once=True)
            if not (reshaped := _viewed(b, producer, op) if producer else None):
                source = reshapes.get(op.operands[0], op.operands[0])
                if not isinstance(op, ExtractSlice) and users[old.result.name] == 1:
                    reshapes[op.result] = source
                return None
            new, is_sole = reshaped, producers[op.operands[0].name][2]
        else:
            return None
        if is_elementwise(new):
            producers[new.result.name] = b, new, is_sole and users[old.result.name] == 1
        results = [_collapsed(b, x, like.type.shape) for x, like in zip(new.results, old.results)]
        if results[0] != new.results[0] and users[old.results[0].name] == 1:
            reshapes[results[0]] = new.results[0]
        return results

    return drop_dead(rebuild(block, visit))


def _collapsed(b: Builder, value: Value, shape: Shape) -> Value:
    """A result whose axes were cut into pieces, in its old shape."""
    if len(value.type.shape) == len(shape):
        return value
    groups, axes = [], list(enumerate(value.type.shape))
    for extent in shape:
        group = [axes.pop(0)]
        while math.prod(n or 1 for _, n in group) != extent:
            group.append(axes.pop(0))
        groups.append(tuple(axis for axis, _ in group))
    return b.collapse(value, tuple(groups))


def _without_tables(b: Builder, body: Block) -> Block:
    """Tensor constants move out of a body, which then holds scalar code alone."""

    def moved(op: Op) -> list[Op] | None:
        if isinstance(op, Constant) and not isinstance(op.result.type, ScalarType):
            b.ops.append(op)
            return []
        return None

    return replace_ops(body, moved)


def _is_read_once(op: Draft, indexing: AffineMap) -> bool:
    """Whether each index counts through its loops as digits do, and all the loops take part."""
    counted = set[int]()
    for form in filter(None, map(linear_form, indexing.results)):
        span: Size = 1
        for dim, step in sorted(form.coefficients.items(), key=lambda term: term[1]):
            if step == span:
                counted.add(dim)
                span = step * extent if isinstance(extent := op.extents[dim], int) else extent
    return all(dim in counted or extent == 1 for dim, extent in enumerate(op.extents))


def absorbed(op: Draft, producers: Sequence[GenericOp | None]) -> Draft:
    """Each input that has a producer is computed in the body, from that producer's own operands."""
    inputs: dict[Operand, int] = {}

    def reader(operand: Operand, producer: GenericOp | None) -> Callable[..., Value]:
        if producer is None:
            slot = inputs.setdefault(operand, len(inputs))
            return lambda _, ins, __: ins[slot]
        at: list[Expr] = [
            operand.map.results[producer.output_maps[0].results.index(dim)]
            for dim in loop_dims(len(producer.iterator_types))
        ]
        read = {value.name for value in captured(replace(producer.body, args=()))}
        used = [n for n, arg in enumerate(producer.body.args) if arg.name in read]
        maps = [producer.indexing_maps[n].substitute(at, num_dims=len(op.extents)) for n in used]
        slots = [
            inputs.setdefault(Operand(producer.operands[n], m), len(inputs))
            for n, m in zip(used, maps)
        ]
        body = replace(producer.body, args=tuple(producer.body.args[n] for n in used))

        def compute(b: Builder, ins: Sequence[Value], index: Indices) -> Value:
            def loop_index(dim: int) -> Value:
                outer = [index(d) for d in range(len(op.extents))]
                return b.index(b.affine(lambda *_: at[dim], dims=outer))

            return b.inline(body, [ins[slot] for slot in slots], loop_index)[0]

        return compute

    readers = [reader(operand, producer) for operand, producer in zip(op.inputs, producers)]
    return replace(
        op,
        inputs=tuple(inputs),
        body=lambda b, ins, accs, at: op.body(b, [read(b, ins, at) for read in readers], accs, at),
    )


def emit_tidily(b: Builder, op: Draft, hint: str) -> GenericOp:
    """Emit with no op repeated in the body, and with scalar inputs captured instead."""
    tensors = [not isinstance(operand.value.type, ScalarType) for operand in op.inputs]

    def body(
        inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
    ) -> Sequence[Value]:
        rest = iter(ins)
        values = [next(rest) if is_tensor else o.value for o, is_tensor in zip(op.inputs, tensors)]
        return op.body(inner, values, accs, at)

    kept = tuple(trimmed(b, o, op.extents) for o, is_tensor in zip(op.inputs, tensors) if is_tensor)
    replace(op, inputs=kept, body=body).emit(b, hint)
    new = b.ops.pop()
    tidied = Copier().copy(b, replace(new, regions=(tidy(new.body),)))
    assert isinstance(tidied, GenericOp)
    b.keep(tidied)
    return tidied


def _viewed(b: Builder, producer: GenericOp, view: Op) -> GenericOp | None:
    """The producer, computed only as a reshape or a slice of its result will see it."""
    result = view.result
    old, new = static_shape(producer.result.type), static_shape(result.type)
    reads_init = producer.accumulators[0] in captured(replace(producer.body, args=()))
    if old is None or new is None or not is_filled(old + new) or reads_init or view.operands[1:]:
        return None
    flat = flat_index(loop_dims(len(new)), new)
    if isinstance(view, ExtractSlice):
        within = unflatten(flat, [size or 0 for size in view.sizes])
        axes = [
            i * (step or 0) + (start or 0)
            for i, start, step in zip(within, view.offsets, view.strides)
        ]
    else:
        axes = unflatten(flat, old)
    at = [axes[producer.output_maps[0].results.index(dim)] for dim in loop_dims(len(old))]
    draft = reindexed(b, replace(Draft.of(b, producer), outputs=()), at, [PARALLEL] * len(new), new)
    if draft is None:
        return None
    output = Operand(b.empty(new, result.type.element), AffineMap.identity(len(new)))
    return emit_tidily(b, replace(draft, outputs=(output,)), result.name)
