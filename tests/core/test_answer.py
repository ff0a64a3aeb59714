import asyncio
import copy
import random

import pytest

from supervisor import RichReply, Supervisor, Update
from supervisor.core.answer import compose
from supervisor.core.events import Reply

FILE = {"url": "https://files.example/a.png", "mediaType": "image/png"}
A2UI = {"data": {"surface": 1}, "metadata": {"mimeType": "application/json+a2ui"}}
CODE = {"text": "SELECT 1", "mediaType": "text/x-sql"}


def rich(*parts, text=""):
    return Reply(text, list(parts))


def tagged(part, agent):
    return {**part, "metadata": {**part.get("metadata", {}), "source_agent": agent}}


def test_a_second_call_never_overwrites_the_first():
    replies = {"x": [rich({"data": 0}), rich({"data": False})], "y": [rich({"data": [1, 2]})]}
    merged = compose(replies, {})["parts"][1]
    assert merged == {
        "data": {"x": [0, False], "y": [1, 2]},
        "metadata": {"counts": {"x": 2, "y": 1}},
    }


def test_files_code_and_typed_data_stay_parts_of_their_own_after_the_merged_data():
    replies = {
        "x": [rich(FILE, A2UI)],
        "y": [rich(CODE, {"data": 1, "mediaType": "application/json"})],
    }
    _, merged, *own = compose(replies, {})["parts"]
    assert merged["data"] == {"y": 1}
    assert own == [tagged(FILE, "x"), tagged(A2UI, "x"), tagged(CODE, "y")]


def test_there_is_no_merged_part_when_no_agent_has_data():
    assert compose({"x": [Reply("a")], "y": [Reply("b")]}, {}, "both")["parts"] == [
        {"text": "both"}
    ]


def test_a_pass_through_keeps_every_calls_parts_in_order_and_takes_no_words():
    answer = compose({"x": [Reply("first"), rich(CODE, {"text": "last"})]}, {}, "a model's words")
    assert answer["parts"] == [{"text": "first"}, tagged(CODE, "x"), {"text": "last"}]
    assert answer["metadata"]["sub_agents_completed"] == 1


def test_one_agents_metadata_is_kept_with_ours_winning():
    about = compose({"x": [Reply("a", metadata={"mode": "theirs", "cost": 3})]}, {})["metadata"]
    assert (about["mode"], about["cost"], about["routed_to"]) == ("text", 3, "x")


def test_sources_are_merged_and_tagged_and_the_replies_are_unchanged():
    replies = {name: [Reply("t", [FILE], sources=[{"title": name}])] for name in "xy"}
    before = copy.deepcopy(replies)
    sources = compose(replies, {})["metadata"]["source_documents"]
    assert sources == [{"title": name, "source_agent": name} for name in "xy"]
    assert replies == before


@pytest.mark.parametrize("seed", range(40))
async def test_in_any_interleaving_with_any_failures_each_answer_appears_exactly_once(seed):
    chance = random.Random(seed)
    names = [f"a{n}" for n in range(chance.randint(1, 5))]
    pieces = {name: [f"<{name}.{n}>" for n in range(chance.randint(1, 4))] for name in names}
    fates = {
        name: chance.choice(["text", "text", "data", "data", "raise", "junk"]) for name in names
    }
    turns = [name for name in names for _ in range(len(pieces[name]) + 1)]
    chance.shuffle(turns)

    def agent(name):
        async def speak(_):
            last = {"text": "", "data": RichReply(data={"of": name})}.get(fates[name], 7)
            for piece in [*pieces[name], last]:
                while turns[0] != name:
                    await asyncio.sleep(0)
                turns.pop(0)
                if piece == 7 and fates[name] == "raise":
                    raise RuntimeError("broke")
                yield piece

        return speak

    async with Supervisor({name: agent(name) for name in names}, router="all") as supervisor:
        *updates, answer = [item async for item in supervisor.stream("q")]

    answered = [name for name in names if fates[name] in ("text", "data")]
    for name in names:
        whole = "".join(pieces[name])
        live = "".join(u.text for u in updates if isinstance(u, Update) and u.agent == name)
        assert live == whole
        assert answer.text.count(whole) == answer.text.count(pieces[name][0]) == (name in answered)
        assert answer.text.count(f"No answer from {name}") == (name not in answered)
        assert repr(answer.parts).count(repr({"of": name})) == (fates[name] == "data")
    assert answer.state == ("completed" if answered else "failed")
    assert answer.metadata.get("agents_consulted", []) == answered
    assert (answer.metadata.get("mode") == "synthesis") == (len(answered) > 1)


def test_an_agent_that_answered_another_call_is_not_said_to_have_given_no_answer():
    note = compose({"x": [Reply("a")]}, {"x": "boom", "y": "down"})["parts"][-1]["text"]
    assert note == "\n\nOne call to x failed: boom\nNo answer from y: down"


def test_our_keys_are_ours_even_when_we_do_not_set_them():
    own = {"usage": {"input_tokens": "many"}, "approvals": [{"approved": True}]}
    about = compose({"a": [Reply("x", metadata={**own, "trace": 1})]}, {})["metadata"]
    assert about["agent_metadata"] == own and about["trace"] == 1
    assert not about.keys() & own.keys()
