"""The named Linalg ops, each a row that says which `linalg.generic` it stands for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from splitred.affine import AffineMap, Dim
from splitred.errors import InvalidProgram, Unsupported
from splitred.ir import layouts
from splitred.ir import named_bodies as bodies
from splitred.ir.builder import Builder, Names
from splitred.ir.core import Block, require
from splitred.ir.generic import IteratorType
from splitred.ir.layouts import Layout
from splitred.ir.types import ScalarType, TensorType, Type, Value


@dataclass(frozen=True, slots=True)
class NamedOptions:
    """The attributes of a named op. As in MLIR, an op ignores those that are not its own."""

    indexing_maps: tuple[AffineMap, ...] | None = None
    strides: tuple[int, ...] | None = None
    dilations: tuple[int, ...] | None = None
    permutation: tuple[int, ...] | None = None
    dimensions: tuple[int, ...] | None = None
    cast: str | None = None  # "cast_signed" or "cast_unsigned"
    kind: str | None = None  # the function of linalg.elementwise
    fun: str | None = None  # that of linalg.elemwise_unary and linalg.elemwise_binary


@dataclass(frozen=True, slots=True)
class NamedForm:
    indexing_maps: tuple[AffineMap, ...]
    iterator_types: tuple[IteratorType, ...]
    body: Block


Nest = tuple[tuple[AffineMap, ...], tuple[IteratorType, ...]]
Ranks = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class NamedDef:
    nest: Callable[[Ranks, NamedOptions], Nest]
    body: Callable[..., Value]  # of a `BodyWriter`, then the body's arguments
    num_inputs: int
    cast: str | None = "cast_signed"  # None where the `cast` attribute decides
    scalar_input: bool = False  # where even a tensor of rank 0 will not do


def expand_named(
    name: str, operand_types: Sequence[Type], num_inputs: int, options: NamedOptions, names: Names
) -> NamedForm:
    """What `--linalg-generalize-named-ops` gives. `GenericOp` checks the extents."""
    require(name in _ANY_RELEASE, f"{name} is not a named Linalg op")
    for type_ in operand_types:
        if not type_.element.is_modelled:
            raise Unsupported(f"{name} on elements of type {type_.element} is not supported")
    try:
        row = _ANY_RELEASE[name](options)
        _check_operands(row, operand_types, num_inputs)
        maps, iterator_types = _nest(name, tuple([len(t.shape) for t in operand_types]), options)
        return NamedForm(maps, iterator_types, _body(row, operand_types, options, names))
    except InvalidProgram as error:
        raise InvalidProgram(f"{name}: {error.message}") from None


def _check_operands(row: NamedDef, types: Sequence[Type], num_inputs: int) -> None:
    require(
        (num_inputs, len(types)) == (row.num_inputs, row.num_inputs + 1),
        f"expected {row.num_inputs} input(s) and 1 output,"
        f" not {num_inputs} and {len(types) - num_inputs}",
    )
    require(isinstance(types[-1], TensorType), "the output should be a tensor")
    if row.scalar_input:
        require(isinstance(types[0], ScalarType), f"the input should be a scalar, not {types[0]}")


@lru_cache(maxsize=1024)
def _nest(name: str, ranks: Ranks, options: NamedOptions) -> Nest:
    maps, iterator_types = _ANY_RELEASE[name](options).nest(ranks, options)
    for n, (indexing, rank) in enumerate(zip(maps, ranks)):
        expected = len(indexing.results)
        require(rank == expected, f"operand {n} should have rank {expected}, not {rank}")
    return maps, iterator_types


def _body(row: NamedDef, types: Sequence[Type], options: NamedOptions, names: Names) -> Block:
    cast = row.cast or options.cast or "cast_signed"
    require(cast in ("cast_signed", "cast_unsigned"), f"there is no cast named {cast}")
    *inputs, output = (type_.element for type_ in types)

    def build(builder: Builder, args: tuple[Value, ...]) -> list[Value]:
        result = row.body(bodies.BodyWriter(builder, output, cast == "cast_unsigned"), *args)
        require(result.type is output, f"the output should hold {result.type}, not {output}")
        return [result]

    return Builder(names).block([*(("in", type_) for type_ in inputs), ("out", output)], build)


def _parallel(*maps: AffineMap) -> Nest:
    kind: IteratorType = "parallel"
    return maps, (kind,) * len(maps[-1].results)


def _select(rank: int, dims: Sequence[int]) -> AffineMap:
    return AffineMap.of(rank, *map(Dim, dims))


def _pointwise(ranks: Ranks, _: NamedOptions) -> Nest:
    """An input of rank 0 is broadcast."""
    loops = ranks[-1]
    return _parallel(*(_select(loops, range(loops if rank else 0)) for rank in ranks))


def _transpose(ranks: Ranks, options: NamedOptions) -> Nest:
    rank, order = ranks[-1], options.permutation
    if order is None or sorted(order) != list(range(rank)):
        raise InvalidProgram(f"`permutation` should name each of the {rank} axes once")
    return _parallel(_select(rank, [order.index(n) for n in range(rank)]), AffineMap.identity(rank))


def _broadcast(ranks: Ranks, options: NamedOptions) -> Nest:
    rank, added = ranks[-1], options.dimensions
    if added is None or len(set(added) & set(range(rank))) != len(added):
        raise InvalidProgram(f"`dimensions` should name distinct axes of the output, below {rank}")
    kept = [n for n in range(rank) if n not in added]
    return _parallel(_select(rank, kept), AffineMap.identity(rank))


def _given_maps(ranks: Ranks, options: NamedOptions) -> tuple[AffineMap, ...]:
    maps = options.indexing_maps or ()
    require(len(maps) == len(ranks), f"expected {len(ranks)} indexing maps, not {len(maps)}")
    return maps


def _loops_of(indexing: AffineMap) -> frozenset[int]:
    """Of a map that may only drop and reorder loops."""
    plain = all(isinstance(result, Dim) for result in indexing.results)
    if not plain or len(indexing.used_dims) != len(indexing.results):
        raise InvalidProgram(f"the results of {indexing} should be distinct dimensions")
    return indexing.used_dims


def _elementwise(ranks: Ranks, options: NamedOptions) -> Nest:
    if options.indexing_maps is None:
        return _parallel(*[AffineMap.identity(ranks[-1])] * len(ranks))
    return _parallel(*_given_maps(ranks, options))


def _contract(ranks: Ranks, options: NamedOptions) -> Nest:
    maps = _given_maps(ranks, options)
    left, right, output = map(_loops_of, maps)
    loops = range(maps[-1].num_dims)
    for dim in loops:
        require(
            dim in output or dim in left & right,
            f"d{dim} should index the output, or else both inputs",
        )
    require(len(output) < len(loops), "no dimension is contracted")
    return maps, tuple("parallel" if dim in output else "reduction" for dim in loops)


def _fixed(layout: Layout, _: Ranks, __: NamedOptions) -> Nest:
    ones = (1,) * len(layout.window)
    return layouts.layout_maps(layout, ones, ones), layout.iterator_types


def _strided(layout: Layout, _: Ranks, options: NamedOptions) -> Nest:
    count = len(layout.window)
    strides, dilations = (
        (1,) * count if steps is None else steps for steps in (options.strides, options.dilations)
    )
    require(
        len(strides) == len(dilations) == count,
        f"`strides` and `dilations` should have {count} element(s) each",
    )
    return layouts.layout_maps(layout, strides, dilations), layout.iterator_types


def _remappable(layout: Layout, others: Sequence[str], ranks: Ranks, options: NamedOptions) -> Nest:
    """`others` lists, for each operand, the axes that `indexing_maps` may give it instead."""
    if options.indexing_maps is None:
        return _fixed(layout, ranks, options)
    maps = _given_maps(ranks, options)
    for n, (indexing, default, other) in enumerate(zip(maps, layout.operands, others)):
        allowed = layouts.layout_maps(Layout(layout.loops, (default, *other.split())), (), ())
        if indexing not in allowed:
            choices = " or ".join(f"({', '.join(map(str, each.results))})" for each in allowed)
            raise InvalidProgram(
                f"the map of operand {n} should take {len(layout.loops)} dimensions to {choices},"
                f" but is {indexing}"
            )
    return maps, layout.iterator_types


def _product(
    layout: Layout, nest: Callable[..., Nest] = _fixed, *, quantized: bool = False
) -> NamedDef:
    if quantized:
        return NamedDef(partial(nest, layout.with_zero_points()), bodies.quantized_multiply_add, 4)
    return NamedDef(partial(nest, layout), bodies.multiply_add, 2)


def _matmul(layout: Layout, others: Sequence[str], cast: str | None = None) -> NamedDef:
    return NamedDef(partial(_remappable, layout, others), bodies.multiply_add, 2, cast)


def _function(nest: Callable[..., Nest], function: str) -> NamedDef:
    return NamedDef(nest, partial(bodies.elementwise, function), bodies.ARITIES[function])


def _elementwise_row(options: NamedOptions) -> NamedDef:
    if options.kind not in bodies.ARITIES:
        raise InvalidProgram(f"`kind` should be one of {', '.join(bodies.ARITIES)}")
    return _function(_elementwise, options.kind)


def _elemwise_row(functions: Collection[str], default: str, options: NamedOptions) -> NamedDef:
    function = options.fun or default
    require(function in functions, f"`fun` should be one of {', '.join(functions)}")
    body = partial(bodies.converted_elementwise, function)
    return NamedDef(_pointwise, body, bodies.ARITIES[function], cast=None)


_MATMUL = layouts.contraction("mnk", "mk,kn->mn")
_BATCH_MATMUL = layouts.contraction("bmnk", "bmk,bkn->bmn")
_BATCH_REMAPPINGS = ("bkm mk bk k", "bnk kn bk k", "")
# The layouts that MLIR has. Those that end in `_q` take zero points.
_CONVOLUTIONS = """
    ncw_fcw nwc_wcf nchw_fchw nchw_fchw_q ngchw_fgchw ngchw_gfchw ngchw_gfchw_q nhwc_fhwc
    nhwc_fhwc_q nhwc_hwcf nhwc_hwcf_q nhwgc_gfhwc nhwgc_gfhwc_q ncdhw_fcdhw ndhwc_dhwcf
    ndhwc_dhwcf_q
