"""Each invented export in data/ gives its posts with no option."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pytest

import esdupe
from esdupe import Fields
from esdupe.records.sources.registry import SOURCES
from tests.files.helpers import read_all

DATA = Path(__file__).parent / "data"
BRIDGE = "Město od pondělí uzavře starý most přes řeku, řidiči musí počítat s objížďkou"
TRAM = "The night tram will run every twenty minutes from the first of March"
LIBRARY = "Our library lends board games now, come and pick one for the weekend"
BRIDGE_LINK = "news.example.org/2027/01/04/old-bridge-closes-for-two-years"
TRAM_LINK = "daily.example.com/city/transport/night-tram-every-twenty-minutes"
LINKS = [[BRIDGE_LINK], [TRAM_LINK], [BRIDGE_LINK], [], [TRAM_LINK], [BRIDGE_LINK]]
TWEET_ID = "1900000000000000001"
BLUESKY_ID = "at://did:plc:user1/app.bsky.feed.post/3kpost1"


def list_times(day=4, hours=range(9, 15)):
    return [datetime(2027, 1, day, hour, tzinfo=UTC).timestamp() * 1000 for hour in hours]


class Export(NamedTuple):
    name: str
    source: str | None
    first_id: str | None
    author_format: str | None = "user_{}"
    times: list = list_times()
    links: list = LINKS


EXPORTS = [
    Export("bluesky_jetstream.jsonl", "bluesky-jetstream", BLUESKY_ID, "did:plc:user{}"),
    Export("bluesky_search_posts.json", "bluesky", BLUESKY_ID),
    Export("crowdtangle.csv", "crowdtangle", "https://www.facebook.com/5001/posts/9001"),
    Export("exportcomments.xlsx", None, None),
    Export("facebook_your_posts.json", "facebook", None, None),
    Export("hootsuite.csv", "hootsuite", "5001_9001"),
    Export(
        "mastodon_outbox.json",
        "mastodon-outbox",
        "https://social.example/users/user_1/statuses/1/activity",
        "https://social.example/users/user_{}",
    ),
    Export("mastodon_statuses.json", "mastodon", "110001"),
    Export(
        "mediacloud.csv",
        "media-cloud",
        "1".zfill(64),
        times=list_times(hours=[0] * 6),
        links=[[f"outlet{number}.example/story"] for number in range(1, 7)],
    ),
    Export("meltwater.csv", "meltwater", '"1799053200000_doc1"'),
    Export("meta_ad_library.csv", "meta-ad-library", "7001", times=list_times(hours=[0] * 6)),
    Export("reddit_submissions.ndjson", "reddit", "abc1"),
    Export("rss_feed.xml", "feed", "item-1", links=[*LINKS[:3], ["library.example/games"], *LINKS[4:]]),
    Export("telegram_desktop.json", "telegram", "1001:1"),
    Export("telegram_desktop_all_chats.json", "telegram", "1001:1"),
    Export("telegram_telethon.csv", "telethon", "2001:101"),
    Export("tiktok_apify.csv", "apify-tiktok", TWEET_ID),
    Export("whatsapp_android.txt", "whatsapp", None, times=list_times(day=14)),
    Export("whatsapp_ios.txt", "whatsapp", None),
    Export("x_archive_tweets.js", "x-archive", TWEET_ID, None),
    Export("youtube_commentThreads.json", "youtube", "Ug1"),
    Export("zeeschuimer_instagram.ndjson", "zeeschuimer-instagram", TWEET_ID),
    Export("zeeschuimer_tiktok.ndjson", "zeeschuimer-tiktok", TWEET_ID),
    Export("zeeschuimer_twitter.ndjson", "zeeschuimer-x", TWEET_ID),
]


def enrich_dupes(path, **arguments):
    lines = b"".join(batch.to_json_lines() for batch in esdupe.enrich_files([path], **arguments))
    return [json.loads(line)["dupe"] for line in lines.splitlines()]


def list_cluster_sizes(dupes):
    return sorted(Counter(dupe["cluster"] for dupe in dupes).values(), reverse=True)


@pytest.mark.parametrize("export", EXPORTS, ids=lambda export: export.name)
def test_export_gives_its_posts(export):
    result = read_all(DATA / export.name)
    assert (result.batches[0].fields.source or None) == export.source
    assert not export.source or f"source {export.source!r}" in result.notices
    assert not result.failures
    expected_texts = [BRIDGE, TRAM, BRIDGE, LIBRARY, TRAM, BRIDGE]
    assert all(map(str.startswith, result.texts, expected_texts, strict=True))
    assert len(set(result.ids)) == 6
    assert export.first_id in (None, result.ids[0])
    assert result.times == export.times
    assert result.authors == [export.author_format and export.author_format.format(n) for n in range(1, 7)]
    dupes = enrich_dupes(DATA / export.name)
    assert [dupe.get("links", []) for dupe in dupes] == export.links
    assert list_cluster_sizes(dupes) == [3, 2, 1]


@pytest.mark.parametrize(
    ("name", "min_length", "links"),
    [
        ("twitter_v1_extended.jsonl", 200, [BRIDGE_LINK]),
        ("twitter_v2_expanded_url.jsonl", 200, [BRIDGE_LINK]),
        ("twitter_v2_note_tweet.jsonl", 500, []),
    ],
)
def test_long_tweets_are_read_whole_with_expanded_links(name, min_length, links):
    assert len(read_all(DATA / name).texts[0]) > min_length
    dupes = enrich_dupes(DATA / name)
    assert dupes[0].get("links", []) == links
    assert list_cluster_sizes(dupes) == [3, 2]


def test_telegram_entity_attributes_are_not_text():
    dupes = enrich_dupes(DATA / "telegram_desktop_entities.json")
    assert list_cluster_sizes(dupes) == [2, 1, 1, 1]
    assert not any(dupe.get("links") for dupe in dupes)


def test_telegram_channels_have_distinct_ids():
    ids = read_all(DATA / "telegram_channel_1.json", DATA / "telegram_channel_2.json").ids
    assert ids == read_all(DATA / "telegram_desktop_all_chats.json").ids
    assert len(set(ids)) == 6


def test_reddit_comments_have_no_links():
    dupes = enrich_dupes(DATA / "reddit_comments_removed.ndjson")
    assert [dupe.get("links", []) for dupe in dupes] == [[]] * 8


def test_records_are_kept_as_they_came():
    path = DATA / "facebook_your_posts.json"
    assert list(map(json.loads, read_all(path).encoded)) == json.loads(path.read_bytes())


def test_explicit_names_win():
    result = read_all(DATA / "twitter_v1_extended.jsonl", fields=Fields(text="text", author="id_str"))
    assert "…" in result.texts[0]
    assert result.authors[0] == TWEET_ID
    result = read_all(DATA / "telegram_desktop.json", fields=Fields(id="id", time="date"))
    assert (result.ids[0], result.times[0]) == ("1", list_times(hours=[10])[0])


def test_generic_source_turns_recognition_off():
    result = read_all(DATA / "telegram_channel_1.json", fields=Fields(source="generic"))
    assert result.ids == ["1", "2", "3"]
    assert "source" not in result.notices.partition(": ")[2]


@pytest.mark.parametrize(
    ("source", "message"), [("myspace", "unknown source"), ("mastodon", "no record has")]
)
def test_wrong_source_is_an_error(source, message):
    with pytest.raises(esdupe.errors.InputError, match=message):
        read_all(DATA / "hootsuite.csv", fields=Fields(source=source))


def test_docs_list_every_source():
    page = (Path(__file__).parents[2] / "docs/how-to/sources.md").read_text(encoding="utf-8")
    assert [source.name for source in SOURCES if f"`{source.name}`" not in page] == []
