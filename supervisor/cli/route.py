"""`route`."""

import asyncio
import json
import sys
from pathlib import Path

from protocol.models import Message
from supervisor.cli import scores
from supervisor.cli.cases import read_cases
from supervisor.cli.team import TeamFlags
from supervisor.cli.terminal import columns
from supervisor.core.caller import Caller
from supervisor.engine import Engine
from supervisor.observe import logs
from supervisor.planning.routing.router import Choice


def run(flags: TeamFlags, question: str | None, cases: Path | None, as_json: bool) -> None:
    settings = flags.settings(store="memory://")
    engine = flags.supervisor(settings.model_copy(update={"model": None}))._engine
    logs.configure("text", "warning")
    if settings.model and settings.model.max_rounds:
        print("This is the router's choice; it plans only if the model fails.", file=sys.stderr)
    with asyncio.Runner() as runner:
        try:
            runner.run(engine.tasks())
            runner.run(engine.team.settled())

            def choose(text: str) -> list[Choice]:
                return runner.run(_choose(engine, text))

            if cases:
                report = scores.score(read_cases(cases, engine.team), choose)
                print(json.dumps(report) if as_json else scores.describe(report))
                return
            lines = (raw.decode("utf-8-sig", "replace").strip() for raw in sys.stdin.buffer)
            for text in lines if question is None else [question]:
                print(_explain(choose(text), as_json), flush=True)
        finally:
            runner.run(engine.aclose(0))


async def _choose(engine: Engine, text: str) -> list[Choice]:
    caller = Caller(operator=True)
    message: Message = {"messageId": "", "role": "ROLE_USER", "parts": [{"text": text}]}
    if named := engine.team.named_in(message, caller):
        return [Choice(name, "named by the user") for name in named]
    return (await engine.planner.dispatcher.route(text, caller)).choices


def _explain(choices: list[Choice], as_json: bool) -> str:
    if as_json:
        return json.dumps({"agents": [choice.agent for choice in choices]})
    return columns([[choice.agent, choice.reason] for choice in choices]) or "No agent fits."
