"""`splitred explain`."""

from __future__ import annotations

import json

import click

from splitred.cli import options
from splitred.cli.files import read_program, write_text
from splitred.cli.reporting import say
from splitred.split.explain import Row, explanation
from splitred.split.unmodelled import unmodelled_warnings


@click.command("explain")
@options.file
@click.option("--formulas", is_flag=True, help="Write each merge out as equations.")
@options.as_json
@options.entry
def command(file: str, formulas: bool, as_json: bool, entry: str | None) -> None:
    """List each reduction, and how it splits or why it cannot."""
    program = read_program(file, entry)
    for message in unmodelled_warnings(program):
        say("warning", message)
    rows, tiles = explanation(program, formulas=formulas), {}
    if any(op.parallel_dims[1:] for op in program.reductions):  # or none is a contraction
        from splitred.cli.tiles import contraction_tiles

        tiles = contraction_tiles(program)
    if as_json:
        fields = {op: own for op, (_, own) in tiles.items()}
        write_text(json.dumps([_fields(x) | {"tiles": fields.get(x.op)} for x in rows], indent=2))
        return
    notes = [f"op {op} compiles as a contraction: {text}" for op, (text, _) in tiles.items()]
    write_text("\n".join([str(rows), *([""] if notes else []), *notes]))


def _fields(row: Row) -> dict[str, object]:
    refusal = row.refusal and {"code": row.refusal.code, "message": row.refusal.message}
    return vars(row) | {"refusal": refusal}
