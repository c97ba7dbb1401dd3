"""Splitting the reductions of a program: the options, their checks, and the public functions."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from splitred.combiners.user import Combiner
from splitred.errors import BadArgument, InvalidProgram, Refused
from splitred.ir import Builder, GenericOp, Program, ScalarType, scalar_type
from splitred.ir.draft import Draft
from splitred.ir.program import require_program
from splitred.ir.types import type_of_dtype
from splitred.split.analysis import analyse_for, require_splittable
from splitred.split.exact.meaning import in_limbs
from splitred.split.exact.results import rounding_left, with_exact_sums
from splitred.split.exact.sums import Sums, with_products_marked
from splitred.split.loop_split import Form, Layout, Results, split_loop
from splitred.split.rewriting import rewrite_reductions
from splitred.split.scans import split_scan
from splitred.split.states import reduce_by_rules
from splitred.split.surroundings import Surroundings
from splitred.split.unmodelled import is_optional, skipping, warn_of_unmodelled


@dataclass(frozen=True, kw_only=True)
class Split:
    """How to split one op, for `split_reductions`. Give either `ratio` or `chunk`.

    `ratio` gives the contiguous form or, with `inner_parallel=True`, the strided form. `chunk`
    gives the scaling form. The other options are those of `split_reduction`.
    """

    ratio: int | None = None
    chunk: int | None = None
    index: int = 0
    inner_parallel: bool = False
    dim: int | None = None
    partial_type: Any = None
    combiner: Combiner | None = None

    def __post_init__(self) -> None:
        if (self.ratio is None) == (self.chunk is None):
            raise BadArgument("give either a ratio or a chunk")
        if self.chunk is not None and self.inner_parallel:
            raise BadArgument("inner_parallel goes with a ratio; chunks are always contiguous")
        for name, least in (("ratio", 2), ("chunk", 2), ("index", 0), ("dim", 0)):
            if getattr(self, name) is not None or name == "index":
                object.__setattr__(self, name, _whole_number(name, getattr(self, name), least))
        _partial_type(self.partial_type)


def split_reduction(
    program: Program,
    ratio: int,
    *,
    index: int = 0,
    inner_parallel: bool = False,
    op: int | None = None,
    dim: int | None = None,
    partial_type: Any = None,
    combiner: Combiner | None = None,
) -> Program:
    """Split each reduction into `ratio` partial reductions and a merge. Returns a new program.

    >>> row_sum = sr.from_einsum("ik->i", (2, 12))
    >>> [op.extents for op in sr.split_reduction(row_sum, 3).reductions]  # partials, then merge
    [(3, 2, 4), (3, 2)]

    This is the contiguous form, in which each partial takes consecutive elements. With
    `inner_parallel=True` it is the strided form, in which each takes every `ratio`-th element.

    - `op`: which op to split, as a position in `program.reductions`. By default all are split,
      and the first that cannot be raises `Refused`.
    - `dim`: the loop to split. By default it is the longest reduction loop.
    - `index`: the position of the new axis in the tensor of partials.
    - `partial_type`: a wider type to accumulate in, such as "f32". With "exact", a float sum is
      computed without error and rounded once.
    - `combiner`: a `Combiner`, for a body whose merge splitred cannot derive.
    """
    options = Split(
        ratio=ratio,
        index=index,
        inner_parallel=inner_parallel,
        dim=dim,
        partial_type=partial_type,
        combiner=combiner,
    )
    warn_of_unmodelled(program)
    return _split_all(program, for_op(program, op, options), may_skip=op is None)


def split_reduction_by_scaling(
    program: Program,
    chunk: int,
    *,
    index: int = 0,
    op: int | None = None,
    dim: int | None = None,
    partial_type: Any = None,
    combiner: Combiner | None = None,
) -> Program:
    """Split each reduction into partials of `chunk` consecutive elements, and a merge.

    >>> row_sum = sr.from_einsum("ik->i", (2, 12))
    >>> print(sr.split_reduction_by_scaling(row_sum, 3).reductions[0].indexing_maps[0])
    (d0, d1, d2) -> (d0, d1 * 3 + d2)

    This is the scaling form: the operands keep their shapes, and their indexing maps are scaled.
    The options are those of `split_reduction`, but `dim` is by default the first reduction loop.
    """
    options = Split(chunk=chunk, index=index, dim=dim, partial_type=partial_type, combiner=combiner)
    warn_of_unmodelled(program)
    return _split_all(program, for_op(program, op, options), may_skip=op is None)


def split_reductions(program: Program, control: Callable[[GenericOp], Split | None]) -> Program:
    """Split each reduction in its own way. Returns a new program.

    `control(op)` is called for each of `program.reductions`. It returns a `Split`, or `None` to
    leave that op as it is.

    >>> row_sum = sr.from_einsum("ik->i", (2, 12))
    >>> split = sr.split_reductions(row_sum, lambda op: sr.Split(ratio=op.extents[-1] // 4))
    >>> [op.extents for op in split.reductions]
    [(3, 2, 4), (3, 2)]
    """
    if not callable(control):
        raise BadArgument("control should be a function from an op to None or an sr.Split")
    warn_of_unmodelled(program)
    return _split_all(program, control)


def _split_all(
    program: Program, control: Callable[[GenericOp], Split | None], *, may_skip: bool = True
) -> Program:
    """For a public function to call: the warnings point at its caller."""
    skipped: list[str] = []

    def rewrite(b: Builder, op: GenericOp, around: Surroundings) -> Results | None:
        options = control(op)
        if options is not None and not isinstance(options, Split):
            raise BadArgument(f"control should return None or an sr.Split, not {options!r}")
        try:
            return split_op(b, op, around, options) if options else None
        except (Refused, BadArgument) as reason:
            if not (may_skip and is_optional(op)):
                raise
            skipped.append(skipping(op, reason))
            return None

    after = rewrite_reductions(program, rewrite)
    for message in dict.fromkeys(skipped):
        warnings.warn(message, UserWarning, stacklevel=3)
    return after


def split_where_possible(
    program: Program, control: Callable[[GenericOp], Split | None]
) -> tuple[Program, list[Refused]]:
    """As `split_reductions`, but a refused op stays as it was."""
    refusals: list[Refused] = []

    def rewrite(b: Builder, op: GenericOp, around: Surroundings) -> Results | None:
        try:
            options = control(op)
            return split_op(b, op, around, options) if options else None
        except Refused as refusal:
            refusals.append(refusal)
            return None

    return rewrite_reductions(program, rewrite), refusals


def for_op(program: Program, op: int | None, options: Split) -> Callable[[GenericOp], Split | None]:
    """The control that gives `options` to one position in `program.reductions`, or to all."""
    require_program(program)
    if op is None:
        return lambda _: options
    if _whole_number("op", op, 0) >= len(program.reductions):
        raise BadArgument(
            f"there is no op {op}: the program has {len(program.reductions)} reduction(s)"
        )
    return lambda candidate: options if candidate is program.reductions[op] else None


def split_op(
    b: Builder, op: GenericOp, around: Surroundings, options: Split, *, alloc: bool = False
) -> Results:
    op, layout = around.on_tensors(op), replace(_layout(op, options), alloc=alloc)
    if is_exact(options.partial_type):
        return _split_exactly(b, op, around, layout, options.combiner)
    return _split(b, op, around, layout, _partial_type(options.partial_type), options.combiner)


def is_exact(partial_type: Any) -> bool:
    return isinstance(partial_type, str) and partial_type == "exact"


def _split_exactly(
    b: Builder, op: GenericOp, around: Surroundings, layout: Layout, combiner: Combiner | None
) -> Results:
    require_splittable(op)
    marked = with_products_marked(op.body, in_reduction=True)
    sums = Sums.of(replace(op, regions=(marked,)))
    if reason := rounding_left(sums):
        raise Refused("not-exact", reason, op.place)
    with within_limits(op):
        return with_exact_sums(
            b,
            sums if sums.addends else replace(sums, op=op),
            partial(in_limbs, b, reduce=partial(split_loop, b, layout=layout)),
            lambda rest: _split(b, rest, around, layout, None, combiner),
        )


def _split(
    b: Builder,
    op: GenericOp,
    around: Surroundings,
    layout: Layout,
    partial_type: ScalarType | None,
    combiner: Combiner | None,
) -> Results:
    found = analyse_for(op, around.constants, [layout], partial_type, combiner)
    with within_limits(op):
        if found.traces:
            return split_scan(b, Draft.of(b, op), found, layout)
        return reduce_by_rules(b, Draft.of(b, op), found, partial(split_loop, b, layout=layout))


@contextmanager
def within_limits(op: GenericOp) -> Iterator[None]:
    try:
        yield
    except InvalidProgram as error:
        raise Refused(
            "too-large", f"the split would not be valid: {error.message}", op.place
        ) from None


def longest_reduction(op: GenericOp) -> int:
    return max(op.reduction_dims, key=lambda d: math.inf if (n := op.extents[d]) is None else n)


def _layout(op: GenericOp, options: Split) -> Layout:
    dim = options.dim
    if dim is None:
        dim = op.reduction_dims[0] if options.chunk else longest_reduction(op)
    if dim not in op.reduction_dims:
        raise Refused(
            "not-a-reduction",
            f"{op.name} has no reduction loop d{dim}; choose dim from {list(op.reduction_dims)}",
            op.place,
        )
    rank = min(len(init.type.shape) for init in op.inits)
    if options.index > rank:
        raise Refused(
            "index-out-of-range",
            f"index {options.index} is past the output of {op.name}, whose rank is {rank};"
            f" choose 0 to {rank}",
            op.place,
        )
    form = Form.INNER_PARALLEL if options.inner_parallel else Form.CONTIGUOUS
    factor = options.chunk or options.ratio or 0
    return Layout(Form.SCALING if options.chunk else form, factor, dim, options.index)


def _whole_number(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = least - 1
    if isinstance(value, bool) or not least <= number < 1 << 62:
        raise BadArgument(f"{name} should be a whole number from {least} up, not {value!r}")
    return number


def _partial_type(given: Any) -> ScalarType | None:
    if given is None or is_exact(given):
        return None
    type_ = scalar_type(given) if isinstance(given, str) else type_of_dtype(given)
    if not type_.is_modelled:
        raise BadArgument(
            f'partial_type should be "exact" or an element type such as "f32", not {given!r}'
        )
    return type_
