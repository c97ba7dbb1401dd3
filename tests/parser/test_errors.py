"""Bad text gets one error that names the cause, at the place that `§` marks."""

import pytest

from splitred.errors import InvalidProgram
from splitred.limits import MAX_LOOPS, MAX_NESTING, MAX_RANK
from splitred.parser import parse
from tests.parser.samples import function
from tests.support.mlir import MlirError, mlir_opt, needs_mlir

ARGS = "%x: f32, %n: i32, %i: index, %v: tensor<4xf32>, %w: tensor<5xf32>, %t: tensor<f32>"
REDUCE = "linalg.reduce ins(%v : tensor<4xf32>) outs(%t : tensor<f32>) dimensions = [0]"
MAIN = "func.func @main() { return }\n"

IN_A_FUNCTION = {
    "%y = arith.addf %x, §%z : f32": "%z is not defined",
    "%y = arith.negf §%y : f32": "%y is not defined",
    "%y = arith.negf §%x#1 : f32": "%x#1 is not defined",
    "§%x = arith.negf %x : f32": "%x is defined twice",
    "scf.for §%x = %i to %i step %i {}": "%x is defined twice",
    "%y = arith.addf %x, §%n : f32": "%n is used as f32, but its type is i32",
    "%y = §arith.addf %n, %n : i32": "arith.addf expects",
    "%y = §arith.addf %x, %x fastmath<quick> : f32": "does not take the flags",
    "%y = arith.addf %x §: f32": "takes 2 operand",
    "%y = arith.cmpf §less, %x, %x : f32": "expected one of false, oeq",
    "§%y:2 = arith.negf %x : f32": "has 1 result",
    "%y = arith.negf %x : §f31": "expected a type",
    "%y = arith.negf %x : §!real": "alias !real is not defined",
    "%y = §negf %x : f32": "expected an op",
    '%y = "arith.negf"(%x) : (f32, f32) -> §f32': "1 value.s. have 2 type",
    '%y = §"arith.cmpi"(%n, %n) <{predicate = 10}> : (i32, i32) -> i1': "no predicate 10",
    "%y = §arith.constant 1 : f32": "write a decimal with a point",
    "%y = §arith.constant 256 : i8": "256 is not a value of i8",
    "%y = §arith.constant -129 : i8": "-129 is not a value of i8",
    "%y = §arith.constant 0x1FFFF : f16": "not a value of f16",
    "%y = arith.constant §dense<[1, 2, 3]> : tensor<2xi8>": r"in the shape \[2\]",
    "%y = arith.constant §dense<[[1, 2], [3]]> : tensor<3xi8>": r"in the shape \[3\]",
    "%y = arith.constant §dense<[1 2]> : tensor<1xi8>": r"in the shape \[1\]",
    "%y = arith.constant §dense<[1]> : tensor<99999999999xi8>": "in the shape",
    '%y = arith.constant §dense<"0x000000"> : tensor<2xi8>': "3 bytes are not 2 elements",
    '%y = arith.constant §dense<"0x00 01"> : tensor<2xi8>': "hexadecimal digits",
    "%y = §arith.constant dense<1> : tensor<?xi8>": "static shape",
    "%y = affine.apply affine_map<(a, b) -> (a §* b)>(%i, %i)": "not affine",
    "%y = affine.apply affine_map<(a) -> (§b)>(%i)": "does not declare b",
    "%y = affine.apply §#map(%i)": "alias #map is not defined",
    "%y = §tensor.extract %v[] : tensor<4xf32>": "indices of tensor.extract",
    "%y = §tensor.from_elements %x : tensor<2xf32>": "takes 2 operand",
    "%y = §tensor.extract_slice %v[2] [3] [1] : tensor<4xf32> to tensor<3xf32>": "leaves axis 0",
    "%y = §tensor.concat dim(0) %v, %w : (tensor<4xf32>, tensor<5xf32>) -> tensor<8xf32>": (
        "tensor.concat gives tensor<9xf32>"
    ),
    "%y = §linalg.dot ins(%v, %w : tensor<4xf32>, tensor<5xf32>) outs(%t : tensor<f32>)"
    " -> tensor<f32>": "extent 4, but operand 1 gives it 5",
    "%y = §linalg.copy ins(%v : tensor<4xf32>) -> tensor<4xf32>": "needs an `outs` operand",
    f"%y = §{REDUCE} (%a: f32, %b: f32) {{ }}": "should end with linalg.yield",
    f"%y = §{REDUCE} (%a: f32, %b: f32) {{ linalg.yield %n : i32 }}": "yielded values",
    f"%y = {REDUCE} (%a: f32, %b: f32) {{ linalg.yield %a : f32 §linalg.yield %b : f32 }}": (
        "end of the block"
    ),
    "%y = §linalg.index 0 : index": "cannot be directly in func.func",
    "scf.for %j = %i to %i step %i { §return }": "cannot be directly in scf.for",
    "§func.call @absent() : () -> ()": "no function @absent",
    "§func.call @main(%x) : (f32) -> ()": "not those of @main",
    'cf.assert %x, §"never ends': "string does not end",
    "%y = arith.negf %x §\N{EN DASH} : f32": r"unexpected character '\\u2013'",
    "acme.op (%x§]": r"expected `\)`",
    "%y = arith.negf %x {a, §a} : f32": "given twice",
}
FILES = {function(f"{op}\nreturn", ARGS): message for op, message in IN_A_FUNCTION.items()} | {
    function("§return %x : f32", "%x: f32", "f64"): "values that @main returns",
    "§" + function("%y = arith.negf %x : f32", "%x: f32"): "should end with func.return",
    "func.func @main() §{\n  return\n": "never closed",
    f"{MAIN}§}}": "expected an op",
    f"{MAIN}§{MAIN}": "@main is defined twice, first on line 1; .* several IR dumps",
    f"#a = 1\n{MAIN}§#a = 1\n": "#a is defined twice; .* several IR dumps",
    f"func.func @outer(%x: f32) {{ return }}\n{function('return §%x : f32', '', 'f32')}": (
        "%x is not defined"
    ),
    "%c = arith.constant §dense_resource<r> : tensor<2xi8>\n"
    '{-# dialect_resources: {builtin: {r: "0x04"}} #-}': "alignment",
}


