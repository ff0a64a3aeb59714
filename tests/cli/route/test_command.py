import asyncio
import json

import pytest

from supervisor.cli.flags import TeamFlags
from supervisor.cli.route import run
from supervisor.errors import SettingsError
from supervisor.observe import logs
from tests.support.agent import says
from tests.support.model import Model, calls
from tests.support.world import toml

CASES = [
    {
        "text": "and in staging?",
        "agents": ["apps"],
        "earlier": ["unpaid invoices", "list the apps"],
    },
    {"text": "why?", "agents": ["bills"], "earlier": {"text": "hm", "agents": "bills"}},
    {"text": "thanks", "agents": [], "earlier": "list the apps"},
    {"text": "sing", "agents": ["apps"]},
]


async def scored(world, capsys, cases, settings=None, **options):
    url = (await world.agent(says("never asked"))).url
    agents = {"apps": {"url": url}, "bills": {"url": url, "description": "Unpaid invoices"}}
    (config := world.folder / "team.toml").write_text(toml({"agents": agents, **(settings or {})}))
    (path := world.folder / "cases.json").write_text(json.dumps(cases))
    flags = TeamFlags(config, [], {})
    passed = await asyncio.to_thread(run, flags, None, path, True, **options)
    return passed, json.loads(capsys.readouterr().out)


@pytest.fixture(autouse=True)
def _leave_the_log_as_it_is(monkeypatch):
    monkeypatch.setattr(logs, "configure", lambda *_: None)


@pytest.mark.parametrize(("least", "is_enough"), [(0.75, True), (0.76, False)])
async def test_cases_with_earlier_turns_are_held_to_an_accuracy(world, capsys, least, is_enough):
    passed, report = await scored(world, capsys, CASES, min_accuracy=least)
    assert (passed, report["correct"]) == (is_enough, 3)


async def test_the_models_plan_is_scored_and_its_fallbacks_are_counted(world, capsys):
    model = Model(calls(apps="Sing?"), 500)
    cases = [CASES[3] | {"earlier": [{"text": "hum", "answer": "Hmm."}]}, CASES[1]]
    _, report = await scored(world, capsys, cases, await model.start(world), by_model=True)
    assert (report["correct"], report["model_fallbacks"]) == (2, 1)
    assert model.told(0, "assistant") == ["Hmm."]


@pytest.mark.parametrize(
    ("cases", "options", "cause"),
    [
        (CASES, {"by_model": True}, r"needs a \[model\]"),
        (CASES, {"min_accuracy": 90}, "from 0 to 1"),
        ([CASES[3] | {"earlier": [3]}], {}, "item 1: earlier: a turn is"),
        ([CASES[3] | {"earlier": [{"text": "a", "agents": ["bils"]}]}], {}, "unknown agent 'bils'"),
    ],
)
async def test_a_mistake_names_its_cause(world, capsys, cases, options, cause):
    with pytest.raises(SettingsError, match=cause):
        await scored(world, capsys, cases, **options)
