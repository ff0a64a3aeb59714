"""A team with a workflow that has every kind of step."""

import asyncio
from types import SimpleNamespace

from tests.page.browsing import button, expect
from tests.support.agent import data, says

APPS = [
    {"name": "checkout", "health": "Degraded", "version": "4.2.1", "restarts": 14},
    {"name": "search", "health": "Healthy", "version": "2.0.9", "restarts": 0},
    {"name": "payments", "health": "Missing", "version": "7.1.0", "restarts": 3},
]
STEPS = [
    {"id": "apps", "agent": "argocd", "ask": "List the apps in {env}", "show": False},
    {"id": "failing", "sql": "SELECT * FROM apps WHERE health <> 'Healthy'"},
    {
        "id": "commits",
        "agent": "github",
        "for_each": "SELECT name FROM failing",
        "ask": "Latest commit of {name}",
    },
    {
        "id": "page",
        "agent": "pagerduty",
        "after": ["failing"],
        "when": "SELECT count(*) > 2 FROM failing",
    },
    {
        "id": "ticket",
        "agent": "jira",
        "after": ["commits", "page"],
        "ask": "Open an incident for the failing apps in {env}",
        "attach": ["failing"],
        "approve": True,
    },
    {"id": "notify", "agent": "slack", "ask": "Filed {ticket.key}"},
]
ABOUT = {
    "argocd": ("Deployments and their health", "Which apps are out of sync?"),
    "github": ("Commits and pull requests", "What was merged today?"),
    "pagerduty": ("Who is on call", "Who is on call this week?"),
    "jira": ("Tickets and incidents", "List my open tickets"),
    "slack": ("Posts to channels", "Summarise #incidents"),
}


async def incident(world, settings=None, approvers=None, **scripts):
    """`go` lets the last row of `commits` answer."""
    go = asyncio.Event()

    def commit(sent):
        name = sent["parts"][0]["text"].split()[-1]
        return [go] * (name == "payments") + says(f"**{name}**: raise the pool's size")

    scripts = {
        "argocd": says("Three apps", data(APPS)),
        "github": commit,
        "pagerduty": says("Paged"),
        "jira": says("Opened OPS-7", data({"key": "OPS-7"})),
        "slack": says("Posted to #incidents"),
    } | scripts
    agents = {name: await world.agent(script) for name, script in scripts.items()}
    tables = {
        name: {"url": agents[name].url, "description": about, "examples": [example]}
        for name, (about, example) in ABOUT.items()
    }
    if approvers:
        tables["jira"] |= {"approve": True, "approvers": approvers}
    workflow = {
        "description": "Finds failing apps and their latest commits, and opens a ticket",
        "inputs": {"env": {"enum": ["staging", "prod"], "default": "prod"}},
        "steps": STEPS,
    }
    team = await world.team({**(settings or {}), "workflows": {"incident": workflow}}, **tables)
    return SimpleNamespace(url=team.url, client=team, go=go, **agents)


async def launch(page, env="prod"):
    await page.get_by_role("button", name="incident Finds").click()
    await page.get_by_label("env").select_option(label=env)
    await button(page, "Run").click()
    await expect(page.locator(".workflow")).to_be_visible()


def step(page, name):
    return page.locator(f'.workflow [data-step="{name}"]')
