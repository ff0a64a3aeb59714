"""Reports a checkout's commits as a table. A supervisor with a team of one is an A2A server."""

import re
from collections.abc import AsyncIterator

import checkout

from supervisor import RichReply, Supervisor


async def commits(question: str) -> AsyncIterator[str | RichReply]:
    """Lists the latest commits in the git history, with their dates and sizes."""
    asked = re.search(r"(\d{1,3})\s+(?:\w+\s+)?commits", question)
    count = asked[1] if asked else "1" if "last commit " in question else "5"
    paths = re.findall(r" of `(.+)`", question)
    style = "--format=%x00%h%x09%as%x09%s"
    log = await checkout.git("log", f"-{count}", "--numstat", style, "--", *paths)
    rows = []
    for entry in log.split("\0")[1:]:
        commit, date, subject = entry.partition("\n")[0].split("\t", 2)
        sizes = re.findall(r"^(\d+)\t(\d+)\t", entry, re.M)
        added, removed = (sum(int(size[side]) for size in sizes) for side in (0, 1))
        row = {"commit": commit, "date": date, "subject": subject, "added": added}
        rows.append(row | {"removed": removed} | ({"path": paths[0]} if paths else {}))
    yield f"The latest {len(rows)} commits "
    yield f"add {sum(row['added'] for row in rows):,} lines "
    yield f"and remove {sum(row['removed'] for row in rows):,}."
    yield RichReply(data=rows)


server = Supervisor(name="commits", description=commits.__doc__)
server.add_agent(commits, examples=["Show the last 5 commits", "What changed recently?"])
checkout.serve(server.app)
