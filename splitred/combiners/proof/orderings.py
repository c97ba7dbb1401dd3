"""Every way in which a few values can compare.

A body made only of comparisons, selects, minima, maxima and boolean logic cannot tell apart two
inputs that are ordered alike. So a law that holds on one input per ordering holds on all inputs.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np

from splitred.combiners.proof.evaluation import on_arrays
from splitred.combiners.rule import Literal
from splitred.combiners.update import COMPARISONS, EXTREMA, Update, same
from splitred.ir import I1, Array, Constant, ScalarOp, ScalarType
from splitred.ir.arithmetic import from_bits, integer_range, round_to, to_bits, unsigned, wrap
from splitred.ir.tracing import Traced

MAX_ORDERINGS = 1 << 25
_MAX_PER_FAMILY = 1 << 21  # tuples tried for one family before equal orderings are dropped
_CHUNK = 1 << 15
_SAMPLE = 1 << 10
_STRIDE = 2_654_435_761  # a prime above any number of orderings, so its multiples scatter


@dataclass(frozen=True)
class Family:
    """Values that are compared with, or chosen in place of, each other."""

    number: int
    type: ScalarType
    is_compared: bool
    landmarks: frozenset[bytes]  # the constants among them
    by_magnitude: bool  # they are also compared as unsigned, or through `abs`


def families(update: Update) -> dict[str, Family] | None:
    """The family of each argument, or None if the update does more than compare and choose."""
    if not update.is_scalar_code:
        return None
    group = {value.name: {value.name} for value in update.block.args}
    compared, magnitudes, constants = set[str](), set[str](), dict[str, bytes]()

    def join(names: Sequence[str]) -> None:
        joined = set[str]().union(*(group[name] for name in names))
        group.update(dict.fromkeys(joined, joined))

    for op in update.block.ops:
        name = op.result.name
        group[name] = {name}
        if isinstance(op, Constant):
            constants[name] = op.elements.tobytes()
        elif isinstance(op, ScalarOp) and any(type_ is not I1 for type_ in op.types):
            if op.name not in COMPARISONS | EXTREMA | {"arith.select", "math.absf"}:
                return None
            members = [v.name for v in op.operands + op.results if v.type is not I1]
            join(members)
            if op.name != "arith.select":
                compared.add(members[0])
            is_unsigned = op.name == "arith.cmpi" and (op.predicate or "")[0] == "u"
            if is_unsigned or op.name.endswith(("ui", "absf")):
                magnitudes.add(members[0])
        elif isinstance(op, ScalarOp) and op.definition.can_trap:
            return None
    for old, new in zip(update.accumulators, update.block.yields):
        if old.type is not I1:
            join([old.name, new.name])
    numbers: dict[int, int] = {}
    return {
        name: Family(
            numbers.setdefault(id(group[name]), len(numbers)),
            type_.element,
            type_ is I1 or bool(group[name] & compared),
            frozenset(constants[member] for member in group[name] if member in constants),
            bool(group[name] & magnitudes),
        )
        for name, type_ in update.block.args
    }


class TooManyOrderings(Exception):
    """Enumerating them would take too long."""


def holds(
    law: Callable[..., Traced],
    groups: Sequence[Sequence[Family]],
    constants: Sequence[tuple[Family, Literal]] = (),
) -> bool:
    """Whether `law`, given one tuple of traced values per group, is true on every ordering.

    `constants` are those that the law adds to the update's own, such as a neutral element.
    """
    check = on_arrays(lambda *args: [law(*args)], *([f.type for f in g] for g in groups))
    variables = [family for group in groups for family in group]
    return all(check(chunk)[0].all() for chunk in _orderings(variables, constants))


def _orderings(
    variables: Sequence[Family], constants: Sequence[tuple[Family, Literal]]
) -> Iterator[list[Array]]:
    tables: dict[Family, Array] = {}
    for family in dict.fromkeys(variables):
        landmarks = family.landmarks | {value.data for owner, value in constants if owner == family}
        count = variables.count(family)
        tables[family] = _table(
            family.type, count, family.is_compared, landmarks, family.by_magnitude
        )
    shape = [table.shape[1] for table in tables.values()]
    total = math.prod(shape)
    if total > MAX_ORDERINGS:
        raise TooManyOrderings
    # A scattered sample goes first, since most wrong rules fail at once.
    sample = [np.arange(_SAMPLE) * _STRIDE % total] if total > 4 * _SAMPLE else []
    chunks = (np.arange(start, min(total, start + _CHUNK)) for start in range(0, total, _CHUNK))
    for rows in itertools.chain(sample, chunks):
        picks = zip(tables.items(), np.unravel_index(rows, shape))
        columns = {family: iter(table[:, pick]) for (family, table), pick in picks}
        yield [next(columns[family]) for family in variables]


@lru_cache(maxsize=256)
def _table(
    type_: ScalarType,
    count: int,
    is_compared: bool,
    landmarks: frozenset[bytes],
    by_magnitude: bool,
) -> Array:
    """A row per variable and a column per ordering of the variables and the landmarks."""
    marks = np.frombuffer(b"".join(sorted(landmarks)), type_.dtype)
    if not is_compared:  # only their identity shows
        return _distinct(type_, count, marks)[:, None]
    pool = _pool(type_, count, marks, by_magnitude)
    if len(pool) ** count > _MAX_PER_FAMILY:
        raise TooManyOrderings
    tuples = pool[np.indices((len(pool),) * count).reshape(count, -1)]
    if type_ is I1:
        return tuples
    rows = np.concatenate([tuples, np.repeat(marks[:, None], tuples.shape[1], axis=1)])
    with np.errstate(all="ignore"):
        if type_.is_integer:
            keys, traits = [rows, unsigned(rows, type_)][: 1 + by_magnitude], []
        else:
            wide = rows.astype(np.float64)
            keys = [np.concatenate([wide, np.abs(wide)]) if by_magnitude else wide]
            traits = [np.isnan(wide), wide == 0, (wide == 0) & np.signbit(wide)]
        ranks = [(key[:, None] > key[None]).sum(axis=1) for key in keys]
    signature = np.ascontiguousarray(np.concatenate(ranks + traits).astype(np.uint8).T)
    examples = dict(
        zip(signature.view(f"V{signature.shape[1]}").ravel().tolist(), itertools.count())
    )
    return tuples[:, list(examples.values())]


def _once(values: Array) -> Array:
    """Without repeats. `np.unique` takes longer to import than a whole proof to run."""
    return np.array(list({x.tobytes(): x for x in values.ravel()}.values()), values.dtype)


def _distinct(type_: ScalarType, count: int, marks: Array) -> Array:
    numbers = np.arange(1, count + len(marks) + 1)
    values = wrap(numbers, type_) if type_.is_integer else round_to(numbers * 1.0, type_)
    free = _once(values[(values[:, None] != marks).all(axis=1) & (values == values)])
    if len(free) < count:
        raise TooManyOrderings
    return free[:count]


def _pool(type_: ScalarType, count: int, marks: Array, by_magnitude: bool) -> Array:
    """The landmarks and the zeros, each with `count` neighbours on either side, and NaN."""
    steps = range(-count, count + 1)
    if type_.is_integer:
        low, high = integer_range(type_)
        reach = range(-count - by_magnitude, count + 1)
        numbers = {
            n + step for n in [0, *marks.tolist()] for step in reach if low <= n + step <= high
        }
        return _once(wrap(np.array(sorted(numbers | {-1})), type_))
    # Floats of one sign are ordered as their bits are.
    zeros = np.array([0.0, -0.0]).astype(type_.dtype)
    centres = to_bits(np.concatenate([zeros, marks, -marks if by_magnitude else marks]), type_)
    near = from_bits(_once(centres[:, None] + np.array(steps, centres.dtype)), type_)
    with np.errstate(all="ignore"):
        keep = ~np.isnan(near.astype(np.float64))
    return np.concatenate([near[keep], Literal.of(math.nan, type_).array[None]])


def all_same(left: Sequence[Traced], right: Sequence[Traced]) -> Traced:
    return reduce(operator.and_, itertools.starmap(same, zip(left, right, strict=True)))
