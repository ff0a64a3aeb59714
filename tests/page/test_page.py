"""The chat page in a real Chromium, against real servers."""

import asyncio
import base64
import json
import re

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route

from tests.support.agent import DONE, artifact, chunk, data, never, says, status
from tests.support.model import Model, writes
from tests.support.servers import Proxy, free_port, until

expect = pytest.importorskip("playwright.async_api").expect

PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


async def visit(page, url, question=None):
    await page.goto(f"{url}/")
    await expect(page.locator("#welcome")).to_be_visible()
    if question:
        await say(page, question)


async def say(page, text):
    await expect(page.locator("#send")).to_be_visible()
    await page.locator("#message").fill(text)
    await page.locator("#message").press("Enter")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def panel(page, agent):
    return page.locator(f'.call[aria-label="{agent}"]')


async def downloaded(page, control):
    async with page.expect_download() as waiting:
        await control.click()
    download = await waiting.value
    return download.suggested_filename, (await download.path()).read_bytes().decode("utf-8-sig")


def file(content, name, media_type):
    raw = base64.b64encode(content.encode()).decode()
    return {"raw": raw, "filename": name, "mediaType": media_type}


async def test_three_agents_work_live_and_then_fold_into_one_answer(world, page):
    go = asyncio.Event()
    thought = {"text": "Looking it up", "metadata": {"adk_thought": True}}
    cited = {"source_documents": [{"title": "Runbook", "url": "http://127.0.0.1/runbook"}]}
    team = await world.team(
        apps=says("Two **apps**", data({"cluster": "prod", "rows": [{"app": "web"}]})),
        pulls=[artifact("One pull", data([1]), data({"open": 0}), metadata=cited), DONE],
        docs=[status("working", thought), chunk("The docs"), go, chunk(" agree"), DONE],
    )
    await visit(page, team.url, "status?")
    await expect(page.locator(".counter")).to_have_text("2 of 3 agents done")
    await expect(panel(page, "docs").locator(".said")).to_have_text("The docs")
    await expect(panel(page, "docs").locator("header")).to_have_text(
        re.compile(r"Working\d+\.\d s")
    )
    await expect(panel(page, "docs").locator(".activity summary")).to_have_text("Looking it up")
    await expect(panel(page, "apps").locator(".state")).to_have_text("Done")
    go.set()
    await expect(page.locator(".mode")).to_have_text("Synthesised from 3 agents")
    await expect(page.locator(".counter")).to_have_text("3 of 3 agents done")
    await expect(page.get_by_text("The docs agree").filter(visible=True)).to_have_count(1)
    await expect(page.locator(".answer .prose strong")).to_have_text("apps")
    await expect(page.locator(".data .agent")).to_have_text(["apps", "pulls", "pulls"])
    await expect(page.locator(".data .fields")).to_have_text(["cluster: prod", "0: 1", "open: 0"])
    await expect(page.locator(".data td")).to_have_text("web")
    await expect(page.get_by_role("link", name="Runbook")).to_be_visible()
    spoken = await page.locator("#announcer").text_content()
    assert "The answer is ready" in spoken and "The docs" not in spoken


async def test_a_models_draft_shows_live_and_gives_way_to_the_answer(world, page):
    go = asyncio.Event()
    settings = await Model(writes("They agree. " * 30, go, "The end.")).start(world)
    await visit(page, (await world.team(settings, x=says("X"), y=says("Y"))).url, "@x @y so?")
    await expect(page.locator(".draft")).to_contain_text("They agree.")
    go.set()
    await expect(page.locator(".answer")).to_be_visible()
    await expect(page.locator(".outcome .prose")).to_have_text("They agree. " * 30 + "The end.")


