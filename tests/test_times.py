from datetime import UTC, datetime, timedelta

from hypothesis import example, given
from hypothesis import strategies as st

from otel_traj.document import format_time


@given(st.integers(-(2**63), 2**63))
@example(0)
@example(59_999_999_999)
def test_nanoseconds_are_written_as_their_datetime_is(nanoseconds):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=nanoseconds // 1000)
    assert format_time(nanoseconds) == format_time(moment)
