import io

import msgspec
import pytest
from PIL import Image

import esdupe
from esdupe.query import Filter
from tests.support.proxy import fail_shard, respond_with_error


def convert_to_json(result):
    return msgspec.json.decode(msgspec.json.encode(result))


def get_counts(ranking):
    return [row["count"] for row in ranking["clusters"]]


def test_most_shared_applies_minimums(web_server):
    def get_counts(**parameters):
        ranking = web_server.get_json("most-shared", min_count=1, **parameters)
        return [row["count"] for row in ranking["clusters"]], ranking["too_short"]

    assert get_counts() == ([33, 9, 4, 2], 1)
    assert get_counts(min_words=3) == ([33, 9, 4, 2, 1], 0)
    assert get_counts(min_authors=2) == ([33, 4], 1)
    assert web_server.client.get("/api/most-shared?min_words=101").status_code == 400


def test_most_shared_equals_library_result(web_server, sample_index):
    assert web_server.get_json("most-shared") == convert_to_json(sample_index.most_shared())
    assert get_counts(web_server.get_json("most-shared")) == [33, 9, 4, 2]
    assert get_counts(web_server.get_json("most-shared", rank="authors", size=2)) == [33, 4]
    assert get_counts(web_server.get_json("most-shared", by="link")) == [9]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"q": "RIDICI"}, [33]),
        ({"q": "telefon OR water", "syntax": True}, [9, 4]),
        ({"q": "telefon OR water"}, []),
        ({"facet": ["source=news", "source=forum"]}, [8, 4]),
        ({"facet": ["source=social", "author=robot"]}, [9]),
        ({"facet": "source=<u>a=b</u>"}, [2]),
        ({"since": "2024-05-01T09:00:00Z", "until": "2024-05-01T12:00:00Z"}, [3]),
    ],
)
def test_filters_restrict_ranking(web_server, parameters, expected):
    assert get_counts(web_server.get_json("most-shared", **parameters)) == expected


def test_cluster_has_variants_members_and_facets(web_server, sample_index):
    cluster_id = sample_index.most_shared(1).clusters[0].cluster
    cluster = web_server.get_json("cluster", id=cluster_id)
    assert [variant["count"] for variant in cluster["variants"]] == [30, 3]

    post_ids, page = [], {"cursor": ""}
    while page["cursor"] is not None:
        page = web_server.get_json(
            "posts", cluster=cluster_id, order="oldest", size=10, cursor=page["cursor"]
        )
        post_ids += [post["id"] for post in page["posts"]]
    assert post_ids == [f"p{number}" for number in range(33)]

    assert (
        web_server.get_json("posts", cluster=cluster_id, variant=cluster["variants"][1]["variant"])["total"]
        == 3
    )
    facets = web_server.get_json("facets", cluster=cluster_id, field="source")
    assert facets == convert_to_json(sample_index.facets(["source"], where=Filter().within(cluster_id)))
    assert facets[0]["values"][0] == {"value": "social", "count": 25}


def test_link_is_valid_cluster_id(web_server):
    link = web_server.get_json("most-shared", by="link")["clusters"][0]["cluster"]
    assert web_server.get_json("cluster", id=link, by="link")["summary"]["count"] == 9


@pytest.mark.parametrize("method", ["near", "simhash", "mlt", "fuzzy"])
def test_similar_finds_duplicates(web_server, texts, method):
    matches = web_server.post_json("similar", {"text": texts["water"], "method": method, "size": 4})
    assert {hit["id"] for hit in matches["hits"]} == {"p42", "p43", "p44", "p45"}


def test_similar_by_post_id_applies_filter(web_server):
    matches = web_server.post_json("similar", {"id": "p0", "facet": ["source=forum"]})
    assert {hit["id"] for hit in matches["hits"]} == {"p30", "p31", "p32"}


def test_compare_equals_library_result(web_server, texts):
    pair = {"a": texts["bridge"], "b": texts["bridge"].replace("starý", "nový")}
    assert web_server.post_json("compare", pair) == convert_to_json(esdupe.compare(*pair.values()))