async def test_a_table_sorts_charts_and_downloads_exactly(world, page):
    rows = [
        {"name": "=1+1", "2": 9007199254740993, "1": -1.0},
        {"name": 'say "hi", then', "2": 10**30, "1": 2.5},
        {"name": " @cmd", "2": 9007199254740992, "1": None},
    ]
    await visit(page, (await world.team(x=says(data(rows)))).url, "rows")
    await expect(page.locator(".mode")).to_have_text("Passed through from x")
    await expect(page.locator("th")).to_have_text(["name", "2", "1"])
    _, text = await downloaded(page, button(page, "JSON"))
    assert text == json.dumps(rows, indent=2)
    _, text = await downloaded(page, button(page, "CSV"))
    assert text.splitlines() == [
        '"name","2","1"',
        '"\'=1+1",9007199254740993,-1.0',
        f'"say ""hi"", then",{10**30},2.5',
        '"\' @cmd",9007199254740992,',
    ]
    ascending = ["9007199254740992", "9007199254740993", str(10**30)]
    await button(page, "2").click()
    await expect(page.locator("td:nth-child(2)")).to_have_text(ascending)
    await button(page, "2").press("Enter")
    await expect(page.locator("td:nth-child(2)")).to_have_text(ascending[::-1])
    await button(page, "Chart").click()
    await expect(page.locator(".bars b")).to_have_text(ascending[::-1])
    await page.get_by_label("Column to chart").select_option("1")
    await expect(page.locator(".bars b")).to_have_text(["2.5", "-1.0"])


async def test_a_huge_table_and_a_long_text_are_drawn_a_piece_at_a_time(world, page):
    rows = [{"n": n} for n in range(100_000)]
    team = await world.team(x=says("many words\n\n" * 5_000 + "The end", data(rows)))
    await visit(page, team.url, "rows")
    await expect(page.locator(".pager [role=status]")).to_have_text("1–15 of 100,000")
    await expect(page.locator(".answer .prose")).not_to_contain_text("The end")
    await page.locator(".answer .prose > button").click()
    await expect(page.locator(".answer .prose > :last-child")).to_have_text("The end")
    await page.locator("th button").dblclick()
    await page.locator(".pager button").last.click()
    await expect(page.locator("td")).to_have_text([str(99_984 - n) for n in range(15)])
    await page.locator(".table .bar button").first.click()
    await expect(page.locator(".line svg")).to_have_attribute("aria-label", "n, from 0 to 99999")


async def test_an_input_fields_form_survives_a_reload_and_replies_in_lines(world, page):
    def field(name, kind, **more):
        return {"field_name": name, "field_type": kind, **more}

    fields = [
        field("env", "select", field_values=["dev", "prod"], required=True),
        field("zones", "multiselect", field_values=["east", "west", "north"]),
        field("replicas", "number"),
        field("notify", "boolean"),
        field("owner", "email"),
    ]
    form = data({"input_title": "Deploy", "metadata": {"input_fields": fields}})
    agent = await world.agent([status("input-required", "Where to?", form)], says("Deployed"))
    await visit(page, (await world.team(x=agent)).url, "deploy")
    await expect(page.get_by_role("form", name="Deploy")).to_be_visible()
    await page.reload()
    await button(page, "Send reply").click()
    await expect(page.get_by_label("env")).to_be_focused()
    await page.get_by_label("env").select_option(label="prod")
    for name in ("east", "north", "notify"):
        await page.get_by_label(name).check()
    await page.get_by_label("replicas").fill("3")
    await button(page, "Send reply").click()
    await expect(page.locator(".answer .prose")).to_have_text("Deployed")
    reply = "env: prod\nzones: east, north\nreplicas: 3\nnotify: true"
    assert agent.questions == ["deploy", reply] and len(agent.tasks) == 1
    await expect(page.locator(".mine p")).to_have_text(["deploy", reply])
    await expect(button(page, "Send reply")).to_be_hidden()


