"""What agents sent is what is shown."""

import asyncio
import re

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from tests.page.browsing import PIXEL, button, downloaded, expect, file, panel, say, visit
from tests.support.agent import DONE, artifact, chunk, data, says, status
from tests.support.model import Model, writes
from tests.support.servers import free_port, until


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


async def test_each_agents_text_is_rendered_apart(world, page):
    def report(place):
        return f"See [the report][1].\n\n[1]: http://127.0.0.1/{place}"

    team = await world.team(x=says(report("x") + "\n\n## y\n\nnot y"), y=says(report("y")))
    await visit(page, team.url, "reports")
    for _ in ("live", "after a reload"):
        await expect(page.locator(".section").first).to_contain_text("not y")
        links = page.locator(".answer").get_by_role("link", name="the report")
        hrefs = await links.evaluate_all("all => all.map(a => a.pathname)")
        assert hrefs == ["/x", "/y"]
        await page.reload()


async def test_a_long_table_or_code_block_is_never_cut_into_prose(world, page):
    table = "| n | name |\n|--|--|\n" + "".join(f"| {n} | {'name ' * 4} |\n" for n in range(2000))
    code = "# a comment, not a heading\n" * 2500
    await visit(page, (await world.team(x=says(f"{table}\n```\n{code}```\n\nEnd"))).url, "long")
    await expect(page.locator(".answer tbody tr")).to_have_count(2000)
    await page.locator(".answer .prose > button").click()
    assert await page.locator(".answer pre").text_content() == code.rstrip()
    await page.locator(".answer .prose > button").click()
    await expect(page.locator(".answer .prose > p")).to_have_text("End")


async def test_no_character_is_lost_to_markdown_and_the_source_is_a_click_away(world, page):
    kept = [
        "3~5 days, returns 7~9 days",
        "[^2]: ledger.xlsx",
        "[unused]: notes.txt",
        r"C:\Users\bob\.ssh and \\host\share\_old",
        r"^\d+\.\d+$",
        "__init__.py and __name__",
        "2*3*4 is 2**3 plus 4**2",
        "count(*), max(*)",
        "src/*/test/* and **/lib/**",
        "List<String> <!-- note -->",
        "[the runbook](docs/runbook.md)",
    ]
    marked = r"**bold**, *slanted*, ~~gone~~, my\_name &amp; `a &lt; b`"
    table = "| a | b |\n|--|--|\n| `x | y` | 2 | extra |"
    text = "\n\n".join([*kept, marked, table, "1. one\n5. five", "- [x] ticked"])
    await visit(page, (await world.team(x=says(text))).url, "text")
    prose = page.locator(".answer .prose")
    await expect(prose.locator("> p")).to_have_text(
        [*kept, "bold, slanted, gone, my_name & a &lt; b"]
    )
    await expect(prose.locator("strong, em, del")).to_have_text(["bold", "slanted", "gone"])
    await expect(prose.locator("td")).to_have_text(["x | y", "2", "extra"])
    await expect(prose.locator("ol li").last).to_have_attribute("value", "5")
    await expect(prose.locator("ul li")).to_have_text("☑ ticked")
    await button(page, "As sent").click()
    assert await prose.text_content() == text


async def test_text_is_laid_out_in_its_own_direction(world, page):
    hebrew = "ArgoCD מדווח על שתי תקלות."
    text = f"{hebrew}\n\nAll is well.\n\n| a |\n|--|\n| {hebrew} |"
    team = await world.team(x=says(text, data([{"note": "تم نشر Jira بنجاح"}])))
    await visit(page, team.url, hebrew)
    await expect(page.locator(".answer td")).to_have_count(2)
    blocks = page.locator(".mine p, .answer :is(p, td)")
    directions = await blocks.evaluate_all("all => all.map(n => getComputedStyle(n).direction)")
    assert directions == ["rtl", "rtl", "ltr", "rtl", "rtl"]


async def test_names_details_and_transparent_images_are_shown(world, page):
    code = {"text": "DELETE FROM t", "mediaType": "text/x-sql"}
    cited = [{"title": "Ledger", "page": 12, "metadata": {"path": "books/2026.pdf"}}]
    reply = [
        artifact(code, name="rollback_query", metadata={"source_documents": cited}),
        artifact({"raw": PIXEL, "mediaType": "image/gif"}, id="b"),
        DONE,
    ]
    await page.emulate_media(color_scheme="dark")
    await visit(page, (await world.team(x=reply)).url, "undo")
    await expect(page.locator(".code .label")).to_contain_text("rollback_query")
    await expect(page.locator(".sources li")).to_contain_text("page: 12 · path: books/2026.pdf")
    backing = re.compile(r"rgb\(255, 255, 255\)")
    await expect(page.locator(".answer img")).to_have_css("background-image", backing)


async def test_text_nested_too_deeply_to_draw_is_shown_as_it_is(world, page):
    nested = "".join(f"{'  ' * depth}- level {depth}\n" for depth in range(300))
    await visit(page, (await world.team(x=says(nested), y=says("Fine"))).url, "deep")
    await expect(page.locator(".section")).to_contain_text(["level 21", "Fine"])
    await expect(page.locator(".answer ul")).to_have_count(21)
