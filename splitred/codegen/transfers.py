"""Loads and stores for a band of lanes, in the cheapest way that their addresses allow.

A vector is one of: a broadcast; a shuffle of a few *windows*, which are vectors in memory; a
column of a square that is transposed; or a gather. `schedule/cpu/costs.py` prices the same four.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from splitred.codegen.code import vector
from splitred.codegen.elements import Address, Element, Elements, Run
from splitred.codegen.lanes import Band, Spread, Stepped, Uniform, Varying
from splitred.codegen.shuffles import GROUP_BYTES, assembled, transposed
from splitred.ir.footprint import ceil_power_of_two
from splitred.schedule.cpu.costs import most_windows

_Square = dict[int, int]  # the vector that each column is, by its distance from the first


def load(band: Band, at: Address, shifts: Sequence[int]) -> list[Spread]:
    """The values at each of `shifts` from an address."""
    if isinstance(at.offset, Varying):
        count = len(band.chunks)
        return [Varying(tuple(_gathered(band, at, n, by) for n in range(count))) for by in shifts]
    if isinstance(at.offset, Uniform):
        own = Elements(Band.single(band.code), at, shifts)
        scalars = _scalars(own)
        return [Uniform(scalars[element]) for (element,) in own.vectors]
    own, count = Elements(band, at, shifts), len(band.chunks)
    loaded: dict[int, str] = {}
    for way in (_broadcasts, _from_windows, _from_squares) if own.has_exact_needs else ():
        if waiting := [n for n in range(len(own.vectors)) if n not in loaded]:
            loaded.update(way(own, waiting))
    return [
        Varying(
            tuple(loaded.get(k * count + n) or _gathered(band, at, n, by) for n in range(count))
        )
        for k, by in enumerate(shifts)
    ]


def store(band: Band, at: Address, shifts: Sequence[int], values: Sequence[Spread]) -> None:
    if isinstance(at.offset, Uniform):
        own = Elements(Band.single(band.code), at, shifts)
        for (element,), value in zip(own.vectors, values):
            assert isinstance(value, Uniform), "lanes store to different elements"
            place = f"ptr {own.pointer(element)}, align {own.alignment(Run(*element, 1))}"
            band.code.run(f"store {at.scalar} {value.ref}, {place}")
        return
    refs = [ref for value in values for ref in band.vectors(value, at.scalar)]
    stores = None
    if isinstance(at.offset, Stepped):
        own = Elements(band, at, shifts)
        stores = _to_windows(own, refs) or _to_squares(own, refs)
    places = [(n, by) for by in shifts for n in range(len(band.chunks))]
    for text in stores or [_scattered(band, at, *place, ref) for place, ref in zip(places, refs)]:
        band.code.run(text)


def has_rows(band: Band, at: Address) -> bool:
    """Whether its lanes are apart, so that accesses at several shifts are cheaper together."""
    if not isinstance(offset := at.offset, Stepped):
        return isinstance(offset, Uniform) and at.alignment > at.size
    first = band.chunks[0]
    is_dynamic = any(np.ptp(factors[first]) for factors, _ in offset.scaled)
    stride = int(np.abs(np.diff(offset.steps[first])).max(initial=0))
    return is_dynamic or stride > 1 or (stride == 0 and at.alignment > at.size)


def _scalars(own: Elements) -> dict[Element, str]:
    """By aligned vector loads, where those are to be had."""
    found, scalar = {}, own.at.scalar
    for run in own.runs(1):
        width = 1 if own.band.guards else max(1, own.alignment(run) // own.at.size)
        for n, element in enumerate(run.elements):
            if width == 1:
                found[element] = own.load_scalar(element)
                continue
            whole = own.load(Run(run.row, run.start + n - n % width, width), width)
            found[element] = own.code.value(
                f"extractelement {vector(scalar, width)} {whole}, i32 {n % width}"
            )
    return found


def _broadcasts(own: Elements, waiting: Sequence[int]) -> dict[int, str]:
    if any(len(set(elements)) > 1 for elements in own.vectors):
        return {}
    scalars, vectors = _scalars(own), own.vectors
    return {
        n: own.code.splat(own.at.scalar, scalars[vectors[n][0]], len(vectors[n])) for n in waiting
    }


def _as_run(elements: Sequence[Element]) -> Run | None:
    run = Run(*elements[0], len(elements))
    return run if run.elements == elements else None


def _from_windows(own: Elements, waiting: Sequence[int]) -> dict[int, str]:
    side = ceil_power_of_two(max(own.band.widths))
    runs = {n: run for n in waiting if (run := _as_run(own.vectors[n]))}
    found = {
        n: own.code.resize(own.at.scalar, own.load(run, whole), whole, run.length)
        for n, run in runs.items()
        for whole in [ceil_power_of_two(run.length)]
    }
    if len(found) == len(waiting):
        return found
    width, homes = max(side, GROUP_BYTES // own.at.size), dict[Element, Run]()
    for row, start, length in own.runs(width):
        for first in range(0, length, width):  # the last ends where the run does
            window = Run(row, start + max(0, min(first, length - width)), min(length, width))
            homes.update((element, window) for element in window.elements if element not in homes)
    for n in (n for n in waiting if n not in found):
        windows = [homes[element] for element in own.vectors[n]]
        if len(set(windows)) <= most_windows(side):
            loaded = {window: own.load(window, width) for window in dict.fromkeys(windows)}
            picks = [(loaded[x], step - x.start) for x, (_, step) in zip(windows, own.vectors[n])]
            found[n] = assembled(own.code, own.at.scalar, width, picks)
    return found


def _squares(own: Elements, waiting: Sequence[int]) -> Iterator[_Square]:
    """Vectors whose elements are the same short distance from those of another."""
    families = defaultdict[object, dict[int, int]](dict)
    for n in waiting:
        (_, first), *_ = elements = own.vectors[n]
        families[tuple((row, step - first) for row, step in elements)].setdefault(first, n)
    for family in families.values():
        side = ceil_power_of_two(len(own.vectors[min(family.values())]))
        square, origin = _Square(), 0
        for first in sorted(family):
            if square and first - origin >= side:
                yield square
                square = {}
            origin = origin if square else first
            square[first - origin] = family[first]
        yield square


def _from_squares(own: Elements, waiting: Sequence[int]) -> dict[int, str]:
    code, at, found = own.code, own.at, dict[tuple[Element, ...], str]()
    ends = dict(sorted(own.needs))

    def loaded(row: Run, side: int) -> str:
        if row.start + side <= ends[row.row] + 1 and not own.band.guards:
            row = row._replace(length=side)
        if row.length < side or (half := side // 2) * at.size < GROUP_BYTES or own.band.guards:
            return own.load(row, side)
        # In halves, so that loads can do the first round of shuffles.
        low, high = (own.load(Run(row.row, row.start + n, half), half) for n in (0, half))
        return code.shuffle(vector(at.scalar, half), low, np.arange(side), high)

    for square in (x for x in _squares(own, waiting) if len(x) > 1):
        side = ceil_power_of_two(len(firsts := own.vectors[square[0]]))
        rows = [loaded(Run(*first, max(square) + 1), side) for first in firsts]
        columns = transposed(code, at.scalar, at.size, rows, side)
        for column, n in square.items():
            found[*own.vectors[n],] = code.resize(at.scalar, columns[column], side, len(firsts))
    return {n: ref for n in waiting if (ref := found.get(tuple(own.vectors[n])))}


def _to_windows(own: Elements, refs: Sequence[str]) -> list[str] | None:
    code, scalar, width = own.code, own.at.scalar, ceil_power_of_two(max(own.band.widths))
    wide = [code.resize(scalar, ref, len(x), width) for ref, x in zip(refs, own.vectors)]
    if all(runs := list(map(_as_run, own.vectors))):
        return [own.store(run, ref, width) for run, ref in zip(runs, wide) if run]
    windows = [
        Run(row, start + first, min(width, length - first))
        for row, start, length in own.runs(1)
        for first in range(0, length, width)
    ]
    places = {x: (n, at) for n, elements in enumerate(own.vectors) for at, x in enumerate(elements)}
    picks = [[places[element] for element in window.elements] for window in windows]
    if sum(len(dict(own)) for own in picks) > len(refs) * most_windows(width):
        return None
    sources = ([(wide[n], at) for n, at in own] for own in picks)
    values = (assembled(code, scalar, width, [*x, *x[:1] * (width - len(x))]) for x in sources)
    return [own.store(window, value, width) for window, value in zip(windows, values)]


def _to_squares(own: Elements, refs: Sequence[str]) -> list[str] | None:
    code, at, stores = own.code, own.at, []
    squares = list(_squares(own, range(len(refs))))
    if len(squares) == len(refs) or any(max(square) >= len(square) for square in squares):
        return None
    for square in squares:
        side = ceil_power_of_two(len(firsts := own.vectors[square[0]]))
        columns = [code.resize(at.scalar, refs[n], len(firsts), side) for n in square.values()]
        rows = transposed(code, at.scalar, at.size, columns, side)
        stores += [own.store(Run(*x, len(square)), row, side) for x, row in zip(firsts, rows)]
    return stores


def _pointers(band: Band, at: Address, chunk: int, shift: int) -> str:
    """As the operands of a gather or a scatter, with the mask."""
    code, lanes, base = band.code, band.chunks[chunk], at.base
    if isinstance(at.offset, Stepped):
        base = code.value(f"getelementptr {at.scalar}, ptr {base}, i64 {at.offset.ref}")
        indices = band.steps(at.offset, lanes)
    else:
        indices = band.vectors(at.offset, "i64")[chunk]
    base = code.value(f"getelementptr {at.scalar}, ptr {base}, i64 {shift}") if shift else base
    width, alignment = len(lanes), min(at.alignment, at.size)
    indices = f"{vector('i64', width)} {indices}"
    pointers = code.value(f"getelementptr {at.scalar}, ptr {base}, {indices}")
    mask = band.chunk_mask(chunk)
    return f"{vector('ptr', width)} align {alignment} {pointers}, {vector('i1', width)} {mask}"


def _gathered(band: Band, at: Address, chunk: int, shift: int) -> str:
    type_, operands = vector(at.scalar, band.widths[chunk]), _pointers(band, at, chunk, shift)
    return band.code.load(f"call {type_} @llvm.masked.gather({operands}, {type_} zeroinitializer)")


def _scattered(band: Band, at: Address, chunk: int, shift: int, value: str) -> str:
    type_, operands = vector(at.scalar, band.widths[chunk]), _pointers(band, at, chunk, shift)
    return f"call void @llvm.masked.scatter({type_} {value}, {operands})"
