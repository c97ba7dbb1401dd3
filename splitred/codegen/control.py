"""Loops, branches, checks, and bands of lanes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from splitred.affine import Const, Dim, simplify_within
from splitred.bufferise.ops import ALIGNMENT, Access, Load, Measure, Store
from splitred.bufferise.views import known
from splitred.codegen import transfers
from splitred.codegen.accesses import address, shifts, stored_parts
from splitred.codegen.code import Code, element, vector
from splitred.codegen.function import Function, Parts, part_count
from splitred.codegen.lanes import Band, Spread, Stepped, Uniform, Varying
from splitred.ir import Assert, Block, For, If, Op, Value, While
from splitred.layouts import DENSE
from splitred.loops.ops import AffineFor, AffineIf, LaneBand, Prefetch


@contextmanager
def only_if(code: Code, condition: str) -> Iterator[None]:
    then, after = code.name("then"), code.name("joined")
    with code.region(then, code.branch(f"i1 {condition}, label %{then}, label %{after}")):
        yield
        code.run(f"br label %{after}")
    code.begin(after)


def emit_check(f: Function, op: Assert) -> None:
    code, (condition,) = f.code, f.env[op.operands[0].name]
    holds = condition.ref if isinstance(condition, Uniform) else "true"
    if isinstance(condition, Varying):
        for n, (ref, width) in enumerate(zip(condition.refs, f.band.widths)):
            if f.band.guards:
                ref = code.value(f"icmp uge {vector('i1', width)} {ref}, {f.band.chunk_mask(n)}")
            every = code.value(f"call i1 @llvm.vector.reduce.and({vector('i1', width)} {ref})")
            holds = code.value(f"and i1 {holds}, {every}")
    with only_if(code, code.value(f"xor i1 {holds}, true")):
        f.report(len(f.module.checks))
    f.module.checks.append(op)


def _flattened(
    f: Function, values: Sequence[Value], parts: Sequence[Parts]
) -> list[tuple[str, str]]:
    """The type and the name of each register that holds these values."""
    widths, registers = f.band.widths, list[tuple[str, str]]()
    for value, own in zip(values, parts):
        for scalar, part in ((element(value.type.element), part) for part in own):
            refs = (
                [part.ref]
                if isinstance(part, Uniform) and not widths
                else f.band.vectors(part, scalar)
            )
            registers += zip([vector(scalar, width) for width in widths or [0]], refs)
    return registers


def _joined(
    f: Function, values: Sequence[Value], edges: Sequence[tuple[str, list[tuple[str, str]]]]
) -> list[Parts]:
    """A phi for each register, from the label and the registers of each incoming edge."""
    names = []
    for column in zip(*(registers for _, registers in edges)):
        sources = ", ".join(f"[{ref}, %{label}]" for (label, _), (_, ref) in zip(edges, column))
        names.append(f.code.name())
        f.code.lines.append(f"  {names[-1]} = phi {column[0][0]} {sources}")
    rest, count = iter(names), len(f.band.widths)

    def spread() -> Spread:
        return Varying(tuple(next(rest) for _ in range(count))) if count else Uniform(next(rest))

    return [tuple(spread() for _ in range(part_count(value.type.element))) for value in values]


def emit_loop(
    f: Function, body: Block, inits: Sequence[Value], bounds: Sequence[str], less: str
) -> list[Parts]:
    """It tests at the bottom, on the distance left, which cannot overflow."""
    code, (lower, upper, step), (counter, *carried) = f.code, bounds, body.args
    scalar = element(counter.type.element)
    head, latch, after = code.name("loop"), code.name("latch"), code.name("done")
    first = _flattened(f, carried, [f.env[init.name] for init in inits])
    entry, again = code.label, [(type_, code.name()) for type_, _ in first]
    has_trips = code.value(f"icmp {less} {scalar} {lower}, {upper}")
    with code.region(head, code.branch(f"i1 {has_trips}, label %{head}, label %{after}")):
        phis, index, following = len(code.lines), code.name(), code.name()
        code.run(f"{index} = phi {scalar} [{lower}, %{entry}], [{following}, %{latch}]")
        f.bind(
            body.args,
            [(Uniform(index),), *_joined(f, carried, [(entry, first), (latch, again)])],
        )
        last = _flattened(f, carried, f.ops(body))
        code.run(f"br label %{latch}")
        code.begin(latch)
        code.resolve({name: ref for (_, name), (_, ref) in zip(again, last)}, phis)
        code.run(f"{following} = add {scalar} {index}, {step}")
        if step == "1":
            more = code.value(f"icmp ne {scalar} {following}, {upper}")
        else:
            more = code.value(
                f"icmp ugt {scalar} {code.value(f'sub {scalar} {upper}, {index}')}, {step}"
            )
        code.run(f"br i1 {more}, label %{head}, label %{after}")
    code.begin(after)
    return _joined(f, carried, [(entry, first), (latch, last)])


def _stride(access: Access, loop: AffineFor) -> int:
    """How far each trip moves it, if that is a constant distance; or else 0."""
    (offset,), operands, counter = access.offset.results, access.address.operands, loop.body.args[0]
    if counter not in operands[: access.offset.num_dims]:
        return 0
    dim = Dim(operands.index(counter))
    moved = simplify_within(offset.replace({dim: dim + 1}) - offset, {})
    return moved.value * loop.step if isinstance(moved, Const) else 0


def _period(op: Op, loop: AffineFor) -> int:
    """In trips. A prefetch is needed only once for each cache line."""
    if not isinstance(op, Prefetch) or not (stride := _stride(op, loop)):
        return 1
    return max(1, ALIGNMENT // abs(stride * op.buffer.element.dtype.itemsize))


def _unrolled(f: Function, op: AffineFor) -> list[Parts]:
    """Where each lane goes along its own row, all the trips' elements are moved together."""
    (first,), (stop,) = op.lower.evaluate(()), op.upper.evaluate(())
    trips = range(first, stop, op.step)
    f.bind(op.body.args[:1], [(Uniform(str(first)),)])
    accesses = [inner for inner in op.body.ops if isinstance(inner, Load | Store)]
    rows = {
        own: (at, shifts(own, range(0, stride * len(trips), stride)))
        for own in accesses
        if 0 < abs(stride := _stride(own, op)) <= DENSE
        and transfers.has_rows(f.band, at := address(f, own))
    }
    loaded = {x: transfers.load(f.band, *row) for x, row in rows.items() if isinstance(x, Load)}
    touches = Counter(own.buffer for own in accesses)
    deferred = {x: list[Spread]() for x in rows if isinstance(x, Store) and touches[x.buffer] == 1}
    ops = [
        (x, _period(x, op)) for x in op.body.ops if not isinstance(x, Store) or x not in deferred
    ]
    state = [f.env[init.name] for init in op.inits]
    for n, index in enumerate(trips):
        f.preloaded = {
            own.result.name: values[n * count : (n + 1) * count]
            for own, values in loaded.items()
            for count in [part_count(own.buffer.element)]
        }
        f.bind(op.body.args, [(Uniform(str(index)),), *state])
        state = f.ops(replace(op.body, ops=tuple(x for x, period in ops if n % period == 0)))
        for store, values in deferred.items():
            values += stored_parts(f, store)
    f.preloaded = {}
    for store, values in deferred.items():
        transfers.store(f.band, *rows[store], values)
    return state


