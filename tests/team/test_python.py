import threading
from types import MappingProxyType

import pytest
from pydantic import BaseModel

from supervisor import RichReply, Supervisor
from supervisor.errors import SettingsError
from tests.support.servers import until


def in_a_thread():
    return threading.current_thread() is not threading.main_thread()


async def test_a_plain_generator_streams_from_a_thread(world):
    go = threading.Event()

    def agent(question):
        yield "Two "
        go.wait(30)
        yield RichReply("apps", {"in a thread": in_a_thread()})

    world.stack.callback(go.set)
    stream = await (await (await world.team(x=agent)).open("q")).read_to("x", "Two ")
    go.set()
    text, data = (await stream.read()).answer["parts"]
    assert text["text"] == stream.texts["x"] == "Two apps"
    assert data["data"] == {"in a thread": True}


async def test_a_plain_function_may_return_any_iterator(world):
    stream = await (await world.team(x=lambda question: map(str.upper, "ab"))).stream("q")
    assert stream.answer["parts"] == [{"text": "AB"}]


async def test_a_plain_generator_that_raises_fails_its_call(world):
    def agent(question):
        yield "Half"
        raise RuntimeError("no cluster")

    stream = await (await world.team(x=agent)).stream("q")
    assert stream.state == "failed" and "RuntimeError: no cluster" in stream.last_words


@pytest.mark.parametrize("stop", ["cancel", "limit"])
async def test_a_plain_generator_that_is_stopped_cleans_up_in_a_thread(world, stop):
    go, after = threading.Event(), []

    def agent(question):
        try:
            yield "Two "
            go.wait(30)
            yield "x" * 1000
            after.append("went on")
        finally:
            after.append(in_a_thread())

    world.stack.callback(go.set)
    team = await world.team({"limits": {"reply_size": 500}}, x=agent)
    stream = await (await team.open("q")).read_to("x", "Two ")
    if stop == "cancel":
        await team.cancel(stream.task["id"])
    go.set()
    assert await until(lambda: after) == [True]
    assert (await stream.read()).texts == {"x": "Two "}


async def test_data_may_hold_models_arrays_and_mappings_but_not_just_any_object(world):
    class App(BaseModel):
        name: str

    class Array:
        def tolist(self):
            return [1, 2]

    good = RichReply(data=[App(name="web"), Array(), MappingProxyType({"a": 1})])
    team = await world.team(good=lambda _: good, bad=lambda _: RichReply(data=[object()]))
    [part] = (await team.stream("@good")).answer["parts"]
    assert part["data"] == [{"name": "web"}, [1, 2], {"a": 1}]
    assert "cannot be sent as JSON" in (await team.stream("@bad")).last_words


@pytest.mark.parametrize(
    ("target", "fault"), [("json:missing", "cannot load json:missing"), ("json", "module:function")]
)
def test_a_setting_that_names_no_function_is_refused(target, fault, monkeypatch):
    monkeypatch.syspath_prepend(".")  # So that what the loader adds to the path is undone.
    with pytest.raises(SettingsError, match=f"agents.x.python: .*{fault}"):
        Supervisor({"x": {"python": target}})
