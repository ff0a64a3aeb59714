"""The kinds of member, by the key that names each in `[agents.NAME]`."""

from collections.abc import Callable
from typing import Any

from supervisor.settings.members import AgentOptions, kind_of
from supervisor.settings.schema import Limits
from supervisor.team import mcp
from supervisor.team.a2a.member import A2AMember
from supervisor.team.member import Member
from supervisor.team.python import PythonMember

KINDS: dict[str, Callable[[str, Any, Limits], Member]] = {
    "url": A2AMember,
    "mcp": mcp.member,
    "command": mcp.member,
    "python": PythonMember.imported,
}


def member_of(name: str, settings: AgentOptions, limits: Limits) -> Member:
    return KINDS[kind_of(dict(settings))](name, settings, limits)
