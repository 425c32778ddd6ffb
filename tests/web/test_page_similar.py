import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import esdupe
from tests.web.page_helpers import build_copies, get_button

pytestmark = pytest.mark.browser


def test_similar_search(page, web_server, texts):
    page.goto(web_server.url)
    page.get_by_role("link", name="Find similar").click()
    page.get_by_label("Text to look for").fill(texts["bridge"].replace("starý", "nový"))
    get_button(page, "Find similar").click()
    expect(page.locator("#results .meta b")).to_have_text(["30 posts", "3 posts"])
    get_button(page, "Compare").first.click()
    expect(page.locator(".comparison mark")).to_have_text(["nový", "starý"])

    page.get_by_label("Text to look for").fill("telefom")
    page.get_by_label("Method").select_option("fuzzy")
    expect(page.locator("#results .post > .text")).to_have_text([texts["prize"]])
    page.reload()
    page.get_by_role("link", name="Cluster").click()
    expect(page.locator("#members h3")).to_have_text("9 posts")


def open_similar_view(page, server, text, **state):
    page.goto(f"{server.url}/#{urlencode({'view': 'similar', 'text': text, **state})}")


def test_simhash_radius_finds_one_word_edit(page, web_server, texts):
    edited_text = texts["water"].replace("north", "south")
    distance = esdupe.compare(edited_text, texts["water"]).hamming
    open_similar_view(page, web_server, edited_text, method="simhash", radius=distance - 1)
    expect(page.locator("#results")).to_contain_text("Raise “Within”")
    page.get_by_label("Within").fill(str(distance))
    get_button(page, "Find similar").click()
    expect(page.locator("#results .badge")).to_have_text([f"{distance} bits apart"])


def test_low_threshold_finds_distant_match(page, web_server):
    open_similar_view(
        page, web_server, "Tap water in the south of our village is unsafe to drink, boil everything"
    )
    expect(page.locator("#results")).to_contain_text("None is at least 75% alike")
    page.get_by_label("At least").fill("40")
    get_button(page, "Find similar").click()
    expect(page.locator("#results .badge")).to_have_text([re.compile(r"6\d% alike")])
    get_button(page, "Compare").click()
    expect(page.locator(".verdict")).to_contain_text(
        re.compile(r"^Not near-duplicates: 6\d% alike, and this index needs 75%. 4 words only in the first")
    )


def test_invalid_threshold_is_refused_only_while_shown(page, web_server, texts):
    open_similar_view(page, web_server, texts["water"])
    expect(page.locator("#results .badge")).to_have_text(["100% alike"])
    page.get_by_label("At least").fill("5")
    expect(page.locator("[name=threshold]:invalid")).to_have_count(1)
    page.get_by_label("Method").select_option("simhash")
    expect(page.locator("#results .badge")).to_have_text(["0 bits apart"])


def test_comparison_gives_verdict_and_marks_differing_links(page, web_server, texts):
    open_similar_view(page, web_server, texts["prize"].replace("id=7", "id=8"))
    get_button(page, "Compare").click()
    expect(page.locator(".verdict")).to_contain_text("Near-duplicates: 100% alike, and this index needs 75%")
    expect(page.locator(".comparison mark")).to_have_text(
        [f"https://example.org/soutez?id={n}" for n in (8, 7)]
    )


def test_empty_result_names_filter_that_hides_matches(page, web_server, texts):
    open_similar_view(page, web_server, texts["water"], facet="source=forum")
    expect(page.locator("#results .message a")).to_have_text(["Remove source: forum: 4 posts"])


def test_all_hits_are_listed_exported_and_searched_again(page, scratch_server, texts):
    open_similar_view(page, scratch_server, texts["water"], copies="1")
    expect(page.locator(".summary")).to_have_text("4 similar posts")
    scratch_server.index.ingest(build_copies(texts["water"], 116))
    get_button(page, "Find similar").click()
    expect(page.locator(".summary")).to_have_text("120 similar posts, of which the best 100 are listed")
    get_button(page, "Load more").click()
    expect(page.locator("#results .post")).to_have_count(120)
    expect(page.locator("#results .post").nth(100).locator(":focus")).to_have_count(1)

    page.locator("#open-exports").click()
    expect(page.locator("#export-scope")).to_contain_text("similar to “Tap water")
    get_button(page, "Start export").click()
    expect(page.locator("#jobs .status")).to_contain_text("120 rows")
