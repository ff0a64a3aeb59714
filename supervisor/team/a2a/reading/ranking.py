"""Which of the things that an agent sent are its reply, when it says the same in several ways."""

from collections.abc import Callable, Iterable

from protocol.models import Artifact, Part, extend, is_prose, text_of
from supervisor.team.a2a.reading.quirks import FINAL_NAMES, STREAMED_NAME


def append(parts: list[Part], more: list[Part]) -> None:
    """Add an update's parts to an artifact's. Code goes on from where the last update left it."""
    if parts and more and "text" in more[0] and not is_prose(more[0]):
        last, first = parts[-1], more[0]
        if "text" in last and {**last, "text": ""} == {**first, "text": ""}:
            parts[-1], more = {**last, "text": last["text"] + first["text"]}, more[1:]
    extend(parts, more)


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


def standing(artifacts: Iterable[Artifact]) -> list[Artifact]:
    """The artifacts, less the text that a later one says again."""
    kept: list[Artifact] = []
    said, pieces = "", 0
    for artifact in artifacts:
        text = text_of(artifact["parts"], "")
        is_final = artifact.get("name") in FINAL_NAMES
        if said.strip() and text.strip():
            if (is_final and said.strip() in text) or (pieces > 1 and text.strip() == said.strip()):
                kept = [_without_text(earlier) for earlier in kept]
                said, pieces = "", 0
            elif is_final:
                kept = [_without_text(a) if a.get("name") == STREAMED_NAME else a for a in kept]
                said = "".join(text_of(earlier["parts"], "") for earlier in kept)
        if is_final:
            kept = [_without(earlier, artifact["parts"]) for earlier in kept]
        kept.append(artifact)
        said += text
        pieces += sum(map(is_prose, artifact["parts"]))
    return kept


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


def _without_text(artifact: Artifact) -> Artifact:
    return {**artifact, "parts": [part for part in artifact["parts"] if not is_prose(part)]}


def _without(artifact: Artifact, repeated: list[Part]) -> Artifact:
    parts = [part for part in artifact["parts"] if is_prose(part) or part not in repeated]
    return {**artifact, "parts": parts}
