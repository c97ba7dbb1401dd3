"""A step as a Python loop, which is the oracle, and as a program."""

import numpy as np

from splitred.builders.labelled import Labelled
from splitred.builders.loops import Step, looped
from splitred.ir import Block, Builder, If, Program, TensorType
from splitred.ir.elements import Element
from splitred.ir.traversal import needed_for


def parts(state):
    return state if isinstance(state, tuple) else (state,)


def in_order(step, init, arrays, starts=None):
    """Every state along the last axis: an array for each of its parts."""
    state, trail = starts or [np.full(arrays[0].shape[:-1], x) for x in parts(init)], []
    with np.errstate(all="ignore"):
        for elements in zip(*(np.moveaxis(x, -1, 0) for x in arrays)):
            new = parts(step(tuple(state) if isinstance(init, tuple) else state[0], *elements))
            state = [np.broadcast_to(x, old.shape).astype(old.dtype) for x, old in zip(new, state)]
            trail.append(state)
    return [np.stack(part, -1) for part in zip(*trail)]


def program_of(step, init, arrays, *, is_scan=False):
    """Along the rows of matrices. It takes those, and then a vector for each part of the init."""
    b, shape = Builder(), arrays[0].shape
    states, elements = ([Element.of(x.dtype) for x in own] for own in (parts(init), arrays))
    inputs = [Labelled(b.value("x", TensorType(shape, x.type)), (0, 1)) for x in elements]
    inits = [Labelled(b.value("init", TensorType(shape[:1], x.type)), (0,)) for x in states]
    pack = tuple if isinstance(init, tuple) else lambda own: own[0]
    results = looped(
        b,
        Step.of(step, pack, *([x.dtype for x in own] for own in (states, elements))),
        inputs,
        inits,
        (0, 1) if is_scan else None,
    )
    args, yields = (tuple(x.value for x in own) for own in (inputs + inits, results))
    return Program.of(Block(args, tuple(b.ops), yields))


def guards_of(split):
    """A program that returns whether each guard holds, or None if there is no guard."""
    body = split.function.body
    flags = tuple(op.operands[0] for op in body.ops if isinstance(op, If))
    return (
        Program.of(Block(body.args, tuple(needed_for(body.ops, flags)), flags)) if flags else None
    )


def spoiled(rng, x, share=0.08):
    """With some values that break algebra."""
    if x.dtype == bool:
        return x ^ (rng.random(x.shape) < share)
    if x.dtype.kind in "fc":
        odd = [np.nan, np.inf, -np.inf, 0, -0.0]
    else:
        low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        odd = [low, low + 1, high // 2 + 1, high - 1, high]
    return np.where(rng.random(x.shape) < share, rng.choice(np.array(odd, x.dtype), x.shape), x)


def assert_close(got, want, tolerance=1e-8):
    for ours, theirs in zip(parts(got), want, strict=True):
        ours = np.asarray(ours).view(theirs.dtype)  # a program's integers are signed
        if theirs.dtype.kind == "c":
            ours, theirs = (np.stack([x.real, x.imag]) for x in (ours, theirs))
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)
