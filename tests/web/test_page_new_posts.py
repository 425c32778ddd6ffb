import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

import esdupe
from tests.query.corpus import write_unenriched_posts
from tests.web.page_helpers import (
    build_copies,
    expect_counts,
    expect_facet_count,
    get_button,
    get_link,
    get_stat,
)

pytestmark = pytest.mark.browser


def test_new_posts_appear_only_after_refresh(page, scratch_server, texts):
    page.goto(scratch_server.url)
    page.locator(".row").nth(2).click()
    expect(page.locator("#members h3")).to_have_text("4 posts")
    bounding_box = page.locator(".row").nth(2).bounding_box()

    for first, last in [(0, 20), (20, 37)]:
        backdated_post = {"text": texts["water"], "created_at": "2020-01-01T00:00:00Z"}
        scratch_server.index.ingest(backdated_post | {"id": f"new{number}"} for number in range(first, last))
        expect(page.locator("#new-posts")).to_have_text(f"{last} new posts")
        expect_counts(page, 33, 9, 4, 2)
        expect(page.locator("#members h3")).to_have_text("4 posts")
        assert page.locator(".row").nth(2).bounding_box() == bounding_box

    get_button(page, "37 new posts").click()
    expect_counts(page, 41, 33, 9, 2)
    expect(page.locator("#members h3")).to_have_text("41 posts")
    expect(page.locator("#new-posts button")).to_be_hidden()


def test_new_posts_are_counted_while_others_leave_last_hour(page, scratch_server, texts, monkeypatch):
    expiry_time = time.time() + 4
    created_at = datetime.fromtimestamp(expiry_time - 3600, UTC).isoformat()
    scratch_server.index.ingest(build_copies(texts["water"], 30, "old", created_at=created_at))
    page.goto(f"{scratch_server.url}/#since=1h")
    page.locator(".summary").wait_for()
    time.sleep(max(expiry_time - time.time(), 0))

    writer_time = time.time_ns() - 15 * 60 * 10**9
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: writer_time)
        writer = esdupe.Index(scratch_server.index.engine, scratch_server.index_name)
        writer.ingest(build_copies(texts["prize"], 30, created_at=writer_time // 10**6))
    get_button(page, "30 new posts").click()
    expect(page.locator(".row")).to_contain_text(["Vyhrajte"])
    expect_counts(page, 30)


def test_all_parts_count_same_posts_while_notice_shows(page, scratch_server, texts):
    page.goto(scratch_server.url)
    expect_counts(page, 33, 9, 4, 2)
    scratch_server.index.ingest(build_copies(texts["water"], 7, source="news", author="account_0"))
    expect(page.locator("#new-posts")).to_have_text("7 new posts")
    page.locator(".row").nth(2).click()
    expect(get_stat(page, "Posts")).to_have_text("4 ↓")
    expect(page.locator("#members h3")).to_have_text("4 posts")

    get_link(page, "Authors").click()
    expect_counts(page, 33, 11, 9, 2)
    expect(get_stat(page, "Posts")).to_have_text("11 ↓")
    expect(page.locator("#members h3")).to_have_text("11 posts")
    expect_facet_count(page, "news", 16)
    expect(page.locator("#new-posts button")).to_be_hidden()


def test_all_posts_has_one_count_and_keeps_its_order(page, scratch_server, engine, texts):
    write_unenriched_posts(
        engine, scratch_server.index_name, build_copies("Zatím bez hashů", 5, "raw", source="social")
    )
    page.goto(f"{scratch_server.url}/#view=posts")
    expect(page.locator("#results h3")).to_have_text("54 posts")
    expect_facet_count(page, "social", 39)
    page.locator("#results").get_by_label("Order").select_option("oldest")
    expect(page.locator("#results .author").first).to_have_text("ucet_0")
    expect(page.locator("#results .author").nth(1)).to_have_text("ucet_1")

    scratch_server.index.ingest(build_copies(texts["water"], 40, created_at="2024-06-01T00:00:00Z"))
    get_button(page, "Load more").click()
    expect(page.locator("#results .list-footer")).to_contain_text("50 of 54")
    page.keyboard.press("r")
    expect(page.locator("#results h3")).to_have_text("94 posts")
    expect(page.locator("#results").get_by_label("Order")).to_have_value("oldest")

    page.goto(f"{scratch_server.url}/#q=Zatím")
    expect(page.locator("#results .message")).to_contain_text("No matching post is enriched yet")
    expect(page.locator("#results")).not_to_contain_text("--index")
