from datetime import datetime
from itertools import pairwise

import pytest

from otel_traj.store.stats.overview import Period
from otel_traj.store.stats.periods import MAX_PERIODS, cut, microseconds, moment
from otel_traj_collector.web import charts


@pytest.mark.parametrize(
    ("last", "width", "labels"),
    [
        ("2024-02-28T22:10:30", "second", "22:10:10, 22:10:15, 22:10:20, 22:10:25, 22:10:30"),
        ("2024-02-28T23:10", "2 minutes", "22:20, 22:40, 23:00"),
        ("2024-02-29T22:10", "hour", "29 Feb, 06:00, 12:00, 18:00"),
        ("2024-03-06T22:10", "6 hours", "1 Mar, 3 Mar, 5 Mar"),
        ("2024-03-29", "day", "28 Feb, 6 Mar, 13 Mar, 20 Mar, 27 Mar"),
        ("2024-05-28", "week", "26 Feb, 18 Mar, 8 Apr, 29 Apr, 20 May"),
        ("2025-05-01", "month", "May 2024, Sep 2024, Jan 2025, May 2025"),
        ("2040-01-01", "year", "2024, 2028, 2032, 2036, 2040"),
    ],
)
def test_periods_suit_the_span(last, width, labels):
    first, last = (microseconds(datetime.fromisoformat(text)) for text in ("2024-02-28T22:10:07", last))
    found, edges = cut(first, last)
    assert edges[0] <= first < edges[1]
    assert edges[-2] <= last < edges[-1]
    periods = [Period(moment(start), moment(end), None) for start, end in pairwise(edges.tolist())]
    assert len(periods) <= MAX_PERIODS
    assert (charts.width_name(found), ", ".join(filter(None, charts.time_labels(periods, found)))) == (width, labels)


def test_axes_have_round_steps():
    assert charts.count_axis([1, None]).labels == ["1", "0"]
    assert charts.count_axis([7001]).labels == ["8k", "6k", "4k", "2k", "0"]
    assert charts.dollar_axis([0.013]).labels == ["$0.015", "$0.010", "$0.005", "$0"]
    assert charts.dollar_axis([1.2]).labels == ["$1.50", "$1.00", "$0.50", "$0"]
    assert charts.dollar_axis([0]).top > 0