async def test_agents_ask_in_turn_and_take_a_schemas_data_or_plain_words(world, page):
    schema = {
        "type": "object",
        "required": ["account"],
        "$defs": {"Place": {"type": "object", "properties": {"city": {"type": "string"}}}},
        "properties": {
            "account": {"type": "integer", "title": "Account number"},
            "tier": {"enum": [1, 2], "default": 2},
            "place": {"anyOf": [{"$ref": "#/$defs/Place"}, {"type": "null"}]},
            "tags": {"type": "array"},
            "note": {"type": "string"},
        },
    }
    asks = status("input-required", "Which?", data({"requestedSchema": schema}))
    x, y = await world.agent([asks], says("X done")), await world.agent([asks], says("Y done"))
    await visit(page, (await world.team(x=x, y=y)).url, "pay")
    await page.get_by_label("Account number").fill("9007199254740993")
    await page.get_by_label("city").fill("Oslo")
    await page.get_by_label("tags").fill('["a"]')
    await button(page, "Send reply").click()
    await expect(page.locator("#message")).to_have_attribute("placeholder", "Reply to y…")
    await page.reload()
    await expect(page.locator("#message")).to_have_attribute("placeholder", "Reply to y…")
    await expect(button(page, "Send reply")).to_have_count(1)
    await say(page, "the usual")
    await expect(page.locator(".mode")).to_have_text("Synthesised from 2 agents")
    values = {"account": 9007199254740993, "tier": 2, "place": {"city": "Oslo"}, "tags": ["a"]}
    assert x.messages[1]["parts"] == [{"data": values}]
    assert y.questions == ["pay", "the usual"]
    said = page.locator(".mine, .asked")
    await expect(said).to_contain_text(["pay", "x asks", "9007199254740993", "y asks", "the usual"])


async def test_a_task_that_waits_for_authorisation_goes_on_by_itself(world, page):
    granted = asyncio.Event()
    agent = await world.agent([status("auth-required", "Sign in first"), granted, *says("In")])
    await visit(page, (await world.team(x=agent)).url, "enter")
    await expect(page.locator(".asked header")).to_have_text("x needs authorisation")
    await until(lambda: agent.calls("SubscribeToTask", "GetTask"))
    granted.set()
    await expect(page.locator(".answer .prose")).to_have_text("In")


async def test_stop_cancels_the_agents_and_keeps_what_they_said(world, page):
    agent = await world.agent([chunk("So far"), never()], says("Second try"))
    await visit(page, (await world.team(x=agent)).url, "slow")
    await expect(page.locator(".said")).to_have_text("So far")
    await button(page, "Stop").click()
    await expect(page.locator(".state")).to_have_text("Stopped")
    await expect(page.locator(".said")).to_be_visible()
    await until(lambda: agent.cancels)
    await button(page, "Ask again").click()
    await expect(page.locator(".answer .prose")).to_have_text("Second try")


async def test_a_reload_in_mid_answer_carries_on_without_a_gap_or_a_repeat(world, page):
    away, back = asyncio.Event(), asyncio.Event()
    agent = await world.agent([chunk("one"), away, chunk(" two"), back, chunk(" three"), DONE])
    await visit(page, (await world.team(x=agent)).url, "count")
    await expect(page.locator(".said")).to_have_text("one")
    await page.reload(wait_until="commit")
    away.set()
    await expect(page.locator(".said")).to_have_text("one two")
    back.set()
    await expect(page.locator(".answer .prose")).to_have_text("one two three")
    await expect(page.locator(".turn")).to_have_count(1)
    assert agent.questions == ["count"]


async def test_a_cut_link_is_mended_without_a_gap_or_a_repeat(world, page):
    cut = asyncio.Event()
    team = await world.team(x=[chunk("one"), cut, chunk(" two"), never()])
    async with Proxy(team.url) as proxy:
        await visit(page, proxy.url, "count")
        await expect(page.locator(".said")).to_have_text("one")
        await page.route("**/*:subscribe", lambda route: route.fulfill(status=503))
        proxy.cut()
        cut.set()
        await expect(page.locator("#notice")).to_contain_text("Reconnecting")
        await page.unroute("**/*:subscribe")
        await expect(page.locator(".said")).to_have_text("one two")
        await expect(page.locator("#notice")).to_be_empty()


