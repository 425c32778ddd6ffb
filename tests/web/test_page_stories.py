import pytest
from playwright.sync_api import expect

from esdupe.query import Filter
from esdupe.watch import Rule
from tests.watch.receiver import build_posts
from tests.web.page_helpers import build_copies, expect_counts, get_button, get_link, get_stat

pytestmark = pytest.mark.browser

REWORDED_WATER = "Boil tap water until further notice! Unsafe to drink in the city's north 1 < 2"


@pytest.fixture
def story_server(scratch_server):
    """The sample's 4 posts about water get 6 more in other words, by one of their authors."""
    scratch_server.index.ingest(build_copies(REWORDED_WATER, 6, author="account_0", source="forum"))
    return scratch_server


def test_story_opens_into_its_clusters(page, story_server, texts):
    page.goto(story_server.url)
    expect_counts(page, 33, 9, 6, 4, 2)
    get_link(page, "Stories").click()
    expect_counts(page, 33, 10, 9, 2)
    expect(page.locator(".story-note")).to_contain_text("all 5 texts")
    expect(page.locator(".story-disclosure summary")).to_have_text(["2 wordings"])

    page.locator(".row").nth(1).click()
    expect(page.locator("#detail h2")).to_have_text("Story")
    expect(get_stat(page, "Posts")).to_contain_text("10")
    expect(get_stat(page, "Authors")).to_have_text("4")
    expect(page.locator("#detail .story-cluster .sample")).to_have_text([REWORDED_WATER, texts["water"]])
    expect(page.locator("#members .author")).to_have_count(10)

    page.locator(".story-disclosure summary").press("Enter")
    clusters = page.locator("#results .story-cluster")
    expect(clusters.locator(".story-counts b")).to_have_text(["6 posts", "4 posts"])
    clusters.last.click()
    expect(clusters.last).to_have_attribute("aria-current", "true")
    expect(page.locator("#members .author")).to_have_count(4)
    get_button(page, "Mute").click()
    expect_counts(page, 33, 9, 6, 2)


def test_stories_follow_the_filter_and_the_depth(page, story_server):
    page.goto(f"{story_server.url}/#view=stories&facet=source%3Dforum")
    expect_counts(page, 6, 3)
    ranking = story_server.get_json("most-shared", by="story", size=3, depth=3)
    assert (ranking["considered"], ranking["complete"]) == (3, False)
    assert [row["count"] for row in ranking["clusters"]] == [33, 9, 6]


def test_link_of_an_alert_opens_the_row_with_the_counted_posts(page, scratch_server, texts):
    scratch_server.index.ingest(
        build_posts(texts["water"], 5, source="forum") + build_posts(texts["water"], 2, source="news")
    )
    alerts, where = [], Filter("water", facets={"source": "forum"})
    options = {"on_alert": alerts.append, "where": where, "page_url": scratch_server.url, "once": True}
    scratch_server.index.watch(Rule(min_count=5), **options)
    page.goto(alerts[0].url)
    expect(page.locator(".row[aria-current] .posts b")).to_have_text("5")
    expect(page.locator("#members .author")).to_have_count(5)
