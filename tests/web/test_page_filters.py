import re

import pytest
from playwright.sync_api import expect

from tests.query.corpus import generate_sentence
from tests.web.page_helpers import build_copies, expect_counts, get_button

pytestmark = pytest.mark.browser


def test_filters_are_stored_in_url(page, web_server):
    page.goto(web_server.url)
    expect_counts(page, 33, 9, 4, 2)
    page.get_by_role("checkbox", name="news").check()
    expect_counts(page, 5, 4)
    page.get_by_role("checkbox", name="forum").check()
    expect_counts(page, 8, 4)
    page.get_by_role("searchbox").fill("ridici")
    page.keyboard.press("Enter")
    expect_counts(page, 8)
    expect(page.locator("#facets label", has_text="social")).to_contain_text("25")

    page.reload()
    expect_counts(page, 8)
    expect(page.get_by_role("searchbox")).to_have_value("ridici")
    page.go_back()
    expect_counts(page, 8, 4)
    get_button(page, "Clear all").click()
    page.get_by_role("link", name="Authors", exact=True).click()
    expect_counts(page, 33, 4, 9, 2)
    page.get_by_role("link", name="Links").click()
    expect(page.locator(".row")).to_contain_text(["example.org/soutez?id=7"])


def test_time_ranges_and_empty_states(page, web_server):
    page.goto(web_server.url)
    page.get_by_label("Time range").select_option("24h")
    expect(page.locator("#results")).to_contain_text("No posts match")
    page.get_by_label("Time range").select_option("custom")
    page.get_by_label("To", exact=True).fill("2024-05-01")
    page.get_by_label("End time").fill("11:00")
    get_button(page, "Apply").click()
    expect_counts(page, 3)
    page.goto(f"{web_server.url}/#q=hezky")
    page.get_by_role("link", name="List the matching posts").click()
    expect(page.locator("#results .post")).to_contain_text(["Dnes je hezky"])
    page.goto(f"{web_server.url}/#rank=growth")
    expect(page.locator(".row .growth b").first).to_have_text("+9")
    page.goto(f"{web_server.url}/#since=never")
    expect(page.locator("#results")).to_contain_text("“From” value 'never' is not a valid time")


def test_operators_ignore_diacritics(page, web_server):
    page.goto(web_server.url)
    page.get_by_role("searchbox").fill('"od stredy" OR "novy telefon"')
    page.keyboard.press("Enter")
    expect(page.locator("#results")).to_contain_text("Operators is off")
    page.get_by_label("Operators").check()
    expect_counts(page, 9, 3)


def test_hashtag_search_omits_plain_word(page, scratch_server):
    tagged_posts = build_copies("Opravte už konečně ten #Most", 2)
    scratch_server.index.ingest(tagged_posts)
    page.goto(scratch_server.url)
    page.get_by_role("searchbox").fill("#most")
    page.keyboard.press("Enter")
    expect_counts(page, 2)


def test_date_without_time_covers_whole_day(page, web_server):
    page.goto(web_server.url)
    page.get_by_label("Time range").select_option("custom")
    for label in ("From", "To"):
        page.get_by_label(label, exact=True).fill("2024-05-02")
    get_button(page, "Apply").click()
    expect(page.locator(".summary")).to_have_text("24 posts")
    page.reload()
    expect(page.get_by_label("To", exact=True)).to_have_value("2024-05-02")
    expect(page.get_by_label("End time")).to_have_value("")


def test_empty_result_names_filter_that_causes_it(page, web_server):
    page.goto(f"{web_server.url}/#q=telefon&since=24h&facet=source%3Dsocial")
    expect(page.locator("#results .message a")).to_have_text(["Remove last 24 hours: 9 posts"])
    page.locator("#results .message a").press("Enter")
    expect_counts(page, 9)
    expect(page.locator("#scroller")).to_be_focused()
    page.goto(f"{web_server.url}/#q=hezky")
    expect(page.locator("#results")).to_contain_text("Every matching post is too short")


def test_error_names_controls_instead_of_parameters(page, web_server):
    for fragment, expected_text in [
        ("since=2024-05-02&until=2024-05-01", "must not be after “To”"),
        ("q=(most&syntax=true", "or turn Operators off"),
        ("min_words=101", "“Minimum words” should be less than or equal to 100"),
        (f"view=similar&method=fuzzy&text={generate_sentence(1, 150)}", "“More like this”"),
    ]:
        page.goto(f"{web_server.url}/#{fragment}")
        expect(page.locator("#results")).to_contain_text(expected_text)
        expect(page.locator("#results")).not_to_contain_text(re.compile("`|--|mlt"))


def test_removing_chip_keeps_keyboard_focus(page, web_server):
    page.goto(f"{web_server.url}/#q=most&facet=source%3Dnews")
    get_button(page, "Remove “most”").press("Enter")
    expect(get_button(page, "Remove source: news")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#scroller")).to_be_focused()
