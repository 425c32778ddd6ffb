"""Migration of an index that esdupe 0.1.0 wrote."""

import json
import signal
import subprocess
import sys
import threading
from collections import Counter, defaultdict

import pytest

import esdupe
from esdupe.engine import Request, path
from esdupe.errors import ProfileError, UnsafeRewriteError
from esdupe.indices.metadata import resolve_indices
from esdupe.ingest import Report
from esdupe.ingest.jobs import migrate
from tests.migration.format1 import (
    LINES,
    LINES_BY_ID,
    MAPPING_JSON,
    fetch_metadata,
    restore_index,
    write_old_documents,
)
from tests.support.posts import (
    compute_bcubed,
    fetch_clusters,
    fetch_hits,
    fetch_sources,
    index_documents,
    refresh_index,
)
from tests.support.proxy import reject_items, run_before

OLD_SOURCES = {id: json.loads(line) for id, line in LINES_BY_ID.items()}
OLD_CLUSTERS = {id: source["dupe"]["cluster"] for id, source in OLD_SOURCES.items()}


@pytest.fixture(autouse=True)
def _no_old_writer_timeout(monkeypatch):
    monkeypatch.setattr(migrate, "OLD_WRITER_TIMEOUT_SECONDS", 0)


def fetch_seq_nos(engine, name):
    refresh_index(engine, name)
    body = {"size": 1000, "seq_no_primary_term": True, "_source": False}
    hits = engine.send(Request("POST", path(name, "_search"), body))["hits"]["hits"]
    return {hit["_id"]: hit["_seq_no"] for hit in hits}


def group_ids(clusters):
    groups = defaultdict(set)
    for id, cluster in clusters.items():
        groups[cluster].add(id)
    return set(map(frozenset, groups.values()))


def assert_migrated(engine, name):
    assert engine.run(resolve_indices(name)).is_current_format
    hits = [hit for hit in fetch_hits(engine, name) if "key" in hit["_source"].get("dupe", ())]
    dupes = [(hit["_index"], hit["_source"]["dupe"]) for hit in hits]
    assert all("tokens" in dupe and not dupe.get("text") and "repeat" not in dupe for _, dupe in dupes)


def assert_exact_ranking(engine, name):
    sizes = Counter(fetch_clusters(engine, name).values())
    ranking = esdupe.Index(engine, name).most_shared(size=5)
    assert [row.count for row in ranking.clusters] == [count for _, count in sizes.most_common(5)]


