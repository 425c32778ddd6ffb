import pytest
from playwright.sync_api import expect

from tests.support.drawing import draw_scene
from tests.web.page_helpers import expect_counts, expect_facet_count, get_button, get_link, get_stat

pytestmark = pytest.mark.browser


def test_ranking_minimums_are_stored_in_url(page, web_server):
    page.goto(web_server.url)
    expect(page.locator(".too-short")).to_contain_text("1 post not ranked")
    expect(page.locator(".row", has_text="Vyhrajte")).to_contain_text("One account only")
    page.get_by_label("Minimum authors").fill("2")
    page.keyboard.press("Enter")
    expect_counts(page, 33, 4)
    page.get_by_label("Minimum words").fill("16")
    page.keyboard.press("Enter")
    expect_counts(page, 4)
    page.reload()
    expect_counts(page, 4)
    expect(page.get_by_label("Minimum authors")).to_have_value("2")
    expect(page.locator(".too-short")).to_contain_text("fewer than 16 words")


def test_cluster_panel_shows_first_post_variants_and_members(page, web_server):
    page.goto(web_server.url)
    page.locator(".row").first.click()
    expect(page.locator(".first-post .author")).to_have_text("ucet_0")
    expect(page.locator(".variants .badge")).to_have_text(["30 posts", "3 posts"])
    expect(page.locator(".variants mark")).to_have_text(["středy"])

    authors = page.locator("#members .author")
    expect(authors).to_have_count(25)
    get_button(page, "Load more").click()
    expect(authors).to_have_text([f"ucet_{n}" for n in range(30)] + [f"konto_{n}" for n in range(3)])
    expect(get_button(page, "Load more")).to_be_hidden()

    page.locator(".variants").get_by_role("link", name="3 posts").click()
    expect(authors).to_have_text(["konto_0", "konto_1", "konto_2"])
    page.get_by_role("link", name="Show all").click()
    page.locator(".chart .click-target").first.click()
    expect(authors).to_have_text(["ucet_0"])


def test_markup_is_rendered_as_text(page, web_server):
    def expect_no_injected_markup():
        expect(page.locator("body :is(script, i, u, img[src='/ran'])")).to_have_count(0)
        assert page.evaluate("window.ran") is None

    shown_text = "<script>window.ran = 1</script>\nbold <kept>"
    page.goto(web_server.url)
    page.get_by_role("checkbox", name="<u>a=b</u>").check()
    expect(page.locator(".sample")).to_have_text([shown_text])
    page.locator(".row").click()
    expect(page.locator("#members .text")).to_have_text([shown_text] * 2)
    get_button(page.locator(".first-post"), "Fields").click()
    expect(page.locator(".first-post .fields")).to_contain_text("<i>author</i>")
    expect_no_injected_markup()
    page.get_by_role("link", name="Find similar posts").click()
    expect(page.locator("#results .text")).to_have_text([shown_text])
    expect_no_injected_markup()


def test_image_rows_show_thumbnail_or_placeholder(page, web_server_factory, image_index):
    name, root = image_index
    page.goto(f"{web_server_factory('--image-root', root, index_name=name).url}/#view=pictures")
    expect(page.locator(".row", has_text="Pohled").locator("img")).to_have_js_property("naturalWidth", 480)
    expect(page.locator(".row", has_text="Tenhle obrázek zmizel")).to_contain_text("No preview")


def test_picture_row_shows_thumbnail_of_another_copy(page, scratch_server, image_host):
    draw_scene(3, (900, 300)).save(image_host.directory / "shared.png")
    url, missing_url = (f"http://{image_host.host}/{name}.png" for name in ("shared", "missing"))
    scratch_server.index.ingest(
        {"id": f"image{day}", "text": "Pohled z okna", "created_at": f"2024-06-0{day}", "image": images}
        for day, images in [(1, [missing_url, url]), (2, [url])]
    )
    page.goto(f"{scratch_server.url}/#view=pictures")
    expect_counts(page, 2)
    expect(page.locator(".row img")).to_have_js_property("naturalWidth", 480)


def test_growth_row_panel_and_facets_agree(page, web_server):
    page.goto(f"{web_server.url}/#rank=growth&since=2024-05-02T02:00Z&until=2024-05-02T17:00Z&q=most")
    expect(page.locator("#results")).to_contain_text("grew in this period")
    page.goto(f"{web_server.url}/#rank=growth&q=most")
    expect_counts(page, 24)
    expect(page.locator(".row .first-seen")).to_have_text("Started 1 May 2024, 08:00 by ucet_0")
    expect_facet_count(page, "social", 21)
    page.locator(".row").click()
    expect(get_stat(page, "Posts in period")).to_contain_text("24")
    expect(page.locator("#members h3")).to_have_text("24 posts")
    expect(page.locator(".first-post .author")).to_have_text("ucet_0")
    expect(page.locator(".first-match .author")).to_have_text("ucet_9")
    page.get_by_role("checkbox", name="social").check()
    expect_counts(page, 21)


def test_engagement_ranking_sums_selected_fields(page, web_server):
    page.goto(web_server.url)
    get_link(page, "Engagement").click()
    expect(page.locator(".row .engagement b")).to_have_text(["1,809", "400", "33", "2"])
    page.locator(".row").first.click()
    expect(get_stat(page, "Engagement")).to_have_text("1,809")
    page.get_by_role("checkbox", name="shares").uncheck()
    expect(page.locator(".row .engagement b")).to_have_text(["400", "33", "9", "2"])
    expect(get_stat(page, "Engagement")).to_have_text("9")


def test_bar_click_only_narrows_time_range(page, web_server):
    page.goto(f"{web_server.url}/#since=2024-05-01T07:00Z&until=2024-05-02T12:10Z")
    page.locator(".row").first.click()
    page.locator(".chart .click-target").last.click()
    expect(page.locator("#members h3")).to_have_text("1 post")
    expect(page.locator(".chip")).to_have_text("from 2 May 2024, 12:00 to 2 May 2024, 12:10 ×")


def test_arrow_keys_choose_bar(page, web_server):
    page.goto(f"{web_server.url}/#q=telefon")
    page.locator(".row").press("Enter")
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.locator(".chart svg").press(key)
    expect(page.locator("#members time")).to_have_text(["2 May 2024, 18:00"])


def test_shared_link_scrolls_to_open_row(page, web_server, sample_index):
    page.set_viewport_size({"width": 1400, "height": 300})
    page.goto(f"{web_server.url}/#cluster={sample_index.post('p47').cluster}")
    expect(page.locator(".row[aria-current]")).to_be_in_viewport(ratio=0.9)


def test_empty_panel_distinguishes_filtered_cluster_from_deleted_one(page, web_server, sample_index):
    page.goto(f"{web_server.url}/#cluster=0000000000000001")
    expect(page.locator("#detail")).to_contain_text("This cluster no longer exists")
    page.goto(f"{web_server.url}/#q=telefon&cluster={sample_index.post('p0').cluster}")
    get_link(page, "Show all its 33 posts").click()
    expect(get_stat(page, "Posts")).to_contain_text("33")
