"""A language model as planner and writer. It takes one turn; the executor has the loop."""

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import anyio
from pydantic_ai import direct, exceptions, models, providers
from pydantic_ai import messages as m
from pydantic_ai.tools import ToolDefinition

from supervisor.core.events import Draft, Planned, Step
from supervisor.core.run import Run
from supervisor.errors import SettingsError
from supervisor.planning import prompts
from supervisor.planning.conclusion import Conclusion, Emit, ModelError
from supervisor.settings.schema import ModelSettings
from supervisor.team.member import Member

_ARGUMENTS = {
    "type": "object",
    "properties": {"question": {"type": "string", "description": "A complete question."}},
    "required": ["question"],
    "additionalProperties": False,
}
_PREAMBLE = 200
"""Characters of unwanted prose to sit through, in case a tool call follows them."""

OnText = Callable[[str], bool]
"""Takes each piece of text, and says whether to read on."""


class Model:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        name = settings.name
        if settings.base_url and not (":" in name and _is_provider(name.partition(":")[0])):
            name = f"openai-chat:{name}"
        self._is_chat_api = name.startswith("openai-chat:")
        try:
            self._model = models.infer_model(name, self._provider)
        except (exceptions.UserError, ImportError, ValueError, TypeError) as error:
            hint = 'write it like "openai-chat:some-model"'
            raise SettingsError(f"model: {' '.join(str(error).split())} ({hint})") from None

    async def plan(
        self, run: Run, agents: Sequence[Member], emit: Emit | None
    ) -> Planned | Conclusion:
        """One round. With `emit`, text is the synthesis and goes out as a draft.

        Raises:
            ModelError: the round gave nothing usable.
        """
        tools = prompts.tool_names(agents)
        rules = prompts.PLANNING
        if not self.settings.rewrite_text:
            rules += f"\n\n{prompts.STOP_AT_ONE}"
        transcript = self._opening(run, rules, prompts.request(run, self.settings.data_preview))
        transcript += self._rounds(run, tools)
        wants_words = emit is not None or not run.calls
        on_text = _drafter(emit) if emit else (lambda _: True) if wants_words else _impatient()
        response, usage = await self._request(transcript, tools, on_text)
        if response is None:
            return Conclusion(usage=usage)
        if calls := [part for part in response.parts if isinstance(part, m.ToolCallPart)]:
            if planned := _read_calls(run, response, calls, tools, usage):
                return planned
            return Conclusion(usage=usage)
        words = _words(response, usage) if wants_words else ""
        if _letters(words) == prompts.DONE:
            if not run.calls:
                raise ModelError("the model stopped without asking or answering", usage)
            words = ""
        return Conclusion(words, usage)

    async def synthesise(self, run: Run, emit: Emit, spent: dict[str, int]) -> Conclusion:
        briefing = prompts.briefing(run, self.settings.data_preview)
        transcript = self._opening(run, prompts.SYNTHESIS, briefing)
        response, usage = await self._request(transcript, {}, _drafter(emit))
        usage = dict(Counter(usage) + Counter(spent))
        assert response
        if _letters(words := _words(response, usage)) == prompts.DONE:
            raise ModelError("the model wrote no synthesis", usage)
        return Conclusion(words, usage)

    async def complete(self, prompt: str) -> str:
        """A plain completion, with no agents. Raises `ModelError`."""
        asked = m.ModelRequest([m.UserPromptPart(prompt)])
        response, usage = await self._request([asked], {}, lambda _: True)
        assert response
        return _words(response, usage)

    def _provider(self, name: str) -> providers.Provider[Any]:
        key = self.settings.api_key.get_secret_value() if self.settings.api_key else None
        given = {"api_key": key, "base_url": self.settings.base_url}
        given = {option: value for option, value in given.items() if value}
        if not given:
            return providers.infer_provider(name)
        kind: Any = providers.infer_provider_class(name)
        if unknown := given.keys() - inspect.signature(kind).parameters.keys():
            raise ValueError(f"the provider {name} takes no {' or '.join(unknown)}")
        provider: providers.Provider[Any] = kind(**given)
        return provider

    def _opening(self, run: Run, rules: str, request: str) -> list[m.ModelMessage]:
        system = f"{rules}\n\n{self.settings.instructions}".strip()
        messages: list[m.ModelMessage] = [m.ModelRequest([m.SystemPromptPart(system)])]
        for turn in prompts.recent_turns(run.earlier, self.settings.history):
            messages.append(m.ModelRequest([m.UserPromptPart(turn.question)]))
            messages.append(m.ModelResponse([m.TextPart(turn.answer or "(no text)")]))
        return [*messages, m.ModelRequest([m.UserPromptPart(request)])]

    def _rounds(self, run: Run, tools: dict[str, Member]) -> list[m.ModelMessage]:
        """The finished rounds, rebuilt from the run, so that the loop outlives a restart."""
        names = {agent.name: name for name, agent in tools.items()}
        calls = iter(run.calls.values())
        messages: list[m.ModelMessage] = []
        for plan in run.plans:
            asked, results = [], []
            for call in (next(calls) for _ in plan.steps):
                name, call_id = names.get(call.agent, call.agent), call.step.tool_call
                question = {"question": call.step.text or run.question}
                asked.append(m.ToolCallPart(name, question, call_id))
                result = prompts.result(call, self.settings.data_preview)
                results.append(m.ToolReturnPart(name, result, call_id))
            try:
                messages += m.ModelMessagesTypeAdapter.validate_json(plan.response)
            except ValueError:  # It was not kept, or another version of the library wrote it.
                messages.append(m.ModelResponse(asked))
            messages.append(m.ModelRequest(results))
        return messages

    async def _request(
        self, transcript: list[m.ModelMessage], tools: dict[str, Member], on_text: OnText
    ) -> tuple[m.ModelResponse | None, dict[str, int]]:
        """The response, or None if `on_text` stopped it, and its token usage."""
        definitions = [
            ToolDefinition(
                name=name,
                description=prompts.describe_agent(agent),
                parameters_json_schema=_ARGUMENTS,
            )
            for name, agent in tools.items()
        ]
        parameters = models.ModelRequestParameters(function_tools=definitions)
        try:
            with anyio.fail_after(self.settings.timeout):
                async with direct.model_request_stream(
                    self._model, transcript, model_request_parameters=parameters, instrument=False
                ) as stream:
                    async for event in stream:
                        if (text := _text_in(event)) and not on_text(text):
                            return None, _usage(stream.get())
                    response = stream.get()
        except TimeoutError:
            raise ModelError(f"the model timed out after {self.settings.timeout:g} s") from None
        except exceptions.ModelHTTPError as error:  # Its text may quote the key.
            raise ModelError(f"the model answered HTTP {error.status_code}") from None
        except Exception as error:  # Each provider's library has errors of its own.
            raise ModelError(f"the model failed ({type(error).__name__})") from None
        if self._is_chat_api and "finish_reason" not in (response.provider_details or {}):
            response.finish_reason = None  # The library takes a stream that just ends for "stop".
        return response, _usage(response)


