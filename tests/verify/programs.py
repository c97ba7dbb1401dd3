"""Short ways to write programs, and a check that a counterexample is one."""

import splitred as sr
from splitred.ir import Builder, Program, TensorType, scalar_type
from splitred.ir.tracing import Traced, traced

SPLITS = {
    "contiguous": lambda program: sr.split_reduction(program, 4),
    "inner_parallel": lambda program: sr.split_reduction(program, 5, inner_parallel=True),
    "scaling": lambda program: sr.split_reduction_by_scaling(program, 4),
}


def program(function, *types):
    """`function` gets a builder and the arguments. A type is written as in "3x?xf32"."""

    def tensor(text):
        *extents, element = text.replace("complex", "c").split("x")
        shape = tuple(None if extent == "?" else int(extent) for extent in extents)
        return TensorType(shape, scalar_type(element.replace("c<", "complex<")))

    args = [("arg", tensor(text)) for text in types]
    return Program.of(Builder().block(args, lambda b, values: function(b, *values)))


def loops(b, step, inputs, inits, *, reduces):
    """`step` gets the elements, the accumulators and, if it takes one more, the last index."""
    rank = len(inputs[0].type.shape)
    names = "ijk"[:rank]

    def access(value):
        used = names[: len(value.type.shape)]
        return sr.affine_map(f"({', '.join(names)}) -> ({', '.join(used)})")

    def body(b, args):
        values = list(traced(b, args))
        if step.__code__.co_argcount > len(values):
            values.append(Traced(b, b.loop_index(rank - 1)))
        new = step(*values[: step.__code__.co_argcount])
        return [x.value for x in (new if isinstance(new, tuple) else [new])]

    kinds = ["parallel"] * (rank - reduces) + ["reduction"] * reduces
    return b.generic(inputs, inits, list(map(access, [*inputs, *inits])), kinds, body).results


def fold(b, step, x, *starts):
    """Reduce the last axis. A start is a number, or a number and its type."""
    pairs = [s if isinstance(s, tuple) else (s, x.type.element.name) for s in starts]
    inits = [
        b.fill(b.constant(value, scalar_type(name)), b.empty(b.sizes(x)[:-1], scalar_type(name)))
        for value, name in pairs
    ]
    return loops(b, step, [x], inits, reduces=True)


def each(b, step, *xs, to=None):
    empty = b.empty(b.sizes(xs[0]), scalar_type(to) if to else xs[0].type.element)
    return loops(b, step, xs, [empty], reduces=False)[0]


def reduction(step, *types, inputs=1):
    """One op, whose inputs and inits are the arguments."""
    return program(lambda b, *xs: loops(b, step, xs[:inputs], xs[inputs:], reduces=True), *types)


def total(b, x):
    return fold(b, lambda x, acc: acc + x, x, 0)[0]


def results(program, arguments):
    returned = sr.run(program, *arguments)
    return returned if isinstance(returned, tuple) else (returned,)


def assert_differs(before, after, **options):
    verdict = sr.verify(before, after, **options)
    assert (verdict.status, bool(verdict)) == ("differs", False), verdict
    pairs = zip(*(results(p, verdict.counterexample) for p in (before, after)))
    assert any(a.shape != b.shape or a.tobytes() != b.tobytes() for a, b in pairs)
    return verdict
