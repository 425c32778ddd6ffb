"""Settings resolve as explicit, then stored, then detected, in every operation."""

import json

import pytest

from esdupe import Fields, Index, Profile, enrich_files
from esdupe.config import resolve_fields, resolve_profile
from esdupe.errors import InputError, ProfileError
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    fetch_cluster_sizes,
    fetch_sources,
    index_documents,
    write_jsonl,
)

JANUARY_4_AT_0900_UTC = 1_799_053_200_000
FEBRUARY_1 = 1_801_440_000_000
JANUARY_2 = 1_798_848_000_000


def fetch_times(engine, name):
    return {id: source["dupe"].get("time") for id, source in fetch_sources(engine, name).items()}


def test_fields_take_each_attribute_from_the_first_source_that_sets_it():
    explicit = Fields(id="uuid", day_first=False)
    stored = Fields("body", id="id", day_first=True, timezone="Europe/Prague")
    detected = Fields("text", "key", "date")
    assert resolve_fields(explicit, stored, detected) == Fields(
        "body", "uuid", "date", None, None, False, "Europe/Prague"
    )


def test_profile_overrides_apply_to_the_stored_profile():
    stored = Profile(0.9, stopwords=True)
    assert resolve_profile(None, stored) == stored
    assert resolve_profile({"threshold": 0.8}, stored) == Profile(0.8, stopwords=True)
    assert resolve_profile(Profile(0.8), stored) == Profile(0.8)
    with pytest.raises(InputError, match="treshold"):
        resolve_profile({"treshold": 0.8})


@pytest.mark.parametrize("is_copy", [False, True])
def test_first_backfill_keeps_timezone_and_day_first(engine, index_name, is_copy):
    index_documents(engine, index_name, {0: {"text": ORIGINAL_TEXT, "date": "unknown"}})  # mapped as text
    times = {"local": "2027-01-04T10:00:00", "ambiguous": "01/02/2027 01:00"}
    index_documents(
        engine, index_name, {id: {"text": ORIGINAL_TEXT, "date": time} for id, time in times.items()}
    )
    destination = f"{index_name}-copy" if is_copy else index_name
    fields = Fields(day_first=True, timezone="Europe/Prague")
    Index(engine, index_name, fields=fields).backfill(into=destination if is_copy else None)
    expected = {"0": None, "local": JANUARY_4_AT_0900_UTC, "ambiguous": FEBRUARY_1}
    assert fetch_times(engine, destination) == expected
    assert Index(engine, destination).backfill().updated == 0
    assert fetch_times(engine, destination) == expected


def test_backfill_command_passes_timezone(run_cli, url, engine, index_name):
    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT, "date": "2027-01-04T10:00:00"}})
    assert (
        run_cli("backfill", "--index", index_name, "--url", url, "--timezone", "Europe/Prague").returncode
        == 0
    )
    assert fetch_times(engine, index_name) == {"1": JANUARY_4_AT_0900_UTC}


def test_day_first_applies_to_add_and_enrich_and_is_stored(run_cli, url, engine, index_name, tmp_path):
    document = {"text": ORIGINAL_TEXT, "date": "01/02/2027"}
    index = Index(engine, index_name, fields=Fields(day_first=True))
    index.add(document, id="explicit")
    assert index.enrich(document)["dupe"]["time"] == FEBRUARY_1
    Index(engine, index_name).add(document, id="stored")
    Index(engine, index_name, fields=Fields(day_first=False)).add(document, id="overridden")
    path = write_jsonl(tmp_path / "posts.jsonl", [document | {"id": "file"}])
    assert run_cli("index", path, "--index", index_name, "--url", url).returncode == 0
    expected = {"explicit": FEBRUARY_1, "stored": FEBRUARY_1, "overridden": JANUARY_2, "file": FEBRUARY_1}
    assert fetch_times(engine, index_name) == expected
    assert Index(engine, index_name).backfill().updated == 0


def test_copy_inherits_the_stored_profile(engine, index_name):
    stored = Profile(0.99, stopwords=True)
    Index(engine, index_name, profile=stored).ingest([{"text": ORIGINAL_TEXT}, {"text": EDITED_TEXT}])
    Index(engine, index_name).backfill(into=f"{index_name}-same")
    Index(engine, index_name, profile={"threshold": 0.8}).backfill(into=f"{index_name}-loose")
    assert Index(engine, f"{index_name}-same").layout().config.profile == stored
    assert Index(engine, f"{index_name}-loose").layout().config.profile == Profile(0.8, stopwords=True)
    assert fetch_cluster_sizes(engine, f"{index_name}-same") == [1, 1]
    assert fetch_cluster_sizes(engine, f"{index_name}-loose") == [2]


def test_profile_override_that_differs_from_the_stored_one_is_rejected(engine, index_name):
    Index(engine, index_name, profile=Profile(0.9, stopwords=True)).add({"text": ORIGINAL_TEXT})
    assert (
        Index(engine, index_name, profile={"threshold": 0.9}).ingest([{"text": ORIGINAL_TEXT}]).created == 1
    )
    with pytest.raises(ProfileError, match="stopwords=False"):
        Index(engine, index_name, profile={"stopwords": False}).add({"text": ORIGINAL_TEXT})


@pytest.mark.parametrize("text", ["body", ["body"], ("body",)])
def test_text_field_may_be_a_string_or_any_sequence(engine, index_name, tmp_path, text):
    document = {"text": "ignored", "body": ORIGINAL_TEXT}
    for _ in range(2):  # the second write compares it with the stored field
        Index(engine, index_name, fields=Fields(text=text)).add(document)
    [batch] = enrich_files([write_jsonl(tmp_path / "posts.jsonl", [document])], fields=Fields(text=text))
    expected = batch.to_documents()[0]["dupe"]["tokens"]
    assert expected.startswith("_mesto")
    assert [source["dupe"]["tokens"] for source in fetch_sources(engine, index_name).values()] == [
        expected
    ] * 2


def test_first_add_rejects_a_misspelt_text_field(engine, index_name):
    with pytest.raises(InputError, match="'tetx'"):
        Index(engine, index_name, fields=Fields("tetx")).add({"text": ORIGINAL_TEXT})


def test_top_command_reads_and_shows_local_times_and_sums_engagement(run_cli, url, engine, index_name):
    def run_top(*arguments):
        result = run_cli("top", "--index", index_name, "--url", url, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    times = ["2027-01-04T09:00Z", "2027-01-04T09:30Z", "2027-01-04T09:45Z"]
    Index(engine, index_name).ingest(
        [{"text": ORIGINAL_TEXT, "date": time, "likes": 1, "shares": 10} for time in times]
    )
    table = run_top("--timezone", "Europe/Prague", "--since", "2027-01-04T10:30")
    assert "First (Europe/Prague)" in table
    assert table.splitlines()[1].split()[:3] == ["2", "2027-01-04", "10:30"]
    arguments = "--since", 1799055000, "--engagement", "likes", "--engagement", "shares", "--json"
    [row] = json.loads(run_top(*arguments))["clusters"]
    assert (row["count"], row["engagement"]) == (2, 22)


@pytest.mark.parametrize("value", ["1/0", "0/2", "3/2", "two"])
def test_invalid_slice_is_a_usage_error(run_cli, url, index_name, value):
    result = run_cli("backfill", "--index", index_name, "--url", url, "--slice", value)
    assert result.returncode == 2
    assert "--slice" in result.stderr
    assert "Traceback" not in result.stderr
