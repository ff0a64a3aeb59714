"""What live frameworks send and expect, played by the scripted agent."""

from tests.support.agent import data, says, status


async def test_a_plain_reply_reaches_an_adk_long_running_tool_as_its_result(world):
    call = {"id": "c1", "name": "ask_user", "args": {"question": "Which harbour?"}}
    tags = {"adk_type": "function_call", "adk_is_long_running": True}
    agent = await world.agent([status("input-required", data(call, metadata=tags))], says("Calm."))
    team = await world.team(x=agent)
    asked = await team.stream("tides")
    assert asked.last_words == "Which harbour?"
    await team.stream("North", taskId=asked.task["id"])
    result = {"id": "c1", "name": "ask_user", "response": {"result": "North"}}
    assert agent.messages[1]["parts"] == [data(result, metadata={"adk_type": "function_response"})]


async def test_beeais_untagged_tool_steps_are_activity(world):
    steps = [data({"type": kind, "tool_name": "tide"}) for kind in ("tool-call", "tool-result")]
    team = await world.team(x=[status("working", *steps), status("completed", "Calm.")])
    stream = await team.stream("tides")
    assert stream.answer["parts"] == [{"text": "Calm."}] and stream.progress("activity")
