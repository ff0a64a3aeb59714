import base64

import pytest
from a2a.types import Role, TaskState
from hypothesis import given
from hypothesis import strategies as st

from protocol import v03
from protocol.dialects import read_event, read_message, read_part


@pytest.mark.parametrize(("name", "number"), TaskState.items()[1:])
def test_a_state_may_be_its_number(name, number):
    assert read_event({"id": "t", "status": {"state": number}})["task"]["status"]["state"] == name


@pytest.mark.parametrize(("name", "number"), Role.items()[1:])
def test_a_role_may_be_its_number(name, number):
    assert read_message({"role": number})["role"] == name


@pytest.mark.parametrize(
    ("body", "part"),
    [
        ({"data": None}, {"data": None}),
        ({"kind": "data", "data": None, "text": None}, {"data": None}),
        ({"text": "", "data": None}, {"text": ""}),
        ({"raw": "", "data": None}, {"raw": ""}),
        ({"text": None, "raw": None, "url": None, "data": None}, None),
        ({"kind": "text", "data": None}, None),
    ],
)
def test_null_is_data_unless_it_stands_for_a_field_that_is_not_set(body, part):
    assert read_part(body) == part


@given(st.binary(), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]), st.booleans())
def test_a_file_reaches_a_03_peer_in_standard_base64(content, encode, padded):
    raw = encode(content).decode().rstrip("" if padded else "=")
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"raw": raw}]}
    standard = base64.b64encode(content)
    assert v03.write_message(message)["parts"][0]["file"]["bytes"] == standard.decode()
    [part] = v03.write_rest_message(message)["content"]
    assert base64.b64decode(part["file"]["fileWithBytes"]) == standard
