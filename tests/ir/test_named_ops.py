"""The named-op table against `mlir-opt-22 --linalg-generalize-named-ops`."""

import re
from dataclasses import dataclass, field
from itertools import permutations, product

import pytest

from splitred.affine import AffineMap, Dim
from splitred.errors import InvalidProgram, Unsupported
from splitred.ir import F32, Builder, Names, TensorType, Value, scalar_type
from splitred.ir.named_bodies import ARITIES
from splitred.ir.named_ops import NAMED_OPS, NamedOptions, expand_named
from splitred.ir.printer import commas, op_text
from tests.ir.dialects import mlir_opt_each, registered_ops
from tests.support.mlir import needs_mlir

TYPES = ["i1", "i8", "i32", "index", "f16", "bf16", "f32", "f64", "complex<f32>", "complex<f64>"]
CASTS = [None, "cast_signed", "cast_unsigned"]
PRODUCT_RANKS = {
    "dot": (1, 1, 0), "matvec": (2, 1, 1), "vecmat": (1, 2, 1), "matmul": (2, 2, 2),
    "batch_matvec": (3, 2, 2), "batch_vecmat": (2, 3, 2), "batch_matmul": (3, 3, 3),
    "batch_reduce_matmul": (3, 3, 2), "mmt4d": (4, 4, 4), "batch_mmt4d": (5, 5, 5),
    "quantized_matmul": (2, 2, None, None, 2), "quantized_batch_matmul": (3, 3, None, None, 3),
}  # fmt: skip
WINDOWED = [name[7:] for name in NAMED_OPS if re.search("conv|pooling", name)]
FUNCTIONS = {name.replace("_signed", ""): arity for name, arity in ARITIES.items()}
FUNCTIONS = {name: arity for name, arity in FUNCTIONS.items() if f"linalg.{name}" in NAMED_OPS}


@dataclass
class Case:
    """One op on tensors of dynamic extents. A rank of `None` makes a scalar."""

    op: str
    ranks: tuple
    elements: tuple
    attributes: dict = field(default_factory=dict)

    @property
    def operands(self):
        types = [
            element if rank is None else TensorType((None,) * rank, element)
            for rank, element in zip(self.ranks, map(scalar_type, self.elements), strict=True)
        ]
        return [Value(f"x{n}", type_) for n, type_ in enumerate(types)]

    def expand(self):
        types = [operand.type for operand in self.operands]
        options = NamedOptions(**self.attributes)
        return expand_named(f"linalg.{self.op}", types, len(types) - 1, options, Names())

    def function(self, op):
        args = commas(f"{operand}: {operand.type}" for operand in self.operands)
        result = self.operands[-1].type
        return f"func.func @f({args}) -> {result} {{\n{op}\nreturn %r : {result}\n}}"

    def generic_text(self):
        form = self.expand()
        *inputs, init = self.operands
        maps, iterators = form.indexing_maps, form.iterator_types
        op = Builder().generic(inputs, [init], maps, iterators, form.body, "r")
        return self.function(op_text(op))

    def named_text(self):
        *inputs, init = self.operands
        text = {key: spell(key, value) for key, value in self.attributes.items() if value}
        head = " ".join(text.pop(key) for key in ("kind", "indexing_maps") if key in text)
        operands = f"ins({commas(inputs)} : {commas(x.type for x in inputs)})"
        operands += f" outs({init} : {init.type})"
        for key in self.attributes.keys() & {"permutation", "dimensions"}:
            listed = list(self.attributes[key])
            return self.function(f"%r = linalg.{self.op} {operands} {key} = {listed}")
        extra = f"{{{commas(text.values())}}}" if text else ""
        return self.function(f"%r = linalg.{self.op} {head} {extra} {operands} -> {init.type}")


def spell(key, value):
    if key in ("strides", "dilations"):
        return f"{key} = dense<{list(value)}> : tensor<{len(value)}xi64>"
    if key == "indexing_maps":
        return f"{key} = [{commas(f'affine_map<{indexing}>' for indexing in value)}]"
    return f"{key} = #linalg.{'type_fn' if key == 'cast' else 'elementwise_kind'}<{value}>"


def generalize(functions):
    return mlir_opt_each(functions, "--linalg-generalize-named-ops", "--mlir-print-local-scope")


def generic_or_nothing(case):
    try:
        return case.generic_text()
    except InvalidProgram:
        return "rejected"


def assert_agree_with_mlir(cases):
    """Both accept the same cases and expand them alike. Returns how many they accept."""
    theirs = generalize([case.named_text() for case in cases])
    texts = [generic_or_nothing(case) for case in cases]
    for case, text, ours, expected in zip(cases, texts, generalize(texts), theirs):
        assert ours == expected, case
        assert bool(expected) == (text != "rejected"), case
        # Reading a map simplifies it, so hold our own text against MLIR's too.
        assert re.findall(r"affine_map<.*?\)>", text) == re.findall(r"affine_map<.*?\)>", expected)
    return sum(map(bool, theirs))


