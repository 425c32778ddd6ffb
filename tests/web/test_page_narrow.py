import pytest
from playwright.sync_api import expect

from tests.web.page_helpers import expect_counts, get_button

pytestmark = pytest.mark.browser


def test_keyboard_navigation_on_narrow_viewport(page, web_server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(web_server.url)
    expect_counts(page, 33, 9, 4, 2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for key in ["j", "j", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#members h3")).to_have_text("9 posts")
    expect(page.locator("#detail .scroller")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".row").nth(1)).to_be_focused()
    get_button(page, "Filters").click()
    page.get_by_role("checkbox", name="forum").press("Space")
    expect_counts(page, 3)
    expect(page.get_by_role("checkbox", name="forum")).to_be_focused()
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_filter_controls_fit_320_pixels(page, web_server):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{web_server.url}/#since=2024-05-01T09:30Z&until=2024-05-03T09:30Z")
    expect_counts(page, 31, 9, 4, 2)
    expect(page.get_by_label("Operators")).to_be_visible()
    for control in page.locator(":is(.app-header, #dates) :is(input, select, button):visible").all():
        expect(control).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_tap_outside_closes_filters_drawer_and_opens_no_row(page, web_server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(web_server.url)
    row_box = page.locator(".row").first.bounding_box()
    get_button(page, "Filters").click()
    expect(page.locator("#facets")).to_be_visible()
    page.mouse.click(row_box["x"] + 10, row_box["y"] + 10)
    expect(page.locator("#facets")).to_be_hidden()
    expect(page.locator("#detail")).to_be_hidden()
