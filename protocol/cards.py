"""Agent cards, of any version and in the shapes that people really publish."""

from dataclasses import dataclass
from typing import Any, Literal

from protocol.dialects import obj, objects, string
from protocol.models import Json

WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")

Binding = Literal["JSONRPC", "HTTP+JSON"]
Version = Literal["1.0", "0.3"]

_BINDINGS: dict[str, Binding] = {
    "JSONRPC": "JSONRPC",
    "HTTP+JSON": "HTTP+JSON",
    "HTTPJSON": "HTTP+JSON",
    "REST": "HTTP+JSON",
}


@dataclass(frozen=True)
class Interface:
    url: str = ""
    binding: Binding = "JSONRPC"
    version: Version = "1.0"
    tenant: str = ""


@dataclass(frozen=True)
class Skill:
    id: str = ""
    name: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Card:
    name: str = ""
    description: str = ""
    skills: tuple[Skill, ...] = ()
    interface: Interface = Interface()
    """The best of those on offer."""
    streaming: bool = True
    required_extensions: tuple[str, ...] = ()


def read_card(body: Any) -> Card:
    """Read a parsed card, taking whatever is missing or malformed as unsaid.

    Raises:
        ValueError: it is not a card, or offers no binding that we speak.
    """
    if not (string(obj(body), "name") or string(obj(body), "description")):
        raise ValueError("it has no name or description")
    capabilities = body.get("capabilities")
    # Some cards list what the agent can do under `capabilities`.
    skills = objects(body.get("skills")) or objects(capabilities)
    return Card(
        name=string(body, "name"),
        description=string(body, "description"),
        skills=tuple(_skill(skill) for skill in skills),
        interface=_interface(body),
        streaming=_is_true(obj(capabilities).get("streaming")),
        required_extensions=tuple(
            string(extension, "uri")
            for extension in objects(obj(capabilities).get("extensions"))
            if _is_true(extension.get("required"))
        ),
    )


def _interface(card: Json) -> Interface:
    version = string(card, "protocolVersion", "protocol_version")
    listed = objects(card.get("supportedInterfaces") or card.get("supported_interfaces"))
    if listed:
        version = version or "1.0"
    else:
        transport = string(card, "preferredTransport", "preferred_transport")
        others = objects(card.get("additionalInterfaces") or card.get("additional_interfaces"))
        listed = [{"url": card.get("url"), "transport": transport}, *others]
    offers, unknown = [], []
    for entry in listed:
        name = string(entry, "protocolBinding", "protocol_binding") or string(entry, "transport")
        binding = _BINDINGS.get(name.upper().replace("-", "").replace("_", "") or "JSONRPC")
        if binding is None:
            unknown.append(name)
            continue
        own = string(entry, "protocolVersion", "protocol_version") or version or "0.3"
        spoken: Version = "0.3" if own.lstrip("v").startswith("0") else "1.0"
        offers.append(Interface(string(entry, "url"), binding, spoken, string(entry, "tenant")))
    if not offers:
        raise ValueError(f"it offers only {', '.join(unknown)}, not JSONRPC or HTTP+JSON")
    return max(offers, key=lambda offer: offer.version)


def _skill(body: Json) -> Skill:
    return Skill(
        id=string(body, "id"),
        name=string(body, "name"),
        description=string(body, "description"),
        tags=_strings(body.get("tags")),
        examples=_strings(body.get("examples")),
    )


def _strings(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    return tuple(item for item in items if isinstance(item, str))


def _is_true(value: Any) -> bool:
    return str(value).lower() == "true"
