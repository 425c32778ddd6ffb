"""The page's controls for corrections and reports."""

import csv
import io

from playwright.sync_api import expect

from tests.support.proxy import respond_with_error
from tests.web.page_helpers import expect_counts, get_button

LABEL = '<img src="/ran" onerror="window.ran = 1"> Most'


def open_row(page, server, position):
    page.goto(server.url)
    expect_counts(page, 33, 9, 4, 2)
    page.locator(".row").nth(position).click()


def test_muted_row_is_listed_and_can_be_restored(page, scratch_server, texts):
    open_row(page, scratch_server, 2)
    get_button(page, "Mute").press("Enter")
    expect_counts(page, 33, 9, 2)
    expect(page.locator(".ranking-tools")).to_contain_text("4 posts muted")
    expect(page.locator(".row").last).to_be_focused()
    page.keyboard.press("Control+z")
    expect_counts(page, 33, 9, 4, 2)

    page.locator(".row").nth(2).click()
    get_button(page, "Mute").dblclick()
    expect_counts(page, 33, 9, 2)
    get_button(page, "Corrections").click()
    expect(page.locator(".correction-list li")).to_contain_text(texts["water"])
    get_button(page, "Unmute").click()
    expect(page.locator(".correction-list")).to_contain_text("No corrections")
    expect_counts(page, 33, 9, 4, 2)


def test_label_stays_text_and_reaches_report_in_browser_zone(browser, scratch_server):
    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        open_row(page, scratch_server, 0)
        get_button(page, "Label…").click()
        page.keyboard.type(f"{LABEL}\n")
        expect(page.locator(".row .row-label")).to_have_text(LABEL)
        get_button(page, "Report").click()
        page.locator(".form-dialog select").select_option("csv")
        with page.expect_download() as download:
            get_button(page, "Download").click()
        rows = list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
        assert [row["Posts"] for row in rows] == ["33", "9", "4", "2"]
        assert (rows[0]["Label"], rows[0]["Started (Asia/Tokyo)"]) == (LABEL, "2024-05-01 17:00:00")
        get_button(page, "Undo").click()
        expect(page.locator(".row-label")).to_have_count(0)


def test_merged_row_has_one_count_everywhere(page, scratch_server):
    open_row(page, scratch_server, 1)
    get_button(page, "Merge…").click()
    page.get_by_placeholder("Words in any post").fill("water")
    expect(page.locator(".correction-list li")).to_have_count(1)
    page.locator(".correction-list input").check()
    get_button(page, "Merge").click()
    expect_counts(page, 33, 13, 2)
    expect(page.locator("#members")).to_contain_text("13 posts")
    get_button(page, "Unmerge").click()
    expect_counts(page, 33, 9, 4, 2)
    get_button(page, "Undo").click()
    expect_counts(page, 33, 13, 2)


def test_missing_access_is_shown(page, scratch_server):
    scratch_server.proxy.inject(respond_with_error(403), "/esdupe-state/", times=None)
    open_row(page, scratch_server, 0)
    expect(page.locator(".ranking-tools")).to_contain_text("merges are not applied")
    get_button(page, "Mute").click()
    expect(page.locator("#correction-status")).to_contain_text("403")
    expect_counts(page, 33, 9, 4, 2)


def test_correction_from_other_origin_is_rejected(scratch_server):
    body = {"ids": [scratch_server.get_json("most-shared")["clusters"][0]["cluster"]]}
    response = scratch_server.client.post("/api/corrections/mute", json=body, headers={"origin": "null"})
    assert (response.status_code, scratch_server.get_json("corrections")) == (403, [])


def test_html_report_embeds_thumbnails(web_server_factory, image_index):
    index_name, root = image_index
    server = web_server_factory("--image-root", root, index_name=index_name)
    response = server.client.get("/api/report", params={"by": "image", "format": "html"})
    assert response.headers["content-disposition"].startswith("attachment")
    assert (response.text.count("<tr>"), response.text.count("data:image/jpeg;base64,")) == (3, 1)
