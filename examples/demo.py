"""Starts the example team, asks two questions and runs a workflow. Usage: demo.py [CHECKOUT]"""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

HERE = Path(__file__).parent
SUPERVISOR = [sys.executable, "-m", "supervisor"]
QUESTIONS = [
    "Show the last 3 commits, search the docs for synthesis, and list the dependencies",
    "Show the last 5 commits",
]


def free_port(wanted: int = 0) -> int:
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", wanted)) as probe:
        return probe.getsockname()[1]
    return free_port()


def start(stack: contextlib.ExitStack, command: list, **options) -> subprocess.Popen:
    process = subprocess.Popen([str(word) for word in command], **options)
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return process


def wait_for(process: subprocess.Popen, url: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while process.poll() is None:
        with contextlib.suppress(OSError), direct.open(f"{url}/.well-known/agent-card.json"):
            return
        time.sleep(0.1)
    sys.exit(f"{' '.join(process.args)} did not start")


def run(url: str, *words: str) -> subprocess.CompletedProcess:
    print(f"\n$ a2a-supervisor {shlex.join(words)}\n", flush=True)
    return subprocess.run([*SUPERVISOR, *words, "--url", url], check=False)


def upkeep(url: str) -> None:
    """In a terminal, `ask` puts the approval to you. Otherwise it leaves the task waiting."""
    asked = run(url, "ask", "@upkeep")
    if asked.returncode != 3:
        return asked.check_returncode()
    run(url, "approvals")
    listed = subprocess.check_output([*SUPERVISOR, "approvals", "--json", "--url", url])
    [approval] = json.loads(listed)["approvals"]
    return run(url, "ask", "yes", "--task", approval["id"].partition(".")[0]).check_returncode()


def main(stack: contextlib.ExitStack) -> None:
    repo = Path(sys.argv[1]).resolve() if sys.argv[1:] else HERE.parent
    agents = {}
    for name in ("commits", "docs", "dependencies", "release"):
        port = free_port()
        command = [sys.executable, HERE / f"{name}_agent.py", "--port", port, "--repo", repo]
        agents[f"http://127.0.0.1:{port}"] = start(stack, command)
    for address, process in agents.items():
        wait_for(process, address)

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    log = stack.enter_context((folder / "supervisor.log").open("w"))
    url = f"http://127.0.0.1:{(port := free_port(8000))}"
    commits, *others = agents
    flags = ["--config", HERE / "upkeep.toml", *(f"--agent={address}" for address in others)]
    env = {**os.environ, "COMMITS": commits, "REPO": str(repo)}
    command = [*SUPERVISOR, "serve", "--port", port, *flags]
    wait_for(start(stack, command, stderr=log, cwd=folder, env=env), url)

    lines = stack.enter_context(open(log.name))  # noqa: SIM115
    for question in QUESTIONS:
        run(url, "ask", question).check_returncode()
        print("\nIn the log:", *(line for line in lines if " mode=" in line), flush=True)
    upkeep(url)

    print(f"The chat page is at {url}/ (try: Draft the release notes)", flush=True)
    if sys.stdin.isatty() and sys.stdout.isatty():
        print("Serving until Ctrl-C.")
        while True:
            print(lines.read(), end="", flush=True)
            time.sleep(0.2)
    print("Stopping. Run from a terminal, the demo keeps serving.")


signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
    main(stack)
