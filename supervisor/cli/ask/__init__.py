"""`ask`."""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from rich.console import Console

from protocol.models import WAITING, Part, State
from supervisor.cli.ask import prompt, view
from supervisor.cli.flags import TeamFlags
from supervisor.cli.remote import RemoteSupervisor
from supervisor.cli.terminal import one_line, printable, printable_json, without_escapes
from supervisor.core import markdown
from supervisor.core.decoding import decode
from supervisor.core.updates import Answer, Update
from supervisor.errors import SettingsError
from supervisor.observe import logs

_CONFIG = "A2A_SUPERVISOR_CONFIG"


def run(
    question: str,
    url: str | None,
    flags: TeamFlags,
    token: str,
    context_id: str | None,
    task_id: str | None,
    attach: list[str],
    reply_to: str | None,
    as_json: bool,
) -> int:
    question = decode(sys.stdin.buffer.read()).strip() if question == "-" else question
    if not question.strip():
        raise SettingsError("the question is empty")
    if url and flags.agents:
        raise SettingsError("--url asks a running supervisor, so --agent cannot go with it")
    if not flags.agents and flags.config in (None, Path(os.environ.get(_CONFIG, ""))):
        url = url or os.environ.get("A2A_SUPERVISOR_URL")  # It outranks that variable, not a flag.
    in_process = not url and bool(flags.config or flags.agents)
    if flags.others["model"]["name"] and not in_process:
        raise SettingsError("--model needs --agent or --config: a running supervisor has its own")
    local = None
    if in_process:  # A server may have the configured store, and one question needs none.
        local = flags.supervisor(flags.settings(store="memory://", server={"grace": 0}))
    supervisor = local or RemoteSupervisor(url, token)
    logs.configure("text", "error")
    console = Console(highlight=False) if sys.stdout.isatty() and not as_json else None
    parts: list[Part] = [{"text": question}]
    with asyncio.Runner() as runner:
        try:
            while True:
                items = supervisor.stream(
                    parts, context_id=context_id, task_id=task_id, attach=attach, reply_to=reply_to
                )
                answer = runner.run(_watch(items, console))
                state = answer.task["status"]["state"]
                if not (state in WAITING and console and sys.stdin.isatty()):
                    break
                parts, task_id = prompt.reply_to(answer, console), answer.task_id
                attach, reply_to = [], answer.question_id
        except EOFError:
            return 3
        finally:
            if local:
                runner.run(local.aclose())
    _print(answer, console, as_json)
    _warn(answer)
    if console and not local:
        named = (f" [--attach {r['name']}]" for r in answer.metadata.get("named_results", []))
        hint = one_line(f"To go on: --context {answer.context_id}{''.join(named)}")
        console.print(f"\n{hint}", style="dim", markup=False)
    if state in WAITING:
        how = "ask again in a terminal" if local else f"reply with --task {answer.task_id}"
        how += "" if local else f" --reply-to {answer.question_id}"
        print(f"The task waits for you: {how}.", file=sys.stderr)
    return 0 if state == State.COMPLETED else 3 if state in WAITING else 1


async def _watch(items: AsyncIterator[Update | Answer], console: Console | None) -> Answer:
    progress = view.Progress(console) if console else None
    with progress.live if progress else contextlib.nullcontext():
        async for item in items:
            if isinstance(item, Answer):
                answer = item
            elif progress:
                progress.take(item)
        if progress:
            progress.finish()
    return answer


def _print(answer: Answer, console: Console | None, as_json: bool) -> None:
    if as_json:
        print(printable_json(markdown.pretty(answer.task)))
    elif answer.state in ("failed", "rejected", "canceled"):
        outcome = "failed" if answer.state == "failed" else f"was {answer.state}"
        print(f"The task {outcome}.\n{printable(answer.text)}", file=sys.stderr)
    elif console:
        console.print(view.draw(answer.parts, answer.metadata))
    else:
        print(markdown.paragraphs(map(_plain, answer.parts[: 1 if answer.approval else None])))


def _warn(answer: Answer) -> None:
    notes = [answer.metadata.get("model_fallback")]
    unknown = answer.metadata.get("agents_unavailable", [])
    notes += [f"{name} is down and has no card yet, so it was not considered" for name in unknown]
    for note in filter(None, notes):
        print(f"warning: {one_line(note)}", file=sys.stderr)


def _plain(part: Part) -> str:
    if "data" in part:
        return printable_json(markdown.pretty(part["data"]))
    return without_escapes(part["text"]) if "text" in part else view.describe_file(part)
