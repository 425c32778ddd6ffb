import pytest

from esdupe.engine import Request, decode_search_response, fetch_server_info, path, search, search_hits
from esdupe.errors import ServerError
from tests.support.proxy import fail_shard, mark_timed_out


def test_hit_has_requested_attributes(plan_runner, url, posts_index):
    body = {"seq_no_primary_term": True, "version": True, "sort": ["text.keyword"], "fields": ["text"]}
    [hit] = plan_runner(url, search_hits(posts_index, body))
    assert (hit.index, hit.id, hit.routing) == (posts_index, "a/b?č", "r")
    assert (hit.seq_no, hit.primary_term, hit.version) == (0, 1, 1)
    assert (hit.fields, hit.sort) == ({"text": ["kun"]}, ["kun"])
    assert bytes(hit.source) == b'{"text": "kun",  "n": 1.10}'
    assert plan_runner(url, search_hits(posts_index, {"size": 0}, {"filter_path": "hits.hits._id"})) == []


def test_lone_surrogate_does_not_fail_decoding(engine, index_name):
    source = rb'{"text":"a\ud83d b \ud83d\ude00 \\ud83d"}'
    engine.send(Request("PUT", path(index_name, "_doc", "1"), source, {"refresh": True}))
    [hit] = engine.run(search_hits(index_name, {}))
    assert bytes(hit.source) == source
    [hit] = engine.run(search(index_name, {}))["hits"]["hits"]
    assert hit["_source"] == {"text": "a\ufffd b 😀 \\ud83d"}


@pytest.mark.parametrize("suffix", ["-none", "-none*"])
def test_missing_index_is_an_error(engine, index_name, suffix):
    with pytest.raises(ServerError) as raised:
        engine.run(search(index_name + suffix, {}))
    assert index_name + suffix in str(raised.value)
    assert raised.value.error_type == "index_not_found_exception"


@pytest.mark.parametrize("search_function", [search, search_hits])
@pytest.mark.parametrize(
    ("fault", "message"), [(fail_shard, "1 of 2 shards: injected"), (mark_timed_out, "timed out")]
)
def test_partial_result_is_an_error(proxy, proxied_engine, posts_index, search_function, fault, message):
    proxy.inject(fault)
    with pytest.raises(ServerError, match=message):
        proxied_engine.run(search_function(posts_index, {}, {"filter_path": "hits"}))


def test_real_shard_failure_is_an_error(engine, posts_index):
    engine.send(Request("PUT", path(f"{posts_index}-2", "_doc", "1"), {"n": "word"}, {"refresh": True}))
    with pytest.raises(ServerError, match="word"):
        engine.run(search(f"{posts_index}*", {"query": {"term": {"n": "word"}}}))


def test_point_in_time_and_scroll_responses_are_accepted(engine, posts_index):
    if engine.run(fetch_server_info()).is_opensearch:
        open_path, id_key = path(posts_index, "_search", "point_in_time"), "pit_id"
    else:
        open_path, id_key = path(posts_index, "_pit"), "id"
    point_in_time = {"id": engine.send(Request("POST", open_path, params={"keep_alive": "10s"}))[id_key]}
    assert len(engine.run(search_hits(None, {"pit": point_in_time}))) == 1
    body = {"scroll_id": engine.run(search(posts_index, {}, {"scroll": "10s"}))["_scroll_id"]}
    response = engine.send(Request("POST", "/_search/scroll", body, raw=True, resend=False))
    assert decode_search_response(response)["hits"]["hits"] == []


def test_skipped_shards_are_not_failures(engine, posts_index):
    body = {"query": {"range": {"n": {"gt": 5}}}}
    assert engine.run(search_hits(posts_index, body, {"pre_filter_shard_size": 1})) == []