def _is_provider(name: str) -> bool:
    try:
        providers.infer_provider_class(name)
    except ValueError:
        return False
    except ImportError:
        pass  # Known, though its package is not installed.
    return True


def _read_calls(
    run: Run,
    response: m.ModelResponse,
    calls: list[m.ToolCallPart],
    tools: dict[str, Member],
    usage: dict[str, int],
) -> Planned | None:
    """The plan in a response's tool calls, or None if it only repeats earlier questions."""
    asked = {(call.agent, call.step.text) for call in run.calls.values()}
    questions, faults = [], []
    for call in calls:
        if (agent := tools.get(call.tool_name)) is None:
            faults.append(f"the model named an unknown tool {call.tool_name[:64]!r}")
            continue
        text = _question_in(call)
        if text is None:
            faults.append(f"the model sent broken arguments, so {agent.name} got the user's words")
        if (agent.name, text) not in asked:  # Agents deploy things: never ask the same twice.
            asked.add((agent.name, text))
            questions.append(Step(agent.name, text, call.tool_call_id))
    fallback = "; ".join(dict.fromkeys(faults))
    if not questions:
        if faults:
            raise ModelError(fallback, usage)
        return None
    intact = not faults and len(questions) == len(calls)
    kept = m.ModelMessagesTypeAdapter.dump_json([response]).decode() if intact else ""
    return Planned(questions, "chosen by the model", True, kept, usage, fallback)


def _question_in(call: m.ToolCallPart) -> str | None:
    try:
        question = call.args_as_dict().get("question")
    except (ValueError, AssertionError):
        return None
    return question if isinstance(question, str) and question.strip() else None


def _text_in(event: m.ModelResponseStreamEvent) -> str:
    if isinstance(event, m.PartStartEvent) and isinstance(event.part, m.TextPart):
        return event.part.content
    if isinstance(event, m.PartDeltaEvent) and isinstance(event.delta, m.TextPartDelta):
        return event.delta.content_delta
    return ""


def _words(response: m.ModelResponse, usage: dict[str, int]) -> str:
    words = "".join(part.content for part in response.parts if isinstance(part, m.TextPart))
    if not words.strip():
        raise ModelError("the model gave an empty answer", usage)
    if response.finish_reason != "stop":
        raise ModelError(f"the model was cut off ({response.finish_reason or 'no end'})", usage)
    return words


def _letters(text: str) -> str:
    """Models dress a word up: `Done.`, `**DONE**`."""
    return "".join(filter(str.isalnum, text)).upper()


def _usage(response: m.ModelResponse) -> dict[str, int]:
    read, wrote = response.usage.input_tokens, response.usage.output_tokens
    return {"input_tokens": read, "output_tokens": wrote, "total_tokens": read + wrote}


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
