import asyncio
import json
import logging
import re
import subprocess

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import Request
from starlette.responses import Response

from supervisor.observe import traces
from supervisor.observe.logs import Formatter, logger
from tests.support.agent import DONE, chunk, says, status
from tests.support.client import state_of
from tests.support.model import Model, calls, writes
from tests.support.servers import command, free_port, until

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.mark.parametrize("as_json", [False, True])
async def test_logs_have_ids_no_user_text_no_chunks_and_no_forged_lines(world, caplog, as_json):
    forged = "oops\n2026-01-01 info Sending\u2028\x1b[2J"
    team = await world.team(x=[*[chunk("chunky")] * 20, DONE], y=[0.05, status("failed", forged)])
    task = await team.send("private words", contextId="a\nb")
    lines = [Formatter(as_json).format(r) for r in caplog.records if r.name == "a2a_supervisor"]
    assert len(lines) == 4 and all(line.isprintable() and task["id"] in line for line in lines)
    assert "private" not in str(lines) and "chunky" not in str(lines)
    if as_json:
        failed = next(line for line in map(json.loads, lines) if line["event"] == "Call failed")
        assert (failed["error"], failed["context_id"]) == (forged, "a\nb")
        assert failed["duration"] > 0


async def test_a_program_with_no_logging_is_told_which_call_failed_and_why(
    world, monkeypatch, capsys
):
    team = await world.team(x=[status("failed", "100% down\nagain")])
    monkeypatch.setattr(logger, "propagate", False)
    await team.send("q")
    line = r'Call failed task_id=.* agent=x .* error="100% down\\nagain"\n'
    assert re.fullmatch(line, capsys.readouterr().err)


def test_another_librarys_message_cannot_start_a_line_either():
    assert "\n" not in Formatter(False).format(
        logging.makeLogRecord({"msg": "a\nb", "levelname": "INFO"})
    )


