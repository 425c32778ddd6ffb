"""The plans that change corrections. Each is one conditional write, repeated after a conflict."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from esdupe.engine import Plan
from esdupe.errors import InputError, ServerError
from esdupe.indices.state import MAX_UPDATE_ATTEMPTS
from esdupe.query.arguments import check_choice, normalize_names
from esdupe.query.context import IndexRef, create_context
from esdupe.query.curation.anchors import fetch_anchors
from esdupe.query.curation.entries import Entries
from esdupe.query.curation.listing import describe_rows
from esdupe.query.curation.store import fetch_entries, store_entries
from esdupe.query.results import MAX_CORRECTED_KEYS, MAX_LABEL_LENGTH, Correction, CorrectionBy
lazy from esdupe.text.urls import canonicalize_links

MAX_ROW_MEMBERS = 100

_URL_SCHEME = re.compile("https?://", re.IGNORECASE)

type Ids = str | Sequence[str]


def set_muted(index_ref: IndexRef, ids: Ids, by: CorrectionBy, is_muted: bool) -> Plan[list[Correction]]:
    return _edit_entries(index_ref, ids, by, lambda entries, keys: entries.set_muted(keys, is_muted))


def set_label(index_ref: IndexRef, id: str, label: str, by: CorrectionBy) -> Plan[list[Correction]]:
    label = " ".join(label.split())
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(f"`label` must have at most {MAX_LABEL_LENGTH} characters, not {len(label):,}")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
        raise InputError("`label` must be valid Unicode without control characters")
    return _edit_entries(index_ref, id, by, lambda entries, keys: entries.set_label(keys[0], label))


def merge_rows(index_ref: IndexRef, ids: Ids, by: CorrectionBy) -> Plan[list[Correction]]:
    def merge_entries(entries: Entries, keys: list[str]) -> None:
        if len(keys) < 2:
            raise InputError("a merge needs at least two different ids")
        if muted_keys := entries.to_overlay().muted.intersection(keys):
            raise InputError(f"the {by} {min(muted_keys)[:80]!r} is muted: unmute it before merging it")
        entries.merge_rows(keys)
        if (member_count := len(entries.to_overlay().get_members(keys[0]))) > MAX_ROW_MEMBERS:
            raise InputError(f"a merged row can have {MAX_ROW_MEMBERS} members, not {member_count:,}")

    return _edit_entries(index_ref, ids, by, merge_entries)


def unmerge_rows(index_ref: IndexRef, ids: Ids, by: CorrectionBy) -> Plan[list[Correction]]:
    return _edit_entries(index_ref, ids, by, Entries.unmerge_rows)


def _edit_entries(
    index_ref: IndexRef, ids: Ids, by: CorrectionBy, change: Callable[[Entries, list[str]], None]
) -> Plan[list[Correction]]:
    """Apply `change`, and return the rows that now hold the keys of the rows that `ids` named."""
    requested_keys = _parse_keys(ids, by)
    context = yield from create_context(index_ref)
    anchors = yield from fetch_anchors(context, by, requested_keys)
    for _ in range(MAX_UPDATE_ATTEMPTS):
        loaded = yield from fetch_entries(context, by)
        entries = loaded.entries
        keys = list(dict.fromkeys(loaded.new_ids.get(key, key) for key in requested_keys))
        old_keys, old_overlay = entries.get_keys(), entries.to_overlay()
        # A correction can be removed even after all its posts are deleted.
        if unknown_keys := [key for key in keys if key not in anchors and key not in old_keys]:
            raise InputError(f"no post in {index_ref.name!r} has the {by} {unknown_keys[0][:80]!r}")
        change(entries, keys)
        new_keys = entries.get_keys()
        if len(new_keys) > max(len(old_keys), MAX_CORRECTED_KEYS):
            raise InputError(
                f"{index_ref.name!r} can have corrections of {MAX_CORRECTED_KEYS:,} {by}s: remove some first"
            )
        all_anchors = entries.anchors | anchors
        entries.anchors = {key: all_anchors[key] for key in new_keys if all_anchors.get(key)}
        if (yield from store_entries(context.layout, loaded)):
            affected_keys = [member for key in keys for member in old_overlay.get_members(key)]
            return (yield from describe_rows(context, by, entries.to_overlay(), affected_keys))
    raise ServerError(f"others changed the corrections during {MAX_UPDATE_ATTEMPTS} attempts: try again", 409)


def _parse_keys(ids: Ids, by: CorrectionBy) -> list[str]:
    check_choice("by", by, CorrectionBy)
    keys = normalize_names(ids)
    if not 1 <= len(keys) <= MAX_CORRECTED_KEYS:
        raise InputError(f"a correction needs between 1 and {MAX_CORRECTED_KEYS:,} ids, not {len(keys):,}")
    if by == "link":
        return [canonicalize_links([key])[0] or key if _URL_SCHEME.match(key) else key for key in keys]
    return keys
