"""An op that runs over padded tensors, but changes nothing past their ends, needs no padded copy.

Its body tests `index < extent`. Here that test becomes one of the nest's limits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from splitred.affine import Dim, Expr, linear_form
from splitred.bufferise.indexing import strides_of
from splitred.ir import AffineApply, Block, If, LoopIndex, Op, ScalarOp, Value
from splitred.ir.simplification import is_total, without_dead_ops
from splitred.sizes import Extent, maximum


class Bound(NamedTuple):
    """The body acts only while `position < extent`."""

    position: Expr
    extent: Extent


def without_bounds(
    body: Block, accumulators: Sequence[Value], size_of: Callable[[Value], Extent | None]
) -> tuple[Block, list[Bound]]:
    """What the body does within its bounds, no two of which share a loop."""
    bounds: list[Bound] = []
    while True:
        makers = {result: op for op in body.ops for result in op.results}
        test, inner = _skipping(body, accumulators, makers) or (None, body)
        bound = _as_bound(makers.get(test), makers, size_of) if test else None
        if bound is None or any(bound.position.used_dims & x.position.used_dims for x in bounds):
            return body, bounds
        body, bounds = without_dead_ops(inner), [*bounds, bound]


def _skipping(
    body: Block, accumulators: Sequence[Value], makers: dict[Value, Op]
) -> tuple[Value, Block] | None:
    """A condition without which the body has no effect, and the body where it holds."""
    last = [makers.get(value) for value in body.yields]
    if isinstance(op := last[0], If) and op.results == body.yields and op is body.ops[-1]:
        (then, otherwise), before = op.regions, body.ops[:-1]
        is_idle = not otherwise.ops and otherwise.yields == tuple(accumulators)
        test, inner = op.operands[0], replace(body, ops=before + then.ops, yields=then.yields)
    else:
        selects = [x.operands for x in last if isinstance(x, ScalarOp) and x.name == "arith.select"]
        if len(selects) < len(last):
            return None
        tests, chosen, kept = zip(*selects)
        is_idle, before = len(set(tests)) == 1 and kept == tuple(accumulators), body.ops
        test, inner = tests[0], replace(body, yields=chosen)
    return (test, inner) if is_idle and all(map(is_total, before)) else None


def _as_bound(
    test: Op | None, makers: dict[Value, Op], size_of: Callable[[Value], Extent | None]
) -> Bound | None:
    if not isinstance(test, ScalarOp) or (test.name, test.predicate) != ("arith.cmpi", "slt"):
        return None
    left, right = test.operands
    made = makers.get(left)
    loops = [makers.get(x) for x in made.operands] if isinstance(made, AffineApply) else [made]
    dims = [Dim(op.dim) for op in loops if isinstance(op, LoopIndex)]
    if len(dims) < len(loops) or (extent := size_of(right)) is None:
        return None
    index, *others = made.map.results if isinstance(made, AffineApply) else [Dim(0)]
    form = linear_form(index := index.substitute(dims))
    is_rising = form and not others and min(form.coefficients.values(), default=0) > 0
    return Bound(index, extent) if is_rising else None


def highest(index: Expr, extents: Sequence[Extent], bounds: Sequence[Bound]) -> Extent | None:
    """The most that an index can be within the bounds; None if they do not limit it."""
    rest, total = index, list[Extent]()
    for bound, extent in bounds:
        ours, theirs = strides_of(rest, {}), strides_of(bound, {})
        dim, step = next(iter(theirs.strides.items())) if theirs else (0, 1)
        if ours and isinstance(times := ours.strides.get(dim, 0) // step, int) and times > 0:
            rest, total = rest - bound * times, [*total, times * (extent - 1)]
    form = strides_of(rest, {})
    return sum(total, form.reach(extents, maximum)) if form and total else None
