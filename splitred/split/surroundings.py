"""What the rest of a program says about an op: the constants that it reads, and its memrefs."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from splitred.errors import Refused
from splitred.ir import Block, Constant, GenericOp, Opaque, Program, TensorType, Value
from splitred.ir.generic import is_memref
from splitred.ir.program import MODULE
from splitred.ir.traversal import captured
from splitred.split.memrefs.sharing import Sharing
from splitred.split.memrefs.types import Memref, strided
from splitred.split.rereading import Aliases, aliases_of

Constants = Mapping[str, Constant]


@dataclass(frozen=True)
class Surroundings:
    constants: Constants
    layouts: Mapping[str, Memref] = field(default_factory=dict)  # of its memref operands
    refusal: Refused | None = None  # why they cannot be treated as tensors

    def on_tensors(self, op: GenericOp) -> GenericOp:
        """The op to split: itself, or else one with a tensor of the same name for each memref."""
        if self.refusal:
            raise self.refusal
        if not self.layouts:
            return op
        operands = tuple(
            Value(x.name, x.type.with_element(x.type.element)) if is_memref(x) else x
            for x in op.operands
        )
        return replace(op, operands=operands, results=operands[op.num_inputs :])


def surroundings(program: Program) -> dict[int, Surroundings]:
    """For each of `program.reductions`, by `id`."""
    constants = _captured_constants(program.top)
    found = {id(op): Surroundings(constants[id(op)]) for op in program.reductions}
    if bufferised := [op for op in program.reductions if any(map(is_memref, op.operands))]:
        aliases, sharing = aliases_of(program.top), Sharing(program.top)
        for op in bufferised:
            try:
                layouts = _layouts(op, aliases)
                _require_apart(op, layouts, sharing)
                found[id(op)] = replace(found[id(op)], layouts=layouts)
            except Refused as refusal:
                refusal.locate(op.place)
                found[id(op)] = replace(found[id(op)], refusal=refusal)
    return found


def _layouts(op: GenericOp, aliases: Aliases) -> dict[str, Memref]:
    layouts = {}
    for value in op.operands:
        if isinstance(value.type, TensorType):
            if not is_memref(value):
                raise Refused("memref-operand", f"{value} is a tensor, in an op on memrefs")
            if (layout := strided(value.type, aliases)) is None:
                raise Refused(
                    "memref-operand",
                    f"the layout of {value}, a {value.type}, is not strided;"
                    " `mlir-opt --normalize-memrefs` may remove it",
                )
            layouts[value.name] = layout
    return layouts


def _require_apart(op: GenericOp, layouts: Mapping[str, Memref], sharing: Sharing) -> None:
    """A split writes its outputs last, so no step may read what an earlier one wrote."""
    inputs = [value for value in op.inputs if is_memref(value)]
    pairs = [*itertools.product(op.inits, inputs), *itertools.combinations(op.inits, 2)]
    faults = itertools.chain(
        (
            f"the output {a} may share memory with {b}"
            for a, b in pairs
            if sharing.may_overlap(op, a, b)
        ),
        (f"the output {x} may overlap itself" for x in op.inits if layouts[x.name].overlaps_itself),
        (f"the body uses {x}, which may be an output" for x in captured(op.body) if is_memref(x)),
    )
    if fault := next(faults, None):
        raise Refused("aliased-output", f"{fault}; reduce into a buffer of its own")


def _captured_constants(block: Block) -> dict[int, Constants]:
    """For each GenericOp, by `id`, the constants that its body captures or its inits hold."""
    found: dict[int, Constants] = {}

    def visit(block: Block, visible: dict[str, Constant]) -> None:
        own = []
        for op in block.ops:
            if isinstance(op, Constant) and op.is_splat:
                visible[op.result.name] = op
                own.append(op.result.name)
            elif isinstance(op, GenericOp):
                used = (*captured(op.body), *op.inits)
                found[id(op)] = {n: visible[n] for n, _ in used if n in visible}
                is_fill = op.name == "linalg.fill" and not op.body.ops and op.results
                if is_fill and op.inputs[0].name in visible:
                    visible[op.result.name] = visible[op.inputs[0].name]
                    own.append(op.result.name)
            is_unknown = isinstance(op, Opaque) and op.name != MODULE  # it may reuse outer names
            for region in op.regions:
                visit(region, {} if is_unknown else visible)
        for name in own:
            visible.pop(name, None)

    visit(block, {})
    return found
