"""A language model as planner and writer. It takes one turn; the executor has the loop."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from pydantic_ai import messages as m
from pydantic_ai.tools import ToolDefinition

from protocol import codec
from protocol.models import Json
from supervisor.core.events import Draft, Planned, Step
from supervisor.core.run import Run
from supervisor.planning import prompts, repair
from supervisor.planning.conclusion import CUT_OFF, Conclusion, Emit, ModelError
from supervisor.planning.offers import Briefing, Offer
from supervisor.planning.provider import OnText, Provider, Said
from supervisor.planning.rounds import Round, asked_in
from supervisor.settings.schema import ModelSettings

_PREAMBLE = 200
"""Characters of unwanted prose to sit through, in case a tool call follows them."""


class Model:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self._provider = Provider(settings)

    async def plan(
        self, run: Run, briefing: Briefing, wants_words: bool, emit: Emit | None = None
    ) -> Planned | Conclusion:
        """One round. With `emit`, text is the synthesis and goes out as a draft.

        Raises:
            ModelError: the round gave nothing usable.
        """
        transcript = self._transcript(run, briefing)
        tools = [_definition(name, briefing.offers[name]) for name in briefing.shown]

        async def ask() -> Said:
            listen = _drafter(emit) if emit else (lambda _: True) if wants_words else _impatient()
            return await self._provider.ask(transcript, tools, listen)

        said, round_ = await ask(), Round(run, briefing.offers)
        usage, calls = said.usage, _calls(said, run)
        faults = round_.take(calls)
        is_intact = not any(faults) and _is_as_written(said, round_.steps, briefing)
        if any(faults) and not said.cut:  # Nothing has been sent yet, so it may try once more.
            transcript += _handed_back(calls, faults)
            try:
                said = await ask()
            except ModelError as error:
                if not round_.steps:
                    raise ModelError(round_.fallback or str(error), usage) from None
            else:
                usage = _sum(usage, said.usage)
                round_.take(calls := _calls(said, run, len(calls)))
        if round_.steps:
            kept = m.ModelMessagesTypeAdapter.dump_json([said.response]) if is_intact else b""
            cut = f"{CUT_OFF} ({said.cut})" if calls and said.cut else ""
            fallback = "; ".join(filter(None, [round_.fallback, cut]))
            return Planned(
                round_.steps, "chosen by the model", True, kept.decode(), usage, fallback
            )
        if round_.fallback:
            raise ModelError(round_.fallback, usage)
        words = _words(said, usage) if wants_words and not calls else ""
        if _letters(words) == prompts.DONE and not run.plans:
            raise ModelError("the model stopped without asking or answering", usage)
        return Conclusion("" if _letters(words) == prompts.DONE else words, usage)

    async def synthesise(self, run: Run, emit: Emit, spent: dict[str, int]) -> Conclusion:
        answers = prompts.answers(run, self.settings.data_preview)
        transcript = self._opening(run, prompts.SYNTHESIS, answers)
        said = await self._provider.ask(transcript, on_text=_drafter(emit))
        usage = _sum(said.usage, spent)
        if _letters(words := _words(said, usage)) == prompts.DONE:
            raise ModelError("the model wrote no synthesis", usage)
        return Conclusion(words, usage)

    async def complete(self, prompt: str) -> str:
        """A plain completion, with no agents. Raises `ModelError`."""
        said = await self._provider.ask([m.ModelRequest([m.UserPromptPart(prompt)])])
        return _words(said, said.usage)

    def _opening(self, run: Run, rules: str, request: str) -> list[m.ModelMessage]:
        system = f"{rules}\n\n{self.settings.instructions}".strip()
        messages: list[m.ModelMessage] = [m.ModelRequest([m.SystemPromptPart(system)])]
        for question, answer in prompts.history(run, self.settings):
            messages.append(m.ModelRequest([m.UserPromptPart(question)]))
            messages.append(m.ModelResponse([m.TextPart(answer)]))
        return [*messages, m.ModelRequest([m.UserPromptPart(request)])]

    def _transcript(self, run: Run, briefing: Briefing) -> list[m.ModelMessage]:
        """The finished rounds are rebuilt from the run, so that the loop outlives a restart."""
        preview, rules = self.settings.data_preview, prompts.PLANNING
        if not self.settings.rewrite_text:
            rules += f"\n\n{prompts.STOP_AT_ONE}"
        request = [prompts.request(run, preview), prompts.earlier_results(run), briefing.advice]
        messages = self._opening(run, rules, "\n\n".join(filter(None, request)))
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


def _definition(name: str, offer: Offer) -> ToolDefinition:
    # In strict mode a provider would make every optional argument required.
    schema, about = offer.schema, offer.description
    return ToolDefinition(name=name, description=about, parameters_json_schema=schema, strict=False)


def _calls(said: Said, run: Run, before: int = 0) -> list[repair.Asked]:
    """Each with an id of its own, which a weak model's may lack."""
    parts = (part for part in said.response.parts if isinstance(part, m.ToolCallPart))
    calls = [repair.Asked(part.tool_name, part.args, part.tool_call_id) for part in parts]
    calls = calls or repair.calls_in(said.text)
    if before or len({call.id for call in calls} - {""}) < len(calls):
        numbered = enumerate(calls, before)
        return [call._replace(id=f"call-{len(run.plans)}-{n}") for n, call in numbered]
    return calls


