"""Real servers on loopback: ASGI apps in this event loop, and programs in their own processes."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time

import uvicorn


def listener(port=0):
    sock = socket.create_server(("127.0.0.1", port))
    # asyncio leaves this off for such a socket, and each response's body would wait 40 ms.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


_given = set()


def free_port():
    """A port below the range that the system hands out, from a block of this worker's own."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    for offset in range(700):
        port = 20_000 + worker % 16 * 700 + (os.getpid() * 37 + offset) % 700
        if port not in _given:
            with contextlib.suppress(OSError), listener(port):
                _given.add(port)
                return port
    raise RuntimeError("no free port")


class _Server(uvicorn.Server):
    def capture_signals(self):
        return contextlib.nullcontext()


@contextlib.asynccontextmanager
async def serving(app, port=0, **options):
    """Serve an app, or what a function of its URL returns, and yield that URL."""
    with listener(port) as sock:
        scheme = "https" if "ssl_certfile" in options else "http"
        url = f"{scheme}://127.0.0.1:{sock.getsockname()[1]}"
        app = app(url) if options.pop("factory", False) else app
        config = uvicorn.Config(app, log_config=None, lifespan="off", ws="none", **options)
        config.load()
        server = _Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([sock])
        try:
            yield url
        finally:
            for listening in server.servers:
                listening.close()
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            if requests := set(server.server_state.tasks):
                for late in (await asyncio.wait(requests, timeout=0.05))[1]:
                    late.cancel()
                await asyncio.wait(requests)


async def until(condition, timeout=20):
    """Wait for a plain or async function to give something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if asyncio.iscoroutine(value) else value:
            return value
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)


def command(*arguments):
    return [sys.executable, "-m", "supervisor", *map(str, arguments)]


async def cli(*arguments, stdin="", cwd=None, env=None):
    return await asyncio.to_thread(
        subprocess.run,
        command(*arguments),
        input=stdin,
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        timeout=60,
    )


class Process:
    """`a2a-supervisor serve`, which can be killed and started again on the same port."""

    def __init__(self, *arguments, env=None, **popen):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = command("serve", "--port", self.port, "--log-format", "json", *arguments)
        self._options = {"env": {**os.environ, **(env or {})}, **popen}
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115 (it outlives each process)
        self.process = None

    @property
    def log(self):
        with open(self._log.name) as file:
            return [json.loads(line) for line in file if line.endswith("\n")]

    def logged(self, event):
        return [line for line in self.log if line["event"] == event]

    async def start(self):
        starts = len(self.logged("Serving"))
        self.process = subprocess.Popen(self._command, stderr=self._log, **self._options)
        await until(lambda: len(self.logged("Serving")) > starts, 60)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def close(self):
        self.kill()
        self._log.close()


class Proxy:
    """A TCP link that can be cut."""

    def __init__(self, target_url):
        self.port = int(target_url.rpartition(":")[2])
        """Where new connections go."""
        self._writers = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, sock=listener())
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()

    def cut(self):
        for writer in list(self._writers):
            writer.transport.abort()

    async def _connect(self, reader, writer):
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        except OSError:
            return writer.transport.abort()
        return await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        self._writers.add(writer)
        with contextlib.suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)
        writer.close()


class Redis:
    program = shutil.which("valkey-server") or shutil.which("redis-server")

    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._command = [
            self.program,
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--dir",
            folder,
        ]
        self._command += ["--save", "", "--appendonly", "yes", *options]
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

    close = stop
