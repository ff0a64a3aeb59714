"""The docs' snippets run, their links lead somewhere, and the references are complete."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import supervisor
from supervisor.settings import reading
from supervisor.settings.members import AgentSettings, OAuth
from supervisor.settings.schema import Settings
from supervisor.settings.values import Section
from tests.support.agent import data, says
from tests.support.servers import Process

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
SET_UP = ("scripts/", "python3 -m venv", ".venv/")
"""Commands that install or measure. CI runs the scripts itself."""


def snippets(language):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (kind, text) in enumerate(FENCE.findall(page.read_text()))
        if kind == language and not text.startswith(SET_UP)
    ]


@pytest.fixture
async def agents(world):
    """The docs' two agents, by the address that the docs give them."""
    apps = await world.agent(says("Two apps", data({"apps": 2})), card={"description": "Apps"})
    pulls = await world.agent(says("One pull request"), card={"description": "Pull requests"})
    return {"http://127.0.0.1:9001": apps, "http://127.0.0.1:9002": pulls}


def moved(text, servers):
    for address, server in servers.items():
        text = text.replace(address, server.url)
    return text


async def run(folder, *command, **env):
    env = {**os.environ, **env, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = await asyncio.to_thread(
        subprocess.run, command, capture_output=True, text=True, cwd=folder, env=env, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert not re.search(r'No answer from|"error"|RUN_ERROR', done.stdout)
    return done.stdout


@pytest.mark.parametrize("code", snippets("python"))
async def test_python_snippets_run(world, agents, code):
    printed = await run(world.folder, sys.executable, "-c", moved(code, agents))
    assert bool(printed) == ("print(" in code)


@pytest.mark.parametrize("script", snippets("sh"))
async def test_shell_snippets_run(world, agents, script):
    if (program := script.split()[0]) in ("curl", "jq") and not shutil.which(program):
        pytest.skip(f"needs {program}")
    argocd, github = agents.values()
    if script.startswith("a2a-supervisor serve"):
        serve, _, script = moved(script, agents).partition("\n")
        server = Process(*shlex.split(serve.rstrip("& "))[2:], cwd=world.folder)
        world.stack.callback(server.close)
        team = world.client((await server.start()).url)
    else:
        team = await world.process(argocd=argocd, github=github)
        team.config.rename(world.folder / "team.toml")
        server = team.server
    task = await team.send("@argocd @github What changed?")
    assert task["artifacts"][0]["metadata"]["sub_agents_completed"] == 2
    (world.folder / "supervisor.log").write_text("\n".join(map(json.dumps, server.log)))
    cases = FENCE.search((ROOT / "docs/routing.md").read_text().partition("`--cases`")[2])
    (world.folder / "cases.jsonl").write_text(cases[2])
    if script := moved(script, {**agents, "http://127.0.0.1:8000": team}):
        env = {"A2A_SUPERVISOR_URL": team.url, "TASK_ID": task["id"]}
        assert await run(world.folder, "sh", "-ec", script, **env)


@pytest.mark.parametrize("text", snippets("toml"))
def test_settings_snippets_load(tmp_path, monkeypatch, text):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, name)
    (path := tmp_path / "team.toml").write_text(text)
    assert reading.load(path, {}) != Settings()


BY_NAME = ("agents", "workflows")


def sections():
    yield from {"Top level": Settings, "`[agents.NAME]`": AgentSettings}.items()
    yield "`[agents.NAME.oauth]`", OAuth
    for name, field in Settings.model_fields.items():
        if name not in BY_NAME and (kind := section_in(field)):
            yield f"`[{name}]`", kind


def section_in(field):
    kinds = (field.annotation, *typing.get_args(field.annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), None)


@pytest.mark.parametrize(("heading", "kind"), list(sections()))
def test_the_reference_has_every_setting_with_its_default(heading, kind):
    table = (ROOT / "docs/settings.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", table, re.M))
    fields = {name: field for name, field in kind.model_fields.items() if not section_in(field)}
    fields = {name: field for name, field in fields.items() if name not in BY_NAME}
    assert rows.keys() == fields.keys()
    required = {name: "x" for name, field in fields.items() if field.is_required()}
    assert required.keys() == {name for name, default in rows.items() if default == "Required"}
    stated = {name: json.loads(cell.strip("`")) for name, cell in rows.items() if cell[0] == "`"}
    assert kind(**required, **stated) == kind(**required)


def test_the_python_page_has_every_public_name():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in supervisor.__all__ if f"`{name}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], name