def select(loops, *axes):
    return tuple(AffineMap.of(loops, *map(Dim, dims)) for dims in axes)


def mapped(op, loops, axes, elements=("f32",) * 3, **attributes):
    ranks = tuple(map(len, axes))
    return Case(op, ranks, elements, {"indexing_maps": select(loops, *axes), **attributes})


def arrangements(loops):
    return [dims for count in range(loops + 1) for dims in permutations(range(loops), count)]


def windowed_ranks(op):
    words = op.removesuffix("_q").split("_")
    if words[0] == "pooling":
        return len(words[1]), len(words[1]) - 2, len(words[1])
    if len(words) == 2:
        return (int(words[1][0]),) * 3
    image, kernel = words[-2:]
    zero_points = (None, None) * op.endswith("_q")
    return len(image), len(kernel), *zero_points, len(image) + kernel.endswith("m")


@needs_mlir
def test_every_named_op_of_mlir_has_a_row():
    with_own_body = {"generic", "map", "reduce", "index", "yield"}
    without_loops = {"softmax", "pack", "unpack"}
    without_loops |= {f"winograd_{part}_transform" for part in ("filter", "input", "output")}
    others = {f"linalg.{name}" for name in with_own_body | without_loops}

    assert set(NAMED_OPS) == registered_ops("linalg") - others


@needs_mlir
@pytest.mark.parametrize(("narrow", "wide"), [("i8", "i32"), ("i32", "i32"), ("i8", "i1")])
def test_convolutions_and_pooling_on_integers(narrow, wide):
    cases = []
    for op in WINDOWED:
        ranks = windowed_ranks(op)
        elements = (narrow,) * (len(ranks) - 1) + (wide,)
        count = ranks[1] if op.startswith("pooling") else int(re.search(r"\d", op)[0])
        steps = {"strides": (2, 1, 3)[:count], "dilations": (5, 7, 1)[:count]}
        for keys in ([], ["strides"], ["dilations"], steps):
            cases.append(Case(op, ranks, elements, {key: steps[key] for key in keys}))

    not_on_i1 = sum(case.op.endswith(("_q", "_unsigned")) for case in cases)
    assert assert_agree_with_mlir(cases) == len(cases) - not_on_i1 * (wide == "i1")


@needs_mlir
def test_products_and_windows_on_every_type():
    ranks = PRODUCT_RANKS | {op: windowed_ranks(op) for op in WINDOWED}
    cases = [
        Case(op, ranks[op], (narrow,) * (len(ranks[op]) - 1) + (wide,))
        for op in ranks
        for narrow, wide in [("i8", "i32"), ("i1", "i1"), ("f16", "f32"), ("complex<f64>",) * 2]
    ]

    assert assert_agree_with_mlir(cases) > 3 * len(ranks)


@needs_mlir
@pytest.mark.parametrize("cast", CASTS)
def test_casts(cast):
    cases = []
    for source, target in product(TYPES, repeat=2):
        cases.append(Case("copy", (2, 2), (source, target), {"cast": cast}))
        if "complex" not in target:  # MLIR's verifier does not see a cast in `complex.create`
            cases.append(Case("matmul", (2, 2, 2), (source, "i8", target), {"cast": cast}))
    elements = ("i8", "f16", "f32")
    cases += [
        Case(op, ranks, elements, {"cast": cast})
        for op, ranks in PRODUCT_RANKS.items()
        if len(ranks) == 3
    ]
    cases.append(mapped("contract", 2, [(0, 1), (1,), (0,)], elements, cast=cast))

    assert assert_agree_with_mlir(cases) > 100


@needs_mlir
def test_elementwise_ops_on_every_type():
    def case(op, arity, element, kind=None):
        elements = ("i1",) * (arity == 3) + (element,) * (min(arity, 2) + 1)
        return Case(op, (2,) * (arity + 1), elements, {"kind": kind})

    named = [case(op, arity, t) for op, arity in FUNCTIONS.items() for t in TYPES]
    kinds = [case("elementwise", n, t, kind) for kind, n in ARITIES.items() for t in TYPES]
    # MLIR crashes on a kind that does not suit the type.
    valid = [each for each in kinds if generic_or_nothing(each) != "rejected"]

    assert assert_agree_with_mlir(named) > 4 * len(FUNCTIONS)
    assert assert_agree_with_mlir(valid) == len(valid)
    assert {each.attributes["kind"] for each in valid} == set(ARITIES)


