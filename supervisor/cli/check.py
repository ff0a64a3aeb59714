"""`check`."""

import asyncio

from protocol.cards import Card
from protocol.errors import Unavailable
from supervisor import logs
from supervisor.agents.remote import RemoteAgent
from supervisor.cli.team import TeamFlags
from supervisor.cli.terminal import columns
from supervisor.engine import Engine
from supervisor.errors import CallError, SettingsError
from supervisor.planning.steps import ModelError
from supervisor.tasks.stores import store_at

Row = list[str]

_ADVICE = {
    "HTTP 401": "set its headers or oauth",
    "HTTP 403": "set its headers or oauth",
    "certificate": "set its ca",
    "card at": "correct its url, or set card and endpoint",
    "OAuth": "correct its oauth settings",
}


def run(flags: TeamFlags) -> int:
    store = flags.settings().store
    engine = flags.supervisor(store="memory://")._engine  # It must not take over a server's runs.
    logs.configure("text", "error")
    rows = [["settings", "ok", str(flags.config or "")], *asyncio.run(_check(engine, store))]
    print(columns([["part", "status", "details"], *rows]))
    return int(any(row[1] == "FAILED" for row in rows))


async def _check(engine: Engine, store: str) -> list[Row]:
    await engine.tasks()
    try:
        await engine.team.settled()
        agents = [_agent(agent) for agent in engine.team if isinstance(agent, RemoteAgent)]
        return list(await asyncio.gather(*agents, _model(engine), _store(store)))
    finally:
        await engine.aclose(0)


async def _agent(agent: RemoteAgent) -> Row:
    part = f"agent {agent.name}"
    try:
        endpoint = await agent.probe()
    except CallError as error:
        advice = next(
            (a for sign, a in _ADVICE.items() if sign in str(error)), "start it, or correct its url"
        )
        return [part, "FAILED", f"{error}; {advice}"]
    card, way = agent.card or Card(), endpoint.way
    notes = [f"A2A {way.version} over {way.binding}", "streams" if card.streaming else "is polled"]
    notes += [
        f"requires the extension {uri}, which we do not speak" for uri in card.required_extensions
    ]
    if not agent.examples:
        notes.append("add examples to help the router")
    return [part, "ok", "; ".join(notes)]


async def _model(engine: Engine) -> Row:
    if not (model := engine.planner.model):
        return ["model", "ok", f"none; the {engine.settings.router} router plans"]
    try:
        await model.complete("Reply with the word OK.")
    except ModelError as error:
        return ["model", "FAILED", f"{error}; check model.name, base_url and api_key"]
    return ["model", "ok", model.settings.name]


async def _store(url: str) -> Row:
    store = store_at(url, 1)
    kind = url if url.startswith(("sqlite", "memory")) else url.partition(":")[0]  # No password.
    try:
        await store.open()
        try:
            await store.ping()
        finally:
            await store.close()
    except SettingsError as error:
        if "another server" in str(error):
            return ["store", "ok", f"{kind}, in use by a server"]
        return ["store", "FAILED", str(error)]
    except Unavailable as error:
        cause = str(error).partition(";")[0]
        return ["store", "FAILED", f"{cause}; start or mend it, or correct store"]
    return ["store", "ok", kind]
