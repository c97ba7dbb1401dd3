"""Matching the unchanged ops of two programs, to find the regions in which they differ.

Values are numbered so that the same op on the same operands gets the same number. Where an op
would match but for an operand, that operand is taken to equal its counterpart, and the ops behind
the two become a region. If every region's two sides are equal, so are the programs. A wrong guess
can only give a region that is not.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from operator import itemgetter

from splitred.errors import Place
from splitred.forking import cached_property
from splitred.ir import INDEX, Block, Builder, Constant, GenericOp, Names, Op, Program, Value
from splitred.ir.copier import Copier
from splitred.ir.traversal import has_effect, needed_for, uses

_MAX_CANDIDATES = 32  # of the original's ops that one op is compared with
_NOT_ATTRIBUTES = ("operands", "results", "regions")


@dataclass(frozen=True)
class Region:
    """Two programs of one signature, and where they lie in the whole ones."""

    before: Program
    after: Program
    inputs: tuple[Value, ...]  # of the original
    outputs: tuple[Value, ...]
    place: Place | None

    @cached_property
    def structure(self) -> Hashable:
        """The same for two regions that differ only in names, as a model's layers do."""
        return tuple(_structure(own.function.body, {}) for own in (self.before, self.after))


def changed_regions(
    before: Block, after: Block, joined: Collection[Value] = ()
) -> list[Region] | None:
    """Of two bodies that name each value once. No region ends at one of the values `joined`.

    None if `after` has an assertion of its own, which no region would run.
    """
    numbers: dict[Hashable, int] = {}
    old, new = _Graph(before, numbers), _Graph(after, numbers)
    for op in old.ops:
        old.number(op)
    pairs = _Matcher(old, new, frozenset(joined)).pairs()
    groups: dict[Hashable, list[_Pair]] = defaultdict(list)  # the results of one op go together
    for pair in pairs:
        groups[tuple(map(id, pair.before.ops)), tuple(map(id, pair.after.ops))].append(pair)
    covered = {id(op) for pair in pairs for op in pair.after.ops}
    known = set(map(old.key, filter(has_effect, old.ops)))
    if any(has_effect(op) and id(op) not in covered and new.key(op) not in known for op in new.ops):
        return None
    return [_region(old, new, own) for own in groups.values()]


def _structure(block: Block, slots: dict[str, int]) -> Hashable:
    """All but the names. `slots` numbers the values that are defined so far."""

    def defined(values: Sequence[Value]) -> Hashable:
        for value in values:
            slots[value.name] = len(slots)
        return tuple(value.type for value in values)

    def of_op(op: Op) -> Hashable:
        if isinstance(op, GenericOp):  # its name is only a spelling
            attributes: Hashable = op.indexing_maps, op.iterator_types, op.num_inputs
        else:
            names = (own.name for own in fields(op) if own.compare)
            attributes = tuple(getattr(op, name) for name in names if name not in _NOT_ATTRIBUTES)
        operands = tuple(slots[value.name] for value in op.operands)
        regions = tuple(_structure(region, slots) for region in op.regions)
        return type(op).__name__, attributes, operands, regions, defined(op.results)

    args, ops = defined(block.args), tuple(map(of_op, block.ops))
    return args, ops, tuple(slots[value.name] for value in block.yields)


@dataclass(frozen=True)
class _Cone:
    """The ops that compute a value from some numbered ones."""

    value: Value
    ops: Sequence[Op]
    inputs: Sequence[Value]


@dataclass(frozen=True)
class _Pair:
    before: _Cone
    after: _Cone


