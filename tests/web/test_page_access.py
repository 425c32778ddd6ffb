import threading

import pytest
from playwright.sync_api import expect

from tests.support.proxy import respond_with_error, run_before
from tests.web.page_helpers import expect_counts, get_button, get_link

pytestmark = pytest.mark.browser

TOKEN = "a-token-only-for-tests"


def test_page_reports_outage_and_recovers(page, web_server_factory, proxy):
    web_server = web_server_factory(url=proxy.url)
    proxy.inject(respond_with_error(503), times=None)
    page.goto(web_server.url)
    expect(page.locator("#results")).to_contain_text("The search server is down")
    proxy.clear()
    expect_counts(page, 33, 9, 4, 2)

    web_server.kill()
    expect(page.locator("#outage")).to_contain_text("Cannot connect to the esdupe server")
    expect_counts(page, 33, 9, 4, 2)
    web_server.start()
    expect(page.locator("#outage")).to_be_hidden()


def test_reference_page_lists_routes(page, web_server):
    page.goto(f"{web_server.url}/docs")
    expect(page.locator("section", has_text="GET /api/most-shared")).to_contain_text("min_count")


def test_banner_reports_hung_server_and_covers_no_control(page, scratch_server):
    page.clock.install()
    page.goto(f"{scratch_server.url}/#view=posts")
    get_button(page, "Load more").wait_for()
    release = threading.Event()
    scratch_server.proxy.inject(run_before(lambda _: release.wait(120)), times=None)
    page.clock.run_for(8000)
    expect(page.locator("#outage")).to_contain_text("The search server is not responding")
    page.locator("#scroller").evaluate("element => element.scrollTo(0, element.scrollHeight)")
    button_box = get_button(page, "Load more").bounding_box()
    assert button_box["y"] + button_box["height"] <= page.locator("#outage").bounding_box()["y"]
    release.set()
    expect(page.locator("#outage")).to_be_hidden()


def test_sign_in_reference_page_and_sign_out(page, web_server_factory):
    web_server = web_server_factory("--token", TOKEN)
    page.goto(f"{web_server.url}/#q=telefon")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The token is incorrect.")
    page.get_by_label("Token").fill(f"{TOKEN} ")
    page.keyboard.press("Enter")
    expect_counts(page, 9)

    get_link(page, "API").click()
    example = f'curl -H "Authorization: Bearer $ESDUPE_TOKEN" \'{web_server.url}/api/most-shared'
    for expected_text in (
        example,
        "401 The token is missing",
        "16 MiB",
        "integer, at least 1, at most 1,000",
    ):
        expect(page.locator("main")).to_contain_text(expected_text)

    get_link(page, "Back to the page").click()
    get_button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.context.cookies() == []


def test_sign_out_is_hidden_without_token(page, web_server):
    page.goto(web_server.url)
    expect_counts(page, 33, 9, 4, 2)
    expect(page.locator("#sign-out")).to_be_hidden()
