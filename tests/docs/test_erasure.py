"""The steps of the page on erasing an author leave no copy of the author's posts."""

import json
from pathlib import Path

import httpx

import esdupe
from esdupe.engine import Request, path
from esdupe.indices.state import STATE_INDEX, list_state_documents
from tests.docs.pages import ROOT, Example, parse_examples, read_page
from tests.monitoring.processes import wait_until
from tests.support.posts import fetch_sources, index_documents, refresh_index

PAGE = "docs/how-to/erasing-an-author.md"
AUTHOR = "account_68"
RARE_WORD = "gingerbread"  # only this author's posts have it


def create_copies(engine, sandbox):
    """Create `posts` and `posts-copy`, and add a routed post that is not enriched."""
    lines = (ROOT / "examples/english.jsonl").read_text(encoding="utf-8").splitlines()
    index = esdupe.Index(engine, f"{sandbox.index_prefix}posts", shards=2)
    index.ingest(list(map(json.loads, lines)))
    [hit] = index.collapsed({"match": {"text": RARE_WORD}}).hits
    index.mute_rows([hit.post.cluster])
    index.backfill(into=f"{index.name}-copy")
    index_documents(engine, index.name, {"late": {"text": RARE_WORD, "author": AUTHOR}}, routing="a")


def run_shell(sandbox, command, expected_output=None):
    return sandbox.run_example(Example("sh", command, expected_output, None))


def list_traces(engine, names):
    """Return the indices and files that hold the author's name or text."""
    contents = {name: json.dumps(fetch_sources(engine, name)) for name in names}
    refresh_index(engine, STATE_INDEX)
    ids = [index.uuid for name in names for index in esdupe.Index(engine, name).layout().indices]
    contents[STATE_INDEX] = json.dumps(engine.send(Request("POST", path(STATE_INDEX, "_mget"), {"ids": ids})))
    contents["side state"] = repr(engine.run(list_state_documents(scopes=[*ids, *names])))
    for file in Path().rglob("*"):
        if file.is_file() and file.parts[0] != "examples":
            contents[file.name] = file.read_text()
    return sorted(name for name, content in contents.items() if AUTHOR in content or RARE_WORD in content)


def test_steps_leave_no_trace_and_keep_other_authors(sandbox, engine):
    create_copies(engine, sandbox)
    names = [f"{sandbox.index_prefix}{name}" for name in ("posts", "posts-copy")]
    bad_lines = f'{{"text": "{RARE_WORD}", "author": "{AUTHOR}"\n{{"author": "other"\n'
    run_shell(
        sandbox, f"(head -1 examples/english.jsonl; printf '{bad_lines}') | esdupe enrich -", "2 failed"
    )
    run_shell(sandbox, "esdupe serve --index posts")
    url = f"http://{sandbox._hosts['localhost:8000']}/api/exports"
    job = httpx.post(url, json={"format": "jsonl"}, trust_env=False).raise_for_status().json()
    wait_until(lambda: httpx.get(f"{url}/{job['id']}", trust_env=False).json()["state"] == "done")
    assert list_traces(engine, names) == sorted([*names, "esdupe.rejects.jsonl", job["file"]])
    others = {id: post for id, post in fetch_sources(engine, names[0]).items() if post["author"] != AUTHOR}

    outputs = [sandbox.run_example(example) for example in parse_examples(read_page(PAGE))]

    assert sorted(json.loads(outputs[0])) == ["posts", "posts-copy"]
    assert list_traces(engine, names) == []
    assert fetch_sources(engine, names[0]) == others
    assert "other" in Path("esdupe.rejects.jsonl").read_text()
