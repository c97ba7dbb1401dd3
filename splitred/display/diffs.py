"""What a transform changed, line by line."""

from __future__ import annotations

from dataclasses import dataclass
from difflib import unified_diff

from splitred.display.highlighting import MAX_LINES, highlighted, listing, styled
from splitred.display.theme import GREEN, GREY, RED, tint
from splitred.errors import Unsupported
from splitred.ir import Program
from splitred.ir.program import require_program

MAX_COMPARED_LINES = 20_000  # difflib is quadratic at worst
_COLOURS = {"+": GREEN, "-": RED}


@dataclass(frozen=True, repr=False)
class Diff:
    """The lines of a unified diff. It prints as text, and Jupyter shows it in colour."""

    lines: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join(self.lines) or "the programs are identical"

    def _repr_html_(self) -> str:
        if not self.lines:
            return f"<p>{self}</p>"
        return listing([_marked(line) for line in self.lines[:MAX_LINES]], len(self.lines))


def diff(before: Program, after: Program) -> Diff:
    """The lines that `after` adds to `before` and takes from it, with three lines of context."""
    return Diff(tuple(unified_diff(_lines(before), _lines(after), "before", "after", lineterm="")))


def _lines(program: Program) -> list[str]:
    require_program(program)
    lines = str(program).rstrip("\n").split("\n")
    if len(lines) > MAX_COMPARED_LINES:
        raise Unsupported(f"a diff takes up to {MAX_COMPARED_LINES:,} lines, not {len(lines):,}")
    return lines


def _marked(line: str) -> str:
    if line.startswith("@@") or line in ("--- before", "+++ after"):
        return styled(line, f"color:{GREY}")
    sign, text = line[0], highlighted(line[1:])
    if sign not in _COLOURS:
        return f"  {text}"
    style = f"display:inline-block;min-width:100%;background:{tint(_COLOURS[sign])}"
    return f'<span style="{style}">{sign} {text}</span>'
