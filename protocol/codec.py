"""JSON that leaves as it arrived: integers of any size, and keys in their order."""

import json
import math
import re
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode

_SURROGATE = re.compile("[\ud800-\udfff]")
_QUOTED = re.compile(rb'"[^"]*"')
_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
# The official Python client splits its stream at these, even inside a JSON string.
_LINE_BREAKS = [(char.encode(), b"\\u%04x" % ord(char)) for char in "\x85\u2028\u2029"]


def loads(raw: bytes, max_depth: int | None = None) -> Any:
    """Parse JSON. Strings may hold lone surrogates: see `mend`.

    Raises:
        ValueError: it is not JSON, or is nested deeper than `max_depth`.
    """
    if max_depth and len(raw) > max_depth and _deeper_than(raw, max_depth):
        raise ValueError(f"nested deeper than {max_depth} levels")
    try:
        try:
            return _decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Slower, but it takes what peers really send, and its errors give line and column.
            return json.loads(raw, parse_int=_int, parse_float=_float, parse_constant=_null)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def dumps(value: object) -> bytes:
    """Write JSON on one line, whatever a reader takes for the end of a line."""
    try:
        raw = _encode(value)
    except UnicodeEncodeError:
        raw = _encode(mend(value))
    if not raw.isascii():
        for char, escape in _LINE_BREAKS:
            raw = raw.replace(char, escape)
    return raw


def mend(value: Any) -> Any:
    """Join surrogate pairs and replace lone surrogates, which UTF-8 cannot carry."""
    if isinstance(value, str):
        if value.isascii() or not _SURROGATE.search(value):
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {mend(key): mend(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mend(item) for item in value]
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **mend(msgspec.structs.asdict(value)))
    return value


def _int(literal: str) -> int | msgspec.Raw:
    try:
        return int(literal)
    except ValueError:  # Beyond Python's limit on digits, so it travels as written.
        return msgspec.Raw(literal.encode())


def _float(literal: str) -> float | msgspec.Raw:
    number = float(literal)
    return number if math.isfinite(number) else msgspec.Raw(literal.encode())


def _null(_: str) -> None:
    """NaN and Infinity are not JSON, and would break the next parser."""


def _deeper_than(raw: bytes, depth: int) -> bool:
    # Byte operations only: walking the value would stall the event loop on a large table.
    if b"\\" in raw:
        raw = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = raw.translate(_AS_BRACKETS, _NOT_STRUCTURE)
    if structure.count(b"[") <= depth:
        return False
    brackets = _QUOTED.sub(b"", structure.replace(b'""', b""))
    for _ in range(depth):
        if b"[]" not in brackets:
            return False
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets
