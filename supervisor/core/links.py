"""Keeping each agent's links its own, when several texts become one Markdown document.

A definition such as `[1]: https://…` holds for the whole document, and the first of a label wins.
"""

import re
from collections.abc import Iterator
from typing import Any

from supervisor.core.names import free
from supervisor.core.sections import parser

MAX_CHARACTERS = 2**16
"""Texts that come to more are left as they are, since the parser takes a second for a few MB."""

_CODE = ("fence", "code_block", "html_block")
_LINES = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_LABEL = re.compile(r"(`{1,3}+).{0,999}?\1|\\.|\[(?P<label>[^\[\]]{1,999})\](?:\[\])?")
"""A label in brackets, or else code or an escape, in which brackets mean nothing."""
_FOOTNOTE = re.compile(r" {0,3}\[(\^[^\[\]]+)\]:(.*)")


def kept_apart(texts: list[str]) -> list[str]:
    """The texts, with `[1]` as `[1_2]` in one whose definition would hold for another's `[1]`."""
    if len(texts) < 2 or sum(map(len, texts)) > MAX_CHARACTERS or "]:" not in "".join(texts):
        return texts
    parsed = list(map(_Text, texts))
    meanings: dict[str, str | None] = {}  # None if some text has the label and no definition.
    for text in parsed:
        for key in text.labels():
            meanings[key] = meanings.get(key, text.targets[key]) if key in text.targets else None
    for text in parsed:
        for key, target in text.targets.items():
            if meanings.get(key, target) != target:
                text.renamed[key] = new = free(key.lower(), meanings, _key)
                meanings[_key(new)] = target
    return list(map(str, parsed))


class _Text:
    def __init__(self, text: str) -> None:
        found: dict[str, Any] = {}
        spans = (block.map for block in parser().parse(text, found) if block.type in _CODE)
        self._code = {number for span in spans if span for number in range(*span)}
        self._lines: list[str] = _LINES.findall(text)
        # To a parser, `[status]: ok` is a definition too. It was hardly meant as one.
        links = {key: link["href"] for key, link in found.get("references", {}).items()}
        self.targets = {key: href for key, href in links.items() if re.search("[/#]", href)}
        notes = filter(None, map(_FOOTNOTE.match, self._prose()))
        self.targets |= {_key(note[1]): note[2] for note in notes}
        self.renamed: dict[str, str] = {}

    def labels(self) -> set[str]:
        found = (match["label"] for line in self._prose() for match in _LABEL.finditer(line))
        return {_key(label) for label in found if label}

    def __str__(self) -> str:
        lines = enumerate(self._lines)
        return "".join(s if n in self._code else _LABEL.sub(self._relabel, s) for n, s in lines)

    def _prose(self) -> Iterator[str]:
        return (line for number, line in enumerate(self._lines) if number not in self._code)

    def _relabel(self, match: re.Match[str]) -> str:
        if not (new := self.renamed.get(_key(match["label"] or ""))):
            return match[0]
        line, start, end = match.string, match.start(), match.end()
        is_defined_here = line.startswith(":", end) and not line[:start].strip(" >-*")
        if is_defined_here or new.startswith("^") or line.endswith("]", 0, start):
            return f"[{new}]"
        is_link_text = line.startswith(("(", "["), end)
        return match[0] if is_link_text else f"[{match['label']}][{new}]"


def _key(label: str) -> str:
    """A label as the parser compares it."""
    return " ".join(label.split()).lower().upper()
