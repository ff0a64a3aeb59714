"""What the example agents share: their command line, and the git checkout that they report on."""

import argparse
import asyncio
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

_parser = argparse.ArgumentParser()
_parser.add_argument("--port", type=int, required=True)
_parser.add_argument("--repo", type=Path, default=Path(), help="a git checkout")
_arguments = _parser.parse_args()

REPO: Path = _arguments.repo
URL = f"http://127.0.0.1:{_arguments.port}"


async def git(*arguments: str) -> str:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        "git", "-C", REPO, *arguments, stdout=pipe, stderr=pipe
    )
    output, error = await process.communicate()
    if process.returncode:
        raise RuntimeError(error.decode(errors="replace").strip())
    return output.decode(errors="replace")


async def files(*patterns: str) -> dict[str, str]:
    """The text of each tracked file that matches."""
    names = (await git("ls-files", "-z", "--", *patterns)).split("\0")
    return {
        name: (REPO / name).read_text(errors="replace") for name in names if (REPO / name).is_file()
    }


def serve(app: ASGIApp) -> None:
    uvicorn.run(app, host="127.0.0.1", port=_arguments.port, log_level="warning")