async def test_a_send_that_gets_no_response_is_asked_exactly_once(world, page):
    async def lose_the_response(route):
        await route.fetch()
        await route.abort()

    agent = await world.agent(says("Done"))
    await visit(page, (await world.team(x=agent)).url)
    await page.route("**/message:send", lose_the_response, times=1)
    await say(page, "arrives")
    await expect(page.locator(".answer")).to_have_count(1)
    await page.route("**/message:send", lambda route: route.abort())
    await say(page, "is lost")
    await expect(page.locator("#notice")).to_contain_text("Reconnecting")
    address = page.url
    await page.goto("about:blank")
    await page.unroute("**/message:send")
    await page.goto(address)
    await expect(page.locator(".answer")).to_have_count(2)
    assert agent.questions == ["arrives", "is lost"]


async def test_hostile_content_runs_no_script_and_loads_nothing_unasked(world, page):
    fetched = []

    async def note(request):
        fetched.append(request.url.path)
        return Response()

    far = await world.serve(Starlette(routes=[Route("/{name}", note)]))
    run = "window.owned=1"
    text = f"""<script>{run}</script> <img src=x onerror="{run}"> <iframe src="{far}/frame">

<style>@import "{far}/css";</style><form action="{far}/form"><input id="message"></form>

[script](javascript:{run}) [page](data:text/html,hi) [ours](team) [fine]({far}/link)
![tracker]({far}/pixel) ![own](healthz) ![dot](data:image/gif;base64,{PIXEL})

```html" onclick="{run}
<b>code</b>
```"""
    drawing = f"""<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="{run}">
        <image href="{far}/inner"/></svg>"""
    reply = artifact(
        text,
        file(drawing, "drawing.svg", "image/svg+xml"),
        file(f"<script>{run}</script>", "page.html", "text/html"),
        {"url": f"{far}/photo", "mediaType": "image/png"},
        {"url": f"javascript:{run}", "filename": "report"},
        data([{f"<img src={far}/key>": f"<img src={far}/cell>"}]),
        metadata={"source_documents": [{"title": "source", "url": f"javascript:{run}"}]},
    )
    await visit(page, (await world.team(x=[reply, DONE])).url, f"<img src={far}/question>")
    answer = page.locator(".answer")
    await expect(answer).to_contain_text(f"<script>{run}</script>")
    await expect(answer.locator("pre")).to_have_text("<b>code</b>")
    await expect(answer.locator("script, iframe, style, form, [onclick]")).to_have_count(0)
    links = await answer.locator("a").evaluate_all("all => all.map(a => a.href)")
    assert {f"{far}/link", f"{far}/pixel", f"{far}/photo"} <= set(links)
    assert all(link.startswith(far) for link in links)
    sizes = "all => Promise.all(all.map(image => image.decode().then(() => image.naturalWidth)))"
    assert await answer.locator("img").evaluate_all(sizes) == [1, 9]
    saved = await downloaded(page, page.get_by_role("button", name="page.html"))
    assert saved == ("page.html", f"<script>{run}</script>")
    assert not await page.evaluate("window.owned") and not fetched
    async with page.context.expect_page() as opening:
        await page.get_by_role("link", name="tracker").click()
    await until(lambda: "/pixel" in fetched)
    await (await opening.value).close()


async def test_an_at_sign_completes_a_name_and_only_that_agent_is_asked(world, page):
    team = await world.team(argo=says("A"), github=says("B"), gitlab=says("C"))
    await visit(page, team.url)
    await page.keyboard.type("me@gi")
    await expect(page.get_by_role("option")).to_have_count(0)
    await page.keyboard.type(" @gi")
    await expect(page.get_by_role("option")).to_have_text(["github", "gitlab"])
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await expect(page.locator("#message")).to_have_value("me@gi @gitlab ")
    await page.keyboard.press("Enter")
    await expect(page.locator(".mode")).to_have_text("Passed through from gitlab")


