"""Random programs of one reduction, as MLIR text with arguments to run them on.

    @given(random_ops())
    def test_something(op):
        for arguments in op.inputs:
            op.assert_same(something(op.text, arguments), sr.run(sr.parse(op.text), *arguments))

`random_op(random.Random(seed))` gives one without Hypothesis. Nothing here uses splitred.
"""

import math
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from tests.support.random_bodies import COMBINERS, MAX_POINTS, Body

DATA_SETS = 3
EXTENTS = (4, 6, 7, 12, 2, 3, 5, 8, 9, 11, 13, 2, 3, 4, 5, 1, 1, 0)
DTYPES = {
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "index": np.int64, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32,
    "f64": np.float64, "complex<f32>": np.complex64, "complex<f64>": np.complex128,
}  # fmt: skip


@dataclass(frozen=True)
class RandomOp:
    text: str
    inputs: list = field(repr=False)  # several lists of arguments
    combiners: tuple
    tolerance: float  # zero, unless a body divides or calls exp
    keeps_zero_sign: bool

    def assert_same(self, got, want):
        """Each is an array or a sequence of them. All NaNs count alike."""
        assert_same(got, want, self.tolerance, self.keeps_zero_sign)


def assert_same(got, want, tolerance=0, keeps_zero_sign=True):
    got, want = (x if isinstance(x, tuple | list) else [x] for x in (got, want))
    for n, (a, b) in enumerate(zip(got, want, strict=True)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), f"result {n} is {a.dtype}{a.shape}"
        if b.dtype.kind in "ib":
            same = a == b
        else:
            x, y = (z.astype(complex).reshape(-1).view(float) for z in (a, b))
            same = np.isclose(x, y, tolerance, tolerance, equal_nan=True)
            if keeps_zero_sign:
                same &= (np.signbit(x) == np.signbit(y)) | np.isnan(y)
        assert same.all(), f"result {n} is\n{a}\nand not\n{b}"


@dataclass(frozen=True)
class _Axis:
    index: str
    size: int
    dims: tuple = ()  # the loops that it uses
    is_bare: bool = False


def _bare(dim, extents):
    return _Axis(f"d{dim}", extents[dim], (dim,), True)


def _reversed(dim, extents):
    return _Axis(f"{extents[dim] - 1} - d{dim}", extents[dim], (dim,))


