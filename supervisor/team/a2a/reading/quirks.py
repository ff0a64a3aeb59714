"""What particular frameworks mean by their tags, their artifacts' names and their questions."""

import re
from collections.abc import Iterator
from typing import Any

from protocol import codec
from protocol.dialects import obj, objects
from protocol.models import Json, Part, is_prose, text_of

# Artifact names, all from CAIPE's agents.
_ACTIVITY_PREFIXES = ("tool_notification_", "execution_plan_")
_ACTIVITY_NAMES = ("tool_output", "status_update")
STREAMED_NAME = "streaming_result"
FINAL_NAMES = ("complete_result", "partial_result", "final_result")
ERROR_NAME = "error_result"

# Metadata that sets content aside: the key, and the values that count (None: any).
_THOUGHTS = ("thought", "thinking", "reasoning")
_TOOLS = ("function_call", "function_response", "tool_call", "tool_result", "tool_use")
_ASIDE: list[tuple[re.Pattern[str], tuple[object, ...] | None]] = [
    (re.compile("adk_type|(adk|kagent)_error_code"), None),  # Google ADK, kagent
    (re.compile("((adk|kagent|is)_)?thought"), (True, "true")),  # Google ADK, kagent
    (re.compile(r"(\w+_)?type"), _TOOLS),  # kagent
    (re.compile("((part|event|message)_)?type"), _THOUGHTS),  # pydantic-ai
    (re.compile("agno_content_category"), _THOUGHTS),  # Agno
]
_PROMPT_KEYS = ("question", "hint", "prompt", "message")
_YES = re.compile(r"(y|yes|ok|okay|true|sure|approved?|confirm(ed)?|go ahead)[.! ]*", re.I)


def names_activity(name: str) -> bool:
    return name in _ACTIVITY_NAMES or name.startswith(_ACTIVITY_PREFIXES)


def is_aside(metadata: Json | None) -> bool:
    """Whether metadata marks a thought, a tool call or an error note."""
    return bool(metadata) and any(
        value and (values is None or value in values) and pattern.fullmatch(key)
        for key, value in (metadata or {}).items()
        for pattern, values in _ASIDE
    )


def is_tool_step(part: Part) -> bool:
    """Whether spoken data is a tool call or result that only its own keys give away (BeeAI)."""
    data = obj(part.get("data"))
    return "tool_name" in data and str(data.get("type")).replace("-", "_") in _TOOLS


def describe(part: Part) -> str:
    """One line for an aside that is not text."""
    data = obj(part.get("data"))
    if not isinstance(name := data.get("name", data.get("tool_name")), str):
        return codec.dumps(part["data"]).decode()[:200] if "data" in part else "(a file)"
    if "args" in data:
        return f"{name}({codec.dumps(data['args']).decode()[:200]})"
    return f"{name} returned"


def plain_question(asked: list[Part]) -> list[Part]:
    """The parts to show for a question, whose text may hide in a tool call's arguments."""
    shown = [part for part in asked if not is_aside(part.get("metadata"))]
    if text_of(shown):
        return shown
    calls = [obj(part.get("data")) for part in asked if is_aside(part.get("metadata"))]
    found = [pair for call in calls for pair in _strings("", call.get("args"))]
    texts = [text for key, text in found if key in _PROMPT_KEYS] or [text for _, text in found]
    for call in calls:  # Google ADK's hint does not say what is to be confirmed.
        if original := obj(call.get("args")).get("originalFunctionCall"):
            texts = [f"Allow {describe({'data': original})}? Answer yes or no."]
    return [{"text": "\n".join(texts)}, *shown] if texts else shown


def shape_reply(asked: list[Part], reply: list[Part]) -> list[Part]:
    """A reply in plain text, put in the only shape that the asking agent takes."""
    if not all(is_prose(part) for part in reply):
        return reply
    text = text_of(reply, "\n")
    shaped: list[Part] = []
    for part in asked:
        data = obj(part.get("data"))
        for interrupt in objects(data.get("interrupts")):  # Strands
            if "interruptId" in interrupt:
                answer = {"interruptId": interrupt["interruptId"], "response": text}
                shaped.append({"data": {"interruptResponse": answer}})
        if response := _adk_response(data.get("name"), part.get("metadata", {}), text):
            answer = {"id": data.get("id"), "name": data.get("name"), "response": response}
            shaped.append({"data": answer, "metadata": {"adk_type": "function_response"}})
    return shaped or reply


def _adk_response(tool: object, metadata: Json, text: str) -> Json | None:
    """What a tool that Google ADK waits for returns. Its newer executor refuses plain text."""
    if tool == "adk_request_confirmation":
        return {"confirmed": bool(_YES.fullmatch(text.strip()))}
    if metadata.get("adk_is_long_running") and tool != "adk_request_credential":
        return {"result": text}
    return None


def _strings(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and value:
        yield key, value
    elif isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
        for inner, item in items:
            yield from _strings(inner, item)
