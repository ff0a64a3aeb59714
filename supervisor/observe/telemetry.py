"""What a run tells its operators: log lines, metrics and spans."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from protocol.models import State
from supervisor.core import events as ev
from supervisor.core.run import Run
from supervisor.errors import MissingExtra
from supervisor.observe import logs

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_LINES = {
    "passthrough": "Passing through one agent's rich reply",
    "text": "Sending one agent's text",
    "direct": "Answering directly",
}
_tracer = trace.get_tracer("a2a-supervisor")
_NO_SPAN = nullcontext(trace.INVALID_SPAN)
_propagator = TraceContextTextMapPropagator()


class Telemetry:
    def __init__(self, user_text: bool) -> None:
        self._user_text = user_text
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "a2a_supervisor", "registry": self.registry}
        timed: dict[str, Any] = {"labelnames": ["agent"], "buckets": _SECONDS, **ours}
        self._runs = Counter("runs", "Finished runs, by mode or end state", ["mode"], **ours)
        sizes = (0, 1, 2, 3, 5, 10)
        self._agents = Histogram("agents_per_answer", "Agents that answered", buckets=sizes, **ours)
        self._latency = Histogram("call_seconds", "How long calls took", **timed)
        self.first_chunk = Histogram("first_chunk_seconds", "Time to a call's first text", **timed)
        self._failures = Counter("call_failures", "Calls that failed", ["agent"], **ours)
        self.streams = Gauge("open_streams", "Clients that follow a task", **ours)
        self.active = Gauge("active_runs", "Runs that this server is working on", **ours)

    def report(self, run: Run, event: ev.Change) -> None:
        """Report a change once it is stored, so that it is reported once."""
        ids: dict[str, Any] = run.ids
        match event:
            case ev.Planned():
                if event.fallback:
                    logs.warning("Model fell back", **ids, reason=event.fallback)
                # The router's reason quotes the user's words.
                said = {"question": run.question, "reason": event.reason} if self._user_text else {}
                agents = [step.agent for step in event.steps]
                logs.info("Plan", **ids, caller=run.accepted.caller.id, agents=agents, **said)
            case ev.Ended():
                seconds = round(run.calls[event.call].duration, 3)
                self._latency.labels(event.agent).observe(seconds)
                ids |= {"agent": event.agent, "call": event.call, "duration": seconds}
                if event.reply is None:
                    self._failures.labels(event.agent).inc()
                    logs.warning("Call failed", **ids, error=event.error)
                else:
                    logs.info("Call completed", **ids)
            case ev.Waiting():
                logs.info("Waiting for the user", **ids, agent=event.agent, state=event.state.label)
            case ev.Answered():
                about = event.artifact["metadata"]
                mode, agents = about["mode"], about["agents_consulted"]
                self._runs.labels(mode).inc()
                self._agents.observe(len(agents))
                line = _LINES.get(mode) or f"Sending multi-agent synthesis ({len(agents)} agents)"
                logs.info(line, **ids, mode=mode, agents=agents)
            case ev.Finished() if event.state != State.COMPLETED:
                self._runs.labels(event.state.label).inc()
                logs.info(f"Task {event.state.label}", **ids)


def span(
    name: str, parent: Mapping[str, str] | None = None, **fields: str
) -> AbstractContextManager[trace.Span]:
    """A span. With `parent`, it goes under those request headers' trace instead of ours."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider) and "traceparent" not in (
        parent or ()
    ):
        return _NO_SPAN  # Nobody records it, and there is no trace to carry on.
    context = None if parent is None else _propagator.extract(parent, Context())
    # An exception's text may hold a user's words, so only outcomes are recorded.
    return _tracer.start_as_current_span(
        name, context, attributes=fields, record_exception=False, set_status_on_exception=False
    )


def mark_failed(current: trace.Span, reason: str) -> None:
    current.set_status(trace.StatusCode.ERROR, reason)


def trace_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    _propagator.inject(headers)
    return headers


def export_traces() -> None:
    """Export spans if the standard variables ask for it."""
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "")
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if exporter == "none" or not (exporter or any(map(os.environ.get, endpoints))):
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider, export
    except ImportError:
        raise MissingExtra("exporting traces", "otel") from None
    os.environ.setdefault("OTEL_SERVICE_NAME", "a2a-supervisor")
    provider = TracerProvider()
    out = export.ConsoleSpanExporter() if exporter == "console" else OTLPSpanExporter()
    provider.add_span_processor(export.BatchSpanProcessor(out))
    trace.set_tracer_provider(provider)


def flush_traces() -> None:
    if flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        flush(2000)
