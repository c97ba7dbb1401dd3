"""The type rules, flags and printed syntax of scalar ops, against MLIR's parser and verifier."""

import re
from dataclasses import replace
from itertools import product

import pytest

from splitred.errors import InvalidProgram
from splitred.ir import Block, Program
from splitred.ir.printer import commas
from splitred.ir.scalar_ops import FLAG_NAMES
from splitred.ir.scalar_table import SCALAR_OPS
from tests.ir.dialects import mlir_opt_each
from tests.ir.scalars import instances, types
from tests.support.mlir import mlir_opt, needs_mlir

pytestmark = needs_mlir
SAMPLE = tuple(types("i1 i32 i64 index f16 bf16 f32 f64 complex<f32> complex<f64>"))


def printed(op, symbol="main"):
    return str(Program.of(Block(op.operands, (op,), op.results), symbol))


def generic_form(instance, *properties):
    """Written without the IR, which refuses to hold an invalid op."""
    *operands, result = instance.types
    names = [f"%x{n}" for n in range(len(operands))]
    properties += ("predicate = 1",) * bool(instance.predicate)
    return (
        f"func.func @f({commas(map('{}: {}'.format, names, operands))}) {{\n"
        f'"{instance.name}"({commas(names)}) {{{commas(properties)}}}'
        f" : ({commas(operands)}) -> {result}\nreturn }}"
    )


def is_accepted(instance):
    try:
        instance.op()
    except InvalidProgram:
        return False
    return True


def test_type_rules_are_mlirs():
    """Each row on all that it accepts, and each signature on what is one type away from that."""
    candidates = [each for name in SCALAR_OPS for each in instances(name, SAMPLE)]
    for name in {row.signature: name for name, row in SCALAR_OPS.items()}.values():
        found = instances(name, SAMPLE)
        for valid in (found[0], found[-1]):
            for old, new in product(valid.types, SAMPLE):
                everywhere = tuple(new if type_ is old else type_ for type_ in valid.types)
                candidates.append(replace(valid, types=everywhere))
            for n, new in product(range(len(valid.types)), SAMPLE):
                once = (*valid.types[:n], new, *valid.types[n + 1 :])
                candidates.append(replace(valid, types=once))
    candidates = list(dict.fromkeys(candidates))

    outputs = mlir_opt_each(list(map(generic_form, candidates)))

    wrong = [each for each, output in zip(candidates, outputs) if is_accepted(each) != bool(output)]
    assert not wrong, "\n".join(map(str, wrong))


def test_mlir_reads_each_row_as_printed_and_prints_it_alike():
    ops = []
    for name, row in SCALAR_OPS.items():
        found, flags = instances(name, SAMPLE), FLAG_NAMES[row.flags]
        ops += [instance.op() for instance in found]
        ops += [found[0].op(frozenset(some)) for some in (flags, flags[1:], *zip(flags))]
    ours = "".join(printed(op, f"f{n}") for n, op in enumerate(ops))

    def lines(text):
        return [re.sub(r"%\w+| ", "", line) for line in text.splitlines() if " = " in line]

    assert lines(mlir_opt(ours)) == lines(ours)
    assert len(lines(ours)) == len(ops)


def test_flags_are_those_that_mlir_knows():
    attributes = {
        "fastmath": "fastmath = #arith.fastmath<nsz>",
        "overflow": "overflowFlags = #arith.overflow<nsw>",
        "exact": "isExact",
    }
    texts = [generic_form(instances(name, SAMPLE)[0], *attributes.values()) for name in SCALAR_OPS]

    outputs = mlir_opt_each(texts, "--mlir-print-op-generic")

    for (name, row), output in zip(SCALAR_OPS.items(), outputs):
        own = "".join(re.findall(rf'"{name}"\(.*?\) <\{{(.*?)\}}>', output))
        assert output
        assert {kind for kind in attributes if attributes[kind] in own} == {row.flags} - {None}, (
            name
        )


@pytest.mark.parametrize("name", ["arith.cmpi", "arith.cmpf"])
def test_predicates_are_in_the_order_of_mlirs_enum(name):
    found = instances(name, types("i1 f32"))
    text = "".join(printed(instance.op(), f"f{n}") for n, instance in enumerate(found))

    numbers = re.findall(r"predicate = (\d+)", mlir_opt(text, "--mlir-print-op-generic"))

    assert list(map(int, numbers)) == list(range(len(SCALAR_OPS[name].predicates)))
