import threading
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from esdupe import EsdupeError, Fields, Index
from esdupe.errors import InputError
from esdupe.indices.state import STATE_INDEX, list_state_documents
from esdupe.query import Filter
from esdupe.watch import Rule, watcher
from tests.query.corpus import FIELDS, add_alias, create_index, generate_sentence, write_enriched_posts
from tests.support.drawing import draw_scene, encode_image
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT, fetch_cluster_sizes, refresh_index
from tests.support.proxy import respond_with_error
from tests.watch.receiver import build_posts, build_unique_posts

RULE = Rule(min_count=5, time_window="60s", max_delay="10m")


@pytest.fixture
def index(engine, index_name):
    return create_index(engine, index_name, build_unique_posts(3), shards=2)


def poll_alerts(index, rule=RULE, **options):
    """Each call is a new run, which knows only what the state index holds."""
    alerts = []
    index.watch(rule, on_alert=alerts.append, once=True, **options)
    return alerts


def advance_clock(monkeypatch, seconds):
    class ShiftedDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(seconds=seconds)

    monkeypatch.setattr(watcher, "datetime", ShiftedDatetime)


def test_burst_alerts_once_when_it_reaches_the_minimum(index):
    index.ingest(build_posts(ORIGINAL_TEXT, 4, age=20, step=1))
    assert poll_alerts(index) == []
    index.ingest(build_posts(EDITED_TEXT, 1))
    [alert] = poll_alerts(index, page_url="https://page.test/")
    [row] = index.most_shared().clusters
    assert (alert.cluster, alert.count, alert.authors, alert.text) == (row.cluster, 5, 5, ORIGINAL_TEXT)
    assert (alert.first_time, alert.last_time) == (row.first_time, row.last_time)
    assert alert.url.startswith(f"https://page.test/#view=texts&cluster={row.cluster}&")
    index.ingest(build_posts(ORIGINAL_TEXT, 9))
    assert poll_alerts(index) == []
    refresh_index(index.engine, STATE_INDEX)
    [document] = index.engine.run(list_state_documents("watch", [index.name]))
    assert "most" not in str(document.value)
    assert row.first.author not in str(document.value)


def test_only_a_recent_dense_burst_of_a_long_text_alerts(index):
    index.ingest(
        build_posts(generate_sentence("old"), 9, age=700)
        + build_posts(generate_sentence("future"), 9, age=-2 * 86_400)
        + build_posts(generate_sentence("untimed"), 9, created_at=None)
        + build_posts(generate_sentence("slow"), 20, step=16)
        + build_posts("Good morning", 9)
        + build_posts("", 9)
        + build_posts(UNRELATED_TEXT, 5, age=400, step=15)
    )
    assert [alert.text for alert in poll_alerts(index)] == [UNRELATED_TEXT]


def test_links_are_counted_by_author_under_the_filter_and_the_alias(index, engine):
    def build_link_posts(link, **fields):
        posts = [
            post | {"text": f"{post['text']} https://example.org/{link}"} for post in build_unique_posts(4)
        ]
        return [post | {"tenant": "a", "source": "web"} | fields for post in posts]

    index.ingest(
        build_link_posts("spam", author="bot")
        + build_link_posts("forum", source="forum")
        + build_link_posts("private", tenant="b")
        + build_link_posts("news")
    )
    add_alias(engine, index.name, f"{index.name}-a", filter={"term": {"tenant": "a"}})
    tenant_index, rule = Index(engine, f"{index.name}-a"), Rule("link", min_authors=3)
    [alert] = poll_alerts(tenant_index, rule, where=Filter(facets={"source": "web"}))
    assert (alert.by, alert.cluster, alert.authors) == ("link", "example.org/news", 4)
    assert len(poll_alerts(tenant_index, rule)) == 2  # another filter is another watch


def test_images_of_one_post_alert_separately(engine, index_name, tmp_path):
    for seed in (1, 2):
        (tmp_path / f"{seed}.jpg").write_bytes(encode_image(draw_scene(seed)))
    index = Index(engine, index_name, fields=replace(FIELDS, image="image"), image_root=tmp_path)
    index.ingest(build_posts("", 1, image=["1.jpg", "2.jpg"]) + build_posts("", 2, image="1.jpg"))
    [first_alert] = poll_alerts(index, Rule("image", 3))
    index.ingest(build_posts("", 2, image="2.jpg"))
    [second_alert] = poll_alerts(index, Rule("image", 3))
    rows = index.most_shared(by="image").clusters
    assert {first_alert.cluster, second_alert.cluster} == {row.cluster for row in rows}