def assert_refused(marked, message):
    before = marked[: marked.index("§")]

    with pytest.raises(InvalidProgram, match=message) as caught:
        parse(marked.replace("§", ""))

    place = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
    assert (caught.value.line, caught.value.column) == place


@pytest.mark.parametrize(("marked", "message"), FILES.items(), ids=FILES.values())
def test_the_error_names_the_cause_and_the_place(marked, message):
    assert_refused(marked, message)


@needs_mlir
@pytest.mark.parametrize("marked", FILES, ids=FILES.values())
def test_mlir_rejects_it_too(marked):
    with pytest.raises(MlirError):
        mlir_opt(marked.replace("§", ""))


def test_dumps_in_separate_modules_are_named_as_the_cause():
    assert_refused(f"module {{ {MAIN} }}\nmodule {{ §{MAIN} }}", "several IR dumps")


def test_the_message_shows_the_line_with_a_caret():
    with pytest.raises(InvalidProgram) as caught:
        parse(function("  return %y : f32"))

    assert str(caught.value).splitlines() == [
        "<string>:2:10: %y is not defined here",
        "    return %y : f32",
        "           ^",
    ]


NESTS = {
    "modules": lambda n: "module {" * n + "}" * n,
    "unknown regions": lambda n: "a.b {" * n + "a.c %x" + "}" * n,
    "generic regions": lambda n: '"a.b"() ({' * n + "}) : () -> ()" * n,
    "loops": lambda n: "%c = arith.constant true " + "scf.if %c {" * n + "}" * n,
    "brackets": lambda n: "a.b " + "(" * n + ")" * n,
    "lists": lambda n: "#a = " + "[" * n + "]" * n,
    "dictionaries": lambda n: "#a = " + "{a = " * n + "1" + "}" * n,
    "function types": lambda n: "!a = " + "(" * n + "f32" + ") -> f32" * n,
    "tensor types": lambda n: "!a = " + "memref<1x" * n + "f32" + ">" * n,
    "affine expressions": lambda n: "#a = affine_map<(i) -> " + "(" * n + "i" + ")" * n + ">",
    "locations": lambda n: "module {} loc" + "(" * n + ")" * n,
}


@pytest.mark.parametrize("kind", NESTS)
def test_nesting_is_read_up_to_the_limit_and_refused_past_it(kind):
    deepest = NESTS[kind](MAX_NESTING)
    assert str(parse(deepest)) == deepest

    for depth in (MAX_NESTING + 1, 5000):
        with pytest.raises(InvalidProgram, match=f"limited to {MAX_NESTING} levels"):
            parse(NESTS[kind](depth))


def forall(stem, count):
    counters = ", ".join(f"%{stem}{n}" for n in range(count))
    return f"scf.forall ({counters}) in ({', '.join('1' * count)}) {{"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"!a = tensor<{'1x' * (MAX_RANK + 1)}f32>", f"limit of {MAX_RANK}"),
        (f"!a = tensor<{'9' * 5000}xf32>", "63 bits"),
        (f"%c = arith.constant {'9' * 5000} : i64", "not a value of i64"),
        ("%r:999999999999 = a.b", "4096 results"),
        ("%r:999999999999 = arith.constant 1", "has 1 result"),
        (forall("i", MAX_LOOPS + 1) + "}", f"1 to {MAX_LOOPS} counters"),
        ("".join(forall(stem, 30) for stem in "ijk") + "}}}", f"{MAX_NESTING} levels"),
    ],
    ids=["rank", "extent", "digits", "unknown results", "results", "counters", "forall nest"],
)
def test_sizes_past_a_limit_are_refused(text, message):
    with pytest.raises(InvalidProgram, match=message):
        parse(text)
