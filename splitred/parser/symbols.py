"""The functions that a file defines and calls."""

from __future__ import annotations

from splitred.errors import InvalidProgram, Place
from splitred.parser.types import FunctionType

SEVERAL_DUMPS = "if the file holds several IR dumps or test cases, keep one of them"


class Symbols:
    def __init__(self) -> None:
        # A `Program` finds functions by bare name in all its modules, so those share this table.
        self.defined: dict[str, Place] = {}
        self._signatures: dict[str, set[FunctionType]] = {}
        self._calls: list[tuple[str, FunctionType, Place]] = []

    def declare(self, symbol: str, signature: FunctionType) -> None:
        self._signatures.setdefault(symbol, set()).add(signature)

    def define(self, symbol: str, place: Place) -> None:
        if (first := self.defined.get(symbol)) and first.offset != place.offset:  # or read again
            raise InvalidProgram(
                f"@{symbol} is defined twice, first on line {first.line}; {SEVERAL_DUMPS}"
            )
        self.defined[symbol] = place

    def call(self, symbol: str, signature: FunctionType, place: Place) -> None:
        self._calls.append((symbol, signature, place))

    def check_calls(self) -> None:
        for symbol, signature, place in self._calls:
            if symbol not in self._signatures:
                raise InvalidProgram(f"there is no function @{symbol}", place)
            is_modelled = all(type_.is_modelled for type_ in signature.inputs + signature.results)
            if is_modelled and signature not in self._signatures[symbol]:
                raise InvalidProgram(f"the call's types are not those of @{symbol}", place)
