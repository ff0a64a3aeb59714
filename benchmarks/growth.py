"""Ten times the work should cost about ten times the CPU. `scale.py growth` runs these."""

import asyncio
import contextlib
import json
import os
import tempfile
import uuid
from pathlib import Path

import rig
from aiohttp import web

AGENT_PORT = 19_104
SETTINGS = f"""
limits = {{ calls_per_run = 1000, requests_per_minute = 1000000 }}
agents.a = {{ url = "http://127.0.0.1:{AGENT_PORT}" }}

[workflows.rows]
steps = [
    {{ id = "table", agent = "a", ask = "{{question}}", show = false }},
    {{ agent = "a", ask = "say {{n}}", for_each = 'SELECT n FROM "table"' }},
]
"""
CHAINS = (50, 500)
release = asyncio.Event()


def artifact(*parts: dict, id: str = "a", **more) -> dict:
    body = {"artifactId": id, "parts": parts, **more}
    return {"artifactUpdate": {"taskId": "t", "artifact": body, "append": True}}


def status(state: str, text: str = "") -> dict:
    message = {"messageId": str(uuid.uuid4()), "parts": [{"text": text}]}
    return {"statusUpdate": {"taskId": "t", "status": {"state": state, "message": message}}}


def events(verb: str, count: int) -> list[dict]:
    if verb == "ask":
        return [status("input-required", f"Question {count}?")]
    rows = [{"n": n} for n in range(count)]
    singly = [artifact({"data": row}) for row in rows]
    final = artifact(*({"data": row} for row in rows), id="f", name="final_result")
    made = {"singly": singly, "restated": [*singly, final], "table": [artifact({"data": rows})]}
    return [*made.get(verb, [artifact({"text": "Done."})]), status("completed")]


async def agent(request: web.Request) -> web.StreamResponse:
    """It does as the question says: a verb and a count."""
    if request.method == "GET":
        card = {"name": "a", "protocolVersion": "1.0", "capabilities": {"streaming": True}}
        return web.json_response(card)
    sent = (await request.json())["params"].get("message")
    if not sent:
        return web.json_response({"result": {"id": "t", "status": {"state": "working"}}})
    *_, verb, count = sent["parts"][0]["text"].split()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    if verb == "hold":
        await release.wait()
    for event in events(verb, int(count)):
        await response.write(b"data: %b\n\n" % json.dumps({"result": event}).encode())
        await asyncio.sleep(0)
    return response


async def send(session, text: str, state: str = "COMPLETED", to: str = "a", **more) -> dict:
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
    message |= {"metadata": {"agents": [to]}, **more}
    # Each response would otherwise carry all the earlier questions.
    options = {"historyLength": 0, "returnImmediately": state == "WORKING"}
    body = rig.rpc("SendMessage", message=message, configuration=options)
    async with session.post(rig.URL, json=body) as response:
        task = (await response.json())["result"]["task"]
    assert task["status"]["state"].endswith(state), task
    return task


async def questions_back(session, count: int) -> None:
    task = await send(session, "ask 0", "INPUT_REQUIRED")
    for number in range(1, count):
        await send(session, f"ask {number}", "INPUT_REQUIRED", taskId=task["id"])
    await send(session, "say 0", taskId=task["id"])


async def turns(session, count: int) -> None:
    conversation = str(uuid.uuid4())
    for _ in range(count):
        await send(session, "say 0", contextId=conversation)


async def tasks(session, count: int) -> None:
    await asyncio.gather(*(send(session, "say 0") for _ in range(count)))


async def subscribers(session, count: int) -> None:
    release.clear()
    body = rig.rpc("SubscribeToTask", id=(await send(session, "hold 0", "WORKING"))["id"])
    streams = await asyncio.gather(*(session.post(rig.URL, json=body) for _ in range(count)))
    release.set()
    assert all(b"COMPLETED" in said for said in await asyncio.gather(*(s.read() for s in streams)))


CASES = {
    "Data parts, appended singly": (1000, lambda s, n: send(s, f"singly {n}")),
    "Data parts, restated at the end": (1000, lambda s, n: send(s, f"restated {n}")),
    "Questions back in one task": (25, questions_back),
    "Turns of one conversation": (50, turns),
    "Tasks at once": (100, tasks),
    "Subscribers to one task": (100, subscribers),
    "Steps of a chain": (CHAINS[0], lambda s, n: send(s, "say 0", to=f"chain{n}")),
    "Rows of a for_each": (50, lambda s, n: send(s, f"table {n}", to="rows")),
}


@contextlib.asynccontextmanager
async def serving():
    runner = web.ServerRunner(web.Server(agent))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", AGENT_PORT, backlog=4096).start()
    settings = SETTINGS
    for count in CHAINS:
        steps = ", ".join(f'{{ id = "s{n}", agent = "a" }}' for n in range(count))
        settings += f"[workflows.chain{count}]\nsteps = [{steps}]\n"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "team.toml").write_text(settings)
        command = ["-m", "supervisor", "serve", "--port", rig.PORT, "--config", "team.toml"]
        with rig.running(command, rig.PORT, folder) as server:
            async with rig.new_session() as session:
                yield server, session
    await runner.cleanup()


async def growth() -> None:
    """The least CPU of three tries. `GROWTH=Turns` runs only the cases with that word."""
    async with serving() as (server, session):
        for name, (count, work) in CASES.items():
            if os.environ.get("GROWTH", "") not in name:
                continue
            costs = {count: [], 10 * count: []}
            for size in list(costs) * 3:
                before = server.cpu()
                await work(session, size)
                costs[size].append((server.cpu() - before) * 1000)
            few, many = map(min, costs.values())
            print(f"{name}, {count:,}: {few:.0f} ms; ten times: {many:.0f} ms; {many / few:.1f}x")
