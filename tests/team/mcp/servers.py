"""MCP servers for tests. Each function gives a member's settings."""

import asyncio
import contextlib
import shutil
import sys
from pathlib import Path

import pytest
from starlette.responses import Response

from tests.support.servers import free_port
from tests.team.mcp import sdk_server

HERE = Path(__file__).parent
JS = HERE.parents[2] / ".peers/js"


async def python_http(world, calls=None, wrap=lambda app: app, server=None, **options):
    server = server or sdk_server.make([] if calls is None else calls)
    app, started = server.streamable_http_app(), asyncio.Event()

    async def live():
        async with server.session_manager.run():
            started.set()
            await asyncio.Event().wait()

    task = asyncio.create_task(live())
    world.stack.push_async_callback(asyncio.wait, [task])
    world.stack.callback(task.cancel)
    await started.wait()
    return {"mcp": f"{await world.serve(wrap(app), **options)}/mcp"}


def as_of_2025(app):
    """The SDK falls back to a session when the request for the new protocol fails."""

    async def old(scope, receive, send):
        is_new = (b"mcp-method", b"server/discover") in scope["headers"]
        await (Response(status_code=400) if is_new else app)(scope, receive, send)

    return old


def python_stdio():
    return {"command": [sys.executable, str(HERE / "sdk_server.py")]}


def rough(*flags, **settings):
    return {"command": [sys.executable, "-IS", str(HERE / "rough_server.py"), *flags], **settings}


def node(script, *arguments):
    if not (shutil.which("node") and (JS / "node_modules/@modelcontextprotocol").exists()):
        pytest.skip("needs node, and the packages that scripts/test installs")
    return ["node", str(script), *map(str, arguments)]


def js_stdio(version):
    return {"command": node(HERE / "js_server.cjs", version, "stdio"), "cwd": str(JS)}


@contextlib.asynccontextmanager
async def js_listening(version, port):
    command = node(HERE / "js_server.cjs", version, port)
    process = await asyncio.create_subprocess_exec(*command, cwd=JS, stdout=asyncio.subprocess.PIPE)
    try:
        assert await process.stdout.readline()
        yield {"mcp": f"http://127.0.0.1:{port}/mcp"}
    finally:
        process.kill()
        await process.wait()


async def js_http(world, version):
    return await world.stack.enter_async_context(js_listening(version, free_port()))
