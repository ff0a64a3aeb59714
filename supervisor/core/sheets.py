"""CSV files, as people and spreadsheets save them."""

import base64
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

from protocol import codec
from protocol.models import Json, Part, media_type

_TYPES = ("text/csv", "application/csv", "text/tab-separated-values")
_HEAD = 32_768  # How much of a file shows its layout. Whole base64 groups and UTF-32 units.
_MAX_CELLS = 20_000_000
_BLANKS = frozenset({"", "-", "–", "—", "n/a", "#n/a", "na", "nan", "null", "none"})
_TRUTHS = {"true": True, "false": False}
_CODE = re.compile(r"0\d+|\+\d{7,}")  # A postcode or a phone number: digits, but no quantity.
_SPACES = " '’\u00a0\u202f"
_NUMBER = r"[-+−]?(?:(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+)(?:[{1}]\d+)?|[{1}]\d+)"
_EXPONENT = r"(?:[eE][-+]?\d{1,3})?"
# By decimal mark: what a number looks like, and how it becomes JSON.
_NUMBERS = {
    mark: (
        re.compile(_NUMBER.format(group + _SPACES, mark) + _EXPONENT, re.ASCII),
        str.maketrans(mark + "−", ".-", group + _SPACES + "+"),
    )
    for mark, group in (".,", ",.")
}


class Unreadable(ValueError):
    """The message says why, and may quote a cell."""


def is_sheet(part: Part) -> bool:
    is_named = part.get("filename", "").lower().endswith((".csv", ".tsv"))
    return "data" not in part and (is_named or media_type(part) in _TYPES)


def read(part: Part) -> list[Json]:
    """The rows under the header. Numbers are numbers, and empty cells are null."""
    delimiter, header, lines = _layout(_text(part))
    rows = list(lines)
    if len(rows) * max(map(len, [header, *rows])) > _MAX_CELLS:
        raise Unreadable(f"it has more than {_MAX_CELLS:,} cells")
    columns = [c for c in zip_longest(header, *rows, fillvalue="") if any(c)]
    mark = _decimal_mark([column[1:] for column in columns], delimiter)
    names = _names([column[0] for column in columns])
    values = [_values(column[1:], mark) for column in columns]
    return [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]


def glance(part: Part) -> tuple[int, bool, list[str]]:
    """From a file's head: how many rows it has, whether that is exact, and its columns."""
    size = len(part.get("text") or part.get("raw", ""))
    _, header, lines = _layout(_text(part, _HEAD))
    count = sum(1 for _ in lines)
    return count * max(size, _HEAD) // _HEAD, size <= _HEAD, _names(header)


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with `_2`, `_3` and so on after those that came before."""
    taken, counts = set(names), Counter[str]()

    def free(name: str) -> str:
        counts[name] += 1
        if counts[name] == 1:
            return name
        while (numbered := f"{name}_{counts[name]}") in taken:
            counts[name] += 1
        return numbered

    return list(map(free, names))


def _text(part: Part, limit: int | None = None) -> str:
    if "text" in part:
        return part["text"][:limit].removeprefix("\ufeff")
    if "raw" not in part:
        raise Unreadable("it is a link, and links are not fetched")
    import chardet

    try:
        raw = base64.b64decode(part["raw"][:limit] + "==", altchars=b"-_")
    except ValueError:
        raise Unreadable("it is not base64") from None
    if not (encoding := chardet.detect(raw, max_bytes=len(raw) or 1)["encoding"]):
        raise Unreadable("it is not text; save it as CSV")
    return raw.decode(encoding, "replace").removeprefix("\ufeff")


def _layout(text: str) -> tuple[str, list[str], Iterator[list[str]]]:
    """The delimiter, the header, and the lines under it. A title may stand above."""
    text = re.sub(r'\A"?sep=."?[\r\n]+', "", text)
    heads = {mark: list(islice(_lines(text[:_HEAD], mark), 50)) for mark in "\t;,|"}
    delimiter = max(heads, key=lambda mark: _fit(heads[mark]))
    head = heads[delimiter]
    width = _usual(map(len, head))
    titles = next((n for n, line in enumerate(head) if not _is_title(line, width)), 0)
    lines = islice(_lines(text, delimiter), titles, None)
    header = next(lines, [])
    return delimiter, header, _within(lines, header, delimiter)


def _lines(text: str, delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for line in csv.reader(io.StringIO(text, ""), delimiter=delimiter, skipinitialspace=True):
        if any(cells := list(map(str.strip, line))):
            yield cells


def _within(lines: Iterator[list[str]], header: list[str], delimiter: str) -> Iterator[list[str]]:
    for number, line in enumerate(lines, 1):
        if any(line[len(header) :]):
            fix = f"quote the cells that hold {delimiter!r}"
            raise Unreadable(f"row {number} has more cells than the header; {fix}")
        yield line


def _usual(widths: Iterable[int]) -> int:
    counts = Counter(width for width in widths if width > 1)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _fit(lines: list[list[str]]) -> int:
    """How many lines a delimiter cuts into the same number of cells."""
    width = _usual(map(len, lines))
    return sum(len(line) == width for line in lines) if width > 1 else 0


def _is_title(line: list[str], width: int) -> bool:
    filled = sum(map(bool, line))
    return width > 1 and (line[0].startswith("# ") or (filled == 1 and bool(line[0])))


def _names(header: list[str]) -> list[str]:
    return distinct([name or f"column_{number}" for number, name in enumerate(header, 1)])


def _decimal_mark(columns: list[tuple[str, ...]], delimiter: str) -> str:
    """1.234 has two readings, so the file's other numbers decide."""
    votes, doubtful = Counter[str](), ""
    for cell in {cell for column in columns for cell in column if "." in cell or "," in cell}:
        marks = [mark for mark, (pattern, _) in _NUMBERS.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks:
            doubtful = max(doubtful, cell)
    if doubtful and not votes and delimiter == ";":
        fix = "save it with commas between the cells, and a point before decimals"
        raise Unreadable(f"{doubtful} may have decimals or thousands; {fix}")
    return "," if votes[","] > votes["."] else "."


def _values(cells: Sequence[str], mark: str) -> list[Any]:
    """A column is of numbers if at least half of it is, and none of it is a code such as 007."""
    pattern, as_json = _NUMBERS[mark]
    filled = {cell for cell in set(cells) if cell.lower() not in _BLANKS}
    numbers = set(filter(pattern.fullmatch, filled))
    known: Json = {"": None}
    if filled and all(cell.lower() in _TRUTHS for cell in filled):
        known = {cell: _TRUTHS.get(cell.lower()) for cell in set(cells)}
    elif numbers and 2 * len(numbers) >= len(filled) and not any(map(_CODE.fullmatch, filled)):
        literals = ",".join(cell.translate(as_json) for cell in numbers)
        parsed = codec.loads(re.sub(r"(?<!\d)\.", "0.", f"[{literals}]").encode())
        known = dict.fromkeys(set(cells) - filled) | dict(zip(numbers, parsed, strict=True))
    return [known.get(cell, cell) for cell in cells]
