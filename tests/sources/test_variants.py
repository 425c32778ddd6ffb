"""The shapes of exports that the files in data/ do not show, and generic files that resemble exports."""

import json

import pytest

from esdupe import Fields
from esdupe.errors import InputError
from tests.files.helpers import read_all, write_file
from tests.sources.test_exports import DATA, enrich_dupes

LINK = "https://example.org/story"
URLS = {"urls": [{"url": "https://t.co/a", "expanded_url": LINK}]}
ORIGINAL = {"full_text": "One two three https://t.co/a", "entities": URLS}
REDDIT_COMMENT = {"id": "c1", "created_utc": 1799053200, "subreddit": "a", "link_id": "t3_a", "body": "One"}
YOUTUBE_COMMENT = {"id": "a", "snippet": {"textDisplay": "One &amp; two<br>three"}}
BLUESKY_POST = {"uri": "at://a/b/c", "record": {"text": "One", "embed": {"external": {"uri": LINK}}}}


def create_listing(*children):
    return {"kind": "Listing", "data": {"children": list(children)}}


@pytest.mark.parametrize(
    ("records", "source", "texts", "links"),
    [
        (
            [
                {"delete": {"status": {"id_str": "5"}}},
                {"id_str": "1", "text": "RT @a: One t…", "retweeted_status": ORIGINAL},
            ],
            "x",
            ["RT @a: One two three https://t.co/a"],
            ["example.org/story"],
        ),
        (
            [{"id": "1", "text": "RT @a: O…", "referenced_tweets": [{"type": "retweeted", "text": "One"}]}],
            "x",
            ["RT @a: One"],
            [],
        ),
        (
            [{"id_str": "1", "text": "Photo https://t.co/p", "entities": {"urls": []}}],
            "x",
            ["Photo https://t.co/p"],
            [],
        ),
        ([{"data": [{"id": "1", "text": "One", "entities": URLS}]}], "x", ["One"], ["example.org/story"]),
        ([{"data": {"id": "1", "text": "A", "entities": URLS}}], "x-stream", ["A"], ["example.org/story"]),
        (
            [
                {
                    "rest_id": "1",
                    "legacy": {
                        "full_text": "RT @a: O…",
                        "retweeted_status_result": {"result": {"tweet": {"legacy": ORIGINAL}}},
                    },
                }
            ],
            "x-graphql",
            ["RT @a: One two three https://t.co/a"],
            ["example.org/story"],
        ),
        (
            [
                {
                    "tweet_id": "1",
                    "text": "RT @a: O…",
                    "sourcetweet_type": "retweeted",
                    "sourcetweet_text": "One",
                }
            ],
            "academictwitter",
            ["RT @a: One"],
            [],
        ),
        ([{"feed": [{"post": BLUESKY_POST}]}], "bluesky-feed", ["One"], ["example.org/story"]),
        (
            [
                create_listing(
                    {
                        "kind": "t1",
                        "data": REDDIT_COMMENT
                        | {
                            "replies": create_listing(
                                {"kind": "t1", "data": REDDIT_COMMENT | {"id": "c2", "body": "Two"}},
                                {"kind": "more", "data": {"id": "c3"}},
                            )
                        },
                    }
                )
            ],
            "reddit-listing",
            ["One", "Two"],
            [],
        ),
        (
            [{"id": "a", "created_utc": 1, "title": "One", "selftext": "[removed]", "url": "/comments/a/b"}],
            "reddit",
            ["One"],
            [],
        ),
        (
            [
                {"id": id, "snippet": {"topLevelComment": YOUTUBE_COMMENT}} | replies
                for id, replies in [("t1", {}), ("t2", {"replies": {"comments": [YOUTUBE_COMMENT]}})]
            ],
            "youtube",
            ["One & two\nthree"] * 3,
            [],
        ),
        (
            [{"comments_v2": [{"timestamp": 1, "data": [{"comment": {"comment": "DobrÃ½ den"}}]}]}],
            "facebook",
            ["Dobrý den"],
            [],
        ),
        (
            [{"title": "a", "messages": [{"sender_name": "a", "timestamp_ms": 1, "content": "DobrÃ½ den"}]}],
            "facebook-messenger",
            ["Dobrý den"],
            [],
        ),
        (
            [{"platformId": "1", "postUrl": "", "account": {}, "message": "One https://bit.ly/a",
              "expandedLinks": [{"original": "https://bit.ly/a", "expanded": LINK}]}],
            "crowdtangle-api",
            ["One https://bit.ly/a"],
            ["example.org/story"],
        ),
        ([{"desc": "One", "createTime": "1799053200", "author": "a"}], "tiktok", ["One"], []),
        (
            [{"messages": [{"type": "message", "date_unixtime": "1", "text": ["O", {"text": "ne"}]}]}],
            "telegram",
            ["One"],
            [],
        ),
        ([{"data": [{"id": "1", "ad_creative_bodies": ["One", "One"]}]}], "meta-ad-library", ["One"], []),
        (
            [{"User Name": "a", "Post Created": "", "Message": f"One bit.ly/a:=:{LINK}"}],
            "crowdtangle",
            [f"One {LINK}"],
            ["example.org/story"],
        ),
        (
            [{"content": '<a href="https://a.example/@b" class="u-url mention">@<span>b</span></a> One',
              "account": {"acct": "a"}}],
            "mastodon",
            ["@b One"],
            [],
        ),
    ],
)  # fmt: skip
def test_variant_gives_texts_and_links(tmp_path, records, source, texts, links):
    path = write_file(tmp_path / "posts.jsonl", records)
    result = read_all(path)
    assert (result.batches[0].fields.source, result.texts) == (source, texts)
    assert enrich_dupes(path)[0].get("links", []) == links


