"""`splitred explain`."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

import click

from splitred.cli import options
from splitred.cli.files import read_program, write_text
from splitred.cli.reporting import say
from splitred.ir import Program
from splitred.split.explain import Row, explanation
from splitred.split.unmodelled import unmodelled_warnings


@click.command("explain")
@options.file
@options.as_json
@options.entry
def command(file: str, as_json: bool, entry: str | None) -> None:
    """List each reduction, and how it splits or why it cannot."""
    program = read_program(file, entry)
    for message in unmodelled_warnings(program):
        say("warning", message)
    rows, tiles = explanation(program), _tiles(program)
    if as_json:
        write_text(
            json.dumps([_fields(row) | {"tiles": tiles.get(row.op)} for row in rows], indent=2)
        )
        return
    notes = [f"op {op} compiles as a contraction: {_described(own)}" for op, own in tiles.items()]
    write_text("\n".join([str(rows), *([""] if notes else []), *notes]))


def _fields(row: Row) -> dict[str, object]:
    refusal = row.refusal and {"code": row.refusal.code, "message": row.refusal.message}
    return vars(row) | {"refusal": refusal}


def _tiles(program: Program) -> dict[int, dict[str, Any]]:
    """Only an op with two parallel loops can have any, so other programs need not load LLVM."""
    if all(len(op.parallel_dims) < 2 for op in program.reductions):
        return {}
    from splitred.compiler import contraction_tiles

    return {
        op: asdict(own.tiles) | {"packed": ["A"] * own.packs_a + ["B"] * own.packs_b}
        for op, own in contraction_tiles(program).items()
    }


def _described(tiles: dict[str, Any]) -> str:
    sizes = " ".join(f"{name.title()}={size}" for name, size in tiles.items() if name != "packed")
    return f"{sizes}, packing {' and '.join(tiles['packed']) or 'neither operand'}"
