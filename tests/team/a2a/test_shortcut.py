import json
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from protocol import chunks, codec
from protocol.dialects import read_event
from supervisor.team.a2a.reading.reader import ReplyReader
from supervisor.team.a2a.shortcut import Shortcut
from tests.support.agent import DONE, artifact, chunk, data, status
from tests.support.client import text_of

TEXTS = st.sampled_from(["a", "b ", "ab", "", "\ud83d", "\ude00"])
CUT = "cut"
EVENTS = st.one_of(
    *[st.builds(chunk, TEXTS) for _ in range(4)],
    st.builds(
        artifact,
        TEXTS | st.sampled_from([data(1), {"text": "c", "mediaType": "text/x-c"}]),
        id=st.sampled_from("a2"),
        append=st.booleans(),
        name=st.sampled_from(["", "reply", "streaming_result", "tool_output", "final_result"]),
    ),
    st.builds(status, st.sampled_from(["working", "input-required"]), TEXTS),
    st.just(CUT),
)


class Shown(list):
    def show(self, kind, text):
        self.append((kind, text))


def read(events, limit):
    """What is shown and replied, and how many chunks went the short way."""
    reader, shown, short = ReplyReader(), Shown(), 0
    shortcut = Shortcut(reader, shown, SimpleNamespace(withdrawn=False), limit)
    for event in [*events, DONE]:
        if event == CUT:
            shortcut.settle()
            reader.cut()
            continue
        [(kind, body)] = event.items()
        result = {kind: {**body, "taskId": "t", "contextId": "c"}}
        frame = json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}).encode()
        if (plain := chunks.read_chunk(frame)) is not frame and shortcut.offer(plain):
            short += 1
            continue
        shortcut.settle()
        reader.feed(read_event(codec.loads(frame)))
        shown += reader.drain()
    return (shown, reader.reply(), reader.loss(), reader.size), short


@settings(max_examples=400)
@given(st.lists(EVENTS, max_size=14))
def test_the_short_way_shows_and_replies_as_the_long_way_does(events):
    assert read(events, limit=2**20)[0] == read(events, limit=-1)[0]


def test_tokens_go_the_short_way_while_the_reply_is_surely_below_its_limit():
    tokens = [chunk("word ")] * 100
    assert read(tokens, limit=2**20)[1] == 99
    assert read(tokens, limit=200)[1] < 40


async def test_tokens_one_at_a_time_are_each_shown_and_cannot_pass_the_limit(world):
    tokens = [step for n in range(30) for step in (chunk(f"{n:09} "), 0.003)]
    team = await world.team(x=[*tokens, DONE])
    stream = await team.stream("q")
    assert text_of(stream.answer) == stream.texts["x"] == "".join(f"{n:09} " for n in range(30))
    small = await world.team({"limits": {"reply_size": 200}}, x=[*tokens, 60, DONE])
    assert "over the limit of 200 bytes" in (await small.stream("q")).last_words


def test_tokens_that_were_shown_stay_in_the_reply_whatever_their_artifact_was_first_named():
    begun = [artifact("log", name="tool_output"), artifact("One", append=True, name="reply")]
    (_, reply, *_), short = read([*begun, chunk(" two"), chunk(" three")], limit=2**20)
    assert (reply.text, short) == ("One two three", 2)
