"""In: integers, dimensions and symbols. Out: affine expressions and maps, in MLIR's spelling."""

from splitred.affine.expr import Binary, Const, Dim, Expr, Kind, Symbol, as_expr
from splitred.affine.flatten import simplify
from splitred.affine.linear import Linear, linear_form
from splitred.affine.maps import AffineMap, compress_unused_dims
from splitred.affine.ranges import Ranges, simplify_within, value_range
from splitred.affine.scaling import insert_parallel_dim, scale_reduction_dim

__all__ = [
    "AffineMap",
    "Binary",
    "Const",
    "Dim",
    "Expr",
    "Kind",
    "Linear",
    "Ranges",
    "Symbol",
    "as_expr",
    "compress_unused_dims",
    "insert_parallel_dim",
    "linear_form",
    "scale_reduction_dim",
    "simplify",
    "simplify_within",
    "value_range",
]
