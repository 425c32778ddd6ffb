"""Resolution of an input's ids against the posts of earlier inputs, in an index or in one offline run."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
lazy import sqlite3

from esdupe.common.json_codec import encode_json
from esdupe.records.batch import Batch
from esdupe.records.post_identity import (
    PostIdentity,
    Verdict,
    append_digest,
    compare_posts,
    derive_id,
    get_identities,
    is_precise_time,
    remove_digest,
)

type PostFetcher = Callable[[Collection[str]], dict[str, PostIdentity]]
"""Returns the stored post of each of the ids that exists."""

type OlderIdFinder = Callable[[Batch, list[int]], dict[int, str]]
"""Returns the id of each of the rows that an older version stored under another id."""

_MIN_UNRELATED_COLLISIONS = 2  # a single one is taken for a rewritten post


class CollisionResolver:
    """The collisions of one input, whose batches have been through `IdAssigner`.

    An input is renumbered if most of its collisions are with unrelated posts, as when two files both number
    their rows from 1. That decides the collisions that author and time leave open, except in a stream.
    """

    def __init__(self, fetch_posts: PostFetcher, is_stream: bool, notify: Callable[[str], None]) -> None:
        self._fetch_posts, self._is_stream, self._notify = fetch_posts, is_stream, notify
        self._collision_count = self._unrelated_count = 0
        self._edited_ids: set[str] = set()
        self._reported_outcomes: set[str] = set()

    def resolve_ids(self, batch: Batch, find_older_ids: OlderIdFinder = lambda batch, rows: {}) -> None:
        """Change the ids of `batch` in place, so that a record replaces only its own post."""
        ids = list(map(str, batch.ids))
        stored = self._fetch_posts(ids)
        last_posts = dict(zip(ids, get_identities(batch), strict=True))
        posts = [last_posts[id] for id in ids]  # only the last record of an id will be stored
        verdicts = self._compare_with_stored(ids, posts, stored)
        # A post is stored under its own id or under the derived one, depending on which post came first.
        alternatives = {
            row: derive_id(ids[row], posts[row])
            for row, verdict in verdicts.items()
            if verdict is not Verdict.SAME
        } | {
            row: own_id
            for row, id in enumerate(ids)
            if id not in stored and (own_id := remove_digest(id)) not in (id, "")
        }
        stored |= self._fetch_posts(list(alternatives.values())) if alternatives else {}
        new_rows = []
        for row, id in enumerate(ids):
            alternative = alternatives.get(row)
            if id not in stored:
                if alternative and self._is_stored_as(alternative, posts[row], stored):
                    batch.ids[row] = alternative
                else:
                    new_rows.append(row)
            elif alternative and (alternative in stored or self._is_other_post(verdicts[row])):
                self._notify_once(
                    batch, row, "belongs to a different post of an earlier input; both are kept"
                )
                batch.ids[row] = alternative
                new_rows += [] if alternative in stored else [row]
            elif stored[id].content != posts[row].content:
                self._edited_ids.add(id)
                if verdicts.get(row) is Verdict.UNRELATED:
                    self._notify_once(batch, row, "had an unrelated text, which this record replaces")
        older_ids = find_older_ids(batch, new_rows)
        for row, id in older_ids.items():
            batch.ids[row] = id
        if stored and not self._is_stream:
            unmatched_rows = set(new_rows) - older_ids.keys()
            self._separate_isolated_matches(batch, [row not in unmatched_rows for row in range(len(ids))])

    def _separate_isolated_matches(self, batch: Batch, is_stored: list[bool]) -> None:
        """Give a new id to a record without id and time that equals a stored one, if no adjacent record does.

        Overlapping exports share consecutive records, so an isolated match is another share of the text.
        """
        for row, id in enumerate(map(str, batch.ids)):
            if is_stored[row] and not is_precise_time(batch.times[row]) and not remove_digest(id):
                window = slice(max(row - 1, 0), row + 2)
                if len(batch) > 1 and sum(is_stored[window]) == 1:
                    batch.ids[row] = append_digest("", b"\n".join([id.encode(), *batch.encoded[window]]))

    def _compare_with_stored(
        self, ids: list[str], posts: list[PostIdentity], stored: dict[str, PostIdentity]
    ) -> dict[int, Verdict]:
        """An id with a digest cannot collide, so its row gets no verdict."""
        verdicts = {
            row: compare_posts(id, stored[id], posts[row])
            for row, id in enumerate(ids)
            if id in stored and remove_digest(id) == id
        }
        self._collision_count += len(verdicts)
        self._unrelated_count += sum(
            verdict in (Verdict.UNRELATED, Verdict.DIFFERENT) for verdict in verdicts.values()
        )
        return verdicts

    def _is_other_post(self, verdict: Verdict) -> bool:
        is_renumbered = (
            self._unrelated_count >= _MIN_UNRELATED_COLLISIONS
            and 2 * self._unrelated_count > self._collision_count
        )
        return verdict is Verdict.DIFFERENT or (is_renumbered and not self._is_stream)

    def _is_stored_as(self, id: str, post: PostIdentity, stored: dict[str, PostIdentity]) -> bool:
        """Return whether `id` holds `post`, and no earlier record of this input is replacing it."""
        return id in stored and id not in self._edited_ids and stored[id][:3] == post[:3]

    def _notify_once(self, batch: Batch, row: int, outcome: str) -> None:
        if outcome not in self._reported_outcomes:
            self._reported_outcomes.add(outcome)
            self._notify(f"{batch.get_location(row)}: the id {str(batch.ids[row])[:60]!r} {outcome}")


def resolve_collisions_offline(batches: Iterable[Batch], notify: Callable[[str], None]) -> Iterator[Batch]:
    """Give `batches` the ids that a new index would, with a temporary database in place of the index."""
    with closing(sqlite3.connect("", check_same_thread=False)) as connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("CREATE TABLE post (id PRIMARY KEY, content, author, time, record_hash)")

        def fetch_posts(ids: Collection[str]) -> dict[str, PostIdentity]:
            query = "SELECT * FROM post WHERE id IN (SELECT value FROM json_each(?))"
            rows = connection.execute(query, [encode_json(ids).decode()])
            return {id: PostIdentity(*values) for id, *values in rows}

        origin, resolver = None, None
        for batch in batches:
            if origin not in (None, batch.origin):
                resolver = CollisionResolver(fetch_posts, batch.origin == "stdin", notify)
            origin = batch.origin
            if resolver:
                resolver.resolve_ids(batch)
            rows = ((id, *post) for id, post in zip(batch.ids, get_identities(batch), strict=True))
            connection.executemany("INSERT OR REPLACE INTO post VALUES (?,?,?,?,?)", rows)
            yield batch
