import asyncio

import pytest
from starlette.responses import JSONResponse, RedirectResponse, Response

from supervisor.team.a2a import control
from tests.support.agent import DONE, chunk, error, held_until, never, says, status
from tests.support.servers import until


@pytest.mark.parametrize(
    "refusal",
    [
        Response(status_code=429),
        Response(status_code=401),
        RedirectResponse("/?moved"),
        error(-32601, "no such method"),
        error(-32004, "no streams"),
    ],
)
async def test_a_question_refused_after_its_cancel_is_not_tried_again(world, calling, refusal):
    cancelled = asyncio.Event()

    async def refuse(body, request):
        await cancelled.wait()
        return refusal

    issuer = await world.serve(JSONResponse({"access_token": "token"}))
    agent = await world.agent(respond=refuse)
    oauth = {"token_url": issuer, "client_id": "id", "client_secret": "pw"}
    call = (await calling(agent, oauth=oauth))()
    await until(lambda: agent.requests)
    await call.abandon()
    cancelled.set()
    assert await call.cancel() and len(agent.requests) == 1


async def test_a_question_cancelled_while_its_token_is_fetched_is_never_sent(world, calling):
    asked, issued = asyncio.Event(), asyncio.Event()

    async def issue(scope, receive, send):
        asked.set()
        await issued.wait()
        await JSONResponse({"access_token": "token"})(scope, receive, send)

    agent = await world.agent(says("done"))
    oauth = {"token_url": await world.serve(issue), "client_id": "id", "client_secret": "pw"}
    start = await calling(agent, oauth=oauth, endpoint=agent.url)
    cancelled, wanted = start(), start()
    await until(asked.is_set)
    await cancelled.abandon()
    assert await cancelled.cancel()
    issued.set()
    assert (await wanted.outcome).text == "done" and len(agent.messages) == 1


async def test_at_whatever_moment_a_call_is_cancelled_no_task_is_left_running(world, calling):
    agent = await world.agent([never()])
    start, reached = await calling(agent), []
    for turns in range(40):
        call = start()
        for _ in range(turns):
            await asyncio.sleep(0)
        await call.abandon()
        had_left = bool(call.request.own and call.request.own.running)
        assert await call.cancel()
        reached.append(had_left)
        assert len(agent.messages) == len(agent.cancels) == sum(reached)
    assert not reached[0] and reached[-1]


async def test_a_task_id_that_comes_after_the_cancel_is_still_told(world, calling):
    named = asyncio.Event()
    agent = await world.agent([never()], respond=held_until(named))
    call = (await calling(agent))()
    await until(lambda: agent.messages)
    await call.abandon()
    named.set()
    assert await until(lambda: call.attached) == list(agent.tasks)


@pytest.mark.parametrize(
    ("response", "finishes", "stopped"),
    [
        (None, False, True),
        (error(-32002, "too late"), True, True),
        (error(-32002, "I would rather not"), False, False),
        (Response(status_code=500), False, False),
        (JSONResponse({"result": {"id": "t", "status": {"state": "working"}}}), False, False),
    ],
)
async def test_a_cancel_succeeds_only_if_the_task_is_known_to_be_over(
    world, calling, logged, response, finishes, stopped
):
    async def answer(body, request):
        return response if body["method"] == "CancelTask" else None

    agent = await world.agent([chunk("a"), go := asyncio.Event(), DONE], respond=answer)
    call = (await calling(agent))()
    await until(lambda: call.attached)
    await call.abandon()
    if finishes:
        go.set()
    assert await call.cancel() is stopped
    assert len(logged("Agent did not cancel")) == (not stopped)


@pytest.mark.parametrize(("code", "running"), [(504, True), (401, False), (500, False)])
async def test_a_failure_says_whether_the_agent_may_be_at_work(world, calling, code, running):
    async def fail(body, request):
        return Response(status_code=code)

    call = (await calling(await world.agent(respond=fail)))()
    assert (await call.outcome).running is running
    assert await call.cancel() is not running


async def test_the_watch_of_an_abandoned_sign_in_slows_down(world, calling, monkeypatch):
    agent = await world.agent([status("auth-required", "Sign in")])
    call = (await calling(agent))()
    await call.outcome

    class Clock:
        now, move_on_after = 0, staticmethod(control.anyio.move_on_after)

        def current_time(self):
            return self.now

        async def sleep(self, seconds):
            self.now += seconds
            if self.now > 3600:
                agent.play(call.request.task_id, [DONE])

    monkeypatch.setattr(control, "anyio", Clock())
    call.request.task_id = call.attached[-1]
    assert await call.member.watch(call.request)
    assert len(agent.calls("GetTask")) < 50
