"""The greatest error of each expanded function, in ulps, as a Markdown table.

python -m benchmarks.math_accuracy [POINTS]

The legalised ops run through the reference, whose bits are a kernel's. The truth is f64 for an f32
result. For an f64 result it is long double, or mpmath where that is no wider or lacks the function.
"""

import math
import sys

import mpmath
import numpy as np

from splitred.ir import F32, F64, I32, ScalarOp
from splitred.ir.tracing import trace
from splitred.legalise import legalise
from splitred.reference import apply_block

HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 60
MPMATH_POINTS = 30_000  # at most, because it is slow
BATCH = 30_000

# For each op: the truth on wide arrays, the truth in mpmath, and the intervals sampled evenly.
EXPONENTS = [(-1, 1), (-20, 20), (-105, 90), (-750, 712)]
POSITIVE = [(0.5, 2), (0.99, 1.01), (0, 10)]
FUNCTIONS = {
    "exp": (np.exp, mpmath.exp, EXPONENTS),
    "exp2": (np.exp2, lambda x: 2**x, [(-1, 1), (-152, 130), (-1080, 1030)]),
    "expm1": (np.expm1, mpmath.expm1, EXPONENTS),
    "log": (np.log, mpmath.log, POSITIVE),
    "log2": (np.log2, lambda x: mpmath.log(x, 2), POSITIVE),
    "log10": (np.log10, mpmath.log10, POSITIVE),
    "log1p": (np.log1p, mpmath.log1p, [(-1, 1), (-0.01, 0.01), (0, 10)]),
    "tanh": (np.tanh, mpmath.tanh, [(-1, 1), (0.5, 2), (-21, 21)]),
    "erf": (np.vectorize(math.erf), mpmath.erf, [(-1, 1), (0.9, 2), (-7, 7)]),
    "rsqrt": (lambda x: 1 / np.sqrt(x), lambda x: 1 / mpmath.sqrt(x), POSITIVE),
    "sin": (np.sin, mpmath.sin, [(-7, 7), (-1e5, 1e5)]),
    "cos": (np.cos, mpmath.cos, [(-7, 7), (-1e5, 1e5)]),
    "powf": (np.power, mpmath.power, POSITIVE),
    "fpowi": (np.power, mpmath.power, POSITIVE),
}
F32_ONLY = ("sin", "cos")


def expanded(name, type_):
    types = [type_, *{"powf": [type_], "fpowi": [I32]}.get(name, [])]
    return legalise(trace(lambda xs: [xs[0].op(f"math.{name}", *xs[1:])], types))


def arguments(name, type_, count, rng):
    """Equal shares of each interval and of random bits. Powers span the whole range of results."""
    intervals = FUNCTIONS[name][2]
    share = count // (len(intervals) + 1)
    wild = np.frombuffer(rng.bytes(share * type_.dtype.itemsize), type_.dtype)
    tame = [rng.uniform(low, high, share).astype(type_.dtype) for low, high in intervals]
    x = np.concatenate([wild[np.isfinite(wild)], *tame])
    x = np.abs(x) if intervals is POSITIVE else x[x > -1] if name == "log1p" else x
    if "pow" not in name:
        return [x]
    x = x[(x != 0) & (x != 1)]
    y = rng.uniform(-1.2, 1.05, x.size) * np.finfo(type_.dtype).maxexp / np.log2(x.astype("f8"))
    if name == "powf":
        return [x, y.astype(type_.dtype)]
    return [x * rng.choice([-1, 1], x.size).astype(x.dtype), y.clip(-2e9, 2e9).astype(np.int32)]


def ulps(actual, truth):
    """The distance from a wider array, in last places of the true result."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        exponent = np.frexp(np.clip(np.abs(truth), info.smallest_normal, info.max))[1]
        error = np.ldexp(np.abs(actual - truth), info.nmant + 1 - exponent).astype(np.float64)
        agree = np.isinf(actual) & (actual == truth.astype(actual.dtype))
    return np.where(agree, 0, np.nan_to_num(error, nan=np.inf))


def ulps_by_mpmath(actual, function, inputs):
    def error(result, *point):
        truth = function(*map(mpmath.mpf, point))
        if abs(truth) >= mpmath.ldexp(1, 1024):
            return 0 if result == float(truth) else math.inf
        exponent = mpmath.frexp(max(abs(truth), sys.float_info.min))[1]
        return float(mpmath.ldexp(abs(result - truth), 53 - exponent))

    with mpmath.workprec(80):
        return np.array(list(map(error, actual.tolist(), *(x.tolist() for x in inputs))))


def needs_mpmath(name, type_):
    return type_ is F64 and (name == "erf" or not HAS_LONG_DOUBLE)


def errors(name, type_, inputs):
    on_arrays, in_mpmath, _ = FUNCTIONS[name]
    (actual,) = apply_block(expanded(name, type_), inputs)
    if needs_mpmath(name, type_):
        return ulps_by_mpmath(actual, in_mpmath, inputs)
    wide = np.float64 if type_ is F32 else np.longdouble
    with np.errstate(all="ignore"):
        return ulps(actual, on_arrays(*(x.astype(wide) for x in inputs)))


def greatest_error(name, type_, count):
    rng = np.random.default_rng(0)
    count = min(count, MPMATH_POINTS) if needs_mpmath(name, type_) else count
    sizes = [min(BATCH, count - done) for done in range(0, count, BATCH)]
    return np.max([errors(name, type_, arguments(name, type_, n, rng)).max() for n in sizes])


def main(count=600_000):
    print("| op | f32 ulps | f32 ops | f64 ulps | f64 ops |\n|---|--:|--:|--:|--:|")
    for name in FUNCTIONS:
        cells = []
        for type_ in (F32, F64):
            ops = [op for op in expanded(name, type_).ops if isinstance(op, ScalarOp)]
            if type_ is F64 and name in F32_ONLY:
                cells += ["libm", "libm"]
            else:
                work = sum(op.name != "arith.bitcast" for op in ops)
                cells += [f"{greatest_error(name, type_, count):.2f}", str(work)]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
