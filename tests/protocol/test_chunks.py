import json

from hypothesis import given
from hypothesis import strategies as st

from protocol import chunks
from protocol.dialects import read_event
from supervisor.team.a2a.reading.reader import ReplyReader
from tests.support.agent import artifact, data

UPDATES = st.builds(
    artifact,
    st.sampled_from(["a", "b", "ab", "", data(1), {"text": "c", "mediaType": "text/x-c"}]),
    id=st.sampled_from("12"),
    append=st.booleans(),
    name=st.sampled_from(["", "streaming_result", "tool_output"]),
)


@given(st.lists(UPDATES, max_size=8))
def test_the_fast_path_reads_as_the_general_one_does(updates):
    bodies = (
        {"artifactUpdate": {**u["artifactUpdate"], "taskId": "t", "contextId": "c"}}
        for u in updates
    )
    frames = [json.dumps({"jsonrpc": "2.0", "id": 1, "result": body}).encode() for body in bodies]
    read = list(map(chunks.read_chunk, frames))
    for frame, found in zip(frames, read, strict=True):
        assert (found is frame) == (b'"data"' in frame or b"mediaType" in frame)
    joined = [read_event(json.loads(e)) if isinstance(e, bytes) else e for e in chunks.joined(read)]
    fast, general = ReplyReader(), ReplyReader()
    fast.take(joined)
    general.take([read_event(json.loads(frame)) for frame in frames])
    assert fast.reply() == general.reply()


def test_chunks_that_came_together_are_read_as_those_that_came_apart():
    begun = [artifact("log", name="tool_output"), artifact("One", append=True, name="reply")]
    reader = ReplyReader()
    for event in [*begun, artifact(" two", " three", append=True)]:
        reader.feed(read_event(event))
        reader.drain()
    assert reader.reply().text == "One two three"
