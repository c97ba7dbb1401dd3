"""A LoopProgram as LLVM IR, with explicit vectors and no fast-math flag.

`@kernel` takes a table of pointers: the buffers that are passed in, then the workspace. It returns
0, or the number of a check that failed. Each band of tasks is a function of its own, which finds
that table and the scalars that it captures in a frame.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from splitred.affine import Dim
from splitred.backends.code import Code, element, literal, stored, suffix, vector
from splitred.backends.lanes import Band, Spread, Stepped, Uniform, Varying
from splitred.errors import Unsupported
from splitred.ir import (
    AffineApply,
    Assert,
    Block,
    Constant,
    For,
    If,
    Op,
    ScalarOp,
    ScalarType,
    Value,
)
from splitred.ir.traversal import captured
from splitred.loops.memory import ALIGNMENT, MemoryPlan
from splitred.loops.ops import (
    Access,
    AffineFor,
    Applied,
    Buffer,
    LaneBand,
    Load,
    LoopProgram,
    Prefetch,
    Store,
    Tasks,
)
from splitred.transforms.passes import unflatten

Parts = tuple[Spread, ...]  # a complex value has two
PARALLEL = "splitred_parallel"
_TABLE, _STATUS, _CAPTURES = range(3)  # words of the frame


@dataclass
class Module:
    """What the functions of one kernel share."""

    memory: MemoryPlan
    threads: int
    templates: Mapping[str, str]  # where the target has a better one than the scalar table's
    functions: list[str] = field(default_factory=list)
    declarations: set[str] = field(default_factory=set)
    checks: list[Assert] = field(default_factory=list)
    frame_words: int = _CAPTURES


def emit(program: LoopProgram, module: Module) -> str:
    main = _Function(module, "0")
    main.ops(program.body)
    main.code.prologue[:0] = [
        f"  %frame = alloca [{module.frame_words} x i64]",
        "  store ptr %table, ptr %frame",
        f"  %status = getelementptr i64, ptr %frame, i64 {_STATUS}",
        "  store i64 -1, ptr %status",
    ]
    failed = main.code.load("load i64, ptr %status")
    main.code.run(f"ret i64 {main.code.value(f'add i64 {failed}, 1')}")
    functions = [*module.functions, main.code.text("i64 @kernel(ptr %table)")]
    return "\n\n".join([*sorted(module.declarations), *functions])


class _Function:
    def __init__(self, module: Module, worker: str) -> None:
        self.module, self.worker, self.code = module, worker, Code()
        self.band = Band(self.code)
        self.env: dict[str, Parts] = {}

    def ops(self, block: Block) -> list[Parts]:
        for op in block.ops:
            self.bind(op.results, _HANDLERS[type(op)](self, op) or ())
        return [self.env[value.name] for value in block.yields]

    def bind(self, values: Sequence[Value], parts: Sequence[Parts]) -> None:
        self.env.update(zip([value.name for value in values], parts, strict=True))

    def scalar_of(self, value: Value) -> str:
        (part,) = self.env[value.name]
        assert isinstance(part, Uniform), "lanes do not diverge"
        return part.ref

    def frame(self, word: int) -> str:
        return self.code.at_entry(f"getelementptr i64, ptr %frame, i64 {word}")

    def base(self, buffer: Buffer) -> str:
        at, memory = self.code.at_entry, self.module.memory
        is_passed = buffer not in memory.shared and buffer not in memory.private
        slot = memory.passed.index(buffer) if is_passed else len(memory.passed)
        pointer = at(f"load ptr, ptr {at(f'getelementptr ptr, ptr %table, i64 {slot}')}")
        if is_passed:
            return pointer
        past = at(f"getelementptr i8, ptr {pointer}, i64 {ALIGNMENT - 1}")
        pointer = at(f"call ptr @llvm.ptrmask(ptr {past}, i64 -{ALIGNMENT})")
        if buffer in memory.shared:
            return at(f"getelementptr i8, ptr {pointer}, i64 {memory.shared[buffer]}")
        own = at(f"getelementptr [{memory.private_bytes} x i8], ptr {pointer}, i64 {self.worker}")
        return at(
            f"getelementptr i8, ptr {own}, i64 {memory.shared_bytes + memory.private[buffer]}"
        )

    def indices(self, applied: Applied) -> list[Spread]:
        indexing, operands = applied
        values = [self.env[value.name][0] for value in operands]
        dims, symbols = values[: indexing.num_dims], values[indexing.num_dims :]
        return [self.band.index(result, dims, symbols) for result in indexing.results]

    def extreme(self, applied: Applied, kind: str) -> Spread:
        result, *rest = self.indices(applied)
        for other in rest:
            template = f"call {{t}} @llvm.s{kind}({{t}} {{0}}, {{t}} {{1}})"
            result = self.band.apply(template, [result, other], ["i64"] * 2)
        return result

    def offsets(self, op: Access) -> list[Spread]:
        """Of each part of the element."""
        (offset,), count = op.offset.results, _count(op.buffer.element)
        parts = replace(op.offset, results=tuple(offset * count + n for n in range(count)))
        return self.indices(Applied(parts, op.address.operands))

    def resized(self, value: Spread, source: str, target: str, how: str) -> Spread:
        if source == target:
            return value
        return self.band.apply(how, [value], [source], r=lambda width: vector(target, width))

    def constant(self, op: Constant) -> list[Parts]:
        part = op.result.type.element.part
        return [tuple(Uniform(literal(x, part)) for x in op.elements.view(part.dtype))]

    def scalar(self, op: ScalarOp) -> list[Parts]:
        operands, types = [self.env[v.name] for v in op.operands], [t.element for t in op.types]
        if op.name in ("complex.create", "complex.re", "complex.im"):
            parts = sum(operands, ())
            return [parts if op.name == "complex.create" else (parts[op.name == "complex.im"],)]
        if op.name == "arith.index_cast" and isinstance(index := operands[0][0], Stepped):
            return [(self.narrowed(index, types[1]),)]
        template = self.module.templates.get(op.name) or op.definition.llvm
        if template is None and op.definition.libm:
            return [(self.library_call(op.definition.libm, [parts[0] for parts in operands]),)]
        if template is None:
            raise Unsupported(f"cannot compile {op.name} on {types[0]}", op.place)
        source, result = types[0], types[-1]
        change = (
            "bitcast"
            if source.bits == result.bits
            else "trunc"
            if source.bits > result.bits
            else ""
        )
        fields: dict[str, Any] = {
            "r": lambda width: vector(element(result), width),
            "i": lambda width: vector(f"i{source.bits}", width),
            "s": lambda width: suffix(source, width),
            "rs": lambda width: suffix(result, width),
            "w": source.bits,
            "p": op.predicate,
            "sext": change or "sext",
            "zext": change or "zext",
        }
        scalars = list(map(element, types[:-1]))
        each = ([parts[n % len(parts)] for parts in operands] for n in range(_count(result)))
        return [tuple(self.band.apply(template, parts, scalars, **fields) for parts in each)]

    def narrowed(self, index: Stepped, type_: ScalarType) -> Spread:
        """Positions then count in narrow lanes, rather than in i64 ones that are cut down each time."""
        scalar = element(type_)
        base = self.code.value(
            f"{'trunc' if type_.bits < 64 else 'bitcast'} i64 {index.ref} to {scalar}"
        )
        half = 1 << type_.bits - 1
        steps = np.array([(step + half) % (2 * half) - half for step in index.steps.tolist()])
        return Varying(tuple(self.band.vectors(Stepped(base, steps), scalar)))

    def library_call(self, name: str, operands: list[Spread]) -> Spread:
        code = self.code
        self.module.declarations.add(
            f"declare double @{name}({', '.join(['double'] * len(operands))}) nobuiltin"
        )

        def call(refs: Sequence[str]) -> str:
            return code.value(f"call double @{name}({', '.join(f'double {ref}' for ref in refs)})")

        if all(isinstance(operand, Uniform) for operand in operands):
            return Uniform(call([x.ref for x in operands if isinstance(x, Uniform)]))
        results = []
        for width, *refs in zip(
            self.band.widths, *(self.band.vectors(x, "double") for x in operands)
        ):
            type_, result = vector("double", width), "poison"
            for lane in range(width):
                answer = call(
                    [code.value(f"extractelement {type_} {ref}, i32 {lane}") for ref in refs]
                )
                result = code.value(f"insertelement {type_} {result}, double {answer}, i32 {lane}")
            results.append(result)
        return Varying(tuple(results))

    def affine(self, op: AffineApply) -> list[Parts]:
        return [(self.extreme(Applied(op.map, op.operands), op.kind),)]

    def load(self, op: Load) -> list[Parts]:
        type_ = op.buffer.element
        narrow = "icmp ne {t} {0}, zeroinitializer" if type_.bits == 1 else "trunc {t} {0} to {r}"
        loaded = (
            self.band.load(self.base(op.buffer), stored(type_), at) for at in self.offsets(op)
        )
        return [tuple(self.resized(part, stored(type_), element(type_), narrow) for part in loaded)]

    def store(self, op: Store) -> None:
        type_ = op.buffer.element
        widen = f"{'zext' if type_.bits == 1 else 'sext'} {{t}} {{0}} to {{r}}"
        for part, at in zip(self.env[op.operands[0].name], self.offsets(op)):
            value = self.resized(part, element(type_), stored(type_), widen)
            self.band.store(self.base(op.buffer), stored(type_), at, value)

    def prefetch(self, op: Prefetch) -> None:
        """Once for each cache line that the lanes would touch."""
        offset, scalar = self.offsets(op)[0], stored(op.buffer.element)
        if isinstance(offset, Varying):
            return
        steps = offset.steps if isinstance(offset, Stepped) else np.zeros(1, int)
        per_line = ALIGNMENT // op.buffer.element.part.dtype.itemsize
        first = self.band.pointer(self.base(op.buffer), scalar, offset.ref)
        last = -math.inf
        for step in np.unique(steps).tolist():
            if step >= last + per_line:
                pointer, last = self.band.pointer(first, scalar, str(step)), step
                self.code.lines.append(
                    f"  call void @llvm.prefetch(ptr {pointer}, i32 0, i32 3, i32 1)"
                )

    def check(self, op: Assert) -> None:
        code, (condition,) = self.code, self.env[op.operands[0].name]
        holds = condition.ref if isinstance(condition, Uniform) else "true"
        if isinstance(condition, Varying):
            for ref, width in zip(condition.refs, self.band.widths):
                every = code.value(f"call i1 @llvm.vector.reduce.and({vector('i1', width)} {ref})")
                holds = code.value(f"and i1 {holds}, {every}")
        failed, after = code.name("failed"), code.name("checked")
        code.run(f"br i1 {holds}, label %{after}, label %{failed}")
        code.begin(failed)
        code.run(
            f"atomicrmw umin ptr {self.frame(_STATUS)}, i64 {len(self.module.checks)} monotonic"
        )
        code.run(f"br label %{after}")
        code.begin(after)
        self.module.checks.append(op)

    def flattened(self, values: Sequence[Value], parts: Sequence[Parts]) -> list[tuple[str, str]]:
        """The type and the name of each register that holds these values."""
        widths, registers = self.band.widths, list[tuple[str, str]]()
        for value, own in zip(values, parts):
            for scalar, part in ((element(value.type.element), part) for part in own):
                refs = (
                    [part.ref]
                    if isinstance(part, Uniform) and not widths
                    else self.band.vectors(part, scalar)
                )
                registers += zip([vector(scalar, width) for width in widths or [0]], refs)
        return registers

    def joined(
        self, values: Sequence[Value], edges: Sequence[tuple[str, list[tuple[str, str]]]]
    ) -> list[Parts]:
        """A phi for each register, from the label and the registers of each incoming edge."""
        names = []
        for column in zip(*(registers for _, registers in edges)):
            sources = ", ".join(f"[{ref}, %{label}]" for (label, _), (_, ref) in zip(edges, column))
            names.append(self.code.name())
            self.code.lines.append(f"  {names[-1]} = phi {column[0][0]} {sources}")
        rest, count = iter(names), len(self.band.widths)

        def spread() -> Spread:
            return (
                Varying(tuple(next(rest) for _ in range(count))) if count else Uniform(next(rest))
            )

        return [tuple(spread() for _ in range(_count(value.type.element))) for value in values]

    def loop(
        self, body: Block, inits: Sequence[Value], bounds: Sequence[str], less: str
    ) -> list[Parts]:
        """It tests at the bottom, on the distance left, which cannot overflow."""
        code, (lower, upper, step), (counter, *carried) = self.code, bounds, body.args
        scalar = element(counter.type.element)
        head, latch, after = code.name("loop"), code.name("latch"), code.name("done")
        first = self.flattened(carried, [self.env[init.name] for init in inits])
        entry, index, following = code.label, code.name(), code.name()
        again = [(type_, code.name()) for type_, _ in first]
        code.run(
            f"br i1 {code.value(f'icmp {less} {scalar} {lower}, {upper}')}, label %{head}, label %{after}"
        )
        code.begin(head)
        with code.nested():
            code.run(f"{index} = phi {scalar} [{lower}, %{entry}], [{following}, %{latch}]")
            self.bind(
                body.args,
                [(Uniform(index),), *self.joined(carried, [(entry, first), (latch, again)])],
            )
            last = self.flattened(carried, self.ops(body))
            code.run(f"br label %{latch}")
            code.begin(latch)
            for (type_, name), (_, ref) in zip(again, last):
                code.run(f"{name} = bitcast {type_} {ref} to {type_}")
            code.run(f"{following} = add {scalar} {index}, {step}")
            if step == "1":
                more = code.value(f"icmp ne {scalar} {following}, {upper}")
            else:
                more = code.value(
                    f"icmp ugt {scalar} {code.value(f'sub {scalar} {upper}, {index}')}, {step}"
                )
            code.run(f"br i1 {more}, label %{head}, label %{after}")
        code.begin(after)
        return self.joined(carried, [(entry, first), (latch, again)])

    def affine_for(self, op: AffineFor) -> list[Parts]:
        ends = [self.extreme(bound, kind) for bound, kind in zip(op.bounds, ("max", "min"))]
        return self.loop(
            op.body,
            op.inits,
            [*(x.ref for x in ends if isinstance(x, Uniform)), str(op.step)],
            "slt",
        )

    def scf_for(self, op: For) -> list[Parts]:
        bounds = list(map(self.scalar_of, op.operands[:3]))
        return self.loop(op.body, op.inits, bounds, "ult" if op.is_unsigned else "slt")

    def scf_if(self, op: If) -> list[Parts]:
        code, edges = self.code, []
        then, otherwise, after = code.name("then"), code.name("else"), code.name("joined")
        code.run(f"br i1 {self.scalar_of(op.operands[0])}, label %{then}, label %{otherwise}")
        for label, region in zip((then, otherwise), op.regions):
            code.begin(label)
            with code.nested():
                registers = self.flattened(op.results, self.ops(region))
            edges.append((code.label, registers))
            code.run(f"br label %{after}")
        code.begin(after)
        return self.joined(op.results, edges)

    def lanes(self, op: LaneBand) -> None:
        outer, self.band = self.band, Band.of(self.code, op.extents, op.vector_rank, op.width)
        coordinates = np.indices(op.extents).reshape(len(op.extents), -1)
        self.bind(op.body.args, [(Stepped("0", steps),) for steps in coordinates])
        self.ops(op.body)
        self.band = outer

    def tasks(self, op: Tasks) -> None:
        module, task, word = self.module, _Function(self.module, "%worker"), _CAPTURES
        task.code.prologue.append("  %table = load ptr, ptr %frame")
        for value in captured(op.body):
            parts, scalar = list[Spread](), element(value.type.element)
            for part in self.env[value.name]:
                if isinstance(part, Uniform) and part.ref.startswith("%"):
                    self.code.run(f"store {scalar} {part.ref}, ptr {self.frame(word)}")
                    part, word = (
                        Uniform(task.code.at_entry(f"load {scalar}, ptr {task.frame(word)}")),
                        word + 1,
                    )
                parts.append(part)
            task.env[value.name] = tuple(parts)
        module.frame_words = max(module.frame_words, word)
        indices = (
            task.band.index(e, [Uniform("%task")], []) for e in unflatten(Dim(0), op.extents)
        )
        task.bind(op.body.args, [(index,) for index in indices])
        task.ops(op.body)
        task.code.run("ret void")
        name, count = f"@task{len(module.functions)}", math.prod(op.extents)
        module.functions.append(
            task.code.text(f"internal void {name}(ptr %frame, i64 %task, i64 %worker)")
        )
        module.declarations.add(f"declare void @{PARALLEL}(ptr, ptr, i64, i64)")
        self.code.run(
            f"call void @{PARALLEL}(ptr {name}, ptr %frame, i64 {count}, i64 {min(count, module.threads)})"
        )


def _count(type_: ScalarType) -> int:
    return 2 if type_.kind == "complex" else 1


_HANDLERS: dict[type[Op], Callable[[_Function, Any], Sequence[Parts] | None]] = {
    Constant: _Function.constant,
    ScalarOp: _Function.scalar,
    AffineApply: _Function.affine,
    Load: _Function.load,
    Store: _Function.store,
    Prefetch: _Function.prefetch,
    Assert: _Function.check,
    AffineFor: _Function.affine_for,
    For: _Function.scf_for,
    If: _Function.scf_if,
    LaneBand: _Function.lanes,
    Tasks: _Function.tasks,
}
