from datetime import UTC, datetime

from hypothesis import example, given
from hypothesis import strategies as st

from protocol.models import timestamp


@given(st.floats(0, 4e9))
@example(1798270376.9999997)
def test_a_timestamp_is_what_datetime_would_write(seconds):
    written = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    assert timestamp(seconds) == written.replace("+00:00", "Z")
