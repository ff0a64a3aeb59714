"""Which of the things that an agent sent are its reply, when it says the same in several ways."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from protocol import codec
from protocol.models import Artifact, Part, is_prose, text_of
from supervisor.team.a2a.reading import tokens
from supervisor.team.a2a.reading.quirks import FINAL_NAMES, STREAMED_NAME, is_interrupt
from supervisor.team.a2a.reading.speech import Updates

PART_COST = 128
"""Handling a part costs about as much as this many characters."""


class Best(NamedTuple):
    """A reply's text, and where it ends: in an artifact, the speech, or the closing message."""

    text: str
    cost: int
    artifact: Artifact | None = None
    is_speech: bool = False


def best_text(made: list[Artifact], before: str, closing: str, said: str, updates: Updates) -> Best:
    """`before` is the artifacts' text from before the agent's last question."""
    text = joined_text(made)
    cost = len(text) + len(said) + PART_COST * sum(len(artifact["parts"]) for artifact in made)
    if text.strip() and text != before:
        return Best(text, cost, next(a for a in reversed(made) if text_of(a["parts"], "")))
    # What it made before it asked a question does not outrank what it says after the reply.
    text = text if text.strip() else ""
    if tokens.is_last_piece(said, closing, updates):
        said, closing = said + closing, ""
    is_speech = not closing.strip()
    if not (words := said if is_speech else closing).strip():
        return Best(text, cost)
    return Best(words if text in words else text + gap(text, words) + words, cost, None, is_speech)


def best_parts(text: str, sources: list[list[Part]]) -> list[Part]:
    """A reply's parts, from its sources in order of rank. Empty if there is only text."""
    parts = list(next(filter(None, sources), []))
    kinds: list[Callable[[Part], bool]] = [
        lambda p: "data" in p,
        lambda p: not ("data" in p or is_prose(p)),
    ]
    for is_kind in kinds:
        if not any(map(is_kind, parts)):
            parts += next(filter(None, (list(filter(is_kind, own)) for own in sources)), [])
    attachments = [part for part in parts if not is_prose(part)]
    if not attachments or not text:
        return attachments
    holds_text = "".join(text_of(parts).split()) == "".join(text.split())
    return parts if holds_text else [{"text": text}, *attachments]


def standing(artifacts: Iterable[Artifact], updates: Updates) -> list[Artifact]:
    """The artifacts that are a reply, less the text that a later one says again."""
    kept = tokens.joined((a for a in artifacts if a["parts"] and not is_interrupt(a)), updates)
    said: dict[int, str] = {}
    """The text that still stands, by its artifact's place."""
    size = pieces = 0
    streamed: list[int] = []
    for place, artifact in enumerate(kept):
        text = text_of(artifact["parts"], "")
        is_final = artifact.get("name") in FINAL_NAMES
        if said and text.strip():
            # Joining only what could fit in this text keeps the cost linear.
            before = "".join(said.values()).strip() if size <= 2 * len(text) + 64 else ""
            repeats = before in text if is_final else pieces > 1 and before == text.strip()
            if before and repeats:
                outdone, pieces = list(said), 0
            else:
                outdone = [at for at in streamed if at in said] if is_final else []
            for at in outdone:
                size -= len(said.pop(at))
                kept[at] = _only(kept[at], lambda part: not is_prose(part))
            streamed = [] if outdone else streamed
        if text:
            said[place], size = text, size + len(text)
            streamed += [place] if artifact.get("name") == STREAMED_NAME else []
        pieces += sum(map(is_prose, artifact["parts"])) + tokens.is_joined(artifact)
    return kept


def parts_of(artifacts: list[Artifact]) -> list[Part]:
    """The artifacts' parts, less the attachments that a later, final one has again."""
    later: set[bytes] = set()
    kept: list[Artifact] = []
    for artifact in reversed(artifacts):
        if later:
            artifact = _only(artifact, lambda p: is_prose(p) or codec.dumps(p) not in later)
        if artifact.get("name") in FINAL_NAMES and artifact is not artifacts[0]:
            later.update(codec.dumps(part) for part in artifact["parts"] if not is_prose(part))
        kept.append(artifact)
    return [part for artifact in reversed(kept) for part in whole_parts(artifact)]


def joined_text(artifacts: Iterable[Artifact]) -> str:
    pieces: list[str] = []
    for artifact in artifacts:
        if text := text_of(artifact["parts"], ""):
            pieces.append(gap(pieces[-1][-1] if pieces else "", text) + text)
    return "".join(pieces)


def gap(before: str, after: str) -> str:
    """What goes between two artifacts' texts: a blank line, unless whitespace is there."""
    return "" if not before or before[-1].isspace() or after[0].isspace() else "\n\n"


def whole_parts(artifact: Artifact) -> list[Part]:
    """An artifact's parts, with each run of text chunks made one part."""
    runs: list[tuple[Part, list[str]]] = []
    for part in artifact["parts"]:
        if runs and is_prose(part) and is_prose(runs[-1][0]):
            runs[-1][1].append(part["text"])
        elif part.get("text") != "" or not is_prose(part):
            runs.append((part, [part["text"]] if "text" in part else []))
    parts: list[Part] = []
    for first, texts in runs:
        part = {**first, "text": "".join(texts)} if texts else first
        if "name" in artifact and not is_prose(part):
            metadata = {"artifact_name": artifact["name"], **part.get("metadata", {})}
            part = {**part, "metadata": metadata}
        parts.append(part)
    return parts


def _only(artifact: Artifact, keeps: Callable[[Part], bool]) -> Artifact:
    return {**artifact, "parts": list(filter(keeps, artifact["parts"]))}
