"""What a test starts, all stopped when it ends."""

import json

from supervisor import Supervisor
from tests.support.agent import Agent
from tests.support.client import Client
from tests.support.servers import Process, serving


class World:
    def __init__(self, stack, session, folder):
        self.stack, self.session, self.folder = stack, session, folder

    async def serve(self, app, **options):
        return await self.stack.enter_async_context(serving(app, **options))

    async def agent(self, *scripts, kind=Agent, **options):
        agent = kind(*scripts, **options)
        agent.url = await self.serve(agent.app)
        self.stack.callback(agent.stop)
        return agent

    async def team(self, settings=None, **agents):
        """A client of a supervisor in this process. Each agent is a script, a started agent, a
        function, a URL or a dict of settings. By default all are asked."""
        settings = {"router": "all", **(settings or {})}
        settings["server"] = {"grace": 0, **settings.get("server", {})}
        supervisor = Supervisor(await self._addresses(agents), **settings)
        client = self.client(await self.serve(supervisor.app))
        client.supervisor = await self.stack.enter_async_context(supervisor)
        return client

    async def process(self, settings=None, options=None, **agents):
        """As `team`, but in a process of its own, with the default store."""
        agents = await self._addresses(agents)
        tables = {name: {"url": a} if isinstance(a, str) else a for name, a in agents.items()}
        config = self.folder / f"team-{len(list(self.folder.glob('team-*')))}.toml"
        config.write_text(toml({"router": "all", **(settings or {}), "agents": tables}))
        process = Process("--config", config, cwd=self.folder, **(options or {}))
        self.stack.callback(process.close)
        client = self.client((await process.start()).url)
        client.server, client.config = process, config
        return client

    def client(self, url):
        return Client(self.session, url)

    async def _addresses(self, agents):
        agents = {n: await self.agent(a) if isinstance(a, list) else a for n, a in agents.items()}
        return {name: a.url if isinstance(a, Agent) else a for name, a in agents.items()}


def toml(settings):
    def value(item):
        if isinstance(item, list):
            return f"[{', '.join(map(value, item))}]"
        if not isinstance(item, dict):
            return json.dumps(item)
        return "{" + ", ".join(f'"{key}" = {value(inner)}' for key, inner in item.items()) + "}"

    return "".join(f"{key} = {value(item)}\n" for key, item in settings.items())
