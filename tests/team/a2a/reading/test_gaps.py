import random

import pytest

from supervisor.team.call import Failure
from tests.support.agent import DONE, artifact, chunk, data, message, status
from tests.support.reading import CUT, Reading, task, working

ASKED = message("q", role="ROLE_USER")
AT_WORK = status("working")
FIRST, EVER, LAST = working("Do NOT ", "ever ", "delete it.")
WHOLE = "Do NOT ever delete it."
MARKED = f"{WHOLE} (marked)"


def verdict(outcome):
    if isinstance(outcome, Failure):
        assert "incomplete" in outcome.reason
        return "failed"
    return outcome.text + (" (marked)" if outcome.incomplete else "")


def kept(*events):
    return [ASKED, *(event["statusUpdate"]["status"]["message"] for event in events)]


@pytest.mark.parametrize(
    ("heard", "events", "expected"),
    [
        ("Do NOT ever ", [CUT, task(EVER), LAST], MARKED),
        ("Do NOT ", [CUT, task(LAST)], "failed"),
        ("Do NOT ", [CUT, task(DONE)], "Do NOT  (marked)"),
        ("", [CUT, task(EVER), LAST], "ever delete it. (marked)"),
        ("Do NOT ", [CUT, task(LAST, *kept(FIRST, EVER))], WHOLE),
        ("Do NOT ", [CUT, task(LAST), *working(WHOLE)], WHOLE),
        ("Do NOT ", [CUT, task(AT_WORK), chunk("delete it.")], "failed"),
        (
            "Looking",
            [CUT, task(AT_WORK), chunk("Two"), task(DONE, artifacts=[chunk("Two")])],
            "Two",
        ),
        ("Looking", [CUT, task(status("completed", "Two"))], "Two"),
        ("Looking", [CUT, task(DONE, ASKED, message("Two"))], "Looking\n\nTwo (marked)"),
        ("", [FIRST, EVER, CUT, task(EVER), CUT, task(EVER), LAST], WHOLE),
        ("", [FIRST, CUT, task(LAST, ASKED)], "failed"),
        ("", [CUT, task(AT_WORK, ASKED), FIRST, EVER, LAST], WHOLE),
        ("", [CUT, task(LAST, *kept(EVER)[1:])], "ever delete it. (marked)"),
        ("", [chunk("Do NOT "), CUT, task(AT_WORK), chunk("delete it.")], "failed"),
        (
            "",
            [CUT, task(AT_WORK), artifact("delete"), artifact(" it", id="2")],
            "delete it (marked)",
        ),
        ("", [chunk("Do NOT "), CUT, task(DONE)], "Do NOT  (marked)"),
        ("", [chunk("Do NOT "), CUT, task(AT_WORK), chunk("it."), artifact(WHOLE)], MARKED),
        ("", [FIRST, CUT, task(LAST), CUT, task(DONE, artifacts=[artifact("Two")])], "Two"),
    ],
)
def test_after_a_gap_a_reply_is_whole_or_says_that_it_may_not_be(heard, events, expected):
    assert verdict(Reading(*events, DONE, heard=heard).outcome) == expected


def test_the_stored_text_is_shown_again_at_once():
    assert Reading(heard="Do NOT ever ").shown == "Do NOT ever "


def test_missed_progress_does_not_cost_an_agent_its_data():
    done = task(DONE, artifacts=[artifact(data(1))])
    assert data(1) in Reading(FIRST, CUT, task(LAST), CUT, done).outcome.parts


TEXTS = [
    WHOLE,
    "2020 was very very hot, and 1, 10, 100 are powers of ten.",
    "ha ha ha ha, he said: 11 11 11 and no more.",
    "| a | b |\n| --- | --- |\n| 1 | 1 |\n\nSee Kyoto, or 京都 😀 if you like.",
]
DIALECTS = {
    "appends": lambda pieces: [artifact(p, append=n > 0) for n, p in enumerate(pieces)],
    "only appends": lambda pieces: [chunk(piece) for piece in pieces],
    "replaces": lambda pieces: [artifact(text) for text in growing(pieces)],
    "appends, then all": lambda pieces: [*map(chunk, pieces), artifact("".join(pieces))],
    "an id for each": lambda pieces: [artifact(p, id=str(n)) for n, p in enumerate(pieces)],
    "deltas": lambda pieces: working(*pieces),
    "deltas, then all": lambda pieces: working(*pieces, "".join(pieces)),
    "snapshots": lambda pieces: working(*growing(pieces)),
}


def growing(pieces):
    return ["".join(pieces[:n]) for n in range(1, len(pieces) + 1)]


def stored(events, history, artifacts):
    """The agent's task after these events, with as much as it keeps."""
    statuses = [event for event in events if "statusUpdate" in event]
    made = {}
    for update in (event["artifactUpdate"] for event in events if "artifactUpdate" in event):
        key, parts = update["artifact"]["artifactId"], update["artifact"]["parts"]
        made[key] = made.get(key, []) + parts if update["append"] else parts
    histories = {"all": kept(*statuses[:-1]), "the question": [ASKED], "none": []}
    bodies = [artifact(*parts, id=key) for key, parts in made.items() if artifacts]
    return task(statuses[-1] if statuses else AT_WORK, *histories[history], artifacts=bodies)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_split_and_any_cut_give_the_text_or_a_truthful_failure(dialect):
    for seed in range(250):
        chance = random.Random(seed)
        text = chance.choice(TEXTS)
        edges = sorted(chance.sample(range(1, len(text)), chance.randint(8, 20)))
        pieces = [text[a:b] for a, b in zip([0, *edges], [*edges, None], strict=True)]
        events = [*DIALECTS[dialect](pieces), DONE]
        assert verdict(Reading(*events).outcome) == text, seed

        keeps = chance.choice(["all", "the question", "none"]), chance.random() < 0.7
        cut, back = sorted(chance.choices(range(len(events) + 1), k=2))
        cut = min(cut, len(events) - 1)
        rest = [CUT, stored(events[:back], *keeps), *events[back:], stored(events, *keeps)]
        if chance.random() < 0.5:
            reading = Reading(*events[:cut], *rest)
        else:  # A crash, with the journal a little behind.
            reading = Reading(*rest, heard=Reading(*events[: chance.randint(0, cut)]).shown)
        found = verdict(reading.outcome)
        if keeps == ("all", True):
            assert found == text, seed
        else:
            assert found in (text, "failed", "") or found.endswith(" (marked)"), seed
