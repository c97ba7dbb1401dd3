"""The rewrites of indexing maps that split a reduction without reshaping its operands.

Loop `d<dim>` becomes two: `d<dim>` counts chunks, and `d<dim + 1>` runs within a chunk.
"""

from __future__ import annotations

from splitred.affine.expr import Const, Dim, Expr, as_expr, as_integer
from splitred.affine.maps import AffineMap, as_bounded, require_map
from splitred.errors import BadArgument, InvalidProgram


def scale_reduction_dim(m: AffineMap, dim: int, chunk: int | Expr) -> AffineMap:
    """An input's indexing map, after loop `dim` is split in the scaling form by `chunk`.

    `d<dim>` becomes `d<dim> * chunk + d<dim + 1>`, and later dimensions move up by one. `chunk`
    may be an expression of symbols, and any that the map lacks are added to it.

    >>> print(scale_reduction_dim(AffineMap.from_callable(lambda i, j, k: (i, k)), 2, 4))
    (d0, d1, d2, d3) -> (d0, d2 * 4 + d3)
    """
    widened, dim = _add_inner_loop(m, dim)
    try:
        size = _as_chunk(chunk)
        return widened.substitute(
            [*map(Dim, range(dim)), Dim(dim) * size + Dim(dim + 1)],
            num_dims=widened.num_dims,
            num_symbols=max(m.num_symbols, max(size.used_symbols, default=-1) + 1),
        )
    except InvalidProgram as error:
        raise BadArgument(f"cannot scale d{dim} of {m}: {error.message}") from None


def insert_parallel_dim(m: AffineMap, dim: int, index: int) -> AffineMap:
    """The indexing map of the partials, given the output's, for a scaling split of loop `dim`.

    Dimensions after `dim` move up by one, and `d<dim>`, which now counts chunks, becomes a new
    result at position `index`.

    >>> print(insert_parallel_dim(AffineMap.from_callable(lambda i, k, j: (i, j)), 1, 0))
    (d0, d1, d2, d3) -> (d1, d0, d3)
    """
    widened, dim = _add_inner_loop(m, dim)
    index = as_bounded(index, "index", len(m.results))
    results = (*widened.results[:index], Dim(dim), *widened.results[index:])
    return AffineMap(widened.num_dims, widened.num_symbols, results)


def _add_inner_loop(m: AffineMap, dim: int) -> tuple[AffineMap, int]:
    """`m` with an unused dimension after `dim`; and `dim`, checked."""
    require_map(m)
    dim = as_bounded(dim, "dim", m.num_dims - 1)
    return m.shift_dims(1, dim + 1), dim


def _as_chunk(chunk: int | Expr) -> Expr:
    size = as_expr(chunk if isinstance(chunk, Expr) else as_integer(chunk, "chunk"))
    if size.has_dims:
        raise BadArgument(f"chunk must be a constant or an expression of symbols, not {size}")
    if isinstance(size, Const) and size.value < 1:
        raise BadArgument(f"chunk must be at least 1, not {size}")
    return size
