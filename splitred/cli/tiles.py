"""The tiles that `splitred explain` shows for a contraction. Importing this loads LLVM."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from splitred.compiler import pipeline
from splitred.errors import Error
from splitred.ir import Program
from splitred.schedule.cpu.contraction import ContractionStage
from splitred.schedule.cpu.tile_model import polly_tiles
from splitred.targets import cpu_target


def contraction_tiles(program: Program) -> dict[int, tuple[str, dict[str, Any]]]:
    """By position in `program.reductions`, as text and as JSON; none if it cannot be lowered."""
    try:
        compiled = pipeline(program, cpu_target())
        instance = compiled.only_instance
        stages = compiled.specialise(instance).schedule.stages if instance else []
    except Error:
        return {}
    # A split op's first contraction is its partial op, which does the work.
    first = {id(x.nest.place): x for x in reversed(stages) if isinstance(x, ContractionStage)}
    found = {}
    for n, op in enumerate(program.reductions):
        if op.place and (stage := first.get(id(op.place))):
            polly = polly_tiles(compiled.machine, stage.nest.footprint.itemsize)
            packed = " and ".join(stage.packed) or "neither operand"
            text = f"{stage.tiles}, packing {packed}\n  Polly's model would choose {polly}"
            found[n] = text, asdict(stage.tiles) | {"packed": stage.packed, "polly": asdict(polly)}
    return found
