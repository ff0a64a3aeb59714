"""Stand-ins for the values that SQLite cannot hold, and the way back.

A boolean is 0 or 1, a nested value is its JSON text, and a long number is a double. No two
different values share a stand-in, so a join on 30-digit ids pairs the right rows.
"""

import decimal
import math
from collections.abc import Callable
from typing import Any

from protocol import codec

_NATIVE = frozenset({str, float, type(None)})
_INT64 = range(-(2**63), 2**63)
_EXACT = decimal.Context(decimal.MAX_PREC, None, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[])
_HUGE = 1e308


class StandIns:
    """For all the columns of one query."""

    def __init__(self, columns: list[list[Any]]) -> None:
        self._columns = columns
        self._originals: dict[str | float, Any] = {}
        self._doubles: dict[decimal.Decimal, float] = {}
        odd = [value for column in columns for value in _odd(column)]
        self._has_odd = bool(odd)
        self._taken = {v for c in columns for v in c if type(v) in _NATIVE} if odd else set()
        self._number([value for value in odd if not isinstance(value, bool | list | dict)])

    def column(self, number: int) -> tuple[list[Any], Callable[[Any], Any] | None]:
        """A column as SQLite takes it, and what turns a value that came from it back."""
        values = self._columns[number]
        if not self._has_odd:
            return values, None
        own: dict[tuple[type, Any], Any] = {}
        if bool in set(map(type, values)):
            own = {(int, 0): False, (int, 1): True}
        if _odd(values):
            values = [self._stand_in(value, own) for value in values]
        shared = self._originals
        return values, lambda value: own.get((type(value), value), shared.get(value, value))

    def literal(self, text: str) -> float | None:
        """The stand-in of a number that is written in the query, if it has one."""
        return self._doubles.get(_EXACT.create_decimal(text)) if self._doubles else None

    def _number(self, numbers: list[Any]) -> None:
        """Give each the nearest double that is free, in their order."""
        exact = {_exact(number): number for number in numbers}
        last = -math.inf
        for value in sorted(exact):
            double = max(-_HUGE, min(float(value), _HUGE))
            if isinstance(exact[value], float) and value == decimal.Decimal(repr(double)):
                self._taken.add(double)  # Only its spelling is unusual, as in 1.50.
                continue
            double = max(double, math.nextafter(last, math.inf))
            while double in self._taken:
                double = math.nextafter(double, math.inf)
            self._doubles[value] = last = double
            self._originals[double] = exact[value]

    def _stand_in(self, value: Any, own: dict[tuple[type, Any], Any]) -> Any:
        if type(value) in _NATIVE or type(value) is bool:
            return value
        if isinstance(value, list | dict):
            text = codec.dumps(value).decode()
            while text in self._taken:  # A string that reads the same.
                text += " "
            self._originals[text] = value
            return text
        if type(value) is int and value in _INT64:
            if (int, value) not in own:
                return value
        elif (double := self._doubles.get(_exact(value))) is not None:
            return double
        own[float, float(value)] = value  # 1 beside true, or 1.50.
        return float(value)


def _odd(column: list[Any]) -> list[Any]:
    return [v for v in column if type(v) not in _NATIVE and (type(v) is not int or v not in _INT64)]


def _exact(number: Any) -> decimal.Decimal:
    return _EXACT.create_decimal(codec.dumps(number).decode())
