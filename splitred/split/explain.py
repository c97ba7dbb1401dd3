"""What each reduction of a program is, and whether it can be split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from splitred.combiners.formulas import written_out
from splitred.combiners.user import Combiner
from splitred.errors import Refused
from splitred.float_mode import ieee_mode
from splitred.ir import GenericOp, Program, Shape
from splitred.split.analysis import analyse
from splitred.split.error_bounds import error_bounds
from splitred.split.surroundings import Surroundings, surroundings
from splitred.split.transform import longest_reduction
from splitred.split.unmodelled import warn_of_unmodelled

HEADING = ("op", "line", "name", "loops", "combiner", "neutral", "error bound", "split")


@dataclass(frozen=True)
class Row:
    """How one reduction splits. If it cannot, `refusal` says why, and later fields are `None`."""

    op: int  # its position in `program.reductions`
    name: str
    line: int | None
    iterator_types: tuple[str, ...]
    extents: Shape
    refusal: Refused | None
    combiner: str | None = None
    neutral: str | None = None
    exact: bool | None = None  # whether a split keeps every bit, or reorders rounding
    evidence: str | None = None  # "proved", or "tested" for a user's merge that is undecided
    guarded: bool | None = None  # whether the split runs the original op on some inputs
    formulas: str | None = None  # its summary and merge, if they were asked for
    # For a float sum: its error is at most this much of the sum of its terms' magnitudes.
    error_bound: float | None = None


class Explanation(tuple[Row, ...]):
    """The result of `explain`: a tuple with a `Row` for each reduction. It prints as a table."""

    def __repr__(self) -> str:
        if not self:
            return "no reductions"
        lines = table([HEADING, *map(cells, self)])
        notes = [f"op {row.op}: {note}" for row in self for note in remarks(row)]
        return "\n".join([*lines, *([""] if notes else []), *notes])


def remarks(row: Row) -> list[str]:
    guard = "where NaN, an overflow or the like would break its merge, a guard runs the original op"
    found = row.refusal and row.refusal.message, row.guarded and guard, row.formulas
    return [remark for remark in found if isinstance(remark, str)]


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def cells(row: Row) -> tuple[str, ...]:
    loops = zip(row.iterator_types, row.extents)
    verdict = "bit-exact" if row.exact else "reorders rounding"
    return (
        str(row.op),
        str(row.line or "-"),
        row.name,
        " x ".join(
            f"{'?' if n is None else n}{' (red)' * (kind == 'reduction')}" for kind, n in loops
        ),
        row.combiner or "-",
        row.neutral or "-",
        "-" if row.error_bound is None else f"{row.error_bound:.1e}",
        f"refused: {row.refusal.code}" if row.refusal else verdict,
    )


def explain(
    program: Program, *, combiner: Combiner | None = None, formulas: bool = False
) -> Explanation:
    """Say how each reduction would split, or why it cannot. The rows print as a table.

    >>> row = sr.explain(sr.from_einops("k ->", "max", (12,)))[0]
    >>> row.combiner, row.neutral, row.exact, row.refusal
    ('max', '-inf', True, None)

    There is a row for each of `program.reductions`. It names the merge (`combiner`) and the state
    that a partial starts from (`neutral`), and says whether a split keeps every bit (`exact`).
    With `formulas=True`, it also writes the merge out as equations. The option `combiner` is as in
    `split_reduction`. A reduction from an unsupported dialect gets a `UserWarning`, not a row.
    """
    warn_of_unmodelled(program)
    return explanation(program, combiner, formulas=formulas)


@ieee_mode()
def explanation(
    program: Program, combiner: Combiner | None = None, *, formulas: bool = False
) -> Explanation:
    around = surroundings(program)
    lines = _line_numbers(program.reductions)
    bounds = error_bounds(program)
    return Explanation(
        replace(
            _row(n, op, lines[n], around[id(op)], combiner, formulas),
            error_bound=bounds.get(id(op)),
        )
        for n, op in enumerate(program.reductions)
    )


def _line_numbers(ops: Sequence[GenericOp]) -> list[int | None]:
    """Counted from one op to the next, since counting from the top each time is quadratic."""
    lines, line, offset = list[int | None](), 1, 0
    for place in (op.place for op in ops):
        if place and place.offset >= offset:
            line, offset = line + place.text.count("\n", offset, place.offset), place.offset
        lines.append((line if place.offset == offset else place.line) if place else None)
    return lines


def _row(
    position: int,
    op: GenericOp,
    line: int | None,
    around: Surroundings,
    combiner: Combiner | None,
    formulas: bool,
) -> Row:
    facts = position, op.name, line, op.iterator_types, op.extents
    try:
        keeps_order = longest_reduction(op) == op.reduction_dims[0]
        may_be_empty = not all(op.extents[dim] for dim in op.reduction_dims)
        found = analyse(
            around.on_tensors(op),
            around.constants,
            keeps_order=keeps_order,
            may_be_empty=may_be_empty,
            combiner=combiner,
        )
    except Refused as refusal:
        return Row(*facts, refusal)
    rules = [part.rule for part in found.parts]
    neutral = ", ".join(str(value) for rule in rules for value in rule.neutral)
    return Row(
        *facts,
        refusal=None,
        combiner="; ".join(rule.name for rule in rules),
        neutral=neutral,
        exact=all(rule.is_exact for rule in rules),
        evidence="proved" if all(rule.evidence == "proved" for rule in rules) else "tested",
        guarded=found.is_guarded,
        formulas="\n".join(written_out(part, found.body, found.places) for part in found.parts)
        if formulas
        else None,
    )