def test_reconciled_clusters_alert_once(index, engine):
    write_enriched_posts(engine, index.name, build_posts(ORIGINAL_TEXT, 5))
    [alert] = poll_alerts(index)
    write_enriched_posts(engine, index.name, build_posts(EDITED_TEXT, 2))
    assert fetch_cluster_sizes(engine, index.name)[:2] == [5, 2]
    index.reconcile()
    [row] = index.most_shared().clusters
    assert (row.count, row.cluster != alert.cluster) == (7, True)
    assert poll_alerts(index) == []


def test_event_continues_while_it_spreads_and_ends_after_a_pause(index, monkeypatch):
    index.ingest(build_posts(ORIGINAL_TEXT, 5))
    [first_alert] = poll_alerts(index)
    for seconds in (500, 1000, 1500):
        index.ingest(build_posts(ORIGINAL_TEXT, 5, age=-seconds))
    advance_clock(monkeypatch, 1500)
    assert poll_alerts(index) == []
    index.ingest(build_posts(ORIGINAL_TEXT, 6, age=-2300))
    advance_clock(monkeypatch, 2300)
    [second_alert] = poll_alerts(index)
    assert (second_alert.count, second_alert.id != first_alert.id) == (6, True)


def test_muted_rows_raise_no_alert_and_merged_rows_count_together(index):
    texts = {6: ORIGINAL_TEXT, 3: UNRELATED_TEXT, 2: generate_sentence("merged")}
    index.ingest([post for count, text in texts.items() for post in build_posts(text, count)])
    ids = {row.count: row.cluster for row in index.most_shared().clusters}
    index.mute_rows(ids[6])
    index.merge_rows([ids[3], ids[2]])
    index.label_row(ids[3], "Library")
    [alert] = poll_alerts(index)
    assert (alert.cluster, alert.count, alert.label) == (ids[3], 5, "Library")
    index.unmerge_rows(ids[2])
    index.ingest(build_posts(texts[2], 5))
    assert poll_alerts(index) == []


def test_alert_is_repeated_with_its_id_until_the_callback_returns(index):
    index.ingest(build_posts(ORIGINAL_TEXT, 5))
    failed_alerts = []

    def fail_delivery(alert):
        failed_alerts.append(alert)
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        index.watch(RULE, on_alert=fail_delivery, once=True, name="news")
    assert poll_alerts(index, Rule(min_count=3), name="news") == failed_alerts
    assert poll_alerts(index, name="news") == []


def test_poll_reads_only_the_new_posts(index):
    index.ingest(build_unique_posts(150))
    assert index.watch(RULE, on_alert=print, once=True).posts == 153
    index.ingest(build_unique_posts(2) + build_posts(ORIGINAL_TEXT, 50, age=86_400))
    assert index.watch(RULE, on_alert=print, once=True).posts == 2


def test_watch_survives_a_failed_poll(index, proxy, monkeypatch, caplog):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.01)
    stop, statuses = threading.Event(), []

    def plant_burst(status):
        statuses.append(status)
        if len(statuses) == 1:
            index.ingest(build_posts(ORIGINAL_TEXT, 5))
            proxy.inject(respond_with_error(403), "/_refresh")

    with Index(proxy.url, index.name) as watched:
        status = watched.watch(RULE, on_alert=lambda _: stop.set(), stop=stop, on_poll=plant_burst)
    assert status.delivered == 1
    assert "the poll failed" in caplog.text


def test_second_run_takes_over_the_watch(index):
    alerts = []

    def start_second_run(_):
        index.ingest(build_posts(ORIGINAL_TEXT, 5))
        alerts.extend(poll_alerts(index))

    with pytest.raises(EsdupeError, match="started again elsewhere"):
        index.watch(RULE, on_alert=alerts.append, on_poll=start_second_run)
    assert len(alerts) == 1


def test_index_that_cannot_alert_is_refused(engine, index_name):
    index = create_index(engine, index_name, [{"id": "1", "text": ORIGINAL_TEXT}], 1, Fields(text="text"))
    with pytest.raises(InputError, match="has a time"):
        poll_alerts(index)
    with pytest.raises(InputError, match="no image hashes"):
        poll_alerts(index, Rule("image"))
    with pytest.raises(InputError, match="exactly one"):
        index.watch()
    with pytest.raises(InputError, match="must not hold credentials"):
        poll_alerts(index, page_url="https://user:password@page.test/")
