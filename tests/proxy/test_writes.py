"""What the proxy does to the documents that it forwards."""

import gzip
import json
import threading

import pytest

from esdupe import Fields, Index
from esdupe.errors import UnsafeRewriteError
from tests.monitoring.processes import parse_samples, wait_until
from tests.proxy.helpers import (
    NDJSON_HEADERS,
    count_writes,
    encode_bulk,
    fetch_source_bytes,
    run_proxy,
    send_bulk,
    send_request,
    wait_for_clusters,
)
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    UNRELATED_TEXT,
    fetch_cluster_sizes,
    fetch_sources,
    index_documents,
)
from tests.support.proxy import drop_response, respond_with_error, run_before

JSON_HEADERS = {"content-type": "application/json"}
STRICT_MAPPINGS = {"dynamic": "strict", "properties": {"text": {"type": "text"}, "likes": {"type": "long"}}}


def is_enriched_write(request):
    return request.target.startswith("/_bulk") and b'"dupe"' in request.body


def test_first_write_creates_the_index_and_is_written_once(url, engine, index_name):
    with run_proxy(url, index_name, Fields()) as proxy_url:
        assert send_request(url, "HEAD", f"/{index_name}").status == 404
        post = {"text": ORIGINAL_TEXT, "author": "eva", "created_at": "2026-01-01T00:00:00Z"}
        assert not send_bulk(proxy_url, index_name, {"1": post, "2": UNRELATED_TEXT}).decode_json()["errors"]
        for method, target in [("PUT", "_doc/a%2Fb"), ("PUT", "_create/4"), ("POST", "_doc")]:
            response = send_request(proxy_url, method, f"/{index_name}/{target}", {"text": EDITED_TEXT})
            assert (response.status, "location" in response.headers) == (201, True)
        assert fetch_cluster_sizes(engine, index_name) == [4, 1]
        samples = parse_samples(send_request(proxy_url, "GET", "/_esdupe/metrics").body.decode())
        assert send_request(proxy_url, "GET", "/_esdupe/healthz").status == 200
    assert count_writes(url, index_name) == samples["esdupe_documents_total", "enriched"] == 5
    assert fetch_sources(engine, index_name)["1"]["dupe"]["author"] == "eva"
    assert Index(engine, index_name).most_shared().clusters[0].count == 4


def test_documents_keep_their_bytes(url, index_name):
    source = (
        b' {\r\n  "text" : "%b",\n  "n": 1.10000000000000000001, "s": "\\ud83d\\u00e9"\n}\n'
        % ORIGINAL_TEXT.encode()
    )
    with run_proxy(url, index_name) as proxy_url:
        send_request(proxy_url, "PUT", f"/{index_name}/_doc/1", source, JSON_HEADERS)
        stored = fetch_source_bytes(url, index_name, 1)
        start, end = stored.index(b',"dupe":'), stored.rindex(b"}")
        assert stored[:start] + stored[end:] == source
        # A copy with its old `dupe` and a new text, as an application that edits what it has read sends it.
        edited = stored.replace(ORIGINAL_TEXT.encode(), UNRELATED_TEXT.encode())
        send_request(proxy_url, "PUT", f"/{index_name}/_doc/2", edited, JSON_HEADERS)
        copy = fetch_source_bytes(url, index_name, 2)
        assert copy.startswith(edited[: edited.index(b',"dupe":')]) and copy.count(b'"dupe"') == 1
        assert json.loads(copy)["dupe"]["cluster"] != json.loads(stored)["dupe"]["cluster"]
        own_dupe = b'{"text": "a", "dupe": {"mine": true}}'
        send_request(proxy_url, "PUT", f"/{index_name}/_doc/3", own_dupe, JSON_HEADERS)
        send_request(proxy_url, "PUT", f"/{index_name}-other/_doc/1", source, JSON_HEADERS)
    assert fetch_source_bytes(url, index_name, 3) == own_dupe
    assert fetch_source_bytes(url, f"{index_name}-other", 1) == source


@pytest.mark.parametrize("query", ["", "?filter_path=took", "?filter_path=items.*.error", "?format=yaml"])
def test_rejected_write_leaves_no_phantom_cluster(url, engine, index_name, query):
    send_request(url, "PUT", f"/{index_name}", {"mappings": STRICT_MAPPINGS})
    with run_proxy(url, index_name) as proxy_url:
        send_bulk(
            proxy_url, index_name, {"1": UNRELATED_TEXT, "2": {"text": ORIGINAL_TEXT, "likes": "x"}}, query
        )
        send_bulk(proxy_url, index_name, {"3": EDITED_TEXT})
        sources = fetch_sources(engine, index_name)
    assert sources.keys() == {"1", "3"}
    expected = Index(engine, f"{index_name}-fresh").enrich({"text": EDITED_TEXT})["dupe"]
    assert sources["3"]["dupe"]["cluster"] == expected["cluster"]