def emit_affine_for(f: Function, op: AffineFor) -> list[Parts]:
    if op.unrolled:
        return _unrolled(f, op)
    ends = [f.extreme(bound, kind) for bound, kind in zip(op.bounds, ("max", "min"))]
    return emit_loop(
        f,
        op.body,
        op.inits,
        [*(x.ref for x in ends if isinstance(x, Uniform)), str(op.step)],
        "slt",
    )


def emit_scf_for(f: Function, op: For) -> list[Parts]:
    bounds = list(map(f.scalar_of, op.operands[:3]))
    return emit_loop(f, op.body, op.inits, bounds, "ult" if op.is_unsigned else "slt")


def emit_scf_while(f: Function, op: While) -> list[Parts]:
    """It ends once a check has failed, since it may never end on the values that stand in."""
    code, (before, after) = f.code, op.regions
    head, body, latch, done = map(code.name, ("while", "do", "latch", "done"))
    entry, first = code.label, _flattened(f, before.args, [f.env[x.name] for x in op.operands])
    again = [(type_, code.name()) for type_, _ in first]
    with code.region(head, code.branch(f"label %{head}")):
        phis = len(code.lines)
        f.bind(before.args, _joined(f, before.args, [(entry, first), (latch, again)]))
        _, *passed = f.ops(before)
        registers = _flattened(f, op.results, passed)
        edges = [(code.label, registers)]
        code.run(f"br i1 {f.scalar_of(before.yields[0])}, label %{body}, label %{done}")
        code.begin(body)
        f.bind(after.args, passed)
        last = _flattened(f, before.args, f.ops(after))
        has_failed = f.has_failed() if f.module.checks else "false"
        code.run(f"br label %{latch}")
        code.begin(latch)
        code.resolve({name: ref for (_, name), (_, ref) in zip(again, last)}, phis)
        code.run(f"br i1 {has_failed}, label %{done}, label %{head}")
    code.begin(done)
    return _joined(f, op.results, [*edges, (latch, registers)])


