"""Chat UIs ask their model for titles, tags and follow-ups. Those are not questions for agents."""

import contextlib
import re

from protocol import codec
from supervisor.planning.conclusion import ModelError
from supervisor.planning.planner import Planner

_SIDE = re.compile(
    # Open WebUI. Its template for attached documents starts the same, but holds a real question.
    r"\s*### Task:(?!\s*Respond to the user query)"
    # LibreChat
    r"|\s*(?:Please generate|Provide|Write) a concise,? "
    r"(?:5-word-or-less )?title for th\w+ conversation"
    r"|\s*Analyze this conversation and provide:",
    re.I,
)
_FIRST_WORDS = re.compile(r"^\W{0,4}user\W{0,2}:\s*\"?(.+)", re.I | re.M)


def is_side_request(prompt: str) -> bool:
    return bool(_SIDE.match(prompt))


async def complete(planner: Planner, prompt: str) -> str:
    if planner.model:
        with contextlib.suppress(ModelError):
            return await planner.model.complete(prompt)
    instructions = prompt.partition("<chat_history>")[0]
    found = _FIRST_WORDS.search(prompt, len(instructions)) or _FIRST_WORDS.search(prompt)
    title = " ".join(found[1].split()[:6]).strip('"?.!')[:80] if found else "New chat"
    # Each of Open WebUI's tasks shows the key that it wants in its instructions.
    stock = {"follow_ups": [], "tags": ["General"], "queries": [], "title": title, "text": ""}
    for key, value in stock.items():
        if f'"{key}"' in instructions:
            return codec.dumps({key: value}).decode()
    return title