def test_migration_resumes_after_sigkill(engine, url, proxy, index_name, run_cli, tmp_path):
    restore_index(engine, index_name)
    arguments = ["migrate", "--index", index_name, "--rejects", str(tmp_path / "rejects.jsonl")]

    def kill_after_write(request, forward):
        forward()
        process.kill()

    proxy.inject(kill_after_write, "_bulk", skip=1)
    process = subprocess.Popen([sys.executable, "-m", "esdupe", *arguments, "--url", proxy.url, "--rate=200"])
    assert process.wait(600) == -signal.SIGKILL

    converted_count = sum("words" in source["dupe"] for source in fetch_sources(engine, index_name).values())
    assert 0 < converted_count < len(LINES)
    assert fetch_metadata(engine, index_name).meta["esdupe"]["format"] == 2  # which 0.1.0 refuses
    assert_exact_ranking(engine, index_name)
    with pytest.raises(ProfileError, match=r"unfinished.*`migrate\(\)`"):
        esdupe.Index(engine, index_name).add({"text": "a new post"})

    result = run_cli(*arguments, "--url", url, "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["updated"] == len(LINES) - converted_count
    assert_migrated(engine, index_name)
    assert_exact_ranking(engine, index_name)

    for hit in fetch_hits(engine, index_name):
        source, old_source = hit["_source"], OLD_SOURCES[hit["_id"]]
        assert hit["_version"] == 1
        assert list(source.items())[:-1] == list(old_source.items())[:-1]
        for member in source["dupe"] | old_source["dupe"]:
            if member in ("arrival", "fields", "unmapped", "time", "author") or member.startswith("image_"):
                assert source["dupe"][member] == old_source["dupe"][member]

    fresh_name = f"{index_name}-fresh"
    documents = [{"id": id, "text": source["text"]} for id, source in OLD_SOURCES.items()]
    esdupe.Index(engine, fresh_name, shards=2).ingest(documents)
    clusters, fresh_clusters = fetch_clusters(engine, index_name), fetch_clusters(engine, fresh_name)
    labels = [source["group"] for source in OLD_SOURCES.values()]
    _, _, error = compute_bcubed(labels, [clusters[id] for id in OLD_SOURCES])
    _, _, fresh_error = compute_bcubed(labels, [fresh_clusters[id] for id in OLD_SOURCES])
    assert error <= fresh_error + 0.001


@pytest.mark.parametrize("page_size", [100, 1000])
def test_cluster_ids_survive_merges_and_splits(engine, index_name, monkeypatch, page_size):
    monkeypatch.setattr(migrate, "MAX_PAGE_SIZE", page_size)
    restore_index(engine, index_name)
    index = esdupe.Index(engine, index_name)
    assert index.migrate().updated == len(LINES)
    assert_migrated(engine, index_name)
    clusters = fetch_clusters(engine, index_name)
    for ids in group_ids(clusters) & group_ids(OLD_CLUSTERS):
        assert {clusters[id] for id in ids} == {OLD_CLUSTERS[id] for id in ids}
    assert OLD_CLUSTERS["merge-young-1"] != OLD_CLUSTERS["merge-old"]
    assert clusters["merge-young-1"] == clusters["merge-young-2"] == OLD_CLUSTERS["merge-old"]
    assert clusters["split-0"] == clusters["split-1"] == OLD_CLUSTERS["split-3"]
    assert clusters["split-2"] == clusters["split-3"] != OLD_CLUSTERS["split-3"]
    assert index.add({"text": OLD_SOURCES["merge-young-1"]["text"]}).cluster == OLD_CLUSTERS["merge-old"]


def test_dry_run_and_second_run_change_nothing(engine, index_name):
    restore_index(engine, index_name)
    index = esdupe.Index(engine, index_name)
    before = fetch_metadata(engine, index_name), fetch_seq_nos(engine, index_name)
    survey = index.survey_migration()
    assert (survey.documents, survey.unenriched) == (len(LINES), len(LINES))
    assert (fetch_metadata(engine, index_name), fetch_seq_nos(engine, index_name)) == before

    index.migrate()
    before = fetch_metadata(engine, index_name), fetch_seq_nos(engine, index_name)
    assert index.migrate() == Report()
    assert index.survey_migration().changes == []
    assert (fetch_metadata(engine, index_name), fetch_seq_nos(engine, index_name)) == before
    assert before[0].meta["esdupe_progress"]["done"] == {"reconciled": [279, 329]}


def test_concurrent_writes_are_kept(engine, proxy, index_name):
    restore_index(engine, index_name, list(LINES_BY_ID)[:-1])
    old_meta = fetch_metadata(engine, index_name).meta

    def write_concurrently(_):
        engine.send(Request("POST", path(index_name, "_update", "merge-old"), {"doc": {"likes": 99}}))
        engine.send(Request("DELETE", path(index_name, "_doc", "split-0")))
        index_documents(engine, index_name, {"raw": {"text": OLD_SOURCES["merge-old"]["text"]}})
        # A 0.1.0 writer finishes its batch, and saves a checkpoint with the `_meta` that it read before.
        write_old_documents(engine, index_name, ["own-fields"])
        engine.send(Request("PUT", path(index_name, "_mapping"), {"_meta": old_meta}))

    proxy.inject(run_before(write_concurrently), "_bulk")
    with esdupe.Index(proxy.url, index_name) as index:
        assert not index.migrate().failed
    assert_migrated(engine, index_name)
    sources = fetch_sources(engine, index_name)
    assert sources["merge-old"]["likes"] == 99
    assert sources.keys() == OLD_SOURCES.keys() - {"split-0"} | {"raw"}

    report = esdupe.Index(engine, index_name).backfill()
    assert (report.updated, report.failed) == (1, 0)
    clusters = fetch_clusters(engine, index_name)
    assert clusters["raw"] == clusters["merge-old"] == clusters["merge-young-1"] == OLD_CLUSTERS["merge-old"]


def test_stopped_migration_keeps_reconcile_checkpoint(engine, index_name, monkeypatch):
    monkeypatch.setattr(migrate, "MAX_PAGE_SIZE", 100)
    restore_index(engine, index_name)
    stop = threading.Event()
    report = esdupe.Index(engine, index_name).migrate(stop=stop, on_progress=lambda _: stop.set())
    assert 0 < report.updated < len(LINES)
    index = fetch_metadata(engine, index_name)
    assert index.config.is_migrating
    assert index.get_checkpoint("reconciled") == [279, 329]


def test_rejected_document_is_reported_once_and_retried_by_rerun(engine, proxy, index_name):
    restore_index(engine, index_name, ["split-0", "split-1"])
    proxy.inject(reject_items(["split-0"], 400), "_bulk")
    with esdupe.Index(proxy.url, index_name) as index:
        report = index.migrate()
        assert [failure.place for failure in report.failures] == [f"{index_name}/split-0"]
        assert (report.updated, index.migrate().updated) == (1, 1)
    assert_migrated(engine, index_name)
    assert set(fetch_clusters(engine, index_name).values()) == {OLD_CLUSTERS["split-0"]}


@pytest.mark.parametrize("job", ["migrate", "backfill"])
def test_delayed_format_1_write_is_converted(engine, index_name, job):
    restore_index(engine, index_name, ["merge-old"])
    index = esdupe.Index(engine, index_name)
    index.migrate()
    write_old_documents(engine, index_name, ["merge-young-1"])
    assert getattr(index, job)().updated == 1
    assert_migrated(engine, index_name)
    assert set(fetch_clusters(engine, index_name).values()) == {OLD_CLUSTERS["merge-old"]}


@pytest.mark.parametrize("is_legacy", [False, True])
def test_templates_and_rollover_indices_are_migrated(engine, proxy, index_name, is_legacy):
    old_mapping, template_name = json.loads(MAPPING_JSON), f"{index_name}-esdupe"
    mappings = {
        "_meta": {"esdupe": old_mapping["_meta"]["esdupe"] | {"columns": False}},
        "properties": {"dupe": old_mapping["properties"]["dupe"]},
    }
    restore_index(engine, f"{index_name}-000002", ["merge-old"])
    restore_index(engine, f"{index_name}-000001", ["merge-young-1"])
    template = {"index_patterns": [f"{index_name}-*"]}
    if is_legacy:
        engine.send(Request("PUT", path("_template", template_name), template | {"mappings": mappings}))
    else:
        component = {"template": {"mappings": mappings}}
        engine.send(Request("PUT", path("_component_template", template_name), component))
        template["composed_of"] = [template_name]
        engine.send(Request("PUT", path("_index_template", template_name), template))

    def roll_over(_):
        engine.send(Request("PUT", path(f"{index_name}-000003")))

    proxy.inject(
        run_before(roll_over), lambda request: request.method == "PUT" and "_template" in request.target
    )
    with esdupe.Index(proxy.url, f"{index_name}-*") as index:
        index.migrate()
    engine.send(Request("PUT", path(f"{index_name}-000004")))
    assert_migrated(engine, f"{index_name}-*")
    indices = engine.run(resolve_indices(f"{index_name}-*")).enriched_indices
    assert ["dupe.tokens" in index.fields for index in indices] == [True] * 4
    assert set(fetch_clusters(engine, f"{index_name}-*").values()) == {OLD_CLUSTERS["merge-old"]}


def test_final_pipeline_does_not_run_again(engine, index_name):
    restore_index(engine, index_name, ["merge-old", "merge-young-1"])
    engine.send(Request("PUT", path(index_name, "_settings"), {"final_pipeline": "missing-pipeline"}))
    assert esdupe.Index(engine, index_name).migrate().updated == 2
    assert_migrated(engine, index_name)


def test_write_blocked_index_is_named_before_any_write(engine, index_name):
    restore_index(engine, f"{index_name}-1", ["merge-old"])
    restore_index(engine, f"{index_name}-2", ["split-0"])
    engine.send(Request("PUT", path(f"{index_name}-2", "_settings"), {"index.blocks.write": True}))
    with pytest.raises(UnsafeRewriteError, match=f"{index_name}-2' has a write block"):
        esdupe.Index(engine, f"{index_name}-*").migrate()
    assert fetch_metadata(engine, f"{index_name}-1").config.format == 1

    esdupe.Index(engine, f"{index_name}-1").migrate()
    layout = engine.run(resolve_indices(f"{index_name}-*"))
    assert not layout.is_current_format
    assert len(esdupe.Index(engine, f"{index_name}-*").posts().posts) == 2


def test_lossy_index_is_refused_and_can_be_copied(engine, index_name):
    restore_index(
        engine, index_name, ["merge-old", "merge-young-1", "empty"], _source={"excludes": ["likes"]}
    )
    index = esdupe.Index(engine, index_name)
    with pytest.raises(UnsafeRewriteError, match=r"`backfill\(into=...\)`"):
        index.migrate()
    assert fetch_metadata(engine, index_name).config.format == 1

    report = index.backfill(into=f"{index_name}-copy")
    assert (report.created, report.failed) == (3, 0)
    assert_migrated(engine, f"{index_name}-copy")


@pytest.mark.parametrize(
    "operation",
    [
        lambda index: index.ingest([{"text": "a new post"}]),
        lambda index: index.add({"text": "a new post"}),
        lambda index: index.enrich({"text": "a new post"}),
        lambda index: index.backfill(),
        lambda index: index.reconcile(),
        lambda index: index.install_template(f"{index.name}-*"),
        lambda index: index.similar("a new post"),
        lambda index: index.similar_images(b""),
    ],
)
def test_format_1_is_refused_with_migrate_advice(engine, index_name, operation):
    restore_index(engine, index_name, ["merge-old"])
    with pytest.raises(ProfileError, match=r"stored format 1.*`migrate\(\)`"):
        operation(esdupe.Index(engine, index_name))


def test_later_format_is_refused(engine, index_name):
    restore_index(engine, index_name, ["merge-old"], _meta={"esdupe": {"format": 3}})
    with pytest.raises(ProfileError, match="upgrade esdupe"):
        esdupe.Index(engine, index_name).migrate()