def test_updates_and_direct_writes_are_enriched_later(url, engine, index_name):
    index_documents(engine, index_name, {"old": {"text": ORIGINAL_TEXT}})
    with run_proxy(url, index_name) as proxy_url:
        send_bulk(proxy_url, index_name, {"1": UNRELATED_TEXT, "2": UNRELATED_TEXT})
        wait_for_clusters(engine, index_name, 2)
        send_request(proxy_url, "POST", f"/{index_name}/_update/1", {"doc": {"text": EDITED_TEXT}})
        updates = {
            "2": {"doc": {"text": EDITED_TEXT}},
            "3": {"doc": {"text": EDITED_TEXT}, "doc_as_upsert": True},
        }
        send_bulk(proxy_url, index_name, updates, operation="update")
        index_documents(engine, index_name, {"direct": {"text": EDITED_TEXT}})
        assert len(wait_for_clusters(engine, index_name, 1)) == 5


@pytest.mark.parametrize("failure", ["error", "timeout"])
def test_document_is_stored_and_enriched_later_if_its_look_up_fails(url, engine, proxy, index_name, failure):
    Index(engine, index_name).ingest([{"text": ORIGINAL_TEXT}])
    is_released = threading.Event()
    fault = respond_with_error(503) if failure == "error" else run_before(lambda _: is_released.wait(60))
    with run_proxy(proxy.url, index_name, enrich_timeout=0.5 if failure == "timeout" else 120) as proxy_url:
        proxy.inject(
            fault, lambda request: b"dupe.bands" in request.body and b"terms" in request.body, times=None
        )
        assert not send_bulk(proxy_url, index_name, {"1": EDITED_TEXT}).decode_json()["errors"]
        assert b"dupe" not in fetch_source_bytes(url, index_name, 1)
        wait_until(lambda: any(b"dupe.bands" in request.body for request in proxy.requests))
        proxy.clear()
        is_released.set()
        assert len(wait_for_clusters(engine, index_name, 1)) == 2


def test_lost_reply_is_not_acknowledged_or_repeated(url, proxy, index_name):
    with run_proxy(proxy.url, index_name) as proxy_url:
        proxy.inject(drop_response, is_enriched_write)
        response = send_bulk(proxy_url, index_name, {"1": ORIGINAL_TEXT})
    assert (response.status, response.decode_json()["status"], count_writes(url, index_name)) == (502, 502, 1)


def test_body_that_dupe_makes_too_large_is_sent_as_it_came(engine, proxy, index_name):
    body = gzip.compress(encode_bulk(index_name, {"1": ORIGINAL_TEXT}))
    with run_proxy(proxy.url, index_name) as proxy_url:
        proxy.inject(respond_with_error(413), is_enriched_write)
        response = send_request(
            proxy_url, "POST", "/_bulk", body, NDJSON_HEADERS | {"content-encoding": "gzip"}
        )
        assert response.status == 200 and body in [request.body for request in proxy.requests]
        wait_for_clusters(engine, index_name, 1)


def test_refused_caller_causes_nothing_but_its_own_requests(url, proxy, index_name):
    def is_refused(request):
        return request.headers.get("authorization") == "Basic wrong"

    send_request(url, "PUT", f"/{index_name}-empty")
    with run_proxy(proxy.url, f"{index_name}-*") as proxy_url:
        proxy.inject(respond_with_error(401), is_refused, times=None)
        for name in (f"{index_name}-empty", f"{index_name}-new"):
            assert (
                send_bulk(
                    proxy_url, name, {"1": ORIGINAL_TEXT}, headers={"authorization": "Basic wrong"}
                ).status
                == 401
            )
    assert {request.method for request in proxy.requests if not is_refused(request)} <= {"GET", "POST"}
    assert not any(
        b"dupe" in request.body for request in proxy.requests if "esdupe-state" not in request.target
    )
    assert send_request(url, "GET", f"/{index_name}-*/_mapping").decode_json() == {
        f"{index_name}-empty": {"mappings": {}}
    }


def test_recreated_index_is_mapped_before_it_gets_dupe(url, engine, index_name):
    with run_proxy(url, index_name) as proxy_url:
        for body in ({"mappings": STRICT_MAPPINGS}, None):
            send_bulk(proxy_url, index_name, {"old": ORIGINAL_TEXT})
            send_request(url, "DELETE", f"/{index_name}")
            if body:
                send_request(url, "PUT", f"/{index_name}", body)
            assert not send_bulk(proxy_url, index_name, {"1": EDITED_TEXT}).decode_json()["errors"]
            mappings = send_request(url, "GET", f"/{index_name}/_mapping").decode_json()[index_name][
                "mappings"
            ]
            assert mappings["properties"]["dupe"]["properties"]["cluster"] == {"type": "keyword"}
            assert fetch_cluster_sizes(engine, index_name) == [1]


