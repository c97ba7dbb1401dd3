"""`splitred explain`."""

from __future__ import annotations

import json

import click

from splitred.cli import options
from splitred.cli.files import read_program, write_text
from splitred.transforms.explain import Row, explain


@click.command("explain")
@options.file
@options.as_json
@options.entry
def command(file: str, as_json: bool, entry: str | None) -> None:
    """List each reduction, and how it splits or why it cannot."""
    rows = explain(read_program(file, entry))
    write_text(json.dumps(list(map(_fields, rows)), indent=2) if as_json else rows)


def _fields(row: Row) -> dict[str, object]:
    refusal = row.refusal and {"code": row.refusal.code, "message": row.refusal.message}
    return vars(row) | {"refusal": refusal}
