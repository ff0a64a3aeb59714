"""The MCP makers of the members' contract."""

import asyncio
import json

from mcp.server.mcpserver import MCPServer
from mcp_types import CallToolResult

from tests.team.mcp.sdk_server import READS
from tests.team.mcp.servers import python_http, rough

ROWS = [{"z": 10**30, "a": None, "nested": {"ok": False}}]
RESULTS = {
    "answers": {"content": [{"type": "text", "text": t} for t in ("Two apps", json.dumps(ROWS))]},
    "fails": {"content": [{"type": "text", "text": "no cluster"}], "isError": True},
    "is silent": {"content": []},
    "hangs": None,
}


async def mcp(world, behaviour):
    server, working = MCPServer("apps", log_level="CRITICAL"), []

    @server.tool(annotations=READS)
    async def apps(query: str) -> CallToolResult:
        working.append(query)
        try:
            if behaviour == "hangs":
                await asyncio.Event().wait()
            data = {"structuredContent": ROWS} if behaviour == "answers" else {}
            return CallToolResult.model_validate(RESULTS[behaviour] | data)
        finally:
            working.clear()

    return await python_http(world, server=server), lambda: bool(working)


async def command(world, behaviour):
    busy = world.folder / "busy"
    return rough("only", json.dumps(RESULTS[behaviour]), str(busy), json_as_data=True), busy.exists