def _input_axis(random, dim, extents):
    other, c = random.randrange(len(extents)), random.choice((2, 3))
    last = extents[dim] - 1
    axis = random.choice(
        [_bare(dim, extents)] * 9
        + [
            _reversed(dim, extents),
            _Axis(f"d{dim} + d{other}", last + extents[other], (dim, other)),
            _Axis(f"d{dim} * {c} + d{other}", last * c + extents[other], (dim, other)),
            _Axis(f"d{dim} + {c}", last + c + 2, (dim,)),
            _Axis(f"d{dim} floordiv {c}", last // c + 1, (dim,)),
            _Axis(f"d{dim} mod {c}", c, (dim,)),
        ]
    )
    # MLIR checks an index over an empty loop as if it ran backwards, unless the axis is empty.
    return (
        axis
        if all(extents[d] for d in axis.dims)
        else _Axis(axis.index, 0, axis.dims, axis.is_bare)
    )


def _input_axes(random, extents, *, is_first):
    """None stands for a scalar operand."""
    if random.random() > 0.95:
        return None
    dims = [d for d in range(len(extents)) if random.random() < (0.95 if is_first else 0.6)]
    axes = [_input_axis(random, dim, extents) for dim in dims]
    if dims and random.random() > 0.9:
        axes.append(_bare(random.choice(dims), extents))  # a diagonal
    if random.random() > 0.9:
        axes.append(_Axis("1", 2))
    return random.sample(axes, len(axes)) if random.random() > 0.5 else axes


def _output_axes(random, parallel, extents):
    axes = []
    for dim in random.sample(parallel, len(parallel)):
        strided = _Axis(f"d{dim} * 2", extents[dim] * 2, (dim,))
        axes.append(random.choice([_bare(dim, extents)] * 10 + [_reversed(dim, extents), strided]))
    if parallel and random.random() > 0.95:
        axes.append(_bare(parallel[0], extents))
    if random.random() > 0.8:  # keepdim, or one row of a larger output
        kept = random.choice((_Axis("0", 1), _Axis("0", 1), _Axis("1", 3)))
        axes.insert(random.randint(0, len(axes)), kept)
    return axes


def _loops(random):
    kinds = ["parallel"] * random.choice((1, 0, 1, 2)) + ["reduction"] * random.choice(
        (1, 1, 2, 2, 3)
    )
    kinds = random.sample(kinds, len(kinds))
    extents, room = [0] * len(kinds), {"parallel": 24, "reduction": MAX_POINTS}
    for dim in random.sample(range(len(kinds)), len(kinds)):
        extents[dim] = min(random.choice(EXTENTS), room[kinds[dim]])
        room[kinds[dim]] //= max(extents[dim], 1)
    return kinds, extents


def _draw(rng, axes, type_, pools):
    pool, shape = pools[rng.integers(len(pools))], [axis.size for axis in axes or ()]
    values = np.array(pool)[rng.integers(len(pool), size=math.prod(shape))].reshape(shape)
    return np.asarray(values & 1 if type_ == "i1" else values).astype(DTYPES[type_])


def random_op(random, combiners=tuple(COMBINERS), *, dynamic=True):
    """`random` is a `random.Random`, and `combiners` are keys of `COMBINERS`."""
    kinds, extents = _loops(random)
    parallel = [d for d, kind in enumerate(kinds) if kind == "parallel"]
    body = Body(random, extents, [d for d, kind in enumerate(kinds) if kind == "reduction"])
    chosen = tuple(random.choice(combiners) for _ in range(random.choice((1, 1, 1, 2))))
    for name in chosen:
        COMBINERS[name](body)
    ins = [
        (*slot, _input_axes(random, extents, is_first=not n)) for n, slot in enumerate(body.inputs)
    ]
    shared, is_shared = _output_axes(random, parallel, extents), random.random() < 0.75
    outs = [
        (*slot, shared if is_shared else _output_axes(random, parallel, extents))
        for slot in random.sample(body.accumulators, len(body.accumulators))
    ]
    given = {axis.dims[0] for *_, axes in ins + outs for axis in axes or () if axis.is_bare}
    if missing := [_bare(d, extents) for d in range(len(kinds)) if d not in given]:
        ins.append(("%shape", "i1", ([0],), missing))
    hidden = {d for d in range(len(kinds)) if dynamic and random.random() > 0.8}

    def type_of(element, axes):
        is_hidden = (
            hidden.intersection(axis.dims) and random.random() < 0.9 for axis in axes or ()
        )
        sizes = "".join("?x" if h else f"{axis.size}x" for axis, h in zip(axes or (), is_hidden))
        return element if axes is None else f"tensor<{sizes}{element}>"

    types = [type_of(element, axes) for _, element, _, axes in ins + outs]
    text = _text(body, kinds, ins, outs, types, is_nested=random.random() > 0.93)
    rng = np.random.default_rng(random.randrange(1 << 16))
    inputs = [
        [_draw(rng, axes, element, pools) for _, element, pools, axes in ins + outs]
        for _ in range(DATA_SETS)
    ]
    return RandomOp(text, inputs, chosen, body.tolerance, body.keeps_zero_sign)


def _text(body, kinds, ins, outs, types, *, is_nested):
    def listed(values):
        return ", ".join(values)

    names, count = [f"%arg{n}" for n in range(len(types))], len(ins)
    dims = listed(f"d{d}" for d in range(len(kinds)))
    maps = ",\n    ".join(
        f"affine_map<({dims}) -> ({listed(axis.index for axis in axes or ())})>"
        for *_, axes in ins + outs
    )
    iterators, result_types = listed(f'"{kind}"' for kind in kinds), listed(types[count:])
    inits = [f"%carried{n}" for n in range(len(outs))] if is_nested else names[count:]
    new = dict(body.yields)
    lines = [
        f"%r:{len(outs)} = linalg.generic {{indexing_maps = [\n    {maps}],",
        f"  iterator_types = [{iterators}]}}",
        f"  ins({listed(names[:count])} : {listed(types[:count])})",
        f"  outs({listed(inits)} : {result_types}) {{",
        f"^bb0({listed(f'{name}: {element}' for name, element, *_ in ins + outs)}):",
        *(f"  {line}" for line in body.lines),
        f"  linalg.yield {listed(new[o[0]] for o in outs)} : {listed(o[1] for o in outs)}",
        f"}} -> ({result_types})",
    ]
    results = listed(f"%r#{n}" for n in range(len(outs)))
    if is_nested:
        carried = listed(f"{a} = {b}" for a, b in zip(inits, names[count:]))
        lines = [
            "%from = arith.constant 0 : index",
            "%step = arith.constant 1 : index",
            f"%loop:{len(outs)} = scf.for %n = %from to %step step %step",
            f"    iter_args({carried}) -> ({result_types}) {{",
            *lines,
            f"scf.yield {results} : {result_types}\n  }}",
        ]
        results = results.replace("%r", "%loop")
    head = f"func.func @main({listed(map('{}: {}'.format, names, types))}) -> ({result_types}) {{"
    return "\n  ".join([head, *body.outside, *lines, f"return {results} : {result_types}\n}}\n"])


def random_ops(combiners=tuple(COMBINERS), *, dynamic=True):
    """The Hypothesis strategy. It draws a seed, which spreads evenly over the kinds of op."""
    seeded = st.randoms(use_true_random=True)
    return seeded.map(lambda random: random_op(random, combiners, dynamic=dynamic))
