"""Serves one function as an A2A agent on the official SDK."""

from collections.abc import Awaitable, Callable

import checkout
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette

Work = Callable[[RequestContext, TaskUpdater], Awaitable[None]]


class Executor(AgentExecutor):
    def __init__(self, work: Work) -> None:
        self.work = work

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        await self.work(context, task)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def serve(work: Work, name: str, description: str, examples: list[str]) -> None:
    interface = AgentInterface(url=checkout.URL, protocol_binding="JSONRPC", protocol_version="1.0")
    card = AgentCard(
        name=name,
        description=description,
        version="1",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[
            AgentSkill(id=name, name=name, description=description, tags=[name], examples=examples)
        ],
    )
    handler = DefaultRequestHandler(Executor(work), InMemoryTaskStore(), card)
    checkout.serve(
        Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/"))
    )