@needs_mlir
def test_elementwise_ranks_and_maps():
    ranks = list(product([None, 0, 1, 2], [0, 2], [0, 2]))
    cases = [Case("add", each, ("f32",) * 3) for each in ranks]
    cases += [Case("elementwise", each, ("f32",) * 3, {"kind": "sub"}) for each in ranks]
    cases += [Case(op, each[::2], ("f32",) * 2) for each in ranks for op in ("copy", "fill")]
    cases += [
        mapped("elementwise", 2, axes, kind="mul") for axes in product(arrangements(2), repeat=3)
    ]
    cases += [Case("add", (1, 1, 1), each) for each in product(["f16", "f32"], repeat=3)]

    assert assert_agree_with_mlir(cases) > 50


@needs_mlir
def test_fills():
    cases = [Case("fill", (None, 2), pair) for pair in product(TYPES, repeat=2)]
    cases += [
        Case("fill_rng_2d", (None, None, None, 2), ("f64", "f64", "i32", element))
        for element in ("f32", "f64", "i8")
    ]

    assert assert_agree_with_mlir(cases) == len(TYPES) + 3


@needs_mlir
def test_transposes_and_broadcasts():
    orders = [order for order in product(range(3), repeat=3) if order != (0, 1, 2)]  # it folds
    cases = [Case("transpose", (3, 3), ("i8",) * 2, {"permutation": order}) for order in orders]
    cases += [
        Case("broadcast", (rank, 3), ("f32",) * 2, {"dimensions": added})
        for added in [*arrangements(3)[1:], (3,), (-1,)]
        for rank in range(3)
    ]

    assert assert_agree_with_mlir(cases) == 5 + 15


@needs_mlir
def test_contract_with_any_maps():
    axes = [(), (0,), (1,), (2,), (0, 1), (2, 0), (1, 2), (2, 1, 0), (0, 0)]

    assert assert_agree_with_mlir([mapped("contract", 3, a) for a in product(axes, repeat=3)]) > 50


@needs_mlir
@pytest.mark.parametrize(
    ("op", "loops", "defaults"),
    [
        ("matmul", 3, [(0, 2), (2, 1), (0, 1)]),
        ("batch_matmul", 4, [(0, 1, 3), (0, 3, 2), (0, 1, 2)]),
        ("batch_reduce_matmul", 4, [(0, 1, 3), (0, 3, 2), (1, 2)]),
    ],
)
def test_matmuls_with_any_one_map_changed(op, loops, defaults):
    cases = [
        mapped(op, loops, [*defaults[:n], dims, *defaults[n + 1 :]])
        for n in range(3)
        for dims in arrangements(loops)[1:]  # MLIR crashes on a map with no results
        # It does not check matmul's output map; we refuse one that is not a transposition.
        if (op, n) != ("matmul", 2) or sorted(dims) == [0, 1]
    ]

    assert assert_agree_with_mlir(cases) > 6


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("matmul", (2, 3, 2), ("f32",) * 3), "matmul: operand 1 should have rank 2, not 3"),
        (Case("matmul", (2, 2), ("f32",) * 2), r"expected 2 input\(s\) and 1 output, not 1 and 1"),
        (Case("dot", (1, 1, None), ("f32",) * 3), "the output should be a tensor"),
        (Case("dot", (1, 1, 0), ("f16", "f16", "bf16")), "no cast from f16 to bf16"),
        (Case("exp", (1, 1), ("i32",) * 2), "exp is not defined on i32"),
        (Case("exp", (1, 1), ("f16", "f32")), "the output should hold f16, not f32"),
        (Case("copy", (1, 1), ("i8",) * 2, {"cast": "round"}), "no cast named round"),
        (Case("elementwise", (1, 1), ("f32",) * 2), "`kind` should be one of exp, "),
        (Case("contract", (1, 1, 0), ("f32",) * 3), "expected 3 indexing maps, not 0"),
        (Case("transpose", (2, 2), ("f32",) * 2), "`permutation` should name each of the 2 axes"),
        (Case("broadcast", (0, 2), ("f32",) * 2, {"dimensions": (0, 0)}), "distinct axes"),
        (Case("pooling_nwc_sum", (3, 1, 3), ("f32",) * 3, {"strides": (1, 1)}), "have 1 element"),
        (Case("gemm", (2, 2, 2), ("f32",) * 3), "linalg.gemm is not a named Linalg op"),
    ],
)
def test_bad_operands_and_options_are_explained(case, message):
    with pytest.raises(InvalidProgram, match=message):
        case.expand()


@pytest.mark.parametrize("element", ["f80", "ui8", "i128", "vector<4xf32>"])
def test_elements_that_are_not_modelled_are_unsupported(element):
    with pytest.raises(Unsupported, match=element):
        Case("dot", (1, 1, 0), (element,) * 3).expand()


def test_the_body_avoids_names_that_are_taken():
    taken = {"in", "in_1", "out", "mulf", "addf"}
    types = [TensorType((3,), F32), TensorType((3,), F32), TensorType((), F32)]

    body = expand_named("linalg.dot", types, 2, NamedOptions(), Names(taken)).body

    names = {value.name for value in (*body.args, *(op.result for op in body.ops))}
    assert len(names) == 5
    assert not names & taken
