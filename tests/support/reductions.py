"""Small reductions written as a few lines of MLIR, and the checks that their splits must pass."""

import itertools
import re
from math import inf, nan

import numpy as np

import splitred as sr
from splitred.ir import scalar_type
from tests.support.random_ops import assert_same

FORMS = {
    "contiguous": lambda program, n, **options: sr.split_reduction(program, n, **options),
    "strided": lambda program, n, **options: sr.split_reduction(
        program, n, inner_parallel=True, **options
    ),
    "scaling": lambda program, n, **options: sr.split_reduction_by_scaling(program, n, **options),
}
IN_ORDER = ("contiguous", "scaling")
FLOATS = (1, 2, -inf, inf, nan, 0.0, -0.0)


def statements(text):
    return [re.sub(r"= (\w+ )", r"= arith.\1", own.strip()) for own in text.split(";")]


def reduction(ins, outs, body, *, length="?", before=""):
    """Reduces each row of its inputs. `ins` and `outs` read "x: f32, y: i1".

    The body's statements end with ";". The last lists what is yielded, and "arith." is implied.
    """
    ins, outs = ([pair.split(": ") for pair in text.split(", ")] for text in (ins, outs))
    *steps, yields = statements(body)
    in_types = [f"tensor<?x{length}x{type_}>" for _, type_ in ins]
    out_types = [f"tensor<?x{type_}>" for _, type_ in outs]
    names = [f"%arg{n}" for n in range(len(ins + outs))]
    maps = ["affine_map<(i, k) -> (i, k)>"] * len(ins) + ["affine_map<(i, k) -> (i)>"] * len(outs)
    listed, lines = ", ".join, "\n    ".join
    return sr.parse(f"""
func.func @main({listed(map("{}: {}".format, names, in_types + out_types))})
    -> ({listed(out_types)}) {{
  {before}
  %result:{len(outs)} = linalg.generic {{indexing_maps = [{listed(maps)}],
      iterator_types = ["parallel", "reduction"]}}
      ins({listed(names[: len(ins)])} : {listed(in_types)})
      outs({listed(names[len(ins) :])} : {listed(out_types)}) {{
  ^bb0({listed(f"%{name}: {type_}" for name, type_ in ins + outs)}):
    {lines(steps)}
    linalg.yield {yields} : {listed(type_ for _, type_ in outs)}
  }} -> ({listed(out_types)})
  return {listed(f"%result#{n}" for n in range(len(outs)))} : {listed(out_types)}
}}""")


def run_row(program, *values):
    """The results for one row, as Python numbers."""
    types = program.function.arg_types
    arrays = [np.array([x]).astype(t.element.dtype) for x, t in zip(values, types, strict=True)]
    results = sr.run(program, *arrays)
    return tuple(x.item() for x in results) if isinstance(results, tuple) else results.item()


def random_rows(program, pools, length, rows=600):
    """Arguments whose elements come from one pool each. Each row prefers one value of its pool."""
    rng, arguments = np.random.default_rng(length), []
    for pool, type_ in zip(pools, program.function.arg_types, strict=True):
        shape = (rows, length)[: len(type_.shape)]
        favourite = rng.integers(len(pool), size=(rows, 1)[: len(shape)])
        picks = np.where(rng.random(shape) < 0.5, favourite, rng.integers(len(pool), size=shape))
        arguments.append(np.array(pool)[picks].astype(scalar_type(str(type_.element)).dtype))
    return arguments


def assert_splits(program, pools, *, tolerance=0, again=True, forms=FORMS, **options):
    """Each form gives the op's results, and so does splitting all that one left, from its text."""
    splits = [FORMS[form](program, n, **options) for form, n in zip(forms, (3, 2, 2))]
    if again:
        splits.append(FORMS["strided"](sr.parse(str(splits[0])), 2, **options))
        splits.append(FORMS["contiguous"](sr.parse(str(splits[1])), 2, **options))
    cases = [random_rows(program, pools, length) for length in (0, 1, 4, 7)]
    wanted = [sr.run(program, *arguments) for arguments in cases]
    for split, (arguments, want) in itertools.product(splits, zip(cases, wanted)):
        assert_same(sr.run(split, *arguments), want, tolerance, keeps_zero_sign=not tolerance)


def refusal_codes(program, **options):
    """The code with which each form is refused, or None."""

    def code(split):
        try:
            split(program, 2, **options)
        except sr.Refused as refusal:
            return refusal.code
        return None

    return {code(split) for split in FORMS.values()}
