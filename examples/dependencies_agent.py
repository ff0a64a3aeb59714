"""Reports what a checkout depends on. A supervisor with a team of one is an A2A server."""

import json
import re
import tomllib
from collections.abc import AsyncIterator

import checkout

from supervisor import RichReply, Supervisor


def declared(name: str, text: str) -> list[tuple[str, str]]:
    if name.endswith(".json"):
        return list(json.loads(text).get("dependencies", {}).items())
    lines = text.splitlines()
    if name.endswith(".toml"):
        lines = tomllib.loads(text).get("project", {}).get("dependencies", [])
    found = (re.match(r"(\w[\w.-]*)(?:\[.*?\])?([^;#]*)", line) for line in lines)
    return [(match[1], match[2].strip() or "any") for match in found if match]


async def dependencies(question: str) -> AsyncIterator[str | RichReply]:
    """Lists the packages and libraries that the project depends on, with their versions."""
    rows = []
    for name, text in (
        await checkout.files("pyproject.toml", "package.json", "requirements.txt")
    ).items():
        packages = declared(name, text)
        yield f"`{name}` declares {len(packages)} dependencies. "
        rows += [{"package": package, "version": version} for package, version in packages]
    yield RichReply(data=rows) if rows else "No dependencies are declared."


server = Supervisor(name="dependencies", description=dependencies.__doc__)
server.add_agent(dependencies, examples=["List the dependencies", "Which packages do we need?"])
checkout.serve(server.app)
