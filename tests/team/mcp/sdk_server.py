"""A server on the official Python SDK. As a program, it speaks on stdio."""

import asyncio
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel

READS = ToolAnnotations(read_only_hint=True)


class Replicas(BaseModel):
    replicas: int


def how_many() -> Elicit[Replicas]:
    return Elicit("How many replicas?", Replicas)


def make(calls):
    server = MCPServer("cluster", instructions="Looks after apps", log_level="CRITICAL")

    @server.tool(annotations=READS)
    async def apps(env: str, ctx: Context) -> dict[str, list[dict[str, str]]]:
        """Lists the apps of an environment"""
        await ctx.report_progress(1, 2, "Listing")
        await asyncio.sleep(0.01)
        return {"apps": [{"name": "cart", "env": env}]}

    @server.tool(annotations=READS)
    async def search(query: str) -> str:
        """Searches the runbooks"""
        if query == "fail":
            raise ToolError("no cluster")
        return f"Found {query}"

    @server.tool(annotations=READS)
    async def scale(size: Annotated[Replicas, Resolve(how_many)]) -> str:
        """Plans a change of size"""
        calls.append("scale")
        return f"Scaled to {size.replicas}"

    @server.tool()
    async def restart(app: str) -> None:
        """Restarts an app"""
        calls.append(f"restart {app}")

    @server.tool(annotations=READS)
    async def wait() -> str:
        calls.append("wait")
        try:
            await asyncio.Event().wait()
        finally:
            calls.append("stopped")

    @server.tool(annotations=READS)
    async def headers(ctx: Context) -> dict[str, str]:
        return dict(ctx.request_context.request.headers)

    @server.tool(annotations=READS, structured_output=False)
    async def repeat(times: int) -> str:
        return "x" * times

    return server


if __name__ == "__main__":
    make([]).run()
