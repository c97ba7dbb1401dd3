"""A log of `--mlir-print-ir-after-all` and its kin, as the programs that a pipeline went through.

Each text keeps the log's line numbers: what is not part of it is left as empty lines.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

_BANNER = re.compile(
    r"(?m)^(?:// -----// |// \*\*\* |\*\*\* )IR Dump (After|Before) (.*?) ?(?://----- //|\*\*\*) *$"
)
_ALIAS = re.compile(r"([#!][\w$-]+) = ")
_OP = re.compile(r'"?(?:module|[a-z_]\w*\.[\w.]+)"?[ (](?!.*: (?:error|warning|note|remark): )')
_MODULE = re.compile(r'"?(?:builtin\.)?module\b')
_SYMBOL = re.compile(r'sym_name = "([^"]*)"|^[^(]*?@(?:"([^"]*)"|([\w$.]+))')
_FINAL = "the final output"

Lines = Mapping[int, str]  # by line number, from 1


@dataclass(frozen=True)
class Dump:
    """The whole program at one point. `producer` is the pass that made it, if that is known."""

    producer: str | None
    line: int
    pieces: tuple[Lines, ...]  # aliases, and the ops in the module
    wrapper: Lines  # the module's first and last lines, unless the pieces lie outside them

    @property
    def text(self) -> str:
        lines = {n: line for piece in (*self.pieces, self.wrapper) for n, line in piece.items()}
        return "".join(f"{lines.get(n, '')}\n" for n in range(1, max(lines, default=0) + 1))

    @property
    def content(self) -> list[str]:
        """Equal for two dumps that only stand in different places."""
        return sorted("\n".join(map(str.strip, piece.values())) for piece in self.pieces if piece)


@dataclass(frozen=True)
class _Part:
    """One printed op, with the aliases and resources around it."""

    line: int
    side: str  # "After" or "Before" its pass
    title: str
    definitions: Lines
    op: Lines

    @property
    def is_module(self) -> bool:
        return bool(_MODULE.match(next(iter(self.op.values()))))

    @property
    def symbols(self) -> dict[str, Lines]:
        """The op itself or, for a module, those in it."""
        if not self.is_module:
            return {_symbol(self.op): self.op}
        members: list[dict[int, str]] = []
        for n, line in list(self.op.items())[1:-1]:
            if re.match(r"  [^\s}^]", line) or not members:
                members.append({})
            members[-1][n] = line
        return {_symbol(member): member for member in members}


def read_dumps(text: str) -> list[Dump]:
    """In order. A dump of one function takes that function's place in the program."""
    parts = list(_parts(text))
    dumps: list[Dump] = []
    symbols: dict[str, tuple[Lines, Lines]] = {}  # each one's op, and the aliases that it uses
    running: dict[str | None, str] = {}  # the last pass on each function, and on any
    is_stale = True  # what the last pass on the module did has not been printed yet
    for n, part in enumerate(parts):
        key = None if part.is_module else _symbol(part.op)
        producer = part.title if part.side == "After" else running.get(key, running.get(None))
        running = {**(running if key else {}), key: part.title, None: part.title}
        if not part.is_module:
            symbols = symbols | (_next_shown(parts[n:]) if is_stale else _shown(_renamed(part)))
            aliases = {id(used): used for _, used in symbols.values()}
            pieces = (*aliases.values(), *(op for op, _ in symbols.values()))
            dumps.append(Dump(producer, part.line, pieces, {}))
            is_stale = False
        elif not symbols or part.symbols.keys() & symbols.keys():
            # Any other module is nested in the program, as IREE's executables are.
            symbols, is_stale = _shown(part), part.side == "Before"
            wrapper = {line: part.op[line] for line in (min(part.op), max(part.op))}
            pieces = (part.definitions, *(op for op, _ in symbols.values()))
            dumps.append(Dump(producer, part.line, pieces, wrapper))
    return dumps


def _shown(part: _Part) -> dict[str, tuple[Lines, Lines]]:
    return {symbol: (op, part.definitions) for symbol, op in part.symbols.items()}


def _next_shown(parts: Sequence[_Part]) -> dict[str, tuple[Lines, Lines]]:
    """Each symbol as it is first printed, up to the next dump of the whole module."""
    symbols: dict[str, tuple[Lines, Lines]] = {}
    for part in parts:
        symbols = _shown(_renamed(part)) | symbols
        if part.is_module:
            break
    return symbols


def _parts(text: str) -> Iterator[_Part]:
    """The dumps, and the output that follows them. One of a failed pass need not be valid."""
    banners = list(_BANNER.finditer(text)) if "IR Dump" in text else []
    line, counted = 1, 0
    for banner, following in zip(banners, [*banners[1:], None]):
        line, counted = line + text.count("\n", counted, banner.start()), banner.start()
        section = text[banner.end() + 1 : following.start() if following else None]
        ops = list(_printed_ops(list(enumerate(section.split("\n"), line + 1))))
        title = re.sub(r"\{.*| \('[^']*' operation.*", "", banner[2])
        if ops and not re.search(r" Failed\b", title):
            yield _Part(line, banner[1], title, *ops[0])
        for definitions, op in ops[1:] if following is None else ():
            final = _Part(min([*definitions, *op]), "Before", _FINAL, definitions, op)
            if final.is_module:
                yield final


def _printed_ops(lines: Sequence[tuple[int, str]]) -> Iterator[tuple[Lines, Lines]]:
    """Only ops and their aliases start in the first column. Other such lines are diagnostics."""
    definitions: dict[int, str] = {}
    op: dict[int, str] = {}
    rest, is_quoted = iter(lines), False
    for n, line in rest:
        alias = _ALIAS.match(line)
        is_op = bool(_OP.match(line)) and not is_quoted
        if op and (is_op or (alias and not _trails(alias[1], definitions))):
            yield definitions, op
            definitions, op = {}, {}
        if alias:
            definitions[n] = line
        elif line.startswith("{-#"):
            definitions |= {n: line, **_through(rest, "#-}")}
        elif is_op:
            is_open = re.search(r"\{\s*(//.*)?$", line)
            op = {n: line, **(_through(rest, "}") if is_open else {})}
        is_quoted = (
            bool(re.search(r": (?:error|warning|note|remark): ", line)) and "note: see" not in line
        )
    if op:
        yield definitions, op


def _trails(alias: str, definitions: Lines) -> bool:
    """Locations are defined after the op that uses them."""
    is_new = not any(line.startswith(f"{alias} =") for line in islice(definitions.values(), 8))
    return alias.startswith("#loc") and is_new


def _through(lines: Iterator[tuple[int, str]], closer: str) -> dict[int, str]:
    taken = {}
    for n, line in lines:
        taken[n] = line
        if line.startswith(closer) and not line.rstrip().endswith("{"):
            break
    return taken


def _symbol(op: Lines) -> str:
    n, first = next(iter(op.items()))
    found = _SYMBOL.search(first)
    return next(filter(None, found.groups()), "") if found else f"line {n}"


def _renamed(part: _Part) -> _Part:
    """With aliases that no other dump has."""
    aliases = {found[1] for line in part.definitions.values() if (found := _ALIAS.match(line))}
    if not aliases:
        return part

    def rename(lines: Lines) -> Lines:
        def new(name: re.Match[str]) -> str:
            return f"{name[0]}_{part.line}" if name[0] in aliases else name[0]

        return {n: re.sub(r"[#!][\w$.-]+", new, line) for n, line in lines.items()}

    return replace(part, definitions=rename(part.definitions), op=rename(part.op))
