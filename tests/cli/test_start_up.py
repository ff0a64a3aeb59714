"""What a command imports. Each of these libraries would add to the start-up of everyone."""

import os
import subprocess

from tests.support.servers import command, free_port

EXTRAS = {"authlib", "httpx2", "mcp", "numpy", "onnxruntime", "psycopg", "pydantic_ai", "redis"}
EXTRAS |= {"huggingface_hub", "openai", "opentelemetry.exporter", "opentelemetry.sdk", "tokenizers"}
SELDOM_USED = {"chardet", "cryptography", "jsonschema", "jwt", "markdown_it", "rich"}


def imported_by(*arguments, until, cwd=None):
    env, names = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}, set()
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command(*arguments), cwd=cwd, env=env, **output) as process:
        try:
            while until not in (line := next(process.stdout)):
                names.add(line.rpartition("|")[2].strip())
        finally:
            process.kill()
    return names


def test_a_bare_serve_imports_no_library_that_it_does_not_use(tmp_path):
    agent = f"http://127.0.0.1:{free_port()}"
    names = imported_by("serve", "--port", 0, "--agent", agent, until="Serving", cwd=tmp_path)
    assert "uvicorn" in names and not names & (EXTRAS | SELDOM_USED)


def test_help_imports_no_part_of_the_server():
    names = imported_by("--help", until="Usage:")
    assert "typer" in names and not names & {"aiohttp", "pydantic", "starlette", "rich"}
