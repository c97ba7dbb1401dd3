"""Applying a file's own transform script, as MLIR's transform interpreter would."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from splitred.errors import InvalidProgram, Place, Refused
from splitred.ir import Builder, For, GenericOp, Op, Program, Value
from splitred.ir.core import IMPLIED
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import walk
from splitred.split.handles import (
    ROOT,
    Handle,
    is_linalg,
    key_of,
    matches,
    root_of,
    within,
    written_name,
)
from splitred.split.rewriting import Rewrite, rewrite_reductions
from splitred.split.script_syntax import (
    GeneralizeStep,
    MatchStep,
    SplitStep,
    Step,
    TileStep,
    extract_script,
)
from splitred.split.surroundings import Surroundings
from splitred.split.tiling import Forall, tile_op
from splitred.split.transform import split_op
from splitred.split.unmodelled import is_unmodelled_reduction


class Applied(NamedTuple):
    program: Program  # without the script
    transforms: list[tuple[Place, int]]  # each one in the script, and how many ops it was given


def apply_script(program: Program) -> Applied:
    """Raises `Refused` at the first op that cannot be transformed as the script says."""
    script, program = extract_script(program)
    handles, transforms = {script.root.name: ROOT}, []
    for step in script.steps:
        target = handles.get(step.target.name)
        if target is None:
            raise InvalidProgram(
                f"an earlier transform consumed {step.target} or one of its ops;"
                " match again, or use the handles that the transform returned",
                step.place,
            )
        if isinstance(step, MatchStep):
            inside = within(root_of(program), target)
            found = [_handle([op for op in inside if matches(op, step, script.aliases)])]
        else:
            transforms.append((step.place, len(_checked(program, target, step))))
            program, found = _TRANSFORMS[type(step)](program, target, step)
            handles = {name: ops for name, ops in handles.items() if ops.isdisjoint(target)}
        handles.update(zip([result.name for result in step.results], found))
    return Applied(program, transforms)


def _handle(ops: Sequence[Op]) -> Handle:
    return Handle(map(key_of, ops))


def _checked(program: Program, target: Handle, step: Step) -> list[Op]:
    """The handle's ops, each of which the step must be able to take."""
    ops = [
        op for op in walk(root_of(program).ops) if key_of(op) in target and op.spelling != IMPLIED
    ]
    takes_any = isinstance(step, GeneralizeStep)
    for op in ops:
        if not (is_linalg(op) and (takes_any or _is_reduction(op))):
            wanted = "a structured Linalg op" if takes_any else "a Linalg op with a reduction loop"
            fault = "splitred does not model" if is_unmodelled_reduction(op) else f"is not {wanted}"
            raise Refused(
                "not-a-reduction",
                f"{step.target} holds this {written_name(op)}, which {fault}; narrow the match",
                op.place or step.place,
            )
    return ops


def _is_reduction(op: Op) -> bool:
    return isinstance(op, GenericOp) and bool(op.reduction_dims)


def _generalize(program: Program, target: Handle, _: Step) -> tuple[Program, list[Handle]]:
    def generic(op: Op) -> list[Op] | None:
        if key_of(op) not in target or not isinstance(op, GenericOp) or op.name == "linalg.generic":
            return None
        for element in {x.type.element for x in op.operands if not x.type.element.is_modelled}:
            message = f"cannot write out the body of {op.name} on elements of type {element}"
            raise Refused("unknown-op", message, op.place)
        return [replace(op, name="linalg.generic", attributes=())]

    return replace(program, top=replace_ops(program.top, generic)), [target]


def _split(program: Program, target: Handle, step: SplitStep) -> tuple[Program, list[Handle]]:
    split = partial(split_op, options=step.options, alloc=step.alloc)
    program, stages = _rewritten(program, target, split)
    return program, [
        _handle([x.empty for x in stages]),
        _handle([x.fill for x in stages]),
        _handle([x.partial for x in stages]),
        _handle([x.merge for x in stages]),
    ]


def _tile(program: Program, target: Handle, step: TileStep) -> tuple[Program, list[Handle]]:
    """MLIR has a fill and a merge for each result. Here each such handle holds them all."""
    program, stages = _rewritten(program, target, partial(tile_op, tiling=step.tiling))
    loops = [x.partial for x in stages if isinstance(x.partial, For | Forall)]
    count = len(step.results) // 2 - 1
    return program, [
        *[_handle([x.fill for x in stages])] * count,
        _handle([op for x in stages for op in walk([x.partial]) if _is_reduction(op)]),
        *[_handle([x.merge for x in stages])] * count,
        _handle(loops),
    ]


class _Stages(NamedTuple):
    """The ops that one tensor of partials goes through."""

    empty: Op
    fill: Op
    partial: Op
    merge: Op


def _rewritten(program: Program, target: Handle, rewrite: Rewrite) -> tuple[Program, list[_Stages]]:
    def chosen(b: Builder, op: GenericOp, around: Surroundings) -> Sequence[Value] | None:
        return rewrite(b, op, around) if key_of(op) in target else None

    after = rewrite_reductions(program, chosen)
    kept = _handle(list(walk(program.top.ops))) - target
    made: dict[int | None, list[Op]] = defaultdict(list)  # by the op that they replace
    for op in walk(after.top.ops):
        if key_of(op) not in kept:
            made[key_of(op)[0]].append(op)
    return after, [stages for ops in made.values() for stages in _stages(ops)]


def _stages(ops: Sequence[Op]) -> Iterator[_Stages]:
    """A merge is a reduction whose inputs are just the outputs of an earlier one, or of a loop."""
    histories: dict[Value, tuple[Op, ...]] = {}  # the ops that wrote each tensor or memref in turn
    partials: set[tuple[Value, ...]] = set()
    for op in ops:
        if not isinstance(op, GenericOp | For | Forall):
            histories.update((result, (op,)) for result in op.results)
            continue
        if isinstance(op, GenericOp) and op.reduction_dims and op.inputs in partials:
            found = ([*histories[value], op] for value in op.inputs)
            yield from (_Stages(*own) for own in found if len(own) == len(_Stages._fields))
        inits = op.inits if isinstance(op, GenericOp) else op.operands[-len(op.results) :]
        for output, init in zip(op.results or inits, inits):
            histories[output] = (*histories.get(init, ()), op)
        if not isinstance(op, GenericOp) or op.reduction_dims:
            partials.add(op.results or inits)


_TRANSFORMS: dict[type[Step], Callable[[Program, Handle, Any], tuple[Program, list[Handle]]]] = {
    SplitStep: _split,
    TileStep: _tile,
    GeneralizeStep: _generalize,
}
