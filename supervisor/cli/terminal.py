"""Text that stays text in a terminal."""

import io
import json
import re
import sys

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NOT_ASCII = re.compile("[^\t\n -~]")


def tolerate_locale() -> None:
    """Write what the locale has no character for as an escape, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def as_typed(argument: str) -> str:
    """An argument whose UTF-8 an ASCII locale could not read."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def printable(text: str) -> str:
    """Text with nothing that could move the cursor, retitle the window or reverse a line."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def without_escapes(text: str) -> str:
    """Text for a pipe: as it came, but for what would start a command if it reached a terminal."""
    return re.sub("[\x07\x1b\x90\x9b\x9d]", "\ufffd", text)


def printable_json(text: str) -> str:
    """JSON with the same value, and no character that a terminal would act on."""
    # JSON is UTF-8, so in any other locale it must keep to ASCII.
    is_utf8 = (sys.stdout.encoding or "utf-8").lower().replace("-", "") == "utf8"
    escaped = _CONTROL if is_utf8 else _NOT_ASCII
    return escaped.sub(lambda found: json.dumps(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def columns(rows: list[list[str]]) -> str:
    """Rows in aligned columns. Nothing is cut or wrapped, so the output can be searched."""
    rows = [[one_line(text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
