import contextlib
import logging
import os
import shutil
import socket
import subprocess
import time

import aiohttp
import pytest
from hypothesis import HealthCheck, settings

from tests.support.servers import free_port
from tests.support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for name in list(os.environ):
    if name.upper().startswith(("A2A_SUPERVISOR_", "OTEL_", "OPENAI_", "HTTP_PROXY")):
        del os.environ[name]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs everything that the tests need, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def world(tmp_path, caplog):
    caplog.set_level(logging.INFO, "a2a_supervisor")
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), read_bufsize=2**25)
    async with contextlib.AsyncExitStack() as stack, session:
        yield World(stack, session, tmp_path)
    crashes = [r for r in caplog.get_records("call") if "crashed" in r.getMessage()]
    assert not crashes, crashes[0].exc_text


@pytest.fixture
def logged(caplog):
    """The fields of each log line that has a given message."""
    return lambda line: [r.fields for r in caplog.records if r.getMessage() == line]


class Redis:
    def __init__(self, program, folder):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder]
        self._command += ["--save", "", "--appendonly", "yes"]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        for _ in range(1000):
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", self.port)) as s,
            ):
                s.sendall(b"PING\r\n")
                if s.recv(10).startswith(b"+PONG"):
                    return
            time.sleep(0.01)
        raise RuntimeError("the Redis server did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def redis(tmp_path):
    program = shutil.which("valkey-server") or shutil.which("redis-server")
    if not program:
        pytest.skip("needs valkey-server or redis-server on PATH")
    server = Redis(program, tmp_path)
    yield server
    server.stop()
