"""The floor: sends each request to every agent and copies the bytes back. proxy.py PORT URL..."""

import asyncio
import sys

import uvloop
from fake_agent import HEAD

PORTS = [int(url.rpartition(":")[2]) for url in sys.argv[2:]]
EVENT_END, STREAM_END = b"\n\n\r\n", b"0\r\n\r\n"


class Upstream(asyncio.Protocol):
    def __init__(self, client: "Downstream") -> None:
        self.client, self.rest = client, b""

    def data_received(self, data: bytes) -> None:
        whole, end, self.rest = (self.rest + data.removeprefix(HEAD)).rpartition(EVENT_END)
        self.client.transport.write(whole + end)
        if self.rest == STREAM_END:
            self.rest = b""
            self.client.working -= 1
            if not self.client.working:
                self.client.transport.write(STREAM_END)


class Downstream(asyncio.Protocol):
    def connection_made(self, transport) -> None:
        self.transport, self.request, self.agents = transport, b"", []

    def connection_lost(self, error) -> None:
        for agent in self.agents:
            agent.close()

    def data_received(self, data: bytes) -> None:
        self.request += data
        if self.request.endswith(b"}"):
            self.relaying = asyncio.create_task(self.relay(self.request))
            self.request = b""

    async def relay(self, request: bytes) -> None:
        connect = asyncio.get_running_loop().create_connection
        for port in PORTS[len(self.agents) :]:
            self.agents.append((await connect(lambda: Upstream(self), "127.0.0.1", port))[0])
        self.working = len(self.agents)
        self.transport.write(HEAD)
        for agent in self.agents:
            agent.write(request)


async def main() -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Downstream, "127.0.0.1", int(sys.argv[1]), backlog=4096)
    await server.serve_forever()


uvloop.run(main())
