"""One call on the wire: send once, read, and find the task again if the link breaks."""

import asyncio
import contextlib
import time

import anyio

from protocol import errors
from protocol.client import Events
from protocol.models import WAITING, Message, State
from supervisor.errors import NotDelivered
from supervisor.team.a2a.endpoint import Endpoint
from supervisor.team.a2a.link import Link
from supervisor.team.a2a.reading.reader import ReplyReader

_RETRIES = (0.1, 0.3)
_LATE = 30
"""Seconds that a call which was given up may take to name its task, and so be cancelled."""


async def send(endpoint: Endpoint, link: Link, message: Message, idempotent: bool) -> None:
    """Send a message and read the response. What is then left undone is for `follow`.

    A question that may have arrived is never sent again, unless its agent is idempotent.
    """
    for pause in (*_RETRIES, None):
        try:
            with await _open(endpoint, link, message) as events:
                await _read(link, events, replying="taskId" in message)
            return
        except (errors.Unreachable, errors.RateLimited) as error:
            if pause is None:
                raise NotDelivered(str(error)) from None
            if isinstance(error, errors.RateLimited):
                pause = min(error.retry_after or pause, 5)
        except errors.LinkError as error:
            if link.reader.task_id:
                return
            if pause is None or not idempotent:
                raise errors.LinkError(f"outcome unknown: {error}") from None
            link.reader.restart()
        except (errors.UnsupportedOperation, errors.InvalidParams):
            if "taskId" in message and await _has_moved_on(endpoint, link):
                return  # It went on by itself, as after a sign-in, and so refused the reply.
            raise
        await anyio.sleep(pause)


async def follow(endpoint: Endpoint, link: Link, patience: float) -> None:
    """Stay with a task to its end, through faults that last up to `patience` seconds."""
    reader = link.reader
    if not reader.task_id:
        raise errors.LinkError("outcome unknown: its stream ended with no task or final state")
    polls, subscribes = True, endpoint.streams
    pause, last_contact = 0.05, time.monotonic()
    while True:
        fault: errors.A2AError | None = None
        try:
            if polls:
                await _poll(endpoint, link)
                last_contact = time.monotonic()
        except errors.A2AError as error:
            polls, fault = _may_pass(error), error
        # A subscriber makes the official 0.3 SDK store each chunk twice in its task.
        harmless = endpoint.way.version != "0.3" or not polls
        if subscribes and harmless and not reader.done:
            try:
                await _subscribe(endpoint, link, reconcile=polls)
                last_contact, fault = time.monotonic(), None
            except errors.A2AError as error:
                subscribes = _may_pass(error)
                fault = fault or (None if polls else error)
        if reader.done:
            return
        if fault and (not (polls or subscribes) or time.monotonic() - last_contact > patience):
            raise errors.LinkError(f"outcome unknown: {fault}")
        await anyio.sleep(pause := min(pause * 1.5, 2))


async def needs_auth(endpoint: Endpoint, link: Link) -> bool:
    """Whether a task still seems to need authorisation. Raises `A2AError` if we can never tell."""
    try:
        return await _state(endpoint, link) == State.AUTH_REQUIRED
    except (errors.A2AError, TimeoutError) as error:
        if isinstance(error, errors.A2AError) and not _may_pass(error):
            raise
        return True


async def _has_moved_on(endpoint: Endpoint, link: Link) -> bool:
    with contextlib.suppress(errors.A2AError, TimeoutError):
        return await _state(endpoint, link) not in WAITING
    return False


async def _state(endpoint: Endpoint, link: Link) -> State:
    reader = ReplyReader()
    with anyio.fail_after(10), await endpoint.get(link, link.reader.task_id) as events:
        reader.take(await anext(events, []))
    return reader.state


def _may_pass(error: errors.A2AError) -> bool:
    """Whether a read is worth trying again."""
    is_internal = type(error) is errors.A2AError
    return is_internal or isinstance(error, errors.LinkError | errors.RateLimited)


async def _open(endpoint: Endpoint, link: Link, message: Message) -> Events:
    opening = asyncio.ensure_future(endpoint.send(link, message))
    try:
        return await asyncio.shield(opening)
    except asyncio.CancelledError:
        # The question is on its way. Only the task id in the response lets us cancel it.
        link.reading = asyncio.ensure_future(_learn_task_id(opening, link))
        raise


async def _learn_task_id(opening: "asyncio.Future[Events]", link: Link) -> None:
    # A RuntimeError means that the session has closed, at shutdown.
    with contextlib.suppress(errors.A2AError, TimeoutError, RuntimeError):
        async with asyncio.timeout(_LATE):
            with await opening as events:
                link.reader.take(await anext(events, []))


async def _read(link: Link, events: Events, replying: bool = False) -> None:
    reader = link.reader
    async for batch in events:
        task = batch[0].get("task") if replying and not events.exhausted else None
        if task and task["status"]["state"] in WAITING:  # As it was before our reply.
            task["status"] = {"state": State.WORKING}
        replying = False
        reader.take(batch)
        link.on_read()
        if reader.done:
            break
    else:
        reader.end_of_stream()
    if not events.exhausted:
        # Reading to the end frees the connection for the next call, and some agents send their
        # Task after their final status. Others never close, so the wait is short.
        with anyio.move_on_after(0.05 if reader.size else 1), contextlib.suppress(errors.A2AError):
            async for batch in events:
                if reader.state not in WAITING:
                    reader.take(batch)
    link.on_read()


async def _poll(endpoint: Endpoint, link: Link) -> None:
    with await endpoint.get(link, link.reader.task_id) as events:
        await _read(link, events)


async def _subscribe(endpoint: Endpoint, link: Link, reconcile: bool) -> None:
    """Follow the task's stream for as long as it lasts."""
    with await endpoint.subscribe(link) as events:
        if not events.starts_with_task:
            raise errors.UnsupportedOperation("its subscription leaves out what we missed")
        with contextlib.suppress(errors.LinkError):
            await _read(link, events)
    if reconcile and link.reader.state == State.COMPLETED:
        # A server may drop or double an event between its snapshot and its stream.
        with anyio.move_on_after(2), contextlib.suppress(errors.A2AError):
            await _poll(endpoint, link)
