"""Translates a PTX module to C: each kernel becomes a function that resumes at its barriers."""

import functools
import math
import re
from typing import NamedTuple

from tests.support.gpu.instructions import PtxError, to_c, width

LIMITS = {"shared": 48 << 10, "local": 512 << 10, "param": 4096}  # bytes in one kernel
SPECIAL_REGISTERS = {
    f"%{name}.{axis}": name if axis == "x" else str(int(name[0] == "n"))
    for name in ("tid", "ntid", "ctaid", "nctaid")
    for axis in "xyz"
}
NAME = r"[\w$%]+"
STATEMENT = re.compile(
    rf"""\s*( [{{}}] | {NAME}:(?!\s*\.branchtargets)
    | \.(?:version|target|address_size|maxntid|reqntid|minnctapersm|maxnreg)[^\n{{]*
    | (?:\.visible\s+)?\.entry[^)]*\) | [^;]*; | \S+ )""",
    re.VERBOSE,
)
ARRAY = re.compile(
    r"(?:\.visible )?\.(shared|local|global)(?: \.align (\d+))? \.[subf](\d+) "
    rf"({NAME})(?:\[(\d+)\])?(?: = \{{([\d, ]*)\}})?;"
)


class Array(NamedTuple):
    space: str
    address: int
    size: int
    initial: list

    @property
    def generic_address(self):
        return self.address + (["global", "shared", "local"].index(self.space) << 56)


class Module(NamedTuple):
    capability: tuple
    kernels: dict
    source: str


class Kernel:
    """One `.entry`, and the scope in which its instructions are translated."""

    def __init__(self, header, symbol, module_arrays):
        self.name, params = re.search(rf"\.entry ({NAME}) ?\((.*)\)", header).groups()
        self.symbol, self.line, self.guarded = symbol, 0, False
        self.params = {}  # sizes in bytes
        for param in filter(str.strip, params.split(",")):
            if not (match := re.fullmatch(rf" ?\.param \.[subf](\d+) (?:.* )?({NAME}) ?", param)):
                raise PtxError("only scalar parameters are simulated")
            self.params[match[2]] = int(match[1]) // 8
        self.max_threads, self.required_threads = 1024, None
        self.declared, self.used_arrays = dict(module_arrays), {}
        self.widths, self.tables, self.barriers, self.code = {"%carry": 1}, {}, [], []
        # Only a register that is read before it is written, since the last label or barrier,
        # must outlive a barrier. The others are plain C variables, which is much faster.
        self.variables, self.written, self.in_frame = {}, set(), set()

    @property
    def arrays(self):
        return list(self.used_arrays.values())

    def bytes_in(self, space):
        if space == "param":
            return sum(self.params.values())
        return sum(array.size for array in self.arrays if array.space == space)

    def variable(self, register):
        if register not in self.widths:
            raise PtxError(f"unknown operand {register}")
        name = f"{identifier(register)}_{self.widths[register]}"
        self.variables[name] = f"u{max(8, self.widths[register])}"
        return name

    def bits(self, operand):
        if match := re.fullmatch(r"0[fFdD]([0-9A-Fa-f]+)", operand):
            return f"0x{match[1]}ull"
        if match := re.fullmatch(r"(-?(?:0[xX][0-9A-Fa-f]+|\d+))U?", operand):
            return f"{match[1]}ull"
        if operand in self.declared:
            return f"{self.used_arrays.setdefault(operand, self.declared[operand]).address}ull"
        if operand in SPECIAL_REGISTERS:
            return SPECIAL_REGISTERS[operand]
        if (name := self.variable(operand)) not in self.written:
            self.in_frame.add(name)
        return name

    def read(self, operand, type_, shift=0):
        if type_ == "pred":
            return f"({'~' * operand.startswith('!')}{self.bits(operand.lstrip('!'))} & 1)"
        bits = f"({self.bits(operand)} >> {shift})" if shift else self.bits(operand)
        return f"VALUE_{type_}({bits})" if type_[0] == "f" else f"(({type_}){bits})"

    def write(self, register, type_, value):
        """A value narrower than its register is extended as its type says."""
        if register == "_":
            return ""
        name = self.variable(register)
        if not self.guarded:
            self.written.add(name)
        cast = "" if type_ == "pred" else f"BITS_{type_}" if type_[0] == "f" else f"({type_})"
        return f"{name} = {cast}({value}); "

    def address(self, operand):
        base, offset = base_and_offset(operand)
        return f"(u{self.widths.get(base, 64)})({self.bits(base)} + {offset})"

    def parameter(self, operand, size):
        name, offset = base_and_offset(operand)
        if offset % size or not 0 <= offset <= self.params.get(name, 0) - size:
            raise PtxError("not within a parameter")
        return f"(const void *)((u8 *)&params[{list(self.params).index(name)}] + {offset})"

    def jump(self, label):
        return f"goto {identifier(label)};"

    def jump_by_index(self, index, table):
        cases = "".join(f"case {i}: {self.jump(to)} " for i, to in enumerate(self.tables[table]))
        stray = f'ptx_trap({self.line}, "branch index out of range");'
        return f"switch ({self.read(index, 'u32')}) {{ {cases}}} {stray}"

    def wait(self, barrier, thread_count=None):
        if thread_count or not barrier.isdigit() or self.line in self.barriers:
            raise PtxError("only fixed barriers of a whole block, one to a line, are simulated")
        self.barriers.append(self.line)
        self.written.clear()
        return f"return {self.line}; resume_{self.line}:;"

    def add(self, statement):
        if match := re.fullmatch(r"\.reg \.(pred|[subf]\d+) (.*);", statement):
            for name, count in re.findall(rf"({NAME})(?:<(\d+)>)?", match[2]):
                names = [f"{name}{i}" for i in range(int(count))] if count else [name]
                self.widths |= dict.fromkeys(names, width(match[1]))
        elif match := re.fullmatch(r"\.(max|req)ntid (.*)", statement):
            self.max_threads = math.prod(map(int, match[2].split(",")))
            self.required_threads = self.max_threads if match[1] == "req" else None
        elif match := re.fullmatch(rf"({NAME}): ?\.branchtargets (.*);", statement):
            self.tables[match[1]] = re.findall(NAME, match[2])
        elif statement.endswith(":"):
            self.written.clear()
            self.code.append(f"{identifier(statement[:-1])}:;")
        elif not statement.startswith((".pragma", ".minnctapersm", ".maxnreg")):
            match = re.fullmatch(r"(?:@(\S+) )?([^\s;]+)(.*);", statement)
            if not match:
                raise PtxError("malformed statement")
            self.guarded = match[1] is not None
            guard = f"if {self.read(match[1], 'pred')} " if self.guarded else ""
            operands = re.findall(r"\{.*?\}|[^,]+", match[3].replace(" ", ""))
            self.code.append(f"{guard}{{ {to_c(self, match[2], operands)} }}")

    def function(self):
        for space, limit in LIMITS.items():
            if self.bytes_in(space) > limit:
                raise PtxError(f"{self.bytes_in(space)} bytes of .{space} exceed {limit}")
        frame = f"struct {self.symbol}_frame"
        kept = sorted(self.in_frame)
        lines = [
            f"{frame} {{ {''.join(f'{self.variables[name]} {name}; ' for name in kept)}}};",
            f"const u32 {self.symbol}_frame_size = sizeof({frame});",
            f"u32 {self.symbol}({frame} *restrict frame, const u64 *params, u32 resume,",
            "    u32 tid, u32 ntid, u32 ctaid, u32 nctaid) {",
            *(f"{type_} {name};" for name, type_ in self.variables.items() if name not in kept),
            *(f"#define {name} frame->{name}" for name in kept),
            *(f"if (resume == {line}) goto resume_{line};" for line in self.barriers),
            *self.code,
            "return 0; }",
            *(f"#undef {name}" for name in kept),
        ]
        return "\n".join(lines)


