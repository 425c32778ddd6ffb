"""The commands status and remove."""

import json

from esdupe import Index
from esdupe.engine import connect
from tests.monitoring.processes import run_esdupe
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, fetch_sources, index_documents


def test_status_and_remove_print_json(run_cli, url, engine, index_name, tmp_path):
    posts = {"1": {"text": ORIGINAL_TEXT}, "2": {"text": EDITED_TEXT}}
    index_documents(engine, index_name, posts)
    Index(engine, index_name).backfill()

    def run_json(*arguments):
        result = run_cli(*arguments, "--url", url, "--index", index_name, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    assert run_json("remove", "--dry-run")["complete"] is False
    assert run_json("status").items() >= {"documents": 2, "enriched": 2, "stale": 0, "format": 2}.items()
    assert run_json("remove", "--rejects", tmp_path / "rejects.jsonl")["updated"] == 2
    assert run_json("status").items() >= {"documents": 2, "enriched": 0, "format": None}.items()
    assert fetch_sources(engine, index_name) == posts


def test_running_proxy_only_forwards_after_a_removal(url, engine, index_name, tmp_path):
    posts = {"1": {"text": ORIGINAL_TEXT}, "2": {"text": EDITED_TEXT}}
    Index(engine, index_name).add(posts["1"], id="1")
    with run_esdupe("proxy", "--url", url, "--index", index_name, "--port", 0, directory=tmp_path) as proxy:
        proxy_url = proxy.wait_for_url(index_name)
        assert Index(engine, index_name).remove_enrichment().complete
        with connect(proxy_url) as proxy_engine:
            index_documents(proxy_engine, index_name, {"2": posts["2"]})
        proxy.popen.terminate()  # it runs a last backfill cycle
        proxy.popen.wait()
    assert fetch_sources(engine, index_name) == posts
