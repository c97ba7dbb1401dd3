"""Random programs of several ops, on integers, so that every order of summing gives one result."""

import math

import numpy as np

from splitred.affine import AffineMap, Dim
from splitred.ir import I32, Builder, Program, TensorType
from splitred.ir.tracing import Traced, traced, where

EXTENTS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 24, 33, 64)
MAX_SIZE = 6000


def _shape(random, rank):
    while math.prod(shape := tuple(random.choices(EXTENTS, k=rank))) > MAX_SIZE:
        pass
    return shape


def _map(count, dims):
    return AffineMap.of(count, *map(Dim, dims))


def _parallel(b, inputs, maps, shape, function):
    def body(inner, args):
        return [function(*traced(inner, args[:-1])).value]

    maps = [*maps, AffineMap.identity(len(shape))]
    return b.generic(inputs, [b.empty(shape, I32)], maps, ["parallel"] * len(shape), body).result


def _elementwise(random, b, x, values):
    shape, rank = x.type.shape, len(x.type.shape)
    partners = [
        (value, _map(rank, dims))
        for value in values
        for dims in (range(rank), range(rank)[::-1], range(rank - 1), range(1, rank), ())
        if value.type.shape == tuple(shape[dim] for dim in dims)
    ]
    other, indexing = random.choice(partners)
    function = random.choice(
        [
            lambda p, q: p + q,
            lambda p, q: p * q - 3,
            lambda p, q: where(p > q, p ^ 5, q * 7 + p),
            lambda p, q: p // (abs(q % 5) + 1),
        ]
    )
    return _parallel(b, [x, other], [AffineMap.identity(rank), indexing], shape, function)


def _update(random, b, x, values):
    """It reads its init, which may be one of its inputs too."""
    alike = [value for value in values if value.type.shape == x.type.shape]
    other, init = random.choice(alike), random.choice([x, *alike])
    rank = len(x.type.shape)

    def body(inner, args):
        p, q, old = traced(inner, args)
        return [(p * q + old).value]

    maps = [AffineMap.identity(rank)] * 3
    return b.generic([x, other], [init], maps, ["parallel"] * rank, body).result


def _with_index(random, b, x, _):
    rank = len(x.type.shape)

    def function(p):
        index = Traced(p.builder, p.builder.loop_index(random.randrange(rank)))
        return p + index.astype(I32)

    return _parallel(b, [x], [AffineMap.identity(rank)], x.type.shape, function) if rank else x


def _transpose(random, b, x, _):
    rank = len(x.type.shape)
    order = random.sample(range(rank), rank)
    shape = [x.type.shape[order.index(dim)] for dim in range(rank)]
    return _parallel(b, [x], [_map(rank, order)], shape, lambda p: p)


def _broadcast(random, b, x, _):
    shape, at = list(x.type.shape), random.randint(0, len(x.type.shape))
    shape.insert(at, random.choice(EXTENTS))
    kept = [dim for dim in range(len(shape)) if dim != at]
    is_small = math.prod(shape) <= MAX_SIZE and len(shape) < 5
    return _parallel(b, [x], [_map(len(shape), kept)], shape, lambda p: p) if is_small else x


def _reshape(random, b, x, _):
    shape = x.type.shape
    if len(shape) > 1 and random.random() < 0.6:
        at = random.randrange(len(shape) - 1)
        groups = [(d, d + 1) if d == at else (d,) for d in range(len(shape)) if d != at + 1]
        return b.collapse(x, tuple(groups))
    parts = [[n // 2, 2] if n % 2 == 0 and random.random() < 0.5 else [n] for n in shape]
    return b.expand(x, parts) if 0 < len(shape) < 4 else x


def _slice(random, b, x, values):
    sizes = [random.randint(-(-n // 2), n) for n in x.type.shape]
    offsets = [random.randint(0, n - size) for n, size in zip(x.type.shape, sizes)]
    part = b.slice(x, offsets, sizes)
    if random.random() < 0.5:
        return part
    whole = random.choice([value for value in values if value.type == x.type])
    return b.insert_slice(part, whole, [0] * len(sizes))


def _init(random, b, shape, values):
    alike = [value for value in values if value.type.shape == tuple(shape)]
    if alike and random.random() < 0.5:
        return random.choice(alike)
    return b.fill(b.constant(random.randint(-3, 3), I32), b.empty(shape, I32))


def _reduce(random, b, x, values):
    rank = len(x.type.shape)
    kept = sorted(random.sample(range(rank), random.randrange(rank))) if rank else []
    kinds = ["parallel" if dim in kept else "reduction" for dim in range(rank)]
    init = _init(random, b, [x.type.shape[dim] for dim in kept], values)
    function = random.choice([np.add, np.maximum, lambda p, total: total * 3 + p])
    maps = AffineMap.identity(rank), _map(rank, kept)
    return b.generic([x], [init], maps, kinds, lambda i, a: [function(*traced(i, a)).value]).result


def _contract(random, b, x, values):
    shape = x.type.shape
    partners = [v for v in values if shape and len(v.type.shape) == 2 and shape[-1] in v.type.shape]
    if not partners:
        return x
    other, rank = random.choice(partners), len(shape)
    dims = [rank - 1, rank] if other.type.shape[0] == shape[-1] else [rank, rank - 1]
    result = [*shape[:-1], other.type.shape[dims.index(rank)]]
    if math.prod(result) > MAX_SIZE:
        return x
    kinds = ["parallel"] * (rank - 1) + ["reduction", "parallel"]
    maps = [_map(rank + 1, own) for own in (range(rank), dims, [*range(rank - 1), rank])]

    def body(inner, args):
        p, q, total = traced(inner, args)
        return [(total + p * q).value]

    return b.generic([x, other], [_init(random, b, result, values)], maps, kinds, body).result


_STEPS = (
    *(_elementwise, _elementwise, _elementwise, _with_index, _transpose, _broadcast),
    *(_reshape, _slice, _reduce, _reduce, _contract, _update),
)


def random_program(random):
    """A program, and arguments for it."""
    first = _shape(random, random.randint(1, 3))
    shapes = [first, (first[-1], random.choice(EXTENTS))]

    def body(b, args):
        values = list(args)
        for _ in range(random.randint(2, 9)):
            x = values[-1] if len(values) > 2 and random.random() < 0.7 else random.choice(values)
            values.append(random.choice(_STEPS)(random, b, x, values))
        return [values[-1], *random.sample(values, random.choice((0, 0, 1, 2)))]

    block = Builder().block([("arg", TensorType(shape, I32)) for shape in shapes], body)
    rng = np.random.default_rng(random.getrandbits(32))
    return Program.of(block), [rng.integers(-99, 99, shape, np.int32) for shape in shapes]
