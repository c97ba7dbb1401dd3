"""The structure of a file: ops, their results, regions and blocks, and the text that each keeps."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress

from splitred.errors import Error, InvalidProgram
from splitred.ir import INDEX, Builder, Names, Op, Opaque, Program, Type, Value
from splitred.ir.core import IMPLIED, spell
from splitred.ir.named_ops import NamedForm
from splitred.ir.program import MODULE
from splitred.parser.attributes import parse_attribute, parse_dictionary
from splitred.parser.dialects import OLD_NAMES, OPS, SHORT_NAMES
from splitred.parser.lexer import Cursor, has_sigil, is_word
from splitred.parser.literals import find_resources
from splitred.parser.record import SEGMENTS, OpDef, Record, Region
from splitred.parser.scope import Scope, Visibility
from splitred.parser.symbols import SEVERAL_DUMPS, Symbols
from splitred.parser.types import UNKNOWN, parse_function_type, parse_type
from splitred.parser.unknown import is_at_end, read_unknown

MAX_UNKNOWN_RESULTS = 4096  # `%r:N` of an unknown op has no N types in the text to vouch for it

Argument = tuple[int, Type]  # the position of its name among the tokens, and its type
Group = tuple[int, int]  # of results: the position of their name, and their number


class Reader(Cursor):
    """Reads one file. Values are passed around as token positions until their types are known."""

    def __init__(self, file: str, text: str) -> None:
        super().__init__(file, text)
        self.scope = Scope()
        self.symbols = Symbols()
        self.resources = find_resources(self)
        self.names = Names(t[1:].partition("#")[0] for t in set(self.tokens) if t[:1] == "%")
        self.named_forms: dict[Hashable, NamedForm] = {}
        self.constant_data: dict[Hashable, bytes | None] = {}
        self.owners = [MODULE]  # the names of the ops whose regions are open; "" for an unknown one
        self.listed: dict[str, tuple[Value, ...]] = {}  # each `from_elements` and its elements
        self._misread: set[int] = set()  # the first tokens of the ops whose rows have failed

    def program(self, entry: str | None) -> Program:
        top = Region((), [], [0])
        while self.token:
            if self.token[0] in "#!" or self.token == "{-#":
                self._definition(top)
            else:
                self._op(top)
        self.symbols.check_calls()
        return Program(top.block(), entry, self.text[top.offsets[-1] :])

    def builder(self, record: Record) -> Builder:
        return Builder(self.names, record.place)

    def name(self) -> int:
        """Take a `%name`."""
        token = self.tokens[self.at]
        if token[:1] != "%" or token == "%":
            raise self.expected("a value, such as `%0`")
        self.at += 1
        return self.at - 1

    def optional_names(self) -> list[int]:
        return self.separated(Reader.name) if self.tokens[self.at][:1] == "%" else []

    def use(self, at: int, stated: Type = INDEX) -> Value:
        value = self.scope.find(self.tokens[at])
        if value is None:
            raise self.error(f"{self.tokens[at]} is not defined here", at)
        if value.type is stated or value.type == stated or stated is UNKNOWN:
            return value
        if value.type.is_modelled or (stated.is_modelled and value.type is not UNKNOWN):
            raise self.error(f"{value} is used as {stated}, but its type is {value.type}", at)
        return Value(value.name, stated)  # aliases can give one foreign type two spellings

    def uses(self, names: Sequence[int], types: Sequence[Type]) -> tuple[Value, ...]:
        if len(names) != len(types):
            raise self.error(f"{len(names)} value(s) have {len(types)} type(s)", self.at - 1)
        return tuple(map(self.use, names, types))

    def typed_uses(self) -> tuple[Value, ...]:
        """`%a, %b : f32, f32`, or nothing."""
        names = self.optional_names()
        if not names:
            return ()
        self.expect(":")
        return self.uses(names, self.separated(parse_type))

    def operand_group(self, keyword: str) -> tuple[Value, ...]:
        """`ins(%a : f32)`, if it is next."""
        if not self.accept(keyword):
            return ()
        self.expect("(")
        values = self.typed_uses()
        self.expect(")")
        return values

    def assignments(self, record: Record, *names: str) -> None:
        """`name = attribute`, for each of the names that is next."""
        for name in names:
            if self.accept(name):
                self.expect("=")
                record.attributes[name] = parse_attribute(self)

    def typed_call(self, record: Record, names: Sequence[int]) -> None:
        """`{attributes} : (f32, f32) -> f32`, after the names of the operands."""
        self.attributes(record)
        self.expect(":")
        inputs, record.result_types = parse_function_type(self)
        record.operands = self.uses(names, inputs)

    def argument(self) -> Argument:
        """`%a: f32`, with any attributes and location."""
        name = self.name()
        self.expect(":")
        return name, self.annotated_type()

    def annotated_type(self) -> Type:
        type_ = parse_type(self)
        if self.tokens[self.at] == "{":
            parse_dictionary(self)
        self.skip_location()
        return type_

    def attributes(self, record: Record) -> None:
        """A dictionary, if one is next."""
        if self.tokens[self.at] == "{":
            record.attributes.update(parse_dictionary(self, record.attribute_texts))

    def properties(self, record: Record) -> None:
        """`<{a = 1}>` or, after MLIR 22, `<a = 1>`, if one is next."""
        if self.token == "<" and self.tokens[self.at + 1] != "{":
            record.attributes.update(parse_dictionary(self, opener="<"))
        elif self.accept("<"):
            record.attributes.update(parse_dictionary(self))
            self.expect(">")

    def region(self, record: Record, args: Sequence[Argument] = ()) -> None:
        """Read a region into the record. `args` are those that the op's own syntax declares."""
        definition, opener = record.definition, self.at
        self.expect("{")
        self.descend()
        self.scope.enter(definition.visibility if definition else Visibility.UNKNOWN)
        self.owners.append(record.name if definition else "")
        values, functions = self._define_arguments(args), self.symbols.defined
        if definition is None:
            self.scope.release()  # the arguments are a guess, so the region may define them again
            self.symbols.defined = {}
        if self.token[:1] == "^":
            if args and definition:
                raise self.error("a block whose arguments are declared already takes no label")
            values += self._label()
        region = Region(values, [], [self.offset])
        while (token := self.tokens[self.at]) != "}":
            if not token:
                raise self.error("this `{` is never closed", opener)
            if token[0] == "^":
                first, region.has_labels = self.at, True
                self._append(region, first, [Opaque((), self._label(), token)])
            else:
                self._op(region)
        self.at += 1
        self.depth -= 1
        self.scope.leave()
        self.owners.pop()
        self.symbols.defined = functions
        record.regions.append(region)

    def _label(self) -> tuple[Value, ...]:
        self.at += 1
        args = self.bracketed("(", Reader.argument) if self.token == "(" else []
        self.expect(":")
        return self._define_arguments(args)

    def _define_arguments(self, args: Sequence[Argument]) -> tuple[Value, ...]:
        values = tuple([Value(self.tokens[at][1:], type_) for at, type_ in args])
        for (at, _), value in zip(args, values):
            self._define(at, (value,))
        return values

    def _define(self, at: int, values: tuple[Value, ...]) -> None:
        token = self.tokens[at]
        if "#" in token:
            raise self.error(f"a definition cannot name one result, as {token} does", at)
        if not self.scope.define(token, values):
            raise self.error(f"{token} is defined twice", at)

    def _definition(self, top: Region) -> None:
        """An alias, or the section of resources."""
        first, name = self.at, self.token
        if name == "{-#":
            self.skip_brackets()
        elif "." in name or not has_sigil(name, name[0]):
            raise self.expected("an op or an alias")
        elif name in self.known:
            raise self.error(f"the alias {name} is defined twice; {SEVERAL_DUMPS}")
        else:
            self.at += 1
            self.expect("=")
            self.known[name] = parse_attribute(self) if name[0] == "#" else parse_type(self)
        self._append(top, first, [Opaque((), (), name)])

    def _result_group(self) -> Group:
        name = self.name()
        count = self.integer() if self.accept(":") else 1
        if count < 1:
            raise self.error("a group has at least one result", self.at - 1)
        return name, count

    def _op(self, region: Region) -> None:
        first, groups = self.at, []
        if self.tokens[first][0] == "%":
            groups = self.separated(Reader._result_group)
            self.expect("=")
        record = self._record(first)
        if record.definition and record.definition.varies:
            record, ops = self._attempt(record, groups, first)
        else:
            ops = self._read(record, groups, first)
        done = 0
        for at, count in groups:
            self._define(at, record.results[done : (done := done + count)])
        if ops is None:
            blocks = tuple([inner.block() for inner in record.regions])
            ops = [Opaque(record.operands, record.results, record.name, regions=blocks)]
        elif not (record.definition and record.definition.is_container):
            record.regions.clear()
        self._append(region, first, ops, record)

    def _record(self, first: int) -> Record:
        """For the op whose name is next."""
        name = self.tokens[self.at]
        if name[:1] == '"':
            name = self.string()
            self.at -= 1
        else:
            name = SHORT_NAMES.get(name, name)
        if first in self._misread:
            return Record(name, self.place())
        return Record(OLD_NAMES.get(name, name), self.place(), definition=OPS.get(name))

    def _read(self, record: Record, groups: list[Group], first: int) -> Sequence[Op] | None:
        token, definition = self.tokens[self.at], record.definition
        if token[:1] == '"':
            self._generic_syntax(record)
        elif definition:
            self.at += 1
            definition.syntax(self, record)
        elif is_word(token) and ("." in record.name or "" in self.owners):
            read_unknown(self, record)
        else:
            raise self.expected("an op, such as `linalg.generic`")
        self.skip_location()
        if groups or record.result_types:
            self._name_results(record, groups, first)
        if definition and definition.owner:
            self._check_position(definition, record)
        return self.build(definition, record)

    def _attempt(
        self, record: Record, groups: list[Group], first: int
    ) -> tuple[Record, Sequence[Op] | None]:
        """Read an op that varies: by its row if that models all of its text, or else as unknown."""
        start = self.at, self.depth, self.owners[:], self.symbols.defined
        assert record.definition
        with suppress(Error):
            ops = self._read(record, groups, first)
            if (ops or not record.definition.build) and is_at_end(self, record, True):
                return record, ops
        self.at, self.depth, self.owners, self.symbols.defined = start
        self.scope.return_to(len(self.owners) - 1)
        self._misread.add(first)  # or the attempts of nested ops would multiply
        return (record := self._record(first)), self._read(record, groups, first)

    def _check_position(self, definition: OpDef, record: Record) -> None:
        owner = self.owners[-1]
        if owner and not owner.startswith(definition.owner):
            raise InvalidProgram(f"{record.name} cannot be directly in {owner}", record.place)
        if definition.is_terminator and self.token[:1] not in ("}", "^", ""):
            raise self.expected(f"the end of the block after {record.name}")

    def _generic_syntax(self, record: Record) -> None:
        self.at += 1
        names = self.bracketed("(", Reader.name)
        if self.token == "[":  # successors
            self.skip_brackets()
        self.properties(record)
        if self.accept("("):
            self.separated(lambda _: self.region(record))
            self.expect(")")
        self.typed_call(record, names)
        if "operand_segment_sizes" in record.attributes:  # until MLIR 17
            record.attributes[SEGMENTS] = record.attributes.pop("operand_segment_sizes")
            record.attribute_texts.pop("operand_segment_sizes", None)

    def _name_results(self, record: Record, groups: list[Group], first: int) -> None:
        total, types = sum([count for _, count in groups]), record.result_types
        if types is None:
            if total > MAX_UNKNOWN_RESULTS:
                raise self.error(f"an unknown op may have {MAX_UNKNOWN_RESULTS} results", first)
            types = (UNKNOWN,) * total
        if not groups:  # MLIR lets results that nothing uses go without a name
            record.results = self.builder(record).values("unused", types)
            return
        if total != len(types):
            raise self.error(f"{record.name} has {len(types)} result(s), not {total}", first)
        results: list[Value] = []
        for at, count in groups:
            stem, done = self.tokens[at][1:], len(results)
            names = [stem] if count == 1 else [f"{stem}#{n}" for n in range(count)]
            results += map(Value, names, types[done : done + count])
        record.results = tuple(results)

    def build(self, definition: OpDef | None, record: Record) -> Sequence[Op] | None:
        """The ops that a record means, or `None` if it is not modelled."""
        if definition is None or definition.build is None:
            return None
        if not definition.takes_any_type:
            for value in record.operands + record.results:
                if not value.type.is_modelled:
                    return None
        try:
            return definition.build(self, record)
        except Error as error:
            error.locate(record.place)
            raise

    def _append(
        self, region: Region, first: int, ops: Sequence[Op], record: Record | None = None
    ) -> None:
        """One op carries the text from token `first` to here; the others are implied by it."""
        text, start, end = self.text, self.starts[first], self.offset
        lead, pieces = text[region.offsets[-1] : start], []
        for inner in record.regions if record else ():
            pieces.append(text[start : inner.offsets[0]])
            start = inner.offsets[-1]
        place = record.place if record else self.place(first)
        for op in ops:
            spell(op, IMPLIED, place, None)
        spell(ops[-1] if pieces else ops[0], (*pieces, text[start:end]), place, lead)
        region.ops += ops
        region.offsets.append(end)
