"""The kinds of member, by the key that names each in `[agents.NAME]`."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from supervisor.errors import MissingExtra
from supervisor.settings.members import AgentOptions, CommandSettings, McpSettings, kind_of
from supervisor.settings.schema import Limits
from supervisor.team.a2a.member import A2AMember
from supervisor.team.member import Member
from supervisor.team.python import PythonMember


def _mcp_member(name: str, settings: McpSettings | CommandSettings, limits: Limits) -> Member:
    """The `mcp` package is slow to import, so only a team with such a member does."""
    if not find_spec("mcp"):
        raise MissingExtra(f"agents.{name}: an MCP server", "mcp")
    from supervisor.team.mcp.member import McpMember

    return McpMember(name, settings, limits)


KINDS: dict[str, Callable[[str, Any, Limits], Member]] = {
    "url": A2AMember,
    "mcp": _mcp_member,
    "command": _mcp_member,
    "python": PythonMember.imported,
}


def member_of(name: str, settings: AgentOptions, limits: Limits) -> Member:
    return KINDS[kind_of(dict(settings))](name, settings, limits)
