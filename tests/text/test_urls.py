from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esdupe.text.urls import MAX_LINK_LENGTH, canonicalize_links

TARGET = quote("https://www.example.org/a-1?id=7&utm_source=x", safe="")
FORMS_BY_LINK = {
    "example.org/a-1?id=7": [
        " HTTPS://user:secret@WWW.Example.org:443/a-1/?id=7&ref=rss#top\n",
        f"https://l.facebook.com/l.php?u={TARGET}&h=AT0",
        f"https://www.google.co.uk/url?q=news&url={TARGET}",
        f"https://www.youtube.com/redirect?event=video_description&q={TARGET}",
        f"https://eur01.safelinks.protection.outlook.com/?url={TARGET}&data=05",
        f"https://m.vk.com/away.php?to={TARGET}",
        f"https://search.seznam.cz/r?url={TARGET}",
        "https://l.instagram.com/?u=" + quote(f"https://vk.com/away.php?to={TARGET}", safe=""),
        "https://www.google.com/amp/s/amp.example.org/a-1?id=7",
        "https://example-org.cdn.ampproject.org/v/s/example.org/a-1/amp/?id=7&amp_js_v=0.1",
        "https://www.google.com/amp/example.org/amp/a-1%3fid=7",
        "example.org/amp/a-1?id=7&amp=1",
        "example.org/a-1.amp?outputType=amp&id=7",
    ],
    "youtube.com/watch?v=Ab_1": [
        "youtu.be/Ab_1?t=5",
        "m.youtube.com/watch?list=PL1&v=Ab_1&index=2",
        "www.youtube-nocookie.com/embed/Ab_1",
        "youtube.com/live/Ab_1?si=x",
    ],
    "x.com/i/status/12": [
        "mobile.twitter.com/A/status/12?s=20",
        "x.com/i/web/status/12",
        "twitter.com/#!/a/status/12",
    ],
    "facebook.com/12": ["m.facebook.com/story.php?story_fbid=12&id=3", "cs-cz.facebook.com/page/posts/12/"],
    "facebook.com/watch?v=12": ["facebook.com/page/videos/title/12/", "facebook.com/reel/12?s=1"],
    "facebook.com/photo?fbid=12": [
        "facebook.com/photo.php?fbid=12&set=a.3",
        "facebook.com/page/photos/a.3/12",
    ],
    "instagram.com/p/Ab": ["instagram.com/user/reel/Ab/?igsh=1", "instagr.am/p/Ab?img_index=2"],
    "tiktok.com/@/video/12": ["tiktok.com/@a/video/12?_r=1", "m.tiktok.com/v/12.html"],
    "reddit.com/comments/ab1": ["old.reddit.com/r/town/comments/ab1/title/", "redd.it/ab1"],
    "t.me/town/12": ["telegram.me/Town/12?single", "t.me/s/town/12"],
    "vk.com/wall-1_2": ["m.vk.ru/town?w=wall-1_2"],
    "cs.wikipedia.org/wiki/Plzeň_(město)": ["cs.m.wikipedia.org/wiki/Plze%c5%88_%28m%C4%9Bsto%29#Historie"],
}


@pytest.mark.parametrize("expected", FORMS_BY_LINK)
def test_forms_have_one_canonical_link(expected):
    forms = [expected, *FORMS_BY_LINK[expected]]
    assert canonicalize_links(forms) == [expected] * len(forms)


@pytest.mark.parametrize(
    "link",
    [
        "example.org?p=1&s=a&t=2",
        "example.org/item?ref=4411&source=archive",
        "example.org/tag/amp",
        "example.org/a%2Fb#/route",
        "amp.dev/about",
        "m.co.uk/a",
        "google.com/url?q=bridge",
        "youtube.com/playlist?list=PL1",
        "youtube.com/results?search_query=a",
        "x.com/search?q=a",
        "facebook.com/12?comment_id=3",
        "facebook.com/frames?overlay_id=1",
        "facebook.com/sharer.php?u=a",
        "reddit.com/comments/ab1/comment/cd2",
        "t.me/+AbCd",
        "t.me/c/123/4",
        "mega.nz#F!Ab",
    ],
)
def test_content_identifiers_are_kept(link):
    assert canonicalize_links([link]) == [link]


@pytest.mark.parametrize(
    "text",
    ["", "N/A", "null", "3.14", "two words.org", "mailto:a@example.org", "javascript:a.bc", "ftp://example.org",
     "https://", "http://[", "example.org/a...", "example.org/a…", "example.org/\ud83d", "example.org/a\nb"],
)  # fmt: skip
def test_string_that_is_no_link_gives_empty_string(text):
    assert canonicalize_links([text]) == [""]


URL_FRAGMENTS = [
    *"/?#&=%@:.{}[ a1ž\ud83d", "https://", "xn--", "%ED%A0%80", "%0A", "amp", "example.org", "youtu.be/",
    "google.com/url?q=", "href.li/?", "facebook.com/",
]  # fmt: skip


@given(st.lists(st.sampled_from(URL_FRAGMENTS)).map("".join) | st.text(), st.sampled_from([1, 500]))
def test_any_string_gives_one_storable_line(text, repeat_count):
    [link] = canonicalize_links([text * repeat_count])
    assert len(link) <= MAX_LINK_LENGTH
    assert b"\n" not in link.encode()
