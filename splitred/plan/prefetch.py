import os

Prefetching = tuple[int, int, int]


def plan_prefetches(members, written, machine):
    D, L, N = int(os.environ.get("D", 0)), int(os.environ.get("L", 3)), int(os.environ.get("N", 0))
    out, seen = [], set()
    for nest, dim, tile, lanes in members:
        own = []
        for n, w in enumerate(nest.reads):
            if w.buffer in written or nest.bytes_touched(w) < 2 << 20 or w.start is None:
                continue
            if w.buffer in seen:
                if N:
                    own.append((n, tile * w.strides[dim], 2))
            elif D > 0:
                own.append((n, D // w.itemsize, L))
            seen.add(w.buffer)
        out.append(tuple(own))
    return out
