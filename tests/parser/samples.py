"""The hand-sized programs that these tests share, and ways to compare what was read."""

from dataclasses import fields
from pathlib import Path

from splitred.ir import Block, Builder, Op, Opaque, Program
from splitred.ir.copier import Copier
from splitred.ir.traversal import walk

HERE = Path(__file__).parent
RUNNABLE = {path.stem: path.read_text() for path in sorted((HERE / "programs").glob("*.mlir"))}
UNMODELLED = (HERE / "unmodelled.mlir").read_text()
ALL = RUNNABLE | {"unmodelled": UNMODELLED}


def function(body, args="", results=""):
    """The body starts on line 2."""
    return f"func.func @main({args}) -> ({results}) {{\n{body}\n}}\n"


def ops_of(program, kind):
    return [op for op in walk(program.top.ops) if isinstance(op, kind)]


def opaque_names(program):
    return [op.name for op in ops_of(program, Opaque)]


def without_spelling(program):
    """The functions of a program that has no unmodelled op in them, to be printed from the IR."""
    copies = tuple(Copier().copy(Builder(), op) for op in program.functions.values())
    return Program(Block((), copies, ()))


def structure(program, ignored=()):
    """All that the functions mean, with a number for each value in place of its name."""
    skipped = {field.name for field in fields(Op)}.union(ignored)

    def describe(block, numbers):
        def values(some):
            return [(numbers.setdefault(v.name, len(numbers)), v.type) for v in some]

        described = [values(block.args)]
        for op in block.ops:
            own = {f.name: getattr(op, f.name) for f in fields(op) if f.name not in skipped}
            regions = [describe(region, numbers) for region in op.regions]
            described.append((type(op), own, values(op.operands), regions, values(op.results)))
        return [*described, values(block.yields)]

    return {name: describe(op.body, {}) for name, op in without_spelling(program).functions.items()}
