"""Random bulk bodies, sent to one index directly and to another through the proxy, have the same effect."""

import gzip
import json
import os
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.proxy.helpers import NDJSON_HEADERS, send_request, start_proxy_process
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT

MAPPINGS = {
    "dynamic": "strict",
    "properties": {"text": {"type": "text"}, "likes": {"type": "double"}, "extra": {"enabled": False}},
}
TEXTS = st.sampled_from([ORIGINAL_TEXT, EDITED_TEXT, UNRELATED_TEXT, "", '"},"dupe":{\n']) | st.text(
    max_size=9
)
DOCUMENTS = st.fixed_dictionaries(
    {},
    optional={
        "text": TEXTS | st.none() | st.lists(TEXTS, max_size=2),
        "likes": st.sampled_from([0, 1.5, 10**30, "many"]),
        "extra": st.sampled_from([{"dupe": 1}, {"a": [{}]}]),
    },
)
FORMATS = st.sampled_from(
    [{}, {"ensure_ascii": False}, {"separators": (",", ":")}, {"separators": (" ,\t", " :\r")}]
)
ODD_SOURCES = [
    *("", "[]", "{", '{"unknown": 1}', '{"text": "a", "text": "b"}', '{"text": "a",}'),
    *('{"likes": 1.10000000000000000001}', '{"text": "lone \\ud83d"}', "{ }"),
]
PADDING = st.sampled_from(["", "", "", " ", "\t"])
LINE_ENDS = st.sampled_from(["\n", "\n", "\r\n", " \n", "\r\r\n"])
OPTIONS = [{}] * 5 + [{"routing": "r"}, {"version": 2, "version_type": "external"}, {"require_alias": True}]
FILTER_PATHS = [
    None,
    None,
    "errors,items.*.error,items.*.status",
    "items.*.error",
    "took",
    "-items",
    "items.*._id",
]


@st.composite
def draw_action(draw):
    operation = draw(st.sampled_from(["index", "index", "create", "update", "delete"]))
    metadata = dict(draw(st.sampled_from(OPTIONS)) if operation == "index" else {})
    if operation in ("update", "delete") or "version" in metadata or draw(st.booleans()):
        metadata["_id"] = f"RUN-{draw(st.integers(0, 3))}"
    if draw(st.booleans()):
        metadata["_index"] = "INDEX"
    header = (
        draw(st.sampled_from([""] * 6 + ["\n", " \r\n"]))
        + json.dumps({operation: metadata})
        + draw(LINE_ENDS)
    )
    if operation == "delete":
        return header
    document = draw(DOCUMENTS)
    if operation == "update":
        source = json.dumps({"doc": document, "doc_as_upsert": draw(st.booleans())})
    elif draw(st.integers(0, 5)) == 5:
        source = draw(st.sampled_from(ODD_SOURCES))
    else:
        source = json.dumps(document, **draw(FORMATS))
    return header + draw(PADDING) + source + draw(LINE_ENDS)


@st.composite
def draw_request(draw):
    body = "".join(draw(st.lists(draw_action(), min_size=1, max_size=8)))
    body += draw(st.sampled_from([""] * 12 + ["\n", '{"index":{}}\n', '{"index":{}}\n{}', "nonsense\n"]))
    filter_path = draw(st.sampled_from(FILTER_PATHS))
    query = "?refresh=true" + (f"&filter_path={filter_path}" if filter_path else "")
    return body, query + draw(st.sampled_from(["", "", "&pretty"])), draw(st.booleans())


def send_and_normalize(url, name, run, request):
    """Return the status, headers and bytes of the reply, without timings, generated ids and sequence numbers.

    The proxy's backfill takes sequence numbers of its own.
    """
    body, query, is_compressed = request
    content, headers = body.replace("INDEX", name).replace("RUN", run).encode(), NDJSON_HEADERS
    if is_compressed:
        content, headers = gzip.compress(content), headers | {"content-encoding": "gzip"}
    response = send_request(url, "POST", f"/{name}/_bulk{query}", content, headers)
    reply = re.sub(
        rb'("(?:took|_seq_no)" ?: ?)\d+', rb"\g<1>0", response.body.replace(name.encode(), b"INDEX")
    )
    reply = re.sub(rb"""(?<=["'\[])[\w-]{20}(?=["'\]])|(?<="index_uuid")[ :]+"[\w-]+""", b"", reply)
    reply = re.sub(rb"\[Source: .*?; line", b"", reply)  # a parser's error quotes the document, with `dupe`
    return response.status, response.headers | {"content-length": len(reply)}, reply


def fetch_and_delete_documents(url, name):
    """Return the id, routing, version and source of each document, and whether each has `dupe`."""
    body = {"size": 100, "version": True}
    hits = send_request(url, "POST", f"/{name}/_search", body).decode_json()["hits"]["hits"]
    documents = []
    for hit in hits:
        has_dupe = bool(hit["_source"].pop("dupe", None))
        id = hit["_id"] if hit["_id"].startswith("run") else "generated"
        documents.append((json.dumps([id, hit.get("_routing"), hit["_version"], hit["_source"]]), has_dupe))
    if hits:
        deletions = "".join(json.dumps({"delete": {"_id": hit["_id"]}}) + "\n" for hit in hits)
        send_request(url, "POST", f"/{name}/_bulk?refresh=true", deletions.encode(), NDJSON_HEADERS)
    return sorted(documents)


def test_replies_and_documents_equal_those_of_the_server(url, index_name, tmp_path):
    direct_name, proxied_name = f"{index_name}-a", f"{index_name}-b"
    for name in (direct_name, proxied_name):
        send_request(url, "PUT", f"/{name}", {"mappings": MAPPINGS, "settings": {"number_of_replicas": 0}})
    runs, enriched_counts = (f"run{number}" for number in range(10**6)), []

    @settings(max_examples=int(os.environ.get("ESDUPE_PROXY_EXAMPLES", 40)))
    @given(draw_request())
    def compare_effects(request):
        run = next(runs)
        expected_reply = send_and_normalize(url, direct_name, run, request)
        reply = send_and_normalize(proxy_url, proxied_name, run, request)
        expected, stored = (fetch_and_delete_documents(url, name) for name in (direct_name, proxied_name))
        assert reply == expected_reply
        assert [document for document, _ in stored] == [document for document, _ in expected]
        if '"update"' not in request[0]:
            assert all(has_dupe for _, has_dupe in stored)
            enriched_counts.append(len(stored))

    # In a process, as Hypothesis forbids the backfill's use of `random`.
    with start_proxy_process(url, proxied_name, tmp_path / "proxy.log") as process:
        proxy_url = process.wait_for_url("Proxying")
        compare_effects()
    assert sum(enriched_counts) > 10
