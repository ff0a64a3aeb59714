import sys

import pytest

from supervisor.core import events as ev
from tests.support.agent import DONE, artifact, chunk, data, message, status
from tests.support.reading import CUT, Reading, task, working

BULK = "x" * 10_000
CODE = {"text": "x = 1\n", "mediaType": "text/x-python"}


@pytest.mark.parametrize(
    "event",
    [
        lambda n: artifact(data([n, BULK])),
        lambda n: artifact(f"{n} {BULK}"),
        lambda n: status("working", data(BULK)),
        lambda n: artifact("a", metadata={"trace": [n, BULK]}),
        lambda n: artifact("a", metadata={"source_documents": [BULK]}),
        lambda n: task(status("working"), message(BULK)),
    ],
)
def test_what_is_sent_again_counts_once(event):
    assert len(BULK) <= Reading(*map(event, range(20))).reader.size < 1.1 * len(BULK)


@pytest.mark.parametrize(
    "event",
    [
        lambda n: chunk("é" * 5_000),
        lambda n: chunk(data(BULK)),
        lambda n: chunk({"text": "a", "metadata": {"trace": BULK}}),
        lambda n: chunk({**CODE, "text": BULK}),
        lambda n: artifact(id=str(n), name=BULK),
        lambda n: artifact("a", metadata={"source_documents": [{"id": n, "text": BULK}]}),
        lambda n: artifact("a", metadata={str(n): BULK}),
        lambda n: artifact(f"{n} {BULK}", name="tool_output"),
        lambda n: status("working", f"{n} {BULK}"),
        lambda n: status("working", data([n, BULK])),
    ],
)
def test_all_that_is_held_counts(event):
    assert Reading(artifact("first"), *map(event, range(20))).reader.size >= 20 * len(BULK)


def test_a_closing_message_counts():
    assert Reading(status("completed", data(BULK))).reader.size >= len(BULK)


def test_text_that_is_rewritten_without_end_does_not_fill_the_journal():
    reading = Reading(*(artifact(f"{n} {BULK * 10}") for n in range(140)), DONE)
    assert reading.shown == f"139 {BULK * 10}"
    assert sum(kind is ev.Replace for kind, _ in reading.live) < 25


def each(event, *last):
    return lambda count: [*map(event, range(count)), *last]


GROWTH = {
    "data appended singly": each(lambda n: chunk(data(n))),
    "data in an artifact each": each(lambda n: artifact(data(n), id=str(n))),
    "data spoken": each(lambda n: status("working", data(n), "a ")),
    "data restated at the end": lambda count: [
        *(chunk(data(n)) for n in range(count)),
        artifact(*map(data, range(count)), id="f", name="final_result"),
    ],
    "final artifacts": each(
        lambda n: artifact(f"no. {n}", data(n), id=str(n), name="final_result")
    ),
    "a replaced artifact beside many": each(lambda n: artifact(f"no. {n}", id=str(n * (n % 2)))),
    "an artifact for each token": each(lambda n: artifact(f" w{n}", id=str(n))),
    "CAIPE's stream after many": lambda count: [
        *(artifact(data(n), id=str(n)) for n in range(count)),
        *(artifact("a ", id=f"s{n}", name="streaming_result") for n in range(count)),
    ],
    "code": each(lambda n: chunk(CODE)),
    "turns": lambda count: working(*(t for n in range(count) for t in (f"{n} ", "a", f"{n} a"))),
    "speech after a gap": lambda count: [CUT, *working(*(f"{n} " for n in range(count)))],
}


def calls_made(events):
    """A measure of work that, unlike time, is the same on every run."""
    count = 0

    def profile(*_):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    try:
        Reading(*events, DONE)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("events", GROWTH.values(), ids=GROWTH)
def test_four_times_the_events_is_about_four_times_the_work(events):
    assert calls_made(events(800)) < 5 * calls_made(events(200))
