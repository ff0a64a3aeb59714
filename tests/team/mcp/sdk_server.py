"""A server on the official Python SDK. As a program, it speaks on stdio."""

import asyncio
from typing import Annotated, Any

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

    @server.tool(annotations=ToolAnnotations(idempotent_hint=True))
    async def sync(app: str) -> str:
        """Syncs an app"""
        return await slow_at_first("sync")

    @server.tool()
    async def bill(app: str) -> str:
        return await slow_at_first("bill")

    async def slow_at_first(name):
        calls.append(name)
        await asyncio.sleep(100 if calls.count(name) == 1 else 0)
        return f"Did {name}"

    @server.tool(annotations=READS)
    async def attached(ctx: Context) -> dict[str, Any]:
        return ctx.request_context.meta["a2a-supervisor/attached"]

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