"""
_DEPTHWISE = """
    ncw_cw nwc_wc nwc_wcm nchw_chw nhwc_hwc nhwc_hwc_q nhwc_hwcm nhwc_hwcm_q ncdhw_cdhw
    ndhwc_dhwc ndhwc_dhwcm
"""
_POOLINGS = {
    "ncw": "sum max",
    "nwc": "sum max min max_unsigned min_unsigned",
    "nchw": "sum max",
    "nhwc": "sum max min max_unsigned min_unsigned",
    "ndhwc": "sum max min",
}
_FUNCTION_OF = {"sum": "add", "max": "max_signed", "min": "min_signed"}
_NAMED_FUNCTIONS = (
    *bodies.UNARY, "add", "sub", "mul", "div", "div_unsigned", "max", "min", "powf", "select",
)  # fmt: skip


def _windowed_rows() -> Iterator[tuple[str, NamedDef]]:
    for axes in ("w", "hw", "dhw"):
        yield f"conv_{len(axes)}d", _product(layouts.convolution(axes, axes))
    for family, derive, suffixes in (
        ("conv", layouts.convolution, _CONVOLUTIONS),
        ("depthwise_conv", layouts.depthwise_convolution, _DEPTHWISE),
    ):
        for suffix in suffixes.split():
            layout = derive(*suffix.split("_")[:2])
            row = _product(layout, _strided, quantized=suffix.endswith("_q"))
            yield f"{family}_{len(layout.window)}d_{suffix}", row
    for image, kinds in _POOLINGS.items():
        nest = partial(_strided, layouts.pooling(image))
        for kind in kinds.split():
            body = partial(bodies.pool, _FUNCTION_OF.get(kind, kind))
            cast = "cast_unsigned" if kind.endswith("unsigned") else "cast_signed"
            yield f"pooling_{image}_{kind}", NamedDef(nest, body, 2, cast)


_ROWS: dict[str, NamedDef] = {
    "fill": NamedDef(_pointwise, bodies.unchanged, 1, scalar_input=True),
    "fill_rng_2d": NamedDef(
        partial(_fixed, layouts.contraction("mn", ",,->mn")), bodies.uniform_random, 3
    ),
    "copy": NamedDef(_pointwise, bodies.converted, 1, cast=None),
    "transpose": NamedDef(_transpose, bodies.unchanged, 1),
    "broadcast": NamedDef(_broadcast, bodies.unchanged, 1),
    **{name: _function(_pointwise, _FUNCTION_OF.get(name, name)) for name in _NAMED_FUNCTIONS},
    "contract": NamedDef(_contract, bodies.multiply_add, 2, cast=None),
    "matmul": _matmul(_MATMUL, ("km k", "nk k", "nm")),
    "batch_matmul": _matmul(_BATCH_MATMUL, _BATCH_REMAPPINGS),
    # MLIR 22 accepts a `cast` on this one too, but ignores it.
    "batch_reduce_matmul": _matmul(
        layouts.contraction("bmnk", "bmk,bkn->mn"), _BATCH_REMAPPINGS, "cast_signed"
    ),
    "quantized_matmul": _product(_MATMUL, quantized=True),
    "quantized_batch_matmul": _product(_BATCH_MATMUL, quantized=True),
    "dot": _product(layouts.contraction("k", "k,k->")),
    "matvec": _product(layouts.contraction("mk", "mk,k->m")),
    "vecmat": _product(layouts.contraction("nk", "k,kn->n")),
    "batch_matvec": _product(layouts.contraction("bmk", "bmk,bk->bm")),
    "batch_vecmat": _product(layouts.contraction("bnk", "bk,bkn->bn")),
    # x, y and z run along m, n and k inside a tile.
    "mmt4d": _product(layouts.contraction("mnkxyz", "mkxz,nkyz->mnxy")),
    "batch_mmt4d": _product(layouts.contraction("bmnkxyz", "bmkxz,bnkyz->bmnxy")),
    **dict(_windowed_rows()),
}


def _always(row: NamedDef) -> Callable[[NamedOptions], NamedDef]:
    return lambda _: row


# From an op's name and attributes to its row.
NAMED_OPS: dict[str, Callable[[NamedOptions], NamedDef]] = {
    **{f"linalg.{name}": _always(row) for name, row in _ROWS.items()},
    "linalg.elementwise": _elementwise_row,
}


def _old_product(loops: str, equation: str, cast: str | None) -> Callable[[NamedOptions], NamedDef]:
    return _always(replace(_product(layouts.contraction(loops, equation)), cast=cast))


# Those that MLIR 22 no longer has.
REMOVED_OPS: dict[str, Callable[[NamedOptions], NamedDef]] = {
    "linalg.matmul_unsigned": _old_product("mnk", "mk,kn->mn", "cast_unsigned"),
    "linalg.matmul_transpose_a": _old_product("mnk", "km,kn->mn", None),
    "linalg.matmul_transpose_b": _old_product("mnk", "mk,nk->mn", None),
    "linalg.batch_matmul_transpose_a": _old_product("bmnk", "bkm,bkn->bmn", "cast_signed"),
    "linalg.batch_matmul_transpose_b": _old_product("bmnk", "bmk,bnk->bmn", "cast_signed"),
    "linalg.elemwise_unary": partial(_elemwise_row, bodies.UNARY, "exp"),
    "linalg.elemwise_binary": partial(_elemwise_row, bodies.BINARY, "add"),
}
_ANY_RELEASE = NAMED_OPS | REMOVED_OPS