def test_jetstream_events_that_are_not_posts_are_skipped(tmp_path):
    post = json.loads((DATA / "bluesky_jetstream.jsonl").read_bytes().splitlines()[0])
    deletion = post | {
        "commit": {"operation": "delete", "collection": "app.bsky.feed.post", "rkey": "3kpost1"}
    }
    like = post | {"commit": {"collection": "app.bsky.feed.like", "record": {}}}
    identity = {"did": "a", "time_us": 1, "kind": "identity"}
    result = read_all(write_file(tmp_path / "a.jsonl", [like, identity, like, post, deletion]), batch_size=2)
    assert (result.documents, result.positions) == ([post], [4])
    assert result.times == [1799053200000]
    assert "not posts: 4" in result.notices


@pytest.mark.parametrize("name", ["telegram_desktop.json", "telegram_desktop_all_chats.json"])
def test_streamed_telegram_export_equals_parsed_one(monkeypatch, name):
    expected = read_all(DATA / name)
    monkeypatch.setattr("esdupe.files.readers.json_array.MAX_RECORD_BYTES", 1000)
    monkeypatch.setattr("esdupe.files.byte_stream.BLOCK_BYTES", 100)
    result = read_all(DATA / name)
    assert (result.ids, result.texts, result.encoded) == (expected.ids, expected.texts, expected.encoded)


def test_telethon_dictionaries_get_ids_of_telegram_desktop(tmp_path):
    message = {"id": 1, "peer_id": {"channel_id": 1001}, "date": "2027-01-04", "message": "One"}
    assert read_all(write_file(tmp_path / "a.jsonl", [message])).ids == ["1001:1"]


@pytest.mark.parametrize(
    "record",
    [
        {"id": "1", "text": "One", "author_id": "a", "created_at": "2027-01-04", "entities": ["Prague"]},
        {"id": "1", "text": "One", "type": "message", "date": "2027-01-04"},
        {"id": "1", "message": "One", "date": "2027-01-04", "channel_id": "5"},
        {"id": "1", "message": "One", "date": "2027-01-04", "channel": "web", "views": 5},
        {"id": "1", "content": "One", "account": {"name": "a"}},
        {"timestamp": 1799053200, "data": [{"id": "1", "post": "One"}]},
    ],
)
def test_generic_record_has_no_source(tmp_path, record):
    result = read_all(write_file(tmp_path / "a.jsonl", [record]))
    assert not result.batches[0].fields.source
    assert (result.ids, result.texts) == (["1"], ["One"])


def test_link_fields_replace_only_short_and_truncated_links(tmp_path):
    record = {
        "text": "One https://bit.ly/a example.org/sto... https://other.example/page",
        "urls": [{"full": "HTTPS://WWW.Example.org/story/?utm_source=a"}, {"full": None}],
        "cell": "https://a.example/1,2|https://b.example/",
    }
    path = write_file(tmp_path / "a.jsonl", [record, {"text": "Two https://bit.ly/b"}])
    assert [dupe["links"] for dupe in enrich_dupes(path, fields=Fields(links=["urls.full", "cell"]))] == [
        ["example.org/story", "a.example/1,2", "b.example", "other.example/page"],
        ["bit.ly/b"],
    ]
    with pytest.raises(InputError, match=r"'link'; check `fields\.links`"):
        read_all(path, fields=Fields(links="link"))


def test_title_beside_body_is_part_of_text(tmp_path):
    body = "This article is for subscribers only"
    titles = ["The old bridge closes for two years", "Night trams will run from March"]
    path = write_file(tmp_path / "a.jsonl", [{"title": title, "body": body} for title in titles])
    assert len({dupe["cluster"] for dupe in enrich_dupes(path)}) == 2


def test_title_of_thread_is_not_part_of_text(tmp_path):
    path = write_file(tmp_path / "a.jsonl", [{"title": "Video", "text": text} for text in "abc"])
    assert read_all(path).texts == ["a", "b", "c"]


@pytest.mark.parametrize(
    "content",
    [
        "commenter_name,Date (GMT),text\nann,2027-01-04 09:00,One\n",
        "commenter_name,Date,Time,text\nann,4. 1. 2027,9:00 AM,One\n",
        "commenter_name,Datum,Čas,text\nann,2027-01-04T00:00:00,09:00:00,One\n",
        "commenter_name,Date,Time,text\nann,2027-01-04 09:00,00:30,One\n",
    ],
)
def test_author_and_time_columns_are_found(tmp_path, content):
    result = read_all(write_file(tmp_path / "a.csv", content))
    assert (result.authors, result.times) == (["ann"], [1799053200000])


def test_empty_text_field_is_reported(tmp_path):
    result = read_all(write_file(tmp_path / "a.jsonl", [{"text": ""}, {"text": " "}]))
    assert "the text field 'text' is empty in every record" in result.notices


@pytest.mark.parametrize("cluster", [1, "news", None])
def test_own_dupe_with_cluster_is_reported(tmp_path, cluster):
    result = read_all(write_file(tmp_path / "a.jsonl", [{"text": "One", "dupe": {"cluster": cluster}}]))
    assert "`dupe` of its own" in result.failures[0].reason