def test_enrich_assigns_existing_cluster_and_writes_no_document(web_server, sample_index, texts):
    cluster = sample_index.post("p0").cluster
    document = {"text": f"RT @ucet: {texts['bridge']}", "number": 2**63 - 1, "nested": {"a": [None]}}
    enriched_document = web_server.post_json("enrich", document)
    assert enriched_document.pop("dupe")["cluster"] == cluster
    assert enriched_document == document
    enriched_documents = web_server.post_json("enrich", [{"text": "Něco úplně jiného"}, document])
    assert [result["dupe"]["cluster"] == cluster for result in enriched_documents] == [False, True]
    assert web_server.post_json("enrich", []) == []
    assert sample_index.posts().total == 49


@pytest.mark.parametrize(
    ("route", "status", "expected_text"),
    [
        ("most-shared?size=0", 400, "size"),
        ("most-shared?size=1001", 400, "size"),
        ("most-shared?sinse=7d", 400, "sinse"),
        ("most-shared?since=yesterday", 400, "yesterday"),
        ("most-shared?facet=source", 400, "FIELD=VALUE"),
        ("most-shared?facet=nowhere=1", 400, "nowhere"),
        ("most-shared?q=(&syntax=true", 400, "query"),
        ("most-shared?index=other", 400, "index"),
        ("most-shared?query={}", 400, "query"),
        ("posts?cursor=broken", 400, "cursor"),
        ("posts?variant=0000000000000001", 400, "cluster"),
        ("new-posts?mark=broken", 400, "mark"),
        ("cluster?id=0000000000000001", 404, "cluster"),
        ("post?id=nobody", 404, "id"),
        ("exports/nothing/file", 404, "export"),
        ("thumbnail?post=p0&cluster=0", 404, "Not Found"),
    ],
)
def test_invalid_request_error_names_its_cause(web_server, route, status, expected_text):
    response = web_server.client.get(f"/api/{route}")
    assert response.status_code == status
    assert expected_text in response.json()["error"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("similar", b'{"text": "a", "query": {"match_all": {}}}'),
        ("similar", b"{}"),
        ("similar", b'{"text": "\\ud800"}'),
        ("similar", b'{"\\ud800": 1}'),
        ("exports", b'{"query": {"match_all": {}}}'),
        ("exports", b'{"format": "../x"}'),
        ("exports", b'{"facet": ["nowhere=1"]}'),
        ("compare", b'{"a": "%s", "b": ""}' % (b"x" * 100_001)),
        ("compare", b"{"),
        ("enrich", b"[1]"),
        ("enrich", b'{"text": "\xff"}'),
        ("enrich", b'{"a":' * 100_000),
    ],
    ids=lambda value: str(value)[:40],
)
def test_invalid_body_is_rejected(web_server, route, body):
    response = web_server.client.post(
        f"/api/{route}", content=body, headers={"content-type": "application/json"}
    )
    assert response.status_code == 400
    assert 0 < len(response.json()["error"]) < 400


def test_server_failure_returns_error_instead_of_partial_count(web_server_factory, proxy):
    web_server = web_server_factory(url=proxy.url)
    for fault, status in [(fail_shard, (502, 503)), (respond_with_error(503), (503,))]:
        proxy.inject(fault, "_search", times=None)
        assert web_server.client.get("/api/most-shared").status_code in status
        proxy.clear()
    assert web_server.get_json("most-shared")["total"] == 49


def test_thumbnail_is_reencoded_image_of_requested_cluster(web_server_factory, image_index):
    name, root = image_index
    web_server = web_server_factory("--image-root", root, index_name=name)
    responses = {}
    for row in web_server.get_json("most-shared", by="image")["clusters"]:
        parameters = {"post": row["sample"]["id"], "cluster": row["cluster"]}
        responses[row["text"].split()[0]] = web_server.client.get("/api/thumbnail", params=parameters)
    image = Image.open(io.BytesIO(responses["Pohled"].content))
    assert (image.format, image.size) == ("JPEG", (480, 160))
    assert responses["Tenhle"].status_code == 404
