"""Detection of the text, id, time and author fields by their common names."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from esdupe.config import Fields
from esdupe.errors import InputError
from esdupe.records.batch import Document
from esdupe.records.field_paths import convert_to_text, get_column, has_field

# In order of preference. Case, diacritics and separators are ignored, so `user_name` matches `user.name`.
_COMMON_NAMES = {
    "text": """full_text text tweet_full_text tweet_text post_text raw_content content message body
        text_content post_content post_message message_text comment_text content_text content_rendered
        body_text article_text record_text commit_record_text data_text note_text mention_text
        plny_text cely_text text_prispevku obsah_prispevku text_zminky obsah_zminky text_zmienky obsah
        prispevek prispevok zprava sprava zminka zmienka tresc tekst inhalt texte texto текст
        tweet post selftext caption comment komentar hit_sentence snippet""",
    "id": """id_str id id_oid tweet_id_str tweet_id status_id post_id message_id mention_id comment_id
        document_id doc_id article_id resource_id data_id id_prispevku id_zminky id_zmienky uuid guid uri""",
    "time": """created_at tweet_created_at created_time created_utc published_at published publish_date
        published_date publication_date date_published pub_date posted_at post_created post_date created
        create_time created_date record_created_at commit_record_created_at data_created_at date_time
        datum_a_cas datum_publikace datum_publikovani datum_publikovania datum_vydani datum_vydania
        datum_zverejneni datum_zverejnenia datum_vytvoreni datum_vytvorenia publikovano vytvoreno
        timestamp timestamp_utc timestamp_ms date_gmt date_utc
        date datum дата time cas""",
    "author": """author author_username author_screen_name author_handle user_screen_name user_username
        user_handle screen_name account_acct username author_name autor jmeno_autora meno_autora uzivatel
        pouzivatel ucet автор user handle from_name page_name account account_name from author_id user_id
        commenter_name commenter comment_author author_display_name sender_name sender
        name_click_to_view_profile""",
}
# A title beside one of these belongs to the same article. Beside a comment or a message it names the thread.
_BODY_NAMES = """full_text text raw_content content body text_content content_text content_rendered body_text
    article_text post_content selftext plny_text cely_text obsah tresc tekst inhalt texte texto
    текст snippet"""
_TITLE_NAMES = (
    "title headline title_rendered post_title titulek titulok nadpis tytul titel titre titulo заголовок"
)
_MAX_LISTED_NAMES = 40


@lru_cache(maxsize=1024)
def normalize_field_name(name: str) -> str:
    """Return `name` in lower case, without diacritics and separators."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", name).casefold())


_RANKS_BY_ROLE = {
    role: {normalize_field_name(name): rank for rank, name in enumerate(names.split())}
    for role, names in _COMMON_NAMES.items()
}
_NORMALIZED_BODY_NAMES = frozenset(map(normalize_field_name, _BODY_NAMES.split()))
_NORMALIZED_TITLE_NAMES = frozenset(map(normalize_field_name, _TITLE_NAMES.split()))


@lru_cache(maxsize=1024)
def detect_field_role(name: str) -> str | None:
    """Return "text", "id", "time" or "author" if `name` is a common name for that role."""
    normalized_name = normalize_field_name(name)
    return next((role for role, ranks in _RANKS_BY_ROLE.items() if normalized_name in ranks), None)


def has_generic_text(document: Document) -> bool:
    """Return whether `document` has a top-level field with a common name for a text."""
    return any(detect_field_role(str(key)) == "text" for key in document)


def get_field_roles(fields: Fields) -> dict[str, str]:
    """Map each field name in `fields` to its role."""
    names = {"id": fields.id, "time": fields.time, "author": fields.author, "image": fields.image}
    roles = {name: role for role, name in names.items() if name}
    return dict.fromkeys(fields.links or (), "links") | roles | dict.fromkeys(fields.text, "text")


def find_missing_fields(documents: Sequence[Document], names: Iterable[str]) -> list[str]:
    """Return the `names` that none of `documents` has."""
    return [name for name in names if not any(has_field(document, name) for document in documents)]


def detect_fields(
    value_counts: Mapping[str, int], excluded: Collection[str] = (), sample: Sequence[Document] = ()
) -> Fields:
    """Choose a field for each role. `value_counts` maps names to their number of non-empty values.

    A title becomes part of the text if `sample` shows that it varies with the body.
    """
    normalized_names = {name: normalize_field_name(name) for name in value_counts if name not in excluded}

    def choose_field(role: str) -> str | None:
        ranks = _RANKS_BY_ROLE[role]
        candidates = [name for name in normalized_names if normalized_names[name] in ranks]
        # A preferred name does not win if its column is nearly empty.
        min_count = max((value_counts[name] for name in candidates), default=0) / 10
        return min(
            (name for name in candidates if value_counts[name] >= min_count),
            key=lambda name: (ranks[normalized_names[name]], len(name), name),
            default=None,
        )

    text = [body] if (body := choose_field("text")) else []
    if body and normalized_names[body] in _NORMALIZED_BODY_NAMES:
        text[:0] = [
            name
            for name, normalized_name in normalized_names.items()
            if normalized_name in _NORMALIZED_TITLE_NAMES
            and _count_distinct_values(sample, name) * 2 > _count_distinct_values(sample, body)
        ][:1]
    return Fields(text, choose_field("id"), choose_field("time"), choose_field("author"))


def _count_distinct_values(documents: Sequence[Document], name: str) -> int:
    return len(set(map(convert_to_text, get_column(documents, name))) - {""})


def build_missing_field_error(
    name: str, explicit: Fields, available_names: Collection[str], origin: str
) -> InputError:
    role = get_field_roles(explicit)[name]
    return InputError(
        f"{origin}: no record has the field {name!r}; check `fields.{role}` "
        f"(available fields: {_format_field_names(available_names)})"
    )


def build_undetected_text_error(available_names: Collection[str], origin: str) -> InputError:
    return InputError(
        f"{origin}: cannot detect the text field; specify it with `fields.text` "
        f"(available fields: {_format_field_names(available_names)})"
    )


def _format_field_names(names: Collection[str]) -> str:
    names_by_depth = sorted(names, key=lambda name: name.count("."))
    listing = ", ".join(repr(name[:60]) for name in names_by_depth[:_MAX_LISTED_NAMES]) or "none"
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{listing} and {omitted_count} more" if omitted_count > 0 else listing
