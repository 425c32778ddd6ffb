from datetime import UTC, date, datetime, timedelta

import pytest

from esdupe.errors import InputError
from esdupe.query import Filter, parse_facets
from tests.query.corpus import create_index
from tests.support.posts import ORIGINAL_TEXT


def index_posts(engine, index_name, times):
    """Index a post at each time. Its id is its position in `times`."""
    posts = [
        {"id": str(position), "text": ORIGINAL_TEXT, "created_at": time, "author": "ucet_1"}
        for position, time in enumerate(times)
    ]
    return create_index(engine, index_name, posts, shards=1)


def search_ids(index, **attributes):
    return [int(post.id) for post in index.posts(order="oldest", where=Filter(**attributes)).posts]


def test_timezone_applies_only_to_times_without_offset(engine, index_name):
    times = ["2027-01-03T23:30:00Z", "2027-01-04T09:30:00Z", "2027-01-04T10:30:00Z"]
    index = index_posts(engine, index_name, times)
    prague = {"timezone": "Europe/Prague"}
    assert search_ids(index, since="2027-01-04T10:00") == [2]
    assert search_ids(index, since="2027-01-04T10:00", **prague) == [1, 2]
    assert search_ids(index, until=datetime(2027, 1, 4, 10), **prague) == [0]
    assert search_ids(index, since=date(2027, 1, 4), **prague) == [0, 1, 2]
    assert search_ids(index, since="2027-01-04T10:00Z", **prague) == [2]
    assert search_ids(index, since=1799056800, **prague) == [2]
    assert index.most_shared(where=Filter(since="2027-01-04T10:00", **prague)).total == 2
    with pytest.raises(InputError, match="`timezone` 'Europe/Praha'"):
        index.most_shared(where=Filter(timezone="Europe/Praha"))


def test_growth_periods_have_equal_length_across_a_clock_change(engine, index_name):
    """This day has 23 hours, so the previous period starts at 2027-03-27T00:00Z."""
    times = ["2027-03-26T23:30:00Z", "2027-03-27T00:30:00Z", *["2027-03-28T12:00:00Z"] * 3]
    where = Filter(since="2027-03-28", until="2027-03-29", timezone="Europe/Prague")
    [row] = index_posts(engine, index_name, times).most_shared(rank="growth", where=where).clusters
    assert (row.count, row.growth) == (3, 2)


def test_zero_date_in_a_local_zone_is_no_time(engine, index_name):
    index = index_posts(engine, index_name, ["1970-01-01T00:00:00+01:00", 1799055000])
    [row] = index.most_shared().clusters
    assert (row.count, row.first_time.timestamp()) == (2, 1799055000)


def test_numeric_time_is_seconds_or_milliseconds_as_in_ingest(engine, index_name):
    index = index_posts(engine, index_name, ["1969-01-01T00:00:00Z", 1799054999, 1799055000])
    for time in (1799055000, "1799055000", 1799054999.5, "1799054999.5", 1799055000000, "1799055000000"):
        assert search_ids(index, since=time) == [2]
        assert search_ids(index, until=time) == [0, 1]
    assert search_ids(index, since=1799055000001) == []
    assert search_ids(index, until=0) == search_ids(index, until="0") == [0]
    assert search_ids(index, since=-365 * 86_400_000) == [0, 1, 2]


@pytest.mark.parametrize(("text", "hours"), [("0s", 0), ("120m", 2), ("now-24h", 24), ("2w", 336)])
def test_age_is_relative_to_now(text, hours):
    since, _ = Filter(since=text).resolve_period()
    assert abs(datetime.now(UTC) - timedelta(hours=hours) - since) < timedelta(minutes=1)


@pytest.mark.parametrize("value", ["2024", "7x", "99999999w", 10**30, float("nan"), float("inf"), [1]])
def test_invalid_time_is_rejected(value):
    with pytest.raises(InputError, match="`until` value"):
        Filter(until=value).resolve_period()


def test_parse_facets_groups_values_by_field():
    conditions = ["source=web", "url=a=b", "source=tv", "lang="]
    assert parse_facets(conditions) == {"source": ["web", "tv"], "url": ["a=b"], "lang": [""]}


@pytest.mark.parametrize("condition", ["source", "=web", ""])
def test_parse_facets_rejects_malformed_condition(condition):
    with pytest.raises(InputError, match=f"FIELD=VALUE, not {condition!r}"):
        parse_facets([condition])
