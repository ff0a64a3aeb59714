"""A workflow that uses most of what a workflow can, with scripted agents for it."""

from tests.support.agent import data, says

APPS = [
    {"name": "web", "build": 1, "health": "Healthy"},
    {"name": "cart", "build": 4211.0, "health": "Degraded"},
    {"name": "pay", "build": 10**30, "health": "Missing"},
]

INCIDENT = {
    "description": "Finds failing apps and their latest commits, and opens a ticket",
    "inputs": {"env": {"enum": ["staging", "prod"], "default": "prod"}},
    "steps": [
        {"id": "apps", "agent": "argocd", "ask": "List the apps in {env}", "show": False},
        {"id": "failing", "sql": "SELECT name, build FROM apps WHERE health <> 'Healthy'"},
        {
            "id": "commits",
            "agent": "github",
            "for_each": "SELECT name FROM failing",
            "ask": "Latest commits of {name}",
        },
        {
            "id": "ticket",
            "agent": "jira",
            "when": "SELECT count(*) FROM failing",
            "arguments": {"title": "Incident: {question}"},
            "attach": ["failing", "commits"],
            "approve": True,
        },
        {"agent": "slack", "ask": "Filed {ticket.key}"},
    ],
}


async def incident_agents(world):
    def commits(sent):
        return says(data([{"app": sent["parts"][0]["text"].split()[-1]}]))

    return {
        "argocd": await world.agent(says("Three apps", data({"apps": APPS}))),
        "github": await world.agent(commits),
        "jira": await world.agent(says("Filed.", data({"key": "OPS-7"}))),
        "slack": await world.agent(says("Posted.")),
    }
