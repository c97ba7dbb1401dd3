"""`splitred opt`."""

from __future__ import annotations

import re
from collections.abc import Iterator

import click

from splitred.cli import options
from splitred.cli.files import read_bytes, shown, write_text
from splitred.cli.reporting import Status, fail, say
from splitred.parser import parse_bytes
from splitred.split.script import Applied, apply_script
from splitred.split.unmodelled import unmodelled_warnings

_MARKER = "// -----"
_MARKER_LINE = re.compile(rb"^[ \t]*%b[ \t\r]*$" % _MARKER.encode(), re.MULTILINE)


@click.command("opt")
@options.file
@click.option(
    "--split-input-file", is_flag=True, help=f"Treat the parts between `{_MARKER}` lines as files."
)
@options.entry
@options.output
def command(file: str, split_input_file: bool, entry: str | None, output: str) -> None:
    """Apply the transform-dialect script in the file.

    Prints the transformed program, without the script.
    """
    data = read_bytes(file)
    applied: list[Applied] = []
    for case in _cases(data) if split_input_file else [data]:
        program = parse_bytes(case, entry, file=shown(file))
        for message in unmodelled_warnings(program):
            say("warning", message)
        is_blank = split_input_file and not program.top.ops
        applied.append(Applied(program, []) if is_blank else apply_script(program))
    transforms = [transform for case in applied for transform in case.transforms]
    for place, count in transforms:
        if not count:
            say("warning", f"{place}: the handle holds no op to split")
    if not any(count for _, count in transforms):
        fail(Status.NOTHING_SPLIT, f"the script of {shown(file)} splits nothing")
    write_text(f"\n\n{_MARKER}\n\n".join(str(a.program).strip("\n") for a in applied), output)


def _cases(data: bytes) -> Iterator[bytes]:
    """Each after as many line breaks as precede it, so that messages give the file's own lines."""
    lines = 0
    for case in _MARKER_LINE.split(data):
        yield b"\n" * lines + case
        lines += case.count(b"\n")
