"""NumPy's reductions and products as native code, with `exact` and `threads` as further options.

>>> import splitred.numpy as snp
>>> snp.nanmean([[1, float("nan")], [3, 4]], axis=0)
array([2., 4.])
"""

from splitred.numpy import signatures as _signatures
from splitred.numpy.products import dot, einsum, matmul

sum = _signatures.total("sum")
prod = _signatures.total("prod")
nansum = _signatures.total("nansum")
nanprod = _signatures.total("nanprod")
mean = _signatures.average("mean")
nanmean = _signatures.average("nanmean")
var = _signatures.spread("var")
std = _signatures.spread("std")
nanvar = _signatures.spread("nanvar")
nanstd = _signatures.spread("nanstd")
max = _signatures.extremum("max")
min = _signatures.extremum("min")
nanmax = _signatures.extremum("nanmax")
nanmin = _signatures.extremum("nanmin")
argmax = _signatures.position("argmax")
argmin = _signatures.position("argmin")
nanargmax = _signatures.position("nanargmax")
nanargmin = _signatures.position("nanargmin")
any = _signatures.truth("any")
all = _signatures.truth("all")
cumsum = _signatures.cumulative("cumsum")
cumprod = _signatures.cumulative("cumprod")
nancumsum = _signatures.cumulative("nancumsum")
nancumprod = _signatures.cumulative("nancumprod")

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "dot",
    "einsum",
    "matmul",
    "max",
    "mean",
    "min",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "prod",
    "std",
    "sum",
    "var",
]
