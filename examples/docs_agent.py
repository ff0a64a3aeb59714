"""Searches a checkout's Markdown files and cites its sources. On the official SDK."""

import math
import re
from collections import Counter

import checkout
import sdk_server
from a2a.helpers import new_text_part
from a2a.server.agent_execution import RequestContext
from a2a.server.tasks import TaskUpdater


def words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.lower())}


def topic(question: str) -> str:
    """An agent gets the whole question, so look for the clause that is meant for us."""
    clause = re.search(r"\b(?:docs|documentation)\b.*?\b(?:for|about|on)\b([^,;]+)", question, re.I)
    return clause[1] if clause else question


async def search(context: RequestContext, task: TaskUpdater) -> None:
    passages = [
        (name, text.count("\n", 0, found.start()) + 1, " ".join(found[0].split()))
        for name, text in (await checkout.files("*.md")).items()
        for found in re.finditer(r"(?<=\n\n)[^\W\d].*(?:\n.+)*", text)
    ]
    wanted = words(topic(context.get_user_input()))
    spread = Counter(word for *_, text in passages for word in words(text) & wanted)

    def score(passage: tuple[str, int, str]) -> float:
        return sum(
            math.log(1 + len(passages) / spread[word]) for word in words(passage[2]) & wanted
        )

    best = [passage for passage in sorted(passages, key=score, reverse=True)[:2] if score(passage)]
    opening = "The docs say:" if best else "The docs say nothing about that."
    await task.add_artifact([new_text_part(opening)], artifact_id="found")
    for name, line, text in best:
        await task.add_artifact(
            [new_text_part(f"\n\n> {text}\n>\n> `{name}:{line}`")],
            artifact_id="found",
            append=True,
            metadata={"source_documents": [{"source": f"{name}:{line}"}]},
        )
    await task.complete()


sdk_server.serve(
    search,
    "docs",
    "Searches the project's documentation and cites its sources.",
    ["Search the docs for synthesis", "What does the documentation say about restarts?"],
)
