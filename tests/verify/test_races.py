"""Two iterations of an `scf.forall` must not write the same element."""

import pytest

import splitred as sr
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.verify.programs import reduction


def copying(counters, bounds, *windows):
    """Each iteration copies `%x[offset : : stride]`, for each (offset, size, stride)."""
    slices = [
        (f"[{offset}] [{size}] [{stride}]", f"tensor<{size}xi32>")
        for offset, size, stride in windows
    ]
    reads = [
        f"%p{n} = tensor.extract_slice %x{window} : tensor<8xi32> to {part}"
        for n, (window, part) in enumerate(slices)
    ]
    writes = [
        f"tensor.parallel_insert_slice %p{n} into %out{window} : {part} into tensor<8xi32>"
        for n, (window, part) in enumerate(slices)
    ]
    return sr.parse(f"""func.func @main(%x: tensor<8xi32>, %y: tensor<8xi32>) -> tensor<8xi32> {{
      %r = scf.forall ({counters}) {bounds} shared_outs(%out = %y) -> (tensor<8xi32>) {{
        %mirror = affine.apply affine_map<(i) -> (7 - i)>(%i)
        {" ".join(reads)}
        scf.forall.in_parallel {{ {" ".join(writes)} }}
      }}
      return %r : tensor<8xi32>
    }}""")


COPY = sr.parse("""func.func @main(%x: tensor<8xi32>, %y: tensor<8xi32>) -> tensor<8xi32> {
  return %x : tensor<8xi32>
}""")
RACES = {
    "same slice": (copying("%i", "in (2)", (0, 8, 1)), "(0) and (1) both write element [0]"),
    "halo": (
        copying("%i", "= (0) to (6) step (5)", ("%i", 3, 1), (3, 3, 1)),
        "(0) and (5) both write element [5]",
    ),
    "inner counter": (
        copying("%i, %j", "in (8, 2)", ("%i", 1, 1)),
        "(0, 0) and (0, 1) both write element [0]",
    ),
    "outer counter": (
        copying("%j, %i", "in (2, 8)", ("%i", 1, 1)),
        "(0, 0) and (1, 0) both write element [0]",
    ),
    "two inserts": (
        copying("%i", "in (5)", ("%i", 1, 1), ("%mirror", 1, 1)),
        "(3) and (4) both write element [4]",
    ),
}
DISJOINT = {
    "interleaved": copying("%i", "in (2)", ("%i", 4, 2)),
    "two inserts": copying("%i", "in (4)", ("%i", 1, 1), ("%mirror", 1, 1)),
    "one iteration writes twice": copying("%i", "in (8)", ("%i", 1, 1), ("%i", 1, 1)),
}


@pytest.mark.parametrize(("racy", "words"), RACES.values(), ids=RACES)
def test_a_race_is_reported_with_the_op_and_two_iterations(racy, words):
    assert sr.run(racy, list(range(8)), [0] * 8).tolist() == list(range(8))
    verdict = sr.verify(COPY, racy)
    assert verdict.status == "differs"
    assert f":2:12: scf.forall has a race: iterations {words}" in verdict.reason


@pytest.mark.parametrize("after", DISJOINT.values(), ids=DISJOINT)
def test_iterations_that_write_their_own_elements_are_equal(after):
    sr.assert_equivalent(COPY, after)


@pytest.mark.parametrize("inputs", [None, [[1] * 8, [2] * 8]])
@pytest.mark.parametrize("is_identical", [False, True])
def test_a_race_in_the_original_is_inconclusive(inputs, is_identical):
    racy, words = RACES["same slice"]
    verdict = sr.verify(racy, racy if is_identical else COPY, inputs=inputs)
    assert verdict.status == "inconclusive"
    assert words in verdict.reason


def tiled(program, how, handles=2):
    types = ", ".join(["!transform.any_op"] * handles)
    step = f"%new:{handles} = transform.structured.{how} : (!transform.any_op) -> ({types})"
    return sr.parse(oracle.transform(str(program), step).text)


@needs_mlir
@pytest.mark.parametrize("shape", ["6x12", "?x?"])
@pytest.mark.parametrize(
    ("how", "is_racy"),
    [
        ("tile_using_forall %op tile_sizes [0, 4]", True),
        ("tile_using_forall %op tile_sizes [2, 5]", True),
        ("tile_using_forall %op num_threads [0, 3]", True),
        ("tile_using_forall %op tile_sizes [4, 0]", False),
        ("tile_using_for %op tile_sizes [0, 4]", False),
    ],
)
def test_mlirs_forall_races_along_the_reduction_only(shape, how, is_racy):
    before = reduction(lambda x, acc: acc + x, f"{shape}xf32", f"{shape[0]}xf32")
    verdict = sr.verify(before, tiled(before, how))
    assert verdict.status == ("differs" if is_racy else "equal")
    assert ("scf.forall has a race" in verdict.reason) == is_racy


@needs_mlir
@pytest.mark.parametrize(("inner", "status"), [("[1, 0]", "equal"), ("[0, 4]", "differs")])
def test_nested_foralls_are_checked_each_on_its_own_after_a_split(inner, status):
    before = reduction(lambda x, acc: acc + x, "6x12xf32", "6xf32")
    outer = tiled(before, "tile_using_forall %op tile_sizes [2, 0]")
    nested = tiled(outer, f"tile_using_forall %op tile_sizes {inner}")
    assert sr.verify(before, sr.split_reduction(nested, 2)).status == status
