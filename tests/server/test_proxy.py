"""Behind a real nginx, under a path prefix."""

import asyncio
import shutil
import subprocess

import aiohttp
import pytest

from tests.support.agent import DONE, chunk
from tests.support.client import text_of
from tests.support.servers import free_port, until

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
CONFIG = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; location /team/ { proxy_http_version 1.1; %s } }
}
"""


@pytest.mark.skipif(not NGINX, reason="needs nginx")
@pytest.mark.parametrize("strips_prefix", [True, False])
async def test_chunks_come_through_live_and_the_card_names_the_public_address(
    world, tmp_path, strips_prefix
):
    go, port = asyncio.Event(), free_port()
    public = world.client(f"http://127.0.0.1:{port}/team")
    settings = {} if strips_prefix else {"server": {"public_url": public.url}}
    team = await world.team(settings, x=[chunk("a"), go, chunk("b"), DONE])
    headers = "proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Prefix /team;"
    location = f"proxy_pass {team.url}/; {headers}" if strips_prefix else f"proxy_pass {team.url};"
    (tmp_path / "nginx.conf").write_text(CONFIG % (port, location))
    nginx = subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    world.stack.callback(nginx.wait)
    world.stack.callback(nginx.kill)

    async def card():
        try:
            return await (await public.http("GET", "/.well-known/agent-card.json")).json()
        except aiohttp.ClientConnectorError:
            return None

    assert (await until(card))["url"] == f"{public.url}/"
    assert [(await public.http("GET", path)).status for path in ("/", "/static/index.html")] == [
        200,
        200,
    ]
    stream = await (await public.open("q")).read_to("x", "a")
    go.set()
    assert text_of((await stream.read()).answer) == "ab"
