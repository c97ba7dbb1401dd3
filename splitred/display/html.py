"""How values show in a notebook. It needs no optional library, and escapes all text."""

from __future__ import annotations

from collections.abc import Sequence
from functools import singledispatch

from splitred.display.highlighting import (
    MAX_COLUMNS,
    MAX_LINES,
    NO_MATH,
    highlighted,
    left_out,
    listing,
    styled,
)
from splitred.display.theme import GREEN, GREY, ORANGE, RED, tint
from splitred.split.explain import HEADING, Explanation, cells, remarks
from splitred.tuning.results import COLUMNS, Tuning
from splitred.verify import Verdict

_STATUS_COLOURS = {"equal": GREEN, "differs": RED, "inconclusive": ORANGE}
_Row = tuple[Sequence[str], str | None]  # the cells, and the colour that marks the row


@singledispatch
def to_html(program: object) -> str:
    """By default as MLIR."""
    lines = str(program).strip("\n").split("\n")
    return listing([highlighted(line) for line in lines[:MAX_LINES]], len(lines))


@to_html.register
def _verdict(verdict: Verdict) -> str:
    headline = (verdict.status, verdict.reason), _STATUS_COLOURS[verdict.status]
    return _table((), [headline, *((detail, None) for detail in verdict._details())])


@to_html.register
def _explanation(explanation: Explanation) -> str:
    if not explanation:
        return "<p>no reductions</p>"
    rows: list[_Row] = []
    for row in explanation:
        rows.append((cells(row), RED if row.refusal else None))
        rows += [(("", line), None) for remark in remarks(row) for line in remark.splitlines()]
    return _table(HEADING, rows)


@to_html.register
def _tuning(tuning: Tuning) -> str:
    best = tuning.best
    rows = [(tuning._cells(one), GREEN if one is best else None) for one in tuning.candidates]
    return _table(COLUMNS, [*rows, *(((note,), None) for note in tuning.notes)])


def _table(heading: Sequence[str], rows: Sequence[_Row]) -> str:
    width = max(len(texts) for texts, _ in rows)
    head = f"<thead>{_row('th', heading, None, width)}</thead>" if heading else ""
    body = "\n".join(_row("td", texts, colour, width) for texts, colour in rows[:MAX_LINES])
    return (
        f'<table class="{NO_MATH}" style="border-collapse:collapse">{head}\n'
        f"<tbody>{body}</tbody></table>{left_out(len(rows) - MAX_LINES, 'rows')}"
    )


def _row(tag: str, texts: Sequence[str], colour: str | None, width: int) -> str:
    """A short row's last cell takes the remaining columns."""
    style = f"text-align:left;padding:.25em .7em;border-bottom:1px solid {tint(GREY)}"
    spans = [""] * (len(texts) - 1) + [
        f' colspan="{width - len(texts) + 1}"' * (len(texts) < width)
    ]
    mark = f' style="background:{tint(colour)};font-weight:bold"' if colour else ""
    row = "".join(
        f'<{tag}{span} style="{style}">{styled(text[:MAX_COLUMNS], "")}'
        f"{left_out(len(text) - MAX_COLUMNS, 'characters')}</{tag}>"
        for text, span in zip(texts, spans)
    )
    return f"<tr{mark}>{row}</tr>"