async def test_earlier_conversations_are_listed_continued_and_deleted(world, page):
    agent = await world.agent(lambda sent: says(f"Re: {sent['parts'][0]['text']}"))
    team = await world.team(x=agent)
    for text, context in (("first", "a/b +&é"), ("second", "a/b +&é"), ("other", "c")):
        await team.send(text, contextId=context)
    await visit(page, team.url)
    await expect(page.locator("#earlier a span")).to_have_text(["other", "first"])
    await page.get_by_role("link", name="first").click()
    await expect(page.locator(".answer .prose")).to_have_text(["Re: first", "Re: second"])
    await page.locator(".counter").first.click()
    await expect(page.locator(".said")).to_have_text("Re: first")
    await say(page, "third")
    await expect(page.locator(".answer")).to_have_count(3)
    await expect(page.locator("#earlier a span")).to_have_text(["first", "other"])
    await button(page, "Delete: first").click()
    await button(page, "Delete").click()
    await expect(page.locator("#welcome")).to_be_visible()
    await expect(page.locator("#earlier a span")).to_have_text(["other"])
    assert (await team.call("ListTasks", {}))["totalSize"] == 1


async def test_a_token_is_asked_for_kept_over_a_reload_and_forgotten_on_signing_out(world, page):
    token = "a-long-enough-token-for-ana"
    team = await world.team({"auth": {"tokens": {"ana": token}}}, x=says("Hello"))
    await page.goto(team.url)
    await page.get_by_label("Access token").fill("wrong")
    await button(page, "Sign in").click()
    await expect(page.get_by_text("That token was not accepted.")).to_be_visible()
    await page.get_by_label("Access token").fill(token)
    await button(page, "Sign in").click()
    await expect(page.locator("#welcome")).to_be_visible()
    await say(page, "hi")
    await expect(page.locator(".answer .prose")).to_have_text("Hello")
    await page.reload()
    await expect(page.locator(".answer .prose")).to_have_text("Hello")
    await button(page, "Sign out").click()
    await expect(page.get_by_label("Access token")).to_be_visible()
    await expect(page.locator(".turn")).to_have_count(0)


async def test_a_failed_agent_is_plain_to_see(world, page):
    team = await world.team(
        good=says("Fine"),
        bad=[status("failed", "disk full")],
        gone=f"http://127.0.0.1:{free_port()}",
    )
    await visit(page, team.url, "@good @bad check")
    await expect(page.locator("#health")).to_have_text("2 of 3 online")
    await expect(page.locator(".work > summary")).to_have_text("1 of 2 agents done1 failed")
    await expect(page.locator(".problem")).to_have_text("No answer from bad: disk full")
    await expect(page.locator(".answer .prose")).to_have_text("Fine")
    await say(page, "@bad again")
    await expect(page.locator(".problem").last).to_contain_text("There is no answer")
    await expect(panel(page, "bad").last.locator(".why")).to_be_visible()


@pytest.mark.parametrize("how", ["mounted", "behind a proxy"])
async def test_the_page_works_under_a_path_prefix(world, page, how):
    settings = {} if how == "mounted" else {"server": {"public_url": "http://localhost/a/chat"}}
    team = await world.team(settings, x=says("Hello"))
    url = team.url
    if how == "mounted":
        url = await world.serve(Starlette(routes=[Mount("/a/chat", team.supervisor.app)]))
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await page.goto(f"{url}/a/chat")
    await expect(page.locator("#welcome")).to_be_visible()
    await say(page, "hi")
    await expect(page.locator(".answer .prose")).to_have_text("Hello")
    assert all(address.startswith(f"{url}/a/chat") for address in requested)


async def test_a_phone_gets_a_drawer_examples_and_a_theme_that_is_remembered(world, page):
    agent = await world.agent(says(data([{f"column {n}": n for n in range(20)}])))
    team = await world.team(x={"url": agent.url, "examples": ["Show a wide table"]})
    await page.set_viewport_size({"width": 360, "height": 700})
    await visit(page, team.url)
    await page.get_by_role("button", name="Show a wide table").click()
    await expect(page.locator("table")).to_be_visible()
    assert await page.locator("#scroller").evaluate("node => node.scrollWidth") <= 360
    await button(page, "Open the menu").click()
    await expect(page.locator("#earlier a")).to_be_visible()
    await page.keyboard.press("Escape")
    await expect(page.locator("#sidebar")).to_be_hidden()
    await expect(button(page, "Open the menu")).to_be_focused()
    await button(page, "Dark theme").click()
    await page.reload()
    await expect(page.locator("html")).to_have_css("color-scheme", "dark")
