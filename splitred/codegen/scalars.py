"""Scalar ops, from the templates of their table, on each vector of lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from splitred.bufferise.ops import Applied
from splitred.codegen.code import element, literal, suffix, vector
from splitred.codegen.function import Function, Parts, part_count
from splitred.codegen.lanes import Band, Spread, Stepped, Uniform, Varying
from splitred.errors import Unsupported
from splitred.ir import AffineApply, Constant, ScalarOp, ScalarType
from splitred.schedule.cpu.dots import PackedDot


def emit_constant(f: Function, op: Constant) -> list[Parts]:
    part = op.result.type.element.part
    return [tuple(Uniform(literal(x, part)) for x in op.elements.view(part.dtype))]


def emit_scalar(f: Function, op: ScalarOp) -> list[Parts]:
    operands, types = [f.env[v.name] for v in op.operands], [t.element for t in op.types]
    if op.name in ("complex.create", "complex.re", "complex.im"):
        parts = sum(operands, ())
        return [parts if op.name == "complex.create" else (parts[op.name == "complex.im"],)]
    if (
        op.name == "arith.index_cast"
        and isinstance(index := operands[0][0], Stepped)
        and not index.scaled
    ):
        return [(_narrowed(f, index, types[1]),)]
    template = f.module.templates.get((op.name, element(types[0]))) or op.definition.llvm
    if template is None and op.definition.libm:
        return [(_library_call(f, op.definition.libm, [parts[0] for parts in operands]),)]
    if template is None:
        raise Unsupported(f"cannot compile {op.name} on {types[0]}", op.place)
    source, result = types[0], types[-1]
    change = (
        "bitcast" if source.bits == result.bits else "trunc" if source.bits > result.bits else ""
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
    each = ([parts[n % len(parts)] for parts in operands] for n in range(part_count(result)))
    return [tuple(f.band.apply(template, parts, scalars, **fields) for parts in each)]


def _narrowed(f: Function, index: Stepped, type_: ScalarType) -> Spread:
    """Positions then count in narrow lanes, not in i64 ones that are cut down each time."""
    scalar = element(type_)
    base = f.code.value(f"{'trunc' if type_.bits < 64 else 'bitcast'} i64 {index.ref} to {scalar}")
    half = 1 << type_.bits - 1
    steps = np.array([(step + half) % (2 * half) - half for step in index.steps.tolist()])
    return Varying(tuple(f.band.vectors(Stepped(base, steps), scalar)))


def _library_call(f: Function, name: str, operands: list[Spread]) -> Spread:
    code = f.code
    f.module.declarations.add(
        f"declare double @{name}({', '.join(['double'] * len(operands))}) nobuiltin"
    )

    def call(refs: Sequence[str]) -> str:
        return code.value(f"call double @{name}({', '.join(f'double {ref}' for ref in refs)})")

    if all(isinstance(operand, Uniform) for operand in operands):
        return Uniform(call([x.ref for x in operands if isinstance(x, Uniform)]))
    results = []
    for width, *refs in zip(f.band.widths, *(f.band.vectors(x, "double") for x in operands)):
        type_, result = vector("double", width), "poison"
        for lane in range(width):
            answer = call([code.value(f"extractelement {type_} {ref}, i32 {lane}") for ref in refs])
            result = code.value(f"insertelement {type_} {result}, double {answer}, i32 {lane}")
        results.append(result)
    return Varying(tuple(results))


def emit_affine(f: Function, op: AffineApply) -> list[Parts]:
    return [(f.extreme(Applied(op.map, op.operands), op.kind),)]


_PAIR_DOTS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


def emit_dot(f: Function, op: PackedDot) -> list[Parts]:
    """With x86's instructions, which take whole registers."""
    operands = [f.env[value.name][0] for value in op.operands]
    band, code = f.band if f.band.chunks else Band.single(f.code), f.code
    results = []
    for width, *refs in zip(band.widths, *(band.vectors(x, "i32") for x in operands)):
        whole = max(4, 1 << (width - 1).bit_length())
        words, fields = vector("i32", whole), vector(f"i{32 // op.parts}", whole * op.parts)
        total, *factors = (code.resize("i32", ref, width, whole) for ref in refs)
        x, y = (f"{fields} {code.value(f'bitcast {words} {ref} to {fields}')}" for ref in factors)
        if op.parts == 4:
            total = code.value(
                f"call {words} @llvm.x86.avx512.vpdpbusd.{32 * whole}({words} {total}, {x}, {y})"
            )
        else:
            sums = code.value(f"call {words} @llvm.x86.{_PAIR_DOTS[whole]}({x}, {y})")
            total = code.value(f"add {words} {total}, {sums}")
        results.append(code.resize("i32", total, whole, width))
    if f.band.chunks:
        return [(Varying(tuple(results)),)]
    return [(Uniform(code.value(f"extractelement <1 x i32> {results[0]}, i32 0")),)]