def test_rollover_during_a_request_keeps_the_mapping(url, engine, proxy, index_name):
    template = {"index_patterns": [f"{index_name}-*"], "template": {"mappings": STRICT_MAPPINGS}}
    send_request(url, "PUT", f"/_index_template/{index_name}", template)
    send_request(url, "PUT", f"/{index_name}-000001", {"aliases": {index_name: {"is_write_index": True}}})
    with run_proxy(proxy.url, index_name) as proxy_url:
        send_bulk(proxy_url, index_name, {"1": ORIGINAL_TEXT})
        proxy.inject(
            run_before(lambda _: send_request(url, "POST", f"/{index_name}/_rollover")), is_enriched_write
        )
        for id in "23":
            [item] = send_bulk(proxy_url, index_name, {id: EDITED_TEXT}).decode_json()["items"]
            assert (item["index"]["status"], item["index"]["_index"]) == (201, f"{index_name}-000002")
        assert fetch_cluster_sizes(engine, index_name) == [3]


def test_pattern_covers_new_indices_and_their_aliases(url, engine, index_name):
    with run_proxy(url, f"{index_name}-day-*") as proxy_url:
        send_bulk(proxy_url, f"{index_name}-day-1", {"1": ORIGINAL_TEXT})
        send_bulk(proxy_url, f"{index_name}-day-2", {"2": EDITED_TEXT})
        assert fetch_cluster_sizes(engine, f"{index_name}-day-*") == [2]
        assert send_bulk(
            proxy_url, f"{index_name}-day-3", {"3": ORIGINAL_TEXT}, "?require_alias=true"
        ).decode_json()["errors"]
        assert send_request(url, "HEAD", f"/{index_name}-day-3").status == 404
        send_request(proxy_url, "PUT", f"/{index_name}-day-2/_alias/{index_name}-today")
        send_bulk(proxy_url, f"{index_name}-today", {"4": EDITED_TEXT})
        assert len(wait_for_clusters(engine, f"{index_name}-day-*", 1)) == 3


def test_filtered_alias_leaves_the_rest_of_its_index_alone(url, index_name):
    aliases = {f"{index_name}-{tenant}": {"filter": {"term": {"tenant": tenant}}} for tenant in "ab"}
    send_request(url, "PUT", f"/{index_name}", {"aliases": aliases})
    with run_proxy(url, f"{index_name}-a") as proxy_url:
        for tenant in "ab":
            send_bulk(
                proxy_url, f"{index_name}-{tenant}", {tenant: {"text": ORIGINAL_TEXT, "tenant": tenant}}
            )
    assert [b"dupe" in fetch_source_bytes(url, index_name, tenant) for tenant in "ab"] == [True, False]


def test_index_that_a_backfill_would_damage_is_refused(url, index_name):
    send_request(url, "PUT", f"/{index_name}", {"mappings": {"_source": {"excludes": ["raw"]}}})
    with pytest.raises(UnsafeRewriteError, match="omits fields"), run_proxy(url, index_name):
        pass


@pytest.mark.data_streams
def test_data_stream_is_enriched_across_a_rollover(url, engine, index_name):
    send_request(
        url, "PUT", f"/_index_template/{index_name}", {"index_patterns": [index_name], "data_stream": {}}
    )
    with run_proxy(url, index_name) as proxy_url:
        for id, text in enumerate([ORIGINAL_TEXT, EDITED_TEXT]):
            post = {"text": text, "@timestamp": "2026-01-01T00:00:00Z"}
            assert not send_bulk(proxy_url, index_name, {str(id): post}, operation="create").decode_json()[
                "errors"
            ]
            send_request(url, "POST", f"/{index_name}/_rollover")
        assert fetch_cluster_sizes(engine, index_name) == [2]
    assert count_writes(url, index_name) == 2


@pytest.mark.data_streams  # Elastic's Maven build has no processors either
def test_pipelines_keep_their_meaning(url, engine, index_name):
    pipelines = {
        "tag": {"set": {"field": "tag", "value": "seen"}},
        "edit": {"set": {"field": "text", "value": ORIGINAL_TEXT}},
        "move": {"set": {"field": "_index", "value": f"{index_name}-other"}},
    }
    send_request(url, "PUT", f"/{index_name}")
    with run_proxy(url, index_name) as proxy_url:
        for id, processor in pipelines.items():
            send_request(
                proxy_url, "PUT", f"/_ingest/pipeline/{index_name}-{id}", {"processors": [processor]}
            )
            text = EDITED_TEXT if id == "tag" else UNRELATED_TEXT
            send_bulk(proxy_url, index_name, {id: text}, f"?pipeline={index_name}-{id}")
            send_request(proxy_url, "DELETE", f"/_ingest/pipeline/{index_name}-{id}")
            if id == "tag":
                assert fetch_sources(engine, index_name)["tag"].keys() == {"text", "tag", "dupe"}
                assert count_writes(url, index_name) == 1
        assert wait_for_clusters(engine, index_name, 1).keys() == {"tag", "edit"}
    assert fetch_sources(engine, f"{index_name}-other") == {"move": {"text": UNRELATED_TEXT}}
