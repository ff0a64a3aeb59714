"""MCP servers as members. The `mcp` package is slow to import, so only a team with one does."""

from importlib.util import find_spec

from supervisor.errors import MissingExtra
from supervisor.settings.members import CommandSettings, McpSettings
from supervisor.settings.schema import Limits
from supervisor.team.member import Member


def member(name: str, settings: McpSettings | CommandSettings, limits: Limits) -> Member:
    if not find_spec("mcp"):
        raise MissingExtra(f"agents.{name}: an MCP server", "mcp")
    from supervisor.team.mcp.member import McpMember

    return McpMember(name, settings, limits)
