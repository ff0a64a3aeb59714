"""The messages that a model is sent, in its library's types. Their words are in `prompts.py`."""

import json
import re
from collections.abc import Sequence

from pydantic_ai import messages as m

from protocol import codec
from protocol.models import Json
from supervisor.core.events import Step
from supervisor.core.run import Run
from supervisor.planning import prompts
from supervisor.planning.offers import Briefing
from supervisor.planning.repair import ToolCall
from supervisor.planning.rounds import asked_in
from supervisor.settings.schema import ModelSettings

Transcript = list[m.ModelMessage]


def to_plan(run: Run, briefing: Briefing, settings: ModelSettings) -> Transcript:
    """The finished rounds are rebuilt from the run, so that the loop outlives a restart."""
    preview, rules = settings.data_preview, prompts.PLANNING
    if not settings.rewrite_text:
        rules += f"\n\n{prompts.STOP_AT_ONE}"
    request = [prompts.request(run, preview), prompts.earlier_results(run), briefing.advice]
    messages = _opening(run, settings, rules, "\n\n".join(filter(None, request)))
    for plan in run.plans:
        asked: list[m.ToolCallPart] = []
        results = []
        for step, states in asked_in(run, plan):
            name = briefing.name_of(step.agent)
            id_ = step.tool_call or f"step-{len(messages)}-{len(asked)}"
            asked.append(m.ToolCallPart(name, _arguments(step, run, briefing), id_))
            results.append(m.ToolReturnPart(name, prompts.outcome(states, preview), id_))
        try:
            messages += m.ModelMessagesTypeAdapter.validate_json(plan.response)
        except ValueError:  # It was not kept, or another version of the library wrote it.
            messages.append(m.ModelResponse(asked))
        messages.append(m.ModelRequest(results))
    return messages


def to_synthesise(run: Run, settings: ModelSettings) -> Transcript:
    return _opening(run, settings, prompts.SYNTHESIS, prompts.answers(run, settings.data_preview))


def handed_back(calls: list[ToolCall], faults: list[str]) -> Transcript:
    """Providers refuse a transcript with a name or arguments that are not well formed."""
    parts, returns = [], []
    for call, fault in zip(calls, faults, strict=True):
        name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"
        arguments = call.arguments if _is_object(call.arguments) else {}
        parts.append(m.ToolCallPart(name, arguments, call.id))
        returns.append(m.ToolReturnPart(name, fault or prompts.QUEUED, call.id))
    return [m.ModelResponse(parts), m.ModelRequest(returns)]


def to_keep(response: m.ModelResponse, steps: Sequence[Step], briefing: Briefing) -> str:
    """A response as `Planned` stores it, if it can stand for the steps that were made of it."""
    calls = response.tool_calls
    made = [(briefing.name_of(step.agent), step.tool_call) for step in steps]
    is_same = made == [(call.tool_name, call.tool_call_id) for call in calls]
    if not (is_same and all(_is_object(call.args) for call in calls)):
        return ""
    return m.ModelMessagesTypeAdapter.dump_json([response]).decode()


def _opening(run: Run, settings: ModelSettings, rules: str, request: str) -> Transcript:
    system = f"{rules}\n\n{settings.instructions}".strip()
    messages: Transcript = [m.ModelRequest([m.SystemPromptPart(system)])]
    for question, answer in prompts.history(run, settings):
        messages += m.ModelRequest.user_text_prompt(question), m.ModelResponse([m.TextPart(answer)])
    return [*messages, m.ModelRequest.user_text_prompt(request)]


def _arguments(step: Step, run: Run, briefing: Briefing) -> str:
    offer = briefing.offers.get(briefing.name_of(step.agent))
    if offer and offer.tool:
        return codec.dumps(step.arguments or {}).decode()
    ours: Json = {"query" if offer and offer.is_sql else "question": step.text or run.question}
    if step.attach:
        ours["attach"] = step.attach
    return codec.dumps(ours).decode()


def _is_object(arguments: object) -> bool:
    try:
        return isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict)
    except (ValueError, RecursionError):
        return False
