"""MLIR text as coloured HTML, cut to a size that a browser can show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape

from splitred.display.theme import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, TEAL

MAX_LINES = 500
MAX_COLUMNS = 1000  # a constant's elements can fill megabytes of one line
NO_MATH = "tex2jax_ignore mathjax_ignore"  # else Jupyter typesets text between dollar signs

# The first pattern that matches gives the style. The parser's lexer will not do here: it rejects
# a line that was cut short.
_STYLES = {
    r"//.*": f"color:{GREY};font-style:italic",
    r'"reduction"': f"color:{RED};font-weight:bold",
    r'"(?:[^"\\]|\\.)*+"?': f"color:{GREEN}",
    r"%[\w$.#-]+": f"color:{BLUE}",
    r"[@#^!][\w$.]+": f"color:{TEAL}",
    r"(?:tensor|memref|vector|complex)<[\w?]*+>?|(?:[su]?i|b?f)\d\w*+|index\b": f"color:{TEAL}",
    r"[A-Za-z_]\w*+\.[\w.]++|(?:module|return|ins|outs)\b": f"color:{PURPLE};font-weight:bold",
    r"0x[\dA-Fa-f]++|\d++(?:\.\d*+(?:[eE][+-]?\d++)?)?": f"color:{ORANGE}",
    r"\w++|.": "",
}
_TOKEN = re.compile("|".join(f"({pattern})" for pattern in _STYLES))
_STYLE_OF_GROUP = dict(enumerate(_STYLES.values(), start=1))


def highlighted(line: str) -> str:
    shown = "".join(
        styled(token[0], _STYLE_OF_GROUP[token.lastindex or 0])
        for token in _TOKEN.finditer(line[:MAX_COLUMNS])
    )
    return shown + left_out(len(line) - MAX_COLUMNS, "characters")


def styled(text: str, style: str) -> str:
    text = escape(text, quote=False)
    return f'<span style="{style}">{text}</span>' if style else text


def left_out(count: int, things: str) -> str:
    """A remark on what was cut, if anything was."""
    return styled(f" ... {count:,} more {things}", f"color:{GREY}") if count > 0 else ""


def listing(lines: Sequence[str], total: int) -> str:
    """The first `lines` of `total`, which are HTML already."""
    style = "line-height:1.35;white-space:pre;overflow:auto;max-height:45em"
    rest = left_out(total - len(lines), "lines; print it to see all")
    body = "\n".join([*lines, rest] if rest else lines)
    return f'<pre class="{NO_MATH}" style="{style}">{body}</pre>'