class _Graph:
    """One program's values, with their numbers. `numbers` is shared with the other program."""

    def __init__(self, body: Block, numbers: dict[Hashable, int]) -> None:
        self.body, self._numbers = body, numbers
        self.ops = needed_for(body.ops, body.yields, effects=True)
        self.numbers = {arg: self._intern(n) for n, arg in enumerate(body.args)}
        self.makers = {result: op for op in self.ops for result in op.results}
        self.positions = {id(op): n for n, op in enumerate(self.ops)}
        self.forms = {id(op): self._intern(_form(op)) for op in self.ops}
        # What is no data, so that a region computes it itself: sizes, and constants such as inits.
        self.fixed: set[Value] = set()
        for op in self.ops:
            is_data = isinstance(op, Constant) and not op.is_splat
            if not is_data and self.fixed.issuperset(uses(op)):
                self.fixed.update(op.results)
        self.copied = self.fixed | {value for value in self.makers if value.type is INDEX}

    def _intern(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def key(self, op: Op) -> Hashable:
        return self.forms[id(op)], tuple(self.numbers[value] for value in _inputs(op))

    def number(self, op: Op) -> None:
        self.numbers.update((x, self._intern((self.key(op), n))) for n, x in enumerate(op.results))

    def behind(self, value: Value, shared: Collection[int], *, sizes: bool) -> Iterator[Value]:
        """The values that it is computed from, as far back as the shared ones."""
        pending, seen = [value], {value}
        while pending:
            yield (value := pending.pop())
            if not self.is_input(value, shared):
                sources = (x for x in _inputs(self.makers[value]) if sizes or x not in self.copied)
                pending += (fresh := [x for x in sources if x not in seen])
                seen.update(fresh)

    def is_input(self, value: Value, shared: Collection[int]) -> bool:
        return self.numbers[value] in shared and value not in self.copied

    def data_behind(self, value: Value, shared: Collection[int]) -> Iterator[int]:
        found = self.behind(value, shared, sizes=False)
        return (self.numbers[x] for x in found if self.is_input(x, shared))

    def cone(self, value: Value, shared: Collection[int]) -> _Cone:
        values = list(self.behind(value, shared, sizes=True))
        inner = {self.positions[id(self.makers[x])] for x in values if not self.is_input(x, shared)}
        inputs = [x for x in values if self.is_input(x, shared)]
        return _Cone(value, [self.ops[n] for n in sorted(inner)], inputs)


def _inputs(op: Op) -> tuple[Value, ...]:
    return tuple(dict.fromkeys(uses(op)))


def _form(op: Op) -> Hashable:
    return _structure(Block(_inputs(op), (op,), ()), {})


class _Matcher:
    def __init__(self, old: _Graph, new: _Graph, joined: frozenset[Value]) -> None:
        self.old, self.new, self.joined = old, new, joined
        self.known = set(old.numbers.values())
        self.shared = set(new.numbers.values())  # the numbers that both have, so far
        self.found: list[_Pair] = []
        self.unmatched: dict[int, dict[Hashable, Op]] = defaultdict(dict)  # by form, then key
        for op in old.ops:
            self.unmatched[old.forms[id(op)]].setdefault(old.key(op), op)

    def pairs(self) -> list[_Pair]:
        old, new = self.old, self.new
        for op in new.ops:
            unmatched = self.unmatched[new.forms[id(op)]]
            if not self.known.issuperset(new.numbers[value] for value in _inputs(op)):
                candidates = itertools.islice(unmatched.values(), _MAX_CANDIDATES)
                fits = ((self._distance(own, op), own) for own in candidates)
                distance, twin = min(fits, key=itemgetter(0), default=(math.inf, op))
                if distance < math.inf:
                    self._equate(zip(_inputs(twin), _inputs(op)))
            new.number(op)
            unmatched.pop(new.key(op), None)
            self.shared |= self.known.intersection(new.numbers[value] for value in op.results)
        self._equate(zip(old.body.yields, new.body.yields))
        return self.found

    def _distance(self, twin: Op, op: Op) -> float:
        """Finite if each operand is its counterpart, or is new and reads all of that one's data.

        It counts the values that are read besides.
        """
        extra = 0
        for was, now in zip(_inputs(twin), _inputs(op)):
            if self.old.numbers[was] == self.new.numbers[now]:
                continue
            if self.new.numbers[now] in self.known or was in self.joined or now in self.new.copied:
                return math.inf
            data = set(self.new.data_behind(now, self.shared))
            if was in self.old.copied or not all(
                number in data for number in self.old.data_behind(was, self.shared)
            ):
                return math.inf
            extra += len(data.difference(self.old.data_behind(was, self.shared)))
        return extra

    def _equate(self, pairs: Iterable[tuple[Value, Value]]) -> None:
        old, new = self.old, self.new
        unequal = [(was, now) for was, now in pairs if old.numbers[was] != new.numbers[now]]
        self.found += [
            _Pair(old.cone(a, self.shared), new.cone(b, self.shared)) for a, b in unequal
        ]
        for was, now in unequal:
            new.numbers[now] = old.numbers[was]
            self.shared.add(old.numbers[was])


def _region(old: _Graph, new: _Graph, pairs: Sequence[_Pair]) -> Region:
    befores, afters = [pair.before for pair in pairs], [pair.after for pair in pairs]
    sides = (old, befores), (new, afters)
    by_number = {number: value for value, number in old.numbers.items()}
    used = (graph.numbers[x] for graph, cones in sides for cone in cones for x in cone.inputs)
    inputs = {number: by_number[number] for number in used}

    def program(graph: _Graph, cones: Sequence[_Cone]) -> Program:
        b = Builder(Names())
        args = {number: b.value("in", value.type) for number, value in inputs.items()}
        copier = Copier(renaming={x.name: args[graph.numbers[x]] for c in cones for x in c.inputs})
        yields = copier.inline(b, Block((), tuple(cones[0].ops), tuple(c.value for c in cones)), ())
        return Program.of(Block(tuple(args.values()), tuple(b.ops), yields))

    last = old.makers.get(befores[0].value)
    outputs = tuple(cone.value for cone in befores)
    before, after = program(old, befores), program(new, afters)
    return Region(before, after, tuple(inputs.values()), outputs, last.place if last else None)
