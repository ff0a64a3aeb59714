import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol import codec


@pytest.mark.parametrize(
    "raw", [b'{"z":9007199254740993,"a":1.0,"m":[{},[],0,false,null]}', b"9" * 5000, b"[1e999]"]
)
def test_data_leaves_as_it_arrived(raw):
    assert codec.dumps(codec.loads(raw)) == raw


def test_what_would_break_a_peer_is_escaped_or_replaced():
    written = codec.dumps(codec.loads(b'["\\u2028\\u0085", "\\ud800", NaN]'))
    assert written == '["\\u2028\\u0085","\ufffd",null]'.encode()


def depth(value):
    items = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, items), default=0) if isinstance(value, dict | list) else 0


TEXT = st.text('[]{}"\\a', max_size=5)


@given(
    st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner)),
    st.integers(1, 3),
)
def test_the_depth_limit_is_exact_whatever_the_strings_hold(value, limit):
    raw = json.dumps(value).encode()
    if depth(value) <= limit:
        assert codec.loads(raw, limit) == value
    else:
        with pytest.raises(ValueError, match="nested deeper"):
            codec.loads(raw, limit)


def test_endless_nesting_is_an_error_and_not_a_crash():
    with pytest.raises(ValueError):
        codec.loads(b"[" * 100_000, 100)
