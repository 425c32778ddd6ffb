import csv
import threading

import pytest
from playwright.sync_api import expect

from tests.support.proxy import run_before
from tests.web.page_helpers import (
    expect_counts,
    get_button,
    get_link,
)

pytestmark = pytest.mark.browser


def test_export_continues_after_page_is_closed(page, web_server, texts):
    page.goto(f"{web_server.url}/#facet=source%3Dnews")
    page.locator(".row").first.click()
    get_button(page, "Export posts").click()
    get_button(page, "Start export").click()
    expect(page.locator("#jobs li").first).to_contain_text("source: news")
    new_page = page.context.new_page()
    page.close()

    new_page.goto(web_server.url)
    new_page.locator("#open-exports").click()
    with new_page.expect_download() as download:
        new_page.locator("#jobs li").first.get_by_role("link", name="Download").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        rows = sorted((row["id"], row["text"]) for row in csv.DictReader(file))
    assert rows == [(f"p{number}", texts["bridge"]) for number in range(5)]


def double_click_slowly(page, locator, wait_for_first_click):
    """Send the second click of a double click only after the page has reacted to the first."""
    locator.hover()
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        wait_for_first_click()


def test_double_click_neither_starts_two_exports_nor_deletes_another(page, scratch_server):
    finished_job = scratch_server.run_export({})
    release = threading.Event()
    scratch_server.proxy.inject(run_before(lambda _: release.wait(120)), "scroll", times=None)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(scratch_server.url)
    page.locator("#open-exports").click()
    jobs = page.locator("#jobs li")
    double_click_slowly(page, get_button(page, "Start export"), lambda: expect(jobs).to_have_count(2))
    expect(get_button(page, "Start export")).to_be_enabled()
    double_click_slowly(page, get_button(page, "Cancel"), lambda: expect(jobs).to_have_count(1))
    release.set()
    page.reload()
    expect_counts(page, 33, 9, 4, 2)
    assert scratch_server.get_json("exports") == [finished_job]


def test_deletion_needs_confirmation(page, scratch_server):
    job = scratch_server.run_export({})
    page.goto(scratch_server.url)
    page.locator("#open-exports").click()
    page.once("dialog", lambda dialog: dialog.dismiss())
    get_button(page, "Delete").click()
    assert scratch_server.get_json("exports") == [job]
    page.once("dialog", lambda dialog: dialog.accept())
    get_button(page, "Delete").click()
    expect(page.locator("#jobs li")).to_have_count(0)


def test_download_of_deleted_export_shows_error(page, scratch_server):
    job, downloads = scratch_server.run_export({}), []
    page.on("download", lambda download: downloads.append(download))
    page.goto(scratch_server.url)
    with page.expect_response("**/api/exports?"):
        page.locator("#open-exports").click()
    get_link(page, "Download").wait_for()
    scratch_server.client.delete(f"/api/exports/{job['id']}")
    get_link(page, "Download").click()
    expect(page.locator("#export-error")).to_contain_text("it may have been deleted")
    assert downloads == []