async def scrape(team):
    families = text_string_to_metric_families(await (await team.http("GET", "/metrics")).text())
    return {
        (sample.name.removeprefix("a2a_supervisor_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


async def test_metrics_count_runs_agents_and_failures(world):
    team = await world.team(x=says("a"), y=says("b"), z=[status("failed")])
    for text in ("q", "@x", "@z"):
        await team.send(text)
    values = await scrape(team)
    assert [values["runs_total", mode] for mode in ("synthesis", "text", "failed")] == [1, 1, 1]
    assert values["agents_per_answer_sum",] == 3 and values["open_streams",] == 0
    assert values["call_failures_total", "z"] == values["call_seconds_count", "x"] == 2
    assert values["first_chunk_seconds_count", "y"] == 1


async def test_a_run_counts_as_active_while_it_works_and_its_first_text_is_timed_once(world):
    go = asyncio.Event()
    team = await world.team(x=[chunk("a"), go, chunk("b"), DONE])
    stream = await (await team.open("q")).read_to("x", "a")
    assert (await scrape(team))["active_runs",] == 1
    go.set()
    await stream.read()
    values = await scrape(team)
    assert (values["active_runs",], values["first_chunk_seconds_count", "x"]) == (0, 1)


async def test_known_series_start_at_zero_and_a_caller_sees_only_its_agents(world):
    tokens = {name: name * 20 for name in ("ada", "bob", "prometheus")}
    settings = {"auth": {"tokens": tokens}, "server": {"scrapers": ["prometheus"]}}
    payroll = {"url": (await world.agent(says("a"))).url, "allow": ["ada"]}
    team = await world.team(settings, down=f"http://127.0.0.1:{free_port()}", payroll=payroll)
    ada, bob, scraper = (team.using(token=token) for token in tokens.values())
    first = await scrape(scraper)
    assert first["call_failures_total", "payroll"] == first["runs_total", "failed"] == 0
    await ada.send("@payroll")
    assert "payroll" not in str(await scrape(bob))
    for values in (await scrape(ada), await scrape(scraper)):
        assert values["call_seconds_count", "payroll"] == 1
        assert (values["agent_up", "payroll"], values["agent_up", "down"]) == (1, 0)


async def test_tasks_that_wait_for_a_person_are_counted(world):
    team = await world.team(x=[status("input-required", "?")])
    first, _ = await team.send("q"), await team.send("q")
    assert (await scrape(team))["waiting_tasks",] == 2
    await team.cancel(first["id"])
    assert (await scrape(team))["waiting_tasks",] == 1


async def test_the_models_tokens_and_fallbacks_are_counted_once(world):
    settings = await Model(calls(x="?", y="?"), writes("Cut", finish="length")).start(world)
    team = await world.team(settings, x=says("a"), y=says("b"))
    usage = (await team.send("q"))["artifacts"][0]["metadata"]["usage"]
    values = await scrape(team)
    assert values["model_tokens_total", "input"] == usage["input_tokens"] > 0
    assert values["model_tokens_total", "output"] == usage["output_tokens"] > 0
    assert values["model_fallbacks_total",] == 1


async def test_a_server_whose_stderr_nobody_reads_goes_on_and_can_be_stopped(world):
    agent, port = await world.agent(says("a")), free_port()
    flags = ["--agent", f"x={agent.url}", "--port", port, "--store", "memory://"]
    server = subprocess.Popen(command("serve", *flags), stderr=subprocess.PIPE)
    world.stack.enter_context(server)
    world.stack.callback(server.kill)
    await asyncio.to_thread(server.stderr.readline)
    team = world.client(f"http://127.0.0.1:{port}")
    for _ in range(40):
        assert state_of(await team.send("@x", contextId="c" * 1000)) == "completed"
    server.terminate()
    await until(lambda: server.poll() is not None)


async def test_a_traceparent_is_passed_on_even_with_no_exporter(world):
    team = await world.team(x=(agent := await world.agent(says("a"))))
    await team.using({"traceparent": f"00-{TRACE}-{PARENT}-01", "baggage": "tier=gold"}).send("q")
    assert TRACE in agent.headers[0]["traceparent"] and "baggage" not in agent.headers[0]


async def test_spans_are_exported_by_the_standard_variables(world):
    spans, services = {}, set()

    async def collector(scope, receive, send):
        [resource] = ExportTraceServiceRequest.FromString(
            await Request(scope, receive).body()
        ).resource_spans
        services.update(pair.value.string_value for pair in resource.resource.attributes)
        spans.update({span.name: span for span in resource.scope_spans[0].spans})
        await Response()(scope, receive, send)

    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": await world.serve(collector),
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "OTEL_TRACES_EXPORTER": "OTLP",
        "OTEL_PROPAGATORS": "TraceContext,baggage",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=platform",
    }
    team = await world.process(
        options={"env": env}, x=(agent := await world.agent(says("a"))), y=says("b")
    )
    await team.using({"traceparent": f"00-{TRACE}-{PARENT}-01", "baggage": "tier=gold"}).send("q")
    await until(lambda: "run" in spans)
    run = spans.pop("run")
    assert (run.trace_id.hex(), run.parent_span_id.hex()) == (TRACE, PARENT)
    assert sorted(spans) == ["call x", "call y", "plan", "synthesis"]
    assert {span.parent_span_id for span in spans.values()} == {run.span_id}
    assert spans["call x"].span_id.hex() in agent.headers[0]["traceparent"]
    assert agent.headers[0]["baggage"] == "tier=gold"
    assert "platform" in services and "a2a-supervisor" not in services


@pytest.mark.parametrize(
    ("env", "names"),
    [
        ({"EXPORTER_OTLP_ENDPOINT": "x"}, {"otlp"}),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "TRACES_EXPORTER": " NONE"}, set()),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "SDK_DISABLED": "True"}, set()),
        ({"TRACES_EXPORTER": "Console, otlp"}, {"console", "otlp"}),
    ],
)
def test_the_variables_that_choose_an_exporter_are_read_in_any_case(monkeypatch, env, names):
    for name, value in env.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert traces._exporters() == names
