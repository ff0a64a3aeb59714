"""`ask` in a terminal: putting an agent's question to the user, a form field by field."""

import contextlib
from typing import Any

from rich.console import Console

from protocol import codec
from protocol.dialects import obj, string
from protocol.models import Json, Part
from supervisor.cli import view
from supervisor.cli.terminal import one_line
from supervisor.core import forms
from supervisor.core.markdown import cell
from supervisor.core.updates import Answer

_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def reply_to(question: Answer, console: Console) -> list[Part]:
    """The user's reply. Raises `EOFError` if they give none."""
    shown = [part for part in question.parts if not forms.schema_of([part])]
    console.print(view.draw(shown, {}))
    agent = one_line(question.task.get("metadata", {}).get("source_agent", "the agent"))
    if question.state == "auth-required" and shown == question.parts:
        print(f"\nReply to {agent}, or press Enter once you have authorised it")
        return [{"text": _read("", required=False) or "Done."}]
    print(f"\nReply to {agent}")
    if not (schema := forms.schema_of(question.parts)):
        return [{"text": _read("", required=True)}]
    required = schema.get("required")
    values = {}
    for name, field in schema["properties"].items():
        is_required = isinstance(required, list) and name in required
        if text := _read(_label(name, obj(field), is_required), is_required):
            values[name] = _value(text, obj(field))
    return forms.reply_parts(question.parts, values or None)


def _read(label: str, required: bool) -> str:
    while True:
        print(f"{label}> ", end="", flush=True)  # `input` would prompt on stderr.
        if (text := input().strip()) or not required:
            return text


def _label(name: str, field: Json, required: bool) -> str:
    choices = field.get("enum") or obj(field.get("items")).get("enum")
    choices = ["yes", "no"] if field.get("type") == "boolean" else choices
    notes = [
        string(field, "description") or string(field, "title"),
        " / ".join(map(cell, choices)) if isinstance(choices, list) else "",
        "" if required else "optional",
    ]
    return one_line(f"{name} ({'; '.join(filter(None, notes))})" if any(notes) else name) + " "


def _value(text: str, field: Json) -> Any:
    """What was typed, as the field's type if it reads as one. The agent judges the rest."""
    kind = field.get("type", "string")
    if kind == "boolean":
        return _BOOLEANS.get(text.lower(), text)
    if kind == "array" and not text.startswith("["):
        return [_value(item.strip(), obj(field.get("items"))) for item in text.split(",")]
    if kind != "string":
        with contextlib.suppress(ValueError):
            return codec.loads(text.encode())
    return text
