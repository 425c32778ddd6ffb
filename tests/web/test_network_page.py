"""The routes and the view of accounts that post together."""

import uuid

import networkx
import pytest
from playwright.sync_api import expect

import esdupe
from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.web.routes import coordination
from tests.coordination.brute_force import TEXTS, build_ring, number_posts
from tests.web.conftest import MARKUP, WebServer

MARKUP_ACCOUNT = '<img src="/ran" onerror="window.ran = 1">'


@pytest.fixture(scope="module")
def network_server(url, engine, tmp_path_factory):
    """A group of three accounts, a group of two whose texts are markup, and two retweeting accounts."""
    index = esdupe.Index(engine, f"test-network-{uuid.uuid4().hex[:12]}")
    posts = [
        *build_ring(["anna", "boris", "cyril"], TEXTS[:3]),
        *build_ring(["dana", MARKUP_ACCOUNT], [TEXTS[3], f"{MARKUP} and a few more plain words"]),
        *build_ring(["eva", "filip"], [f"RT @anna: {text}" for text in TEXTS[:2]]),
    ]
    index.ingest(number_posts(posts))
    server = WebServer(url, index.name, tmp_path_factory.mktemp("network-server"))
    yield server
    server.kill()
    engine.send(Request("DELETE", path(index.name)))
    assert "Traceback" not in server.read_log()


def test_routes_apply_filter_and_criteria(network_server):
    network = network_server.get_json("coordination", size=1)
    assert (network["edge_count"], len(network["edges"]), network["excluded"]["reposts"]) == (4, 1, 4)
    parameters = {"q": "bridge", "min_weight": 1, "time_window": "0s", "reposts": True}
    edges = network_server.get_json("coordination", **parameters)["edges"]
    assert [(edge["source"], edge["target"]) for edge in edges] == [("anna", "eva"), ("boris", "filip")]
    edge = network_server.get_json("edge-posts", source="eva", target="anna", **parameters)
    assert {post["id"] for post in edge["objects"][0]["posts"]} == {"p0", "p13"}
    response = network_server.client.get("/api/coordination", params={"time_window": "soon"})
    assert (response.status_code, "`time_window`" in response.json()["error"]) == (400, True)


def test_slow_scan_stops_with_a_clear_error(engine, index_name, monkeypatch):
    index = esdupe.Index(engine, index_name)
    index.ingest(number_posts(build_ring("abc")))
    engine.send(Request("PUT", path(index_name, "_settings"), {"index.max_result_window": 2}))
    monkeypatch.setattr(coordination, "MAX_SCAN_SECONDS", 0)
    get_coordination = coordination.create_coordination_router(index).routes[0].endpoint
    with pytest.raises(InputError, match="only 2 of the 6 matching posts"):
        get_coordination(coordination.CoordinationRequest())


@pytest.mark.browser
def test_keyboard_opens_group_and_edge(page, network_server):
    page.goto(network_server.url)
    page.get_by_role("link", name="Coordination").click()
    expect(page.get_by_role("img", name="A network of 5 accounts and 4 edges")).to_be_visible()
    expect(page.locator("#results .note")).to_contain_text("Timing is evidence, not proof")
    expect(page.locator(".excluded")).to_have_text("Posts left out: 4 reposted.")
    expect(page.locator(".group-row").first).to_contain_text(TEXTS[0])
    expect(page.locator(".group-row .sparkline")).to_have_count(2)

    with page.expect_download() as download:
        page.get_by_role("link", name="GEXF").press("Enter")
    assert networkx.read_gexf(download.value.path())["anna"]["boris"]["weight"] == 3

    page.locator(".group-row").first.press("Enter")
    expect(page.get_by_role("link", name="All groups")).to_be_focused()
    page.get_by_role("combobox", name="Account").select_option("cyril")
    expect(page.locator(".edge-row")).to_contain_text(["anna – cyril", "boris – cyril"])
    page.locator(".edge-row").first.press("Enter")
    dialog = page.get_by_role("dialog", name="anna and cyril")
    expect(dialog.locator(".post .author")).to_have_text(["anna", "cyril"] * 3)
    expect(dialog.locator(".badge")).to_have_text(["+2 s"] * 3)
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    expect(page.locator(".edge-row").first).to_be_focused()

    page.get_by_role("link", name="All groups").press("Enter")
    expect(page.locator(".group-row").first).to_be_focused()
    page.get_by_role("checkbox", name="Count reposts").check()
    expect(page.get_by_role("img", name="A network of 7 accounts and 11 edges")).to_be_visible()
    page.get_by_role("spinbutton", name="Objects, at least").fill("9")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No accounts post together")).to_be_visible()


@pytest.mark.browser
def test_drawing_opens_edge_on_phone_and_markup_stays_text(page, network_server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{network_server.url}/#view=network")
    page.locator(".graph .account circle").last.click()
    expect(page.get_by_role("heading", name="Group 2")).to_be_visible()
    assert page.evaluate("scroller.scrollWidth <= scroller.clientWidth")
    page.locator(".graph .edge").click()
    expect(page.locator("#edge .post")).to_have_count(4)
    page.reload()
    expect(page.locator("#edge .author").last).to_have_text(MARKUP_ACCOUNT)
    assert page.evaluate("window.ran") is None
    expect(page.locator("#edge img, .network img")).to_have_count(0)
