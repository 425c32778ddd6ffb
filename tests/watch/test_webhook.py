import base64
import html
import logging
import re
import threading
import traceback
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import pytest

from esdupe.errors import InputError
from esdupe.query import Filter
from esdupe.watch import Alert, webhook
from esdupe.watch.alerts import build_row_url
from esdupe.watch.retries import RetrySchedule
from esdupe.watch.state import PendingAlert
from esdupe.watch.webhook import DeliveryError, Webhook, build_message
from tests.watch.receiver import SECRET

TIME = datetime(2024, 5, 1, 12, 30, 45, tzinfo=UTC)
MARKUP = "<!channel> <@U123> @here *bold* :smile: <https://example.org|click> &amp;"
ALERT = Alert("1f", None, "posts", "cluster", "ab", 60, 41, TIME, TIME, "Text", None, "http://page/#a=1&b=2")


def test_users_text_is_never_markup():
    url = build_row_url("http://page/", "link", MARKUP, Filter(MARKUP), TIME)
    message = build_message(
        replace(ALERT, by="link", watch=MARKUP, cluster=MARKUP, text=MARKUP, label=MARKUP, url=url)
    )
    *sections, context = message["blocks"]
    assert [(block["text"]["type"], block["text"]["emoji"]) for block in sections] == [
        ("plain_text", False)
    ] * 4
    for text in [message["text"], *(block["text"]["text"] for block in sections)]:
        assert not re.search(r"[<>]|@\w", text)
        assert MARKUP in html.unescape(text).replace("\u2060", "")
    assert re.fullmatch(
        r"<http://page/#[\w%&;=.-]+\|Open in esdupe> · alert 1f", context["elements"][0]["text"]
    )
    assert message["mrkdwn"] is message["unfurl_links"] is message["unfurl_media"] is False


@pytest.mark.parametrize("text", ["&" * 10_000, "", " \n", "\ud83d"])
def test_blocks_stay_within_the_limits_of_slack(text, receiver):
    Webhook(receiver.url).post_alert(replace(ALERT, text=text, url=f"http://page/#{'a' * 5000}"))
    *sections, context = receiver.accepted[0].message["blocks"]
    assert all(
        0 < len(item["text"]) <= 3000 for item in [*(s["text"] for s in sections), *context["elements"]]
    )


def test_link_to_the_page_has_the_row_and_the_filter():
    where = Filter("a & b", facets={"source": ["web", "tv"], "lang": "cs"}, syntax=True)
    base, _, fragment = build_row_url("https://page/a/#old", "link", "a.org/?b=1", where, TIME).partition("#")
    assert base == "https://page/a/"
    assert parse_qsl(fragment) == [
        ("view", "links"),
        ("cluster", "a.org/?b=1"),
        ("since", "2024-05-01T12:30Z"),
        ("q", "a & b"),
        ("syntax", "true"),
        ("facet", "source=web"),
        ("facet", "source=tv"),
        ("facet", "lang=cs"),
    ]


def test_request_has_the_id_and_the_credentials_of_the_url(receiver):
    Webhook(receiver.url.replace("//", "//user:p%40ss@")).post_alert(ALERT)
    [delivery] = receiver.accepted
    assert (delivery.path, delivery.message["id"], delivery.headers["Idempotency-Key"]) == (
        f"/{SECRET}",
        "1f",
        "1f",
    )
    assert delivery.headers["Authorization"] == f"Basic {base64.b64encode(b'user:p@ss').decode()}"


@pytest.mark.parametrize("status", [None, 302, 307, 404, 429, 500])
def test_failure_reveals_no_url_and_follows_no_redirect(status, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    receiver.choose_status = lambda message: status
    receiver.response_headers = {"Location": f"{receiver.url}/moved", "Retry-After": "7"}
    with pytest.raises(DeliveryError, match=str(status or "RemoteDisconnected")) as caught:
        Webhook(receiver.url).post_alert(ALERT)
    assert len(receiver.attempts) == 1
    assert caught.value.retry_after == (7 if status else 0)
    assert "secret-token" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_unresponsive_receiver_times_out(receiver, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.1)
    released = threading.Event()
    receiver.choose_status = lambda message: released.wait(60) and None
    with pytest.raises(DeliveryError, match="TimeoutError"):
        Webhook(receiver.url).post_alert(ALERT)
    released.set()


@pytest.mark.parametrize(
    "prefix", ["", "ftp://a.test/", "http:///", "http://a.test:", "http://[", "http://a.test/ "]
)
def test_invalid_url_is_refused_without_being_quoted(prefix):
    with pytest.raises(InputError, match="`webhook` must be") as caught:
        Webhook(prefix + SECRET)
    assert "secret-token" not in "".join(traceback.format_exception(caught.value))


def test_failing_alert_backs_off_alone_unless_the_receiver_requests_a_pause(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("esdupe.watch.retries.monotonic", lambda: clock[0])
    failing, new = (PendingAlert(id, "key", 1, 1, 0, 0, "index", "post") for id in "ab")
    schedule = RetrySchedule()
    for _ in range(30):
        schedule.record_failure(failing.id, 0)
    clock[0] = 1
    assert (schedule.select_due_alerts([failing, new]), schedule.get_next_time(after=1)) == ([new], 60)
    schedule.record_failure(failing.id, 100)
    clock[0] = 100
    assert schedule.select_due_alerts([failing, new]) == []
    clock[0] = 101
    assert schedule.select_due_alerts([failing, new]) == [new, failing]