def identifier(name):
    return "_" + name.replace("%", "_")


def base_and_offset(operand):
    if not (match := re.fullmatch(rf"\[({NAME})(?:\+(-?\w+))?\]", operand)):
        raise PtxError(f"malformed address {operand}")
    return match[1], int(match[2] or "0", 0)


def declare(arrays, space, alignment, bits, name, count, initial):
    """Arrays lie far apart, and are no better aligned than they ask to be."""
    if initial and bits != "8":
        raise PtxError("only byte arrays may have initial values")
    address = ((len(arrays) + 1) << 24) + int(alignment or int(bits) // 8)
    address += (space == "global") << 55  # above every host address
    initial = [int(byte) for byte in initial.split(",")] if initial else []
    arrays[name] = Array(space, address, int(count or 1) * int(bits) // 8, initial)


def statements(text):
    text, line, position = re.sub(r"//.*", "", text), 1, 0
    for match in STATEMENT.finditer(text.rstrip()):
        line, position = line + text.count("\n", position, match.start(1)), match.start(1)
        yield line, " ".join(match[1].split())


@functools.cache
def translate(text):
    capability, kernels, arrays, functions = None, {}, {}, ['#include "machine.h"']
    kernel, depth = None, 0
    for line, statement in statements(text):
        try:
            if match := ARRAY.fullmatch(statement):
                declare(kernel.declared if kernel else arrays, *match.groups())
            elif kernel and statement in "{}":
                depth += 1 if statement == "{" else -1
                if depth == 0:
                    functions.append(kernel.function())
                    kernel = None
            elif kernel:
                kernel.line = line
                kernel.add(statement)
            elif re.match(r"(\.visible )?\.entry ", statement):
                kernel = Kernel(statement, f"kernel{len(kernels)}", arrays)
                kernels[kernel.name] = kernel
            elif match := re.fullmatch(r"\.target sm_(\d+)", statement):
                capability = divmod(int(match[1]), 10)
            elif not re.fullmatch(r"\.version [\d.]+|\.address_size 64", statement):
                raise PtxError("unknown directive")
        except ValueError as error:
            place = f"kernel {kernel.name}, " if kernel else ""
            raise PtxError(f"{place}PTX line {line}: {error}: {statement[:200]}") from None
    if kernel or not capability:
        raise PtxError("the module ends inside a kernel, or has no .target")
    return Module(capability, kernels, "\n".join(functions))
