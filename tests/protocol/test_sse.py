from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.errors import InvalidAgentResponse
from protocol.sse import Decoder


def decode(raw, cuts=(), limit=10_000):
    decoder, edges = Decoder(limit), [0, *sorted(cuts), len(raw)]
    events = [e for a, b in pairwise(edges) for e in decoder.feed(raw[a:b])]
    return events + decoder.close()


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.sets(st.integers(0, 80)))
def test_line_ends_and_cuts_make_no_difference(end, cuts):
    lines = [
        "\ufeffdata: {",
        "data:°\u2028}",
        "",
        ": ping",
        "",
        "event: x",
        "id: 3",
        "data: two",
        "",
        "",
    ]
    assert decode(end.join(lines).encode(), cuts) == ["{\n°\u2028}".encode(), b"two"]


def test_ndjson_and_a_last_event_with_no_blank_line_are_read():
    assert decode(b'{"a":1}\n{"b":2}') == [b'{"a":1}', b'{"b":2}']
    assert decode(b"data: last") == [b"last"]


@pytest.mark.parametrize("frame", ['data: {"text":\ndata: "é}"}', '{"text": "é}"}'])
def test_an_event_that_the_streams_end_tears_is_discarded(frame):
    whole = frame.encode()
    for size in range(len(whole) + 1):
        decoder = Decoder(100)
        events = decoder.feed(b"id: 1\ndata: {}\n\nid: 2\n" + whole[:size]) + decoder.close()
        assert decoder.torn == (0 < size < len(whole))
        assert len(events) == 1 + (size == len(whole))
        assert size == len(whole) or decoder.last_id == "1"


def test_an_id_counts_only_once_its_event_is_whole():
    decoder = Decoder(100)
    decoder.feed(b"id: 1\ndata: a\n\nid: 2\ndata: b\n")
    assert decoder.last_id == "1"


@pytest.mark.parametrize("raw", [b"x" * 101, b"data: x\n" * 20, b"data: " + b"x" * 101 + b"\n\n"])
def test_an_event_over_the_limit_is_refused_without_waiting_for_its_end(raw):
    with pytest.raises(InvalidAgentResponse, match="limit of 100 bytes"):
        Decoder(100).feed(raw)


@given(
    st.lists(
        st.sampled_from([b"data:", b"id:", b"{", b"\r", b"\n", b"\xef\xbb\xbf"])
        | st.binary(max_size=3)
    ),
    st.sets(st.integers(0, 60)),
)
def test_any_bytes_decode_the_same_however_they_are_cut(pieces, cuts):
    assert decode(b"".join(pieces), cuts) == decode(b"".join(pieces))
