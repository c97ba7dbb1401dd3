"""Each program in ops/ does what its comment says, with MLIR as the judge."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import splitred as sr
from splitred.cli import main
from tests.support import oracle
from tests.support.mlir import mlir_opt, needs_mlir

ROOT = Path(__file__).parents[1]
GALLERY = sorted((ROOT / "ops").glob("*.mlir"))
FORMS = (["--ratio", "4"], ["--ratio", "5", "--inner-parallel"], ["--chunk", "3"])


def comment(path, label):
    found = re.search(rf"^// {label}: (.*)$", path.read_text(), re.MULTILINE)
    return found and found[1]


def each(label):
    paths = [path for path in GALLERY if comment(path, label)]
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def splitred(*args):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


def arguments(path, seed):
    """Few distinct values, so that sums are exact and maxima tie; special ones where bits hold."""
    rng, arrays = np.random.default_rng(seed), []
    values = [-2.0, -1.0, -0.0, 0.0, 1.0, 2.0]
    for type_ in sr.load(path).function.arg_types:
        shape, kind = [extent or 11 for extent in type_.shape], type_.element.kind
        if kind == "float" and comment(path, "Split") == "bit-exact":
            array = rng.choice(values * (3 + 9 * seed) + [np.nan, np.inf, -np.inf], shape)
        else:
            array = rng.choice(values, shape)
        if kind == "complex":
            array = array + 1j * rng.choice(values, shape)
        arrays.append(array.astype(type_.element.dtype))
    return arrays


def test_the_readme_lists_every_program():
    listed = re.findall(r"\]\((\w+\.mlir)\)", (ROOT / "ops/README.md").read_text())
    assert sorted(listed) == [path.name for path in GALLERY]


def test_every_program_has_a_verdict_and_a_command():
    for path in GALLERY:
        assert bool(comment(path, "Split")) != bool(comment(path, "Refused")), path
        assert comment(path, "Try"), path


@each("Try")
def test_the_suggested_command_works(path, monkeypatch):
    monkeypatch.chdir(ROOT)
    done = splitred(*shlex.split(comment(path, "Try"))[1:])
    assert done.exit_code == 0, done.stderr


@needs_mlir
@each("Split")
def test_mlir_computes_the_same_after_a_split_that_reorders_and_one_that_does_not(path):
    (row,) = sr.explain(sr.load(path))
    assert comment(path, "Split") == ("bit-exact" if row.exact else "reorders rounding")
    batches = [arguments(path, seed) for seed in range(3)]
    expected = oracle.run_many(without_script(path.read_text()), batches)

    for form in (FORMS[1], FORMS[GALLERY.index(path) % 2 * 2]):
        done = splitred("split", path, *form)
        if comment(path, "Order") and "--inner-parallel" in form:
            assert done.exit_code == 3 and "[order-dependent]" in done.stderr
            continue
        assert (done.exit_code, done.stderr) == (0, "")
        assert len(sr.parse(done.stdout).reductions) >= 2
        for ours, theirs in zip(oracle.run_many(without_script(done.stdout), batches), expected):
            for actual, wanted in zip(ours, theirs, strict=True):
                assert_same(actual, wanted, row.exact)


def without_script(text):
    return text.partition("module attributes {transform")[0]


def assert_same(actual, wanted, is_exact):
    assert actual.dtype == wanted.dtype
    actual, wanted = actual.astype(complex), wanted.astype(complex)
    if is_exact:
        assert_array_equal(actual, wanted)
        zeros = wanted == 0
        assert_array_equal(np.signbit(actual.real[zeros]), np.signbit(wanted.real[zeros]))
    else:
        assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6, equal_nan=False)


@needs_mlir
@each("Refused")
@pytest.mark.parametrize("form", FORMS, ids=" ".join)
def test_a_valid_program_is_refused_as_its_comment_says(path, form):
    mlir_opt(path.read_text())
    done = splitred("split", path, *form)
    assert done.exit_code == 3
    assert f"[{comment(path, 'Refused')}]" in done.stderr


@needs_mlir
def test_the_script_gives_the_reductions_that_mlir_does():
    path = ROOT / "ops/transform_script.mlir"
    expected = oracle.reductions(mlir_opt(path.read_text(), "--transform-interpreter"))
    assert len(expected) == 3
    assert oracle.reductions(splitred("opt", path).stdout) == expected


@needs_mlir
def test_a_wide_partial_type_counts_past_256():
    path, ones = ROOT / "ops/bf16_sum.mlir", np.ones(2048, "bfloat16")
    wide = splitred("split", path, "--ratio", 4, "--partial-type", "f32").stdout
    assert oracle.run(path.read_text(), [ones]) == [256]
    assert oracle.run(wide, [ones]) == [2048]
