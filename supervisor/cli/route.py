"""`route`."""

import asyncio
import json
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from protocol.models import Json, Message
from supervisor import logs
from supervisor.cli.cases import Case, read_cases
from supervisor.cli.team import TeamFlags
from supervisor.cli.terminal import columns, one_line
from supervisor.engine import Engine
from supervisor.planning.router import Choice
from supervisor.progress import Caller

_NOBODY = "(none)"


def run(flags: TeamFlags, question: str | None, cases: Path | None, as_json: bool) -> None:
    engine = flags.supervisor(store="memory://", without_model=True)._engine
    logs.configure("text", "warning")
    with asyncio.Runner() as runner:
        try:
            runner.run(engine.tasks())
            runner.run(engine.team.settled())

            def choose(text: str) -> list[Choice]:
                return runner.run(_choose(engine, text))

            if cases:
                report = _score(read_cases(cases, engine.team), choose)
                print(json.dumps(report) if as_json else _describe(report))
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
    return await engine.planner.dispatcher.choose(text, caller, ())


def _explain(choices: list[Choice], as_json: bool) -> str:
    if as_json:
        return json.dumps({"agents": [choice.agent for choice in choices]})
    return columns([[choice.agent, choice.reason] for choice in choices]) or "No agent fits."


def _score(cases: list[Case], choose: Callable[[str], list[Choice]]) -> Json:
    """A case is right only if exactly its agents are chosen."""
    tallies: dict[str, Counter[str]] = {}
    confusions: dict[tuple[str, str], list[str]] = {}
    correct = 0
    for text, wanted in cases:
        chosen = {choice.agent for choice in choose(text)}
        correct += chosen == wanted
        for agent in wanted | chosen:
            outcome = (
                "found" if agent in wanted & chosen else "missed" if agent in wanted else "extra"
            )
            tallies.setdefault(agent, Counter(found=0, missed=0, extra=0))[outcome] += 1
        for missed in (wanted - chosen or [_NOBODY]) if chosen != wanted else ():
            for extra in chosen - wanted or [_NOBODY]:
                confusions.setdefault((missed, extra), []).append(text)
    ranked = sorted(confusions.items(), key=lambda item: (-len(item[1]), item[0]))
    return {
        "cases": len(cases),
        "correct": correct,
        "accuracy": round(correct / len(cases), 4),
        "agents": dict(sorted(tallies.items())),
        "confusions": [
            {"expected": missed, "chosen": extra, "count": len(texts), "example": texts[0]}
            for (missed, extra), texts in ranked
        ],
    }


def _describe(report: Json) -> str:
    head = (
        f"{report['correct']} of {report['cases']} cases right (accuracy {report['accuracy']:.3f})"
    )
    agents = [[name, *map(str, tally.values())] for name, tally in report["agents"].items()]
    sections = [head, columns([["agent", "found", "missed", "extra"], *agents])]
    if confusions := report["confusions"][:15]:
        rows = [
            [c["expected"], c["chosen"], str(c["count"]), one_line(c["example"])[:70]]
            for c in confusions
        ]
        sections.append(columns([["expected", "chosen instead", "times", "example"], *rows]))
        sections.append("To mend a confusion, add such questions to the expected agent's examples.")
    return "\n\n".join(sections)
