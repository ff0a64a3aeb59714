"""Some agents give each token an artifact of its own. This tells those from separate documents."""

import re
from collections.abc import Iterable
from itertools import pairwise

from protocol.models import Artifact, is_prose
from supervisor.team.a2a.reading.speech import Speech, Updates, is_telling

_GOES_ON = re.compile(r"\s{1,4}\Z| [^ ]|[,;:.!?)\]%'’](\s|.{0,3}\Z)|[。、，！？）]")
"""How no document opens: with a space, or with punctuation that closes something."""
_BROKEN_OFF = re.compile(r"[\w,] ")
_STOPS = (".", "!", "?")
_NUMBERS = re.compile(r"\d+")


def joined(artifacts: Iterable[Artifact], updates: Updates) -> list[Artifact]:
    """The artifacts, with each run of tokens made one."""
    runs: list[list[Artifact]] = []
    for artifact in artifacts:
        if runs and may_follow(runs[-1][-1], artifact, updates):
            runs[-1].append(artifact)
        else:
            runs.append([artifact])
    return [artifact for run in runs for artifact in _join(run, updates)]


def is_joined(artifact: Artifact) -> bool:
    return "metadata" in artifact  # The reader keeps none of an agent's own.


def may_follow(earlier: Artifact, later: Artifact, updates: Updates) -> bool:
    """Whether two artifacts could be pieces of one text."""
    before, after = _piece(earlier), _piece(later)
    if before is None or after is None:
        return False
    names = earlier.get("name", ""), later.get("name", "")
    if names[0] != names[1] and _NUMBERS.sub("", names[0]) != _NUMBERS.sub("", names[1]):
        return False
    is_new = before.endswith(_STOPS) and _opens(after) and any(map(_is_document, (before, after)))
    return bool(updates) or not is_new or after.startswith(before)


def is_mid_sentence(before: str, after: str) -> bool:
    return bool(_GOES_ON.match(after) or _BROKEN_OFF.match(before[-2:]))


def is_last_piece(said: str, closing: str, updates: Updates) -> bool:
    """Whether a closing message ends the speech before it, and is not a reply of its own."""
    if updates == "snapshots" or not (said.strip() and closing) or said.strip() in closing:
        return False
    ends_alike = said.rstrip().endswith(closing) and closing[0].isalnum()
    if (is_telling(closing) and closing.strip() in said) or (ends_alike and not updates):
        return False
    return bool(updates) or is_mid_sentence(said, closing)


def _opens(text: str) -> bool:
    return text[:1].isupper() or text.startswith(("# ", "## ", "```"))


def _is_document(text: str) -> bool:
    words = len(text.split(maxsplit=3))
    return _opens(text) and words > (1 if text.endswith(_STOPS) else 2)


def _piece(artifact: Artifact) -> str | None:
    parts = artifact["parts"]
    is_piece = len(parts) == 1 and (len(parts[0]) == 1 or is_prose(parts[0]))
    return parts[0].get("text") if is_piece else None


def _join(run: list[Artifact], updates: Updates) -> list[Artifact]:
    pieces = [piece for artifact in run if (piece := _piece(artifact))] if len(run) > 1 else []
    if len(pieces) < 2 or not (updates or _are_tokens(pieces)):
        return run
    speech = Speech(updates)
    for piece in pieces:
        speech.add(piece)
    whole = run[0]["parts"][0].copy()
    whole["text"] = str(speech)
    return [{**run[-1], "parts": [whole], "metadata": {"pieces": len(pieces)}}]


def _are_tokens(pieces: list[str]) -> bool:
    if any(is_mid_sentence(before, after) for before, after in pairwise(pieces)):
        return True
    are_tiny = len(pieces) > 5 and sum(map(len, pieces)) <= 3 * len(pieces)  # Chinese, or a number
    build_up = all(after.startswith(before) for before, after in pairwise(pieces))
    is_sentence = _opens(pieces[0]) and pieces[-1].endswith(_STOPS) and len(pieces) > 2
    cut_words = is_sentence and all(piece[0].islower() for piece in pieces[1:])
    return are_tiny or cut_words or (build_up and len(set(pieces)) > 2)
