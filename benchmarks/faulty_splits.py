"""Reductions, a right split of each, and the ways in which that split can be broken.

The splits are written out here and owe nothing to `splitred.split`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import splitred as sr
from splitred.ir import I32, Builder, Program, TensorType, scalar_type
from splitred.ir.arithmetic import float_info, integer_range
from splitred.ir.tracing import Traced, traced

LOST_LAST, LOST_EDGE, LOST_INNER = "lost last term", "lost term at a chunk's end", "lost inner term"
REPEATED, NEUTRAL, FINITE = "repeated term", "wrong neutral element", "finite neutral element"
INIT, UNFILLED, SWAPPED = "init in every partial", "unfilled partials", "swapped axes"
STALE, TIE, PADDED = "stale linalg.index", "wrong tie-break", "bad padding"
EPILOGUE = "epilogue per partial"
FAULTS = (
    *(LOST_LAST, LOST_EDGE, LOST_INNER, REPEATED, NEUTRAL, FINITE, INIT, UNFILLED, SWAPPED),
    *(STALE, TIE, PADDED, EPILOGUE),
)
_ALWAYS = (LOST_LAST, LOST_EDGE, LOST_INNER, NEUTRAL, UNFILLED, SWAPPED)


def _keep_better(state, other, is_better):
    return [np.where(is_better, new, old) for old, new in zip(state, other)]


@dataclass(frozen=True)
class Reduction:
    term: Callable  # of an element and its position
    merge: Callable  # of two states
    neutral: float
    faults: tuple[str, ...]  # those that change its result
    has_position: bool = False
    epilogue: Callable = lambda state: state


REDUCTIONS = {
    "sum": Reduction(
        lambda x, _: [x], lambda a, b: [a[0] + b[0]], -0.0, (*_ALWAYS, REPEATED, INIT)
    ),
    "product": Reduction(
        lambda x, _: [x], lambda a, b: [a[0] * b[0]], 1, (*_ALWAYS, REPEATED, INIT, PADDED)
    ),
    "max": Reduction(
        lambda x, _: [x],
        lambda a, b: [np.maximum(a[0], b[0])],
        -math.inf,
        (*_ALWAYS, FINITE, PADDED),
    ),
    "argmax": Reduction(
        lambda x, k: [x, k.astype(I32)],
        lambda a, b: _keep_better(a, b, b[0] > a[0]),
        -math.inf,
        (*_ALWAYS, FINITE, PADDED, STALE, TIE),
        has_position=True,
    ),
    "weighted sum, then ReLU": Reduction(
        lambda x, k: [x * (k % 11 + 1).astype(x.type)],
        lambda a, b: [a[0] + b[0]],
        -0.0,
        (LOST_EDGE, STALE, EPILOGUE),
        epilogue=lambda state: [np.maximum(state[0], 0)],
    ),
}


@dataclass(frozen=True)
class Case:
    """`rows` reductions of `length` elements each. The ratio must leave a remainder."""

    name: str
    dtype: str
    length: int
    ratio: int
    rows: int = 2

    def __str__(self):
        return f"{self.name}, {self.rows}x{self.length}x{self.dtype}"

    @property
    def faults(self):
        """One row has no other to be swapped with."""
        return [f for f in REDUCTIONS[self.name].faults if f != SWAPPED or self.rows > 1]

    def original(self):
        return self._program(lambda w, x, inits: w.fold(x, inits, 0))

    def split(self, fault=None):
        return self._program(lambda w, x, inits: w.split(x, inits, fault))

    def _program(self, reduce):
        element, reduction = scalar_type(self.dtype), REDUCTIONS[self.name]
        states = [element, I32] if reduction.has_position else [element]
        types = [TensorType((self.rows, self.length), element)]
        types += [TensorType((self.rows,), state) for state in states]

        def build(b, args):
            writer = _Writer(b, self, reduction)
            return writer.finish(reduce(writer, args[0], args[1:]))

        return Program.of(Builder().block([("arg", type_) for type_ in types], build))


@dataclass(frozen=True)
class _Writer:
    b: Builder
    case: Case
    reduction: Reduction

    def loops(self, inputs, inits, input_map, step, *, reduces=True):
        """A generic op whose last loop is a reduction. `step` gets elements, states, indices."""
        rank = len(inputs[0].type.shape)
        names = ", ".join("ijk"[:rank])
        kept = ", ".join("ijk"[: rank - reduces])
        maps = [sr.affine_map(f"({names}) -> ({input_map or names})")] * len(inputs)
        maps += [sr.affine_map(f"({names}) -> ({kept})")] * len(inits)

        def body(b, args):
            values = traced(b, args)
            new = step(
                values[: len(inputs)], values[len(inputs) :], lambda d: Traced(b, b.loop_index(d))
            )
            return [x.value for x in new]

        kinds = ["parallel"] * (rank - reduces) + ["reduction"] * reduces
        return self.b.generic(inputs, inits, maps, kinds, body).results

    def finish(self, states):
        def step(values, *_):
            return self.reduction.epilogue(values)

        is_plain = EPILOGUE not in self.reduction.faults
        return states if is_plain else self.loops(states, states, None, step, reduces=False)

    def fold(self, x, inits, start):
        def step(elements, state, index):
            return self.reduction.merge(state, self.reduction.term(elements[0], index(1) + start))

        return self.loops([x], inits, None, step)

    def split(self, x, inits, fault):
        b, (rows, length), ratio = self.b, x.type.shape, self.case.ratio
        if fault == PADDED:
            length += -length % ratio
            zeros = b.fill(b.constant(0, x.type.element), b.empty([rows, length], x.type.element))
            x = b.insert_slice(x, zeros, [0, 0])
        chunk = length // ratio
        main = b.expand(b.slice(x, [0, 0], [rows, ratio * chunk]), [[rows], [ratio, chunk]])

        def step(elements, state, index):
            position = index(2) if fault == STALE else index(1) * chunk + index(2)
            new = self.reduction.merge(state, self.reduction.term(elements[0], position))
            if fault == LOST_INNER:
                return _keep_better(state, new, position != int(0.618 * length))
            return new

        def merge(other, state, _):
            if fault == TIE:
                return _keep_better(state, other, other[0] >= state[0])
            return self.reduction.merge(state, other)

        partials = self.loops([main], [self.start(init, fault) for init in inits], None, step)
        if fault == EPILOGUE:
            partials = self.finish(partials)
        if fault == SWAPPED:
            partials = [b.expand(b.collapse(p, ((0, 1),)), [[ratio, rows]]) for p in partials]
        merged = self.loops(partials, inits, "j, i" if fault == SWAPPED else None, merge)
        start = ratio * chunk + {LOST_EDGE: 1, REPEATED: -1}.get(fault, 0)
        tail = b.slice(x, [0, start], [rows, length - start - (fault == LOST_LAST)])
        return self.fold(tail, merged, start)

    def start(self, init, fault):
        """What the partial results hold at first."""
        b, element, neutral = self.b, init.type.element, self.reduction.neutral
        empty = b.empty([self.case.rows, self.case.ratio], element)
        if fault == UNFILLED:
            return empty
        if fault == INIT:
            maps = [sr.affine_map("(i, j) -> (i)"), sr.affine_map("(i, j) -> (i, j)")]
            return b.generic([init], [empty], maps, ["parallel"] * 2, lambda _, a: a[:1]).result
        if fault == NEUTRAL:
            neutral = 0 if neutral else 1
        elif neutral == -math.inf and element.is_integer:
            neutral = integer_range(element)[0] + (fault == FINITE)
        elif fault == FINITE:
            neutral = float(float_info(element).min)
        return b.fill(b.constant(neutral, element), empty)