def emit_scf_if(f: Function, op: If) -> list[Parts]:
    code, edges = f.code, []
    then, otherwise, after = code.name("then"), code.name("else"), code.name("joined")
    branch = code.branch(f"i1 {f.scalar_of(op.operands[0])}, label %{then}, label %{otherwise}")
    for label, region in zip((then, otherwise), op.regions):
        with code.region(label, branch):
            registers = _flattened(f, op.results, f.ops(region))
        edges.append((code.label, registers))
        code.run(f"br label %{after}")
    code.begin(after)
    return _joined(f, op.results, edges)


def emit_affine_if(f: Function, op: AffineIf) -> list[Parts]:
    """It branches on the first lane. Other lanes that fail the test are masked off."""
    code, outer, (condition,) = f.code, f.band, f.indices(op.test)
    assert not isinstance(condition, Varying)
    otherwise, then, after = (
        [f.env[x.name] for x in op.otherwise],
        code.name("then"),
        code.name("joined"),
    )
    edges = [(code.label, _flattened(f, op.results, otherwise))]
    holds = code.value(f"icmp sge i64 {condition.ref}, 0")
    with code.region(then, code.branch(f"i1 {holds}, label %{then}, label %{after}")):
        if isinstance(condition, Stepped) and condition.steps.any():
            f.band, is_on = outer.where(condition)
            results = [
                tuple(
                    outer.apply(
                        "select {c} {2}, {t} {0}, {t} {1}",
                        [*pair, is_on],
                        [element(value.type.element)] * 2 + ["i1"],
                    )
                    for pair in zip(new, old)
                )
                for value, new, old in zip(op.results, f.ops(op.body), otherwise, strict=True)
            ]
        else:
            results = f.ops(op.body)
        edges.append((code.label, _flattened(f, op.results, results)))
        f.band = outer
        code.run(f"br label %{after}")
    code.begin(after)
    return _joined(f, op.results, edges)


def emit_measure(f: Function, op: Measure) -> list[Parts]:
    return [(Uniform(f.size(op.size)),)]


def emit_lanes(f: Function, op: LaneBand) -> None:
    extents = known(op.extents) or ()
    outer, f.band = f.band, Band.of(f.code, extents, op.vector_rank, op.width)
    coordinates = np.indices(extents).reshape(len(extents), -1)
    f.bind(op.body.args, [(Stepped("0", steps),) for steps in coordinates])
    f.ops(op.body)
    f.band = outer
