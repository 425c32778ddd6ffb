from esdupe.query.curation.entries import Entries


def build_entries(*merges, **attributes):
    entries = Entries(anchors={key: [key] for key in "abcd"}, **attributes)
    for keys in merges:
        entries.merge_rows(keys)
    return entries


def test_unmerge_of_member_reverts_only_its_merge():
    entries = build_entries("ab", "cd", "bd", labels={"c": "own"})
    assert (entries.to_overlay().merged, entries.to_overlay().labels) == ({"a": tuple("abcd")}, {"a": "own"})
    entries.unmerge_rows("c")
    assert entries.to_overlay().merged == {"a": ("a", "b"), "c": ("c", "d")}
    assert entries.to_overlay().labels == {"c": "own"}


def test_empty_label_removes_labels_of_all_members():
    entries = build_entries("ab", labels={"a": "first", "b": "second", "c": "other"})
    entries.set_label("b", "")
    assert entries.labels == {"c": "other"}


def test_member_can_be_unmerged_after_reconcile_made_cycle():
    entries = build_entries("cd", "ac")
    entries.rename_key("d", "a")
    [(row_key, members)] = entries.to_overlay().merged.items()
    assert sorted(members) == ["a", "c"]
    entries.unmerge_rows(set(members) - {row_key})
    assert entries.to_overlay().merged == {}


def test_partial_move_corrects_both_clusters():
    entries = build_entries("ab", muted={"b"}, labels={"b": "spam"})
    entries.copy_key("b", "c")
    overlay = entries.to_overlay()
    assert (overlay.muted, overlay.merged, overlay.labels) == (set("abc"), {"a": tuple("abc")}, {"a": "spam"})
