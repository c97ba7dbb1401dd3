"""A quick sample of the mutation fuzz. Both outcomes must be common, or it shows little."""

from tests.parser.fuzz import fuzz, generic_forms
from tests.parser.samples import ALL
from tests.support.mlir import needs_mlir


def test_mutants_of_custom_syntax_are_read_or_refused():
    outcomes = fuzz(ALL.values(), range(1500))

    assert min(outcomes["read"], outcomes["InvalidProgram"]) > 100


@needs_mlir
def test_mutants_of_generic_syntax_are_read_or_refused():
    outcomes = fuzz(generic_forms(), range(700))

    assert min(outcomes["read"], outcomes["InvalidProgram"]) > 50
