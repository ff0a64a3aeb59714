"""An agent in our own process: an async function or generator."""

import asyncio
import contextlib
import copy
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable

import anyio.lowlevel

from protocol.cards import Card
from protocol.models import (
    Artifact,
    ArtifactUpdate,
    Message,
    State,
    Status,
    is_prose,
    new_id,
    text_of,
)
from supervisor.errors import CallError
from supervisor.observe import logs
from supervisor.settings.members import AgentOptions
from supervisor.team.member import Link, Member
from supervisor.team.rich import Question, RichReply, as_artifacts

Function = Callable[[Question], Awaitable[str | RichReply] | AsyncIterator[str | RichReply]]


class PythonMember(Member):
    def __init__(self, name: str, function: Function, options: AgentOptions) -> None:
        super().__init__(name, options)
        self._function = function
        has_own_doc = inspect.isroutine(function) or type(function).__module__ != "functools"
        self.card = Card(name, (inspect.getdoc(function) or "") if has_own_doc else "")

    async def ask(self, link: Link, message: Message | None) -> None:
        assert message, "an in-process call has no task id, so it is never rejoined"
        question = Question(text_of(message["parts"], "\n"))
        question.attachments = copy.deepcopy([p for p in message["parts"] if not is_prose(p)])
        question.context_id = link.reader.context_id = message.get("contextId") or new_id()
        question.caller = link.caller.id
        try:
            result = self._function(question)
            if isinstance(result, AsyncIterator):
                await self._stream(link, result)
            elif inspect.isawaitable(result):
                _feed(link, await result)
            else:
                raise CallError("it is not an async function or generator")
        except CallError:
            raise
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise CallError("it was cancelled from within") from None
        except Exception as error:
            logs.exception("In-process agent raised", agent=self.name)
            raise CallError(f"{type(error).__name__}: {error}") from None
        done: Status = {"state": State.COMPLETED}
        link.reader.feed({"statusUpdate": {"taskId": "", "contextId": "", "status": done}})
        link.on_read()

    async def _stream(self, link: Link, pieces: AsyncIterator[str | RichReply]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            if isinstance(pieces, AsyncGenerator):
                stack.push_async_callback(pieces.aclose)
            async for piece in pieces:
                _feed(link, piece)
                await anyio.lowlevel.checkpoint()  # It may never await, and so starve the rest.


def _feed(link: Link, piece: object) -> None:
    artifacts: list[Artifact]
    if isinstance(piece, str):
        artifacts = [{"artifactId": "", "parts": [{"text": str(piece)}]}]
    elif isinstance(piece, RichReply):
        artifacts = list(as_artifacts(piece))
    else:
        raise CallError(f"it gave a {type(piece).__name__}, not a str or a RichReply")
    for artifact in artifacts:
        new: ArtifactUpdate = {"taskId": "", "contextId": "", "artifact": artifact, "append": True}
        link.reader.feed({"artifactUpdate": new})
    link.on_read()
