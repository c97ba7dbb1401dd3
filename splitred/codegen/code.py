"""The text of one LLVM function. Types take a width: a vector's length, or 0 for a scalar."""

from __future__ import annotations

import itertools
import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from splitred.ir import F16, F32, F64, Array, ScalarType
from splitred.ir.arithmetic import signed

_NAME = re.compile(r"%v\d+")
_FLOATS = {F16: "half", F32: "float", F64: "double"}


def element(type_: ScalarType) -> str:
    """bf16 and the f8 types are only moved about, so their bits will do."""
    return _FLOATS.get(type_.part, f"i{type_.part.bits}")


def stored(type_: ScalarType) -> str:
    return _FLOATS.get(type_.part, f"i{8 * type_.part.dtype.itemsize}")


def vector(scalar: str, width: int) -> str:
    return f"<{width} x {scalar}>" if width else scalar


def suffix(type_: ScalarType, width: int) -> str:
    return f"{f'v{width}' * bool(width)}{'f' if type_ in _FLOATS else 'i'}{type_.bits}"


def literal(value: Array, type_: ScalarType) -> str:
    if type_.is_integer:
        return str(int(signed(value, type_)))
    bits = int(value.view(f"i{value.itemsize}"))
    return f"bitcast (i{type_.bits} {bits} to {element(type_)})" if type_ in _FLOATS else str(bits)


def integers(values: Iterable[int], scalar: str = "i32") -> str:
    return f"<{', '.join(f'{scalar} {value}' for value in values)}>"


class Code:
    """An instruction that is already available is not emitted again."""

    def __init__(self) -> None:
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.label = "start"
        self._numbers = itertools.count()
        self._available = ChainMap[str, str]()
        self._loaded: dict[str, str] = {}
        self._held: dict[str, str] = {}  # by name, since the last instruction with an effect
        self._branches: list[int] = []  # the line that leads into each enclosing region
        self._hoisted = defaultdict[int, list[str]](list)  # to go before each of those lines
        self._depths: dict[str, int] = {}  # how many regions enclose each value

    def name(self, stem: str = "%v") -> str:
        name = f"{stem}{next(self._numbers)}"
        self._depths[name] = len(self._branches)
        return name

    def depth(self, text: str) -> int:
        """Of the innermost value that it mentions."""
        return max(map(self._depths.__getitem__, _NAME.findall(text)), default=0)

    def run(self, instruction: str) -> None:
        self._release()
        self.lines.append(f"  {instruction}")
        self._loaded = {}

    def value(self, instruction: str) -> str:
        # LLVM 22's CodeGenPrepare miscompiles a phi that a bitcast to the same type feeds.
        if same := re.fullmatch(r"bitcast (<[^>]*>|\w+) (.*) to \1", instruction):
            return same[2]
        return self._once(instruction, self._available)

    def hoisted(self, instruction: str) -> str:
        """One that cannot trap, in the outermost region that has its operands."""
        if (depth := self.depth(instruction)) == len(self._branches):
            return self.value(instruction)
        if instruction not in (known := self._available.maps[-1 - depth]):
            known[instruction] = name = self.name()
            self._depths[name], at = depth, self._branches[depth]
            self._hoisted[at].append(f"  {name} = {instruction}")
        return known[instruction]

    def load(self, instruction: str) -> str:
        """Reused only up to the next store or label."""
        return self._once(instruction, self._loaded)

    def _once(self, instruction: str, known: ChainMap[str, str] | dict[str, str]) -> str:
        if (name := known.get(instruction)) is None:
            known[instruction] = name = self.name()
            self._held[name] = instruction
        return name

    def _release(self) -> None:
        """Write out held instructions, each just before its first user.

        One vector's work is then finished before the next one's begins. In the order of emission,
        a register tile would load all its operands first, and LLVM would spill.
        """
        used = {name for text in self._held.values() for name in _NAME.findall(text)}
        pending = [name for name in reversed(self._held) if name not in used]
        while pending:
            if (instruction := self._held.get(pending[-1])) is None:
                pending.pop()
            elif missing := [name for name in _NAME.findall(instruction) if name in self._held]:
                pending += reversed(missing)
            else:
                self.lines.append(f"  {pending[-1]} = {self._held.pop(pending[-1])}")

    def at_entry(self, instruction: str) -> str:
        if instruction not in (known := self._available.maps[-1]) or known[instruction][1] != "e":
            known[instruction] = name = self.name("%e")
            self.prologue.append(f"  {name} = {instruction}")
        return known[instruction]

    def resolve(self, placeholders: Mapping[str, str], since: int) -> None:
        """Fill in the values that reach a loop's phis from its end."""
        for n in range(since, len(self.lines)):
            if " = phi " not in self.lines[n]:
                break
            self.lines[n] = _NAME.sub(
                lambda name: placeholders.get(name[0], name[0]), self.lines[n]
            )

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label, self._loaded = label, {}

    def branch(self, instruction: str) -> int:
        """With its place, for `region`."""
        self.run(f"br {instruction}")
        return len(self.lines) - 1

    @contextmanager
    def region(self, label: str, branch: int) -> Iterator[None]:
        """For code that does not dominate what follows it. Only `branch` leads into it."""
        self.begin(label)
        self._available = self._available.new_child()
        self._branches.append(branch)
        yield
        self._branches.pop()
        self._available = self._available.parents

    def template(self, template: str, operands: Sequence[str], width: int, **fields: object) -> str:
        """Instantiate a row's template; `ir/scalar_table.py` describes the fields."""
        if not width:
            template = re.sub(r"splat \(\{e\} ([^)]*)\)", r"\1", template)
        for instruction, name in zip(template.split(";"), "abdfghjklmn"):
            fields[name] = result = self.value(instruction.strip().format(*operands, **fields))
        return result

    def splat(self, scalar: str, value: str, width: int) -> str:
        if not value.startswith("%"):
            return f"splat ({scalar} {value})"
        type_ = vector(scalar, width)
        first = self.value(f"insertelement {type_} poison, {scalar} {value}, i32 0")
        return self.shuffle(type_, first, np.zeros(width, int))

    def shuffle(self, type_: str, source: str, picks: Array, other: str = "poison") -> str:
        mask = f"{vector('i32', len(picks))} {integers(picks.tolist())}"
        return self.value(f"shufflevector {type_} {source}, {type_} {other}, {mask}")

    def resize(self, scalar: str, source: str, width: int, wanted: int) -> str:
        """Drop lanes from the end, or add some."""
        if width == wanted:
            return source
        return self.shuffle(vector(scalar, width), source, np.arange(wanted) % width)

    def text(self, header: str) -> str:
        lines = (x for n, line in enumerate(self.lines) for x in (*self._hoisted.get(n, ()), line))
        return "\n".join([f"define {header} nounwind #0 {{", "start:", *self.prologue, *lines, "}"])
