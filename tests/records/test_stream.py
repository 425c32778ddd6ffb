import pytest

from esdupe.config import UNSET_FIELDS, Fields
from esdupe.errors import InputError
from esdupe.records import resolve_fields_among
from esdupe.records.batch import MAX_BATCH_RECORDS
from esdupe.records.batching import chunk_documents
from esdupe.records.stream import ChunkSource, ExtractionOptions, extract_batches


def iter_batches(documents, explicit=UNSET_FIELDS, stored=UNSET_FIELDS, batch_size=MAX_BATCH_RECORDS):
    source = ChunkSource("document", chunk_documents(documents, batch_size))
    return extract_batches(source, ExtractionOptions(explicit, stored))


def choose_fields(documents, explicit):
    return next(iter_batches(documents, explicit)).fields


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (
            {"Full Text": "a", "ID": 1, "Date": "x", "Author": "b"},
            Fields(("Full Text",), "ID", "Date", "Author"),
        ),
        ({"Obsah": "a", "Datum": "x", "Autor": "b"}, Fields(("Obsah",), None, "Datum", "Autor")),
        ({"Příspěvek": "a", "@timestamp": "x", "image": "a.jpg"}, Fields(("Příspěvek",), None, "@timestamp")),
        (
            {"text": "a", "full_text": "ab", "id": 1, "id_str": "1", "user": {"id": 2, "screen_name": "u"}},
            Fields(("full_text",), "id_str", None, "user.screen_name"),
        ),
        ({"full_text": "", "content": "a"}, Fields(("content",))),
    ],
)
def test_common_names_are_detected(document, expected):
    assert choose_fields([document], Fields()) == expected


def test_fields_are_resolved_from_names_and_explicit_fields():
    fields = resolve_fields_among(["text", "popis", "user.screen_name"], Fields(text=("popis",)), "posts")
    assert fields == Fields(("popis",), author="user.screen_name")


def test_errors_list_the_fields_and_name_the_parameter():
    with pytest.raises(InputError, match=r"`fields\.text`.*'a', 'b'"):
        choose_fields([{"a": "x", "b": "y"}], Fields())
    with pytest.raises(InputError, match=r"'who'.*`fields\.author`.*'text'"):
        choose_fields([{"text": "x"}], Fields(author="who"))
    with pytest.raises(InputError, match=r"'txt'.*`fields\.text`"):
        resolve_fields_among(["text"], Fields(text=("txt",)), "posts")


def test_batches_wait_for_a_late_text_field():
    batches = list(iter_batches([{"n": 1}, {"n": 2}, {"n": 3, "text": "late"}], batch_size=1))
    assert [(batch.fields.text, batch.texts, batch.positions) for batch in batches] == [
        (("text",), [""], [1]),
        (("text",), [""], [2]),
        (("text",), ["late"], [3]),
    ]


@pytest.mark.parametrize("document_count", [3, 30_000])
def test_missing_text_field_raises_before_any_batch(document_count):
    with pytest.raises(InputError, match="'txt'"):
        next(iter_batches(({"text": "a"} for _ in range(document_count)), Fields(text=("txt",))))


def test_stored_fields_apply_only_where_they_exist():
    stored = Fields(("popis",), id="kod")
    (with_stored,) = iter_batches([{"popis": "a", "text": "b", "kod": 1, "id": 2}], stored=stored)
    (without_stored,) = iter_batches([{"text": "b", "id": 2}], stored=stored)
    assert (with_stored.texts, with_stored.ids, without_stored.texts, without_stored.ids) == (
        ["a"],
        ["1"],
        ["b"],
        ["2"],
    )
