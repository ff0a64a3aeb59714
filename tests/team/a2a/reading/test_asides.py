"""Each row has the shape that its framework's A2A server gives it."""

import pytest

from tests.support.agent import DONE, artifact, data, message, status
from tests.support.reading import CUT, Reading, task, working

ANSWER = artifact("Two apps", id="answer")
PARTIAL = {"adk_partial": True}


def tagged(event, metadata):
    [(kind, update)] = event.items()
    return {kind: {**update, "metadata": metadata}}


def spoken(value):
    return status("working", data(value))


INTERNALS = {
    "LangGraph": spoken({"tool_results": [{"toolCallId": "c", "content": "[1]", "name": "apps"}]}),
    "Solace's request": spoken({"type": "llm_invocation", "request": {"system": "Be brief"}}),
    "Solace's response": spoken({"type": "llm_response", "data": {}}),
    "Solace's progress": spoken({"type": "agent_progress_update", "status_text": "Looking"}),
    "Solace's tool": spoken({"type": "tool_invocation_start", "tool_name": "a", "tool_args": {}}),
    "Solace's result": spoken({"type": "tool_result", "tool_name": "a", "result_data": [1]}),
    "Solace's thought": spoken({"type": "thinking_content", "content": "hmm"}),
    "Solace's workflow": spoken({"type": "workflow_node_execution_start", "node_id": "n"}),
    "BeeAI": spoken({"type": "tool-call", "tool_name": "a"}),
    "Gemini CLI's thought": tagged(spoken({"subject": "hmm"}), {"coderAgent": {"kind": "thought"}}),
    "Gemini CLI's tool": tagged(
        spoken({"status": "ok"}), {"coderAgent": {"kind": "tool-call-update"}}
    ),
    "kagent": status("working", data({"name": "a"}, metadata={"kagent_type": "function_response"})),
    "AgentScope": artifact({"text": "hmm", "metadata": {"_agentscope_block_type": "thinking"}}),
    "AG2": artifact(data({"name": "a"}, mediaType="application/vnd.ag2.tool-call+json")),
    "Agno": tagged(status("working", "hmm"), {"agno_content_category": "reasoning"}),
    "a tag on an update": tagged(artifact(data([1])), {"type": "tool_result"}),
    "a tag in camel case": artifact(data([1]), metadata={"eventType": "toolCall"}),
    "a flag": artifact("hmm", metadata={"isThinking": True}),
    "progress": artifact(data({"percent": 5}), metadata={"kind": "progress"}),
    "partial data": artifact(data({"rows": []}, metadata={"partial": True})),
    "a tagged closing": status("completed", data([1]), metadata={"type": "tool_result"}),
}


@pytest.mark.parametrize("event", INTERNALS.values(), ids=INTERNALS)
def test_an_agents_internals_are_no_part_of_its_reply(event):
    reply = Reading(event, ANSWER, DONE).reply
    assert (reply.text, reply.parts) == ("Two apps", [])


def test_progress_shows_as_activity_and_the_agents_prompt_does_not():
    activity = Reading(
        *(INTERNALS[f"Solace's {n}"] for n in ("request", "progress", "tool"))
    ).activity
    assert activity.split() == ["llm_invocation", "Looking", "a({})"]


@pytest.mark.parametrize(
    "event",
    [
        spoken({"type": "table", "rows": []}),
        spoken({"type": "student_progress"}),
        spoken({"tool_results": [], "total": 0}),
        spoken({}),
        artifact(data({"type": "progress", "percent": 40})),
        artifact(data({"tool_calls": 12})),
        artifact(data([1]), metadata={"source_type": "tool_result"}),
        artifact(data([1]), metadata={"report_type": "progress", "partial": False}),
        artifact(data([1]), metadata={"model": {"thinking": True}, "progress": 1}),
        {"message": message(data({"type": "progress", "percent": 40}))},
    ],
)
def test_data_that_nothing_marks_as_internal_is_kept(event):
    assert sum("data" in part for part in Reading(event, ANSWER, DONE).reply.parts) == 1


def test_adk_gos_partial_artifact_is_live_text_and_then_nothing():
    def partial(part):
        body = {**part, "metadata": PARTIAL}
        return tagged(artifact(body, id="p", metadata=PARTIAL), PARTIAL)

    pieces, cleared = [partial({"text": "Two "}), partial({"text": "apps"})], partial(data({}))
    assert Reading(*pieces).shown == "Two apps"
    for events in ([*pieces, ANSWER, cleared, DONE], [task(DONE, artifacts=[cleared, ANSWER])]):
        reading = Reading(*events)
        assert (reading.shown, reading.activity) == ("Two apps", "")
        assert (reading.reply.text, reading.reply.parts, reading.reply.metadata) == (
            "Two apps",
            [],
            {},
        )


def test_text_in_partial_chunks_is_still_the_reply():
    chunks = [artifact(t, append=True, metadata={"partial": t != "s"}) for t in ("a", "pp", "s")]
    assert Reading(*chunks, DONE).reply.text == "apps"


def test_a_history_does_not_bring_back_what_only_its_event_tagged():
    thought = INTERNALS["Gemini CLI's thought"]
    history = [message("q", role="ROLE_USER"), thought["statusUpdate"]["status"]["message"]]
    assert Reading(thought, CUT, task(DONE, *history, artifacts=[ANSWER])).reply.parts == []


def test_langgraphs_finished_task_has_its_reply_in_its_history():
    result = message(data({"tool_results": [{"toolCallId": "c"}]}))
    history = [message("q", role="ROLE_USER"), result, message("Two apps")]
    done = task(status("completed", "Task completed successfully"), *history)
    reply = Reading(*working("Two"), CUT, done).outcome
    assert (reply.text, reply.parts) == ("Two apps", [])
