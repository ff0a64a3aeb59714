"""Chat UIs ask their model for titles, tags and tools. Those are not questions for agents."""

import contextlib
import re

from protocol import codec
from protocol.models import Json
from supervisor.planning.conclusion import ModelError
from supervisor.planning.planner import Planner
from supervisor.server.doors import content

_TOOLS = "Available Tools:"
_EMOJI = "Your task is to reflect the speaker's likely facial expression"
_MERGE = "You have been provided with a set of responses from various models"
_SIDE = re.compile(
    # Open WebUI. A user may open so too, and its template for documents holds a real question.
    r"### Task:(?!\s*Respond to the user query)(?=.*</chat_history>)"
    rf"|{_EMOJI}|{_MERGE}|Create a concise, 3-5 word title with an emoji"
    # LibreChat
    r"|(?:Please generate|Provide|Write) a concise,? "
    r"(?:5-word-or-less )?title for th\w+ conversation"
    r"|Analyze this conversation and provide:",
    re.I | re.S,
)
_FIRST_WORDS = re.compile(r"^\W{0,4}user\W{0,2}:\s*\"?(.+)", re.I | re.M)


def prompt_of(messages: list[Json]) -> str:
    """What the UI asks of its model, or "" if this is the user's own question."""
    last = next((m for m in reversed(messages) if m.get("role") == "user"), messages[-1])
    asked = content.text_of(last).lstrip()
    if messages[0].get("role") == "system" and asked.startswith(("Query:", "History:")):
        _, found, tools = content.text_of(messages[0]).partition(_TOOLS)
        return f"{found}{tools}\n\n{asked}" if found else ""
    return asked if _SIDE.match(asked) else ""


async def complete(planner: Planner, prompt: str) -> str:
    if planner.model:
        with contextlib.suppress(ModelError):
            return await planner.model.complete(prompt)
    return _stock(prompt)


def _stock(prompt: str) -> str:
    if prompt.startswith(_TOOLS):
        return '{"tool_calls":[]}'
    if prompt.startswith(_EMOJI):
        return "🙂"
    if prompt.startswith(_MERGE):
        return prompt.partition("Responses from models:")[2].strip()
    instructions = prompt.partition("<chat_history>")[0]
    found = _FIRST_WORDS.search(prompt, len(instructions)) or _FIRST_WORDS.search(prompt)
    words = found[1][:1000] if found else "New chat"
    title = " ".join(words.split()[:6]).strip('"?.!')[:80]
    # Each of Open WebUI's tasks shows the key that it wants in its instructions.
    stock = {"follow_ups": [], "tags": ["General"], "queries": [], "title": title, "text": ""}
    for key, value in {**stock, "prompt": words}.items():
        if f'"{key}"' in instructions:
            return codec.dumps({key: value}).decode()
    return title
