"""What a split needs to know of an op: its rules, and which outputs are those of a scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from splitred.affine import Dim
from splitred.combiners.branches import with_selects
from splitred.combiners.recognition import Part, recognise
from splitred.combiners.rule import Literal, Setting
from splitred.combiners.user import Combiner
from splitred.errors import Refused
from splitred.ir import Block, Builder, GenericOp, ScalarType, TensorType
from splitred.ir.draft import Draft
from splitred.ir.simplification import tidy
from splitred.ir.traversal import captured
from splitred.ir.types import position_type
from splitred.split.loop_split import Form, Layout
from splitred.split.surroundings import Constants

NEEDS_ORDER = ("order-dependent", "order-sensitive")  # refusals that contiguous runs may avoid


@dataclass(frozen=True)
class Analysis:
    """The body is tidied. Neither it nor the parts' numbers count the `traces`."""

    body: Block
    parts: list[Part]
    places: ScalarType
    traces: tuple[int, ...]  # the outputs that get an element at every step, which make it a scan

    @property
    def is_guarded(self) -> bool:
        return any(part.rule.guard for part in self.parts)


def analyse(
    op: GenericOp,
    constants: Constants,
    *,
    keeps_order: bool,
    may_be_empty: bool,
    partial_type: ScalarType | None = None,
    combiner: Combiner | None = None,
    places: ScalarType | None = None,
) -> Analysis:
    try:
        require_splittable(op)
        traces = traces_of(op)
        if traces and not keeps_order:
            raise Refused(
                "order-dependent",
                "this is a scan, so split its first reduction loop contiguously, or by scaling",
            )
        places = places or position_type(op.extents[dim] for dim in op.reduction_dims)
        body = tidy(_state_body(op), constants)
        body = with_selects(body, body.args[op.num_inputs :])
        states = (init for n, init in enumerate(op.inits) if n not in traces)
        known = [constants.get(init.name) for init in states if combiner]
        inits = tuple(Literal(x.elements.tobytes(), x.result.type.element) for x in known if x)
        setting = Setting(keeps_order, may_be_empty, places, inits * all(known))
        return Analysis(body, recognise(body, setting, partial_type, combiner), places, traces)
    except Refused as refusal:
        refusal.locate(op.place)
        raise


def analyse_for(
    op: GenericOp,
    constants: Constants,
    layouts: Sequence[Layout],
    partial_type: ScalarType | None = None,
    combiner: Combiner | None = None,
) -> Analysis:
    """For splitting one loop, or several in turn."""
    first = op.reduction_dims[0]
    return analyse(
        op,
        constants,
        keeps_order=all(x.form is not Form.INNER_PARALLEL and x.dim == first for x in layouts),
        may_be_empty=not all(op.extents[dim] for dim in op.reduction_dims)
        or any((op.extents[x.dim] or 0) < x.factor for x in layouts),
        partial_type=partial_type,
        combiner=combiner,
    )


def traces_of(op: GenericOp) -> tuple[int, ...]:
    """The outputs that have an axis for each loop and are never read, if some other is a state."""
    read, loops = captured(replace(op.body, args=())), set(map(Dim, range(len(op.extents))))
    traces = tuple(
        n
        for n, (indexing, own) in enumerate(zip(op.output_maps, op.accumulators))
        if len(indexing.results) == len(loops)
        and set(indexing.results) == loops
        and own not in read
    )
    return traces if op.reduction_dims and len(traces) < len(op.inits) else ()


def _state_body(op: GenericOp) -> Block:
    traces = traces_of(op)
    states = [n for n in range(len(op.inits)) if n not in traces]
    args = (*op.body.args[: op.num_inputs], *(op.accumulators[n] for n in states))
    return replace(op.body, args=args, yields=tuple(op.body.yields[n] for n in states))


def without_traces(b: Builder, op: GenericOp) -> Draft:
    """The reduction that gives a scan's last state."""
    whole, traces = Draft.of(b, op, _state_body(op)), traces_of(op)
    return replace(whole, outputs=tuple(x for n, x in enumerate(whole.outputs) if n not in traces))


def require_splittable(op: GenericOp) -> None:
    """What no option can mend."""
    for value in op.operands:
        if isinstance(value.type, TensorType) and value.type.foreign:
            raise Refused(
                "encoded-operand",
                f"{value} is a {value.type}, not a plain tensor; split before that is introduced",
            )
    traces = traces_of(op)
    for n, output in enumerate(op.output_maps):
        used = sorted(output.used_dims.intersection(op.reduction_dims))
        if used and n not in traces:
            raise Refused(
                "output-uses-reduction",
                f"loop d{used[0]} is marked as a reduction, but it indexes output {n};"
                " mark it as parallel",
            )
    if shared := sorted(set(op.parallel_dims) - set(op.independent_dims)):
        raise Refused(
            "output-misses-parallel",
            f"loop d{shared[0]} is marked as parallel, but some output has no axis of its own"
            " for it; mark it as a reduction",
        )