def _is_as_written(said: Said, steps: Sequence[Step], briefing: Briefing) -> bool:
    """Whether the response can stand in the transcript for the steps that were made of it."""
    parts = [part for part in said.response.parts if isinstance(part, m.ToolCallPart)]
    made = [(briefing.name_of(step.agent), step.tool_call) for step in steps]
    is_same = made == [(part.tool_name, part.tool_call_id) for part in parts]
    return is_same and not said.cut and all(_is_object(part.args) for part in parts)


def _is_object(arguments: object) -> bool:
    try:
        return isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict)
    except (ValueError, RecursionError):
        return False


def _handed_back(calls: list[repair.Asked], faults: list[str]) -> list[m.ModelMessage]:
    """Providers refuse a transcript with a name or arguments that are not well formed."""
    parts, returns = [], []
    for call, fault in zip(calls, faults, strict=True):
        name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"
        arguments = call.arguments if _is_object(call.arguments) else {}
        parts.append(m.ToolCallPart(name, arguments, call.id))
        returns.append(m.ToolReturnPart(name, fault or prompts.QUEUED, call.id))
    return [m.ModelResponse(parts), m.ModelRequest(returns)]


def _arguments(step: Step, run: Run, briefing: Briefing) -> str:
    offer = briefing.offers.get(briefing.name_of(step.agent))
    if offer and offer.tool:
        return codec.dumps(step.arguments or {}).decode()
    ours: Json = {"query" if offer and offer.is_sql else "question": step.text or run.question}
    if step.attach:
        ours["attach"] = step.attach
    return codec.dumps(ours).decode()


def _words(said: Said, usage: dict[str, int]) -> str:
    if not said.text.strip():
        raise ModelError("the model gave an empty answer", usage)
    if said.cut:
        raise ModelError(f"{CUT_OFF} ({said.cut})", usage)
    if said.text.lstrip().startswith("<tool_call>"):
        raise ModelError("the model wrote a tool call that cannot be read", usage)
    return said.text


def _letters(text: str) -> str:
    """Models dress a word up: `Done.`, `**DONE**`."""
    return "".join(filter(str.isalnum, text)).upper()


def _sum(usage: dict[str, int], more: dict[str, int]) -> dict[str, int]:
    return dict(Counter(usage) + Counter(more))


def _drafter(emit: Emit) -> OnText:
    held: str | None = ""

    def draft(text: str) -> bool:
        nonlocal held
        if held is None:
            emit(Draft(text))
        elif not prompts.DONE.startswith(_letters(held := held + text)):
            emit(Draft(held, restart=True))
            held = None
        return True

    return draft


def _impatient() -> OnText:
    """One agent's answer stands as it is, so nobody waits for prose about it."""
    size = 0

    def listen(text: str) -> bool:
        nonlocal size
        size += len(text)
        return size <= _PREAMBLE

    return listen
