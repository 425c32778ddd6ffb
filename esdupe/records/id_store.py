"""A disk-backed map from 64-bit hashes to 64-bit integers."""

lazy import sqlite3

lazy import numpy as np

from esdupe.common.json_codec import encode_json
from esdupe.errors import InputError
lazy from esdupe.common.bloom_filter import BloomFilter

_INSERTS_PER_SPILL = 10


class IdStore:
    """A map that keeps recent keys in a dict, and spills older ones to a temporary database."""

    def __init__(self, max_cached_keys: int = 200_000) -> None:
        self._max_cached_keys = max_cached_keys
        self._cache: dict[int, int] = {}
        self._database: _IdDatabase | None = None

    def set_defaults(self, keys: list[int], values: list[int]) -> list[int]:
        """Apply `dict.setdefault` to each pair: return the first value that was stored for each key."""
        self._load_entries(keys)
        return list(map(self._cache.setdefault, keys, values, strict=True))

    def increment_counts(self, keys: list[int]) -> list[int]:
        """Add 1 to the value of each key in turn, starting from 0, and return each new value."""
        self._load_entries(keys)
        counts = []
        for key in keys:
            self._cache[key] = count = self._cache.get(key, 0) + 1
            counts.append(count)
        return counts

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _load_entries(self, keys: list[int]) -> None:
        try:
            if len(self._cache) >= self._max_cached_keys:
                self._database = self._database or _IdDatabase()
                self._database.insert_entries(self._cache)
                self._cache.clear()
            if self._database:
                for key, value in self._database.fetch_entries(keys):
                    self._cache.setdefault(key, value)  # a cached value is newer
        except sqlite3.OperationalError as error:
            raise InputError(
                f"cannot write the temporary id database ({error}); set TMPDIR to a disk with free space"
            ) from None


class _IdDatabase:
    """A temporary SQLite table, behind a Bloom filter that avoids nearly all lookups of absent keys."""

    def __init__(self) -> None:
        self._bloom_filter = BloomFilter()
        self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._connection.execute("PRAGMA journal_mode = OFF")
        self._connection.execute("CREATE TABLE entries (key INTEGER PRIMARY KEY, value INTEGER)")

    def insert_entries(self, entries: dict[int, int]) -> None:
        keys = np.fromiter(entries, np.int64)
        values = np.fromiter(entries.values(), np.int64)
        self._bloom_filter.add(keys.view(np.uint64))
        # Inserting in key order visits each page of the table once.
        for indices in np.array_split(np.argsort(keys), _INSERTS_PER_SPILL):
            pairs = dict(zip(keys[indices].tolist(), values[indices].tolist(), strict=True))
            self._connection.execute(
                "INSERT OR REPLACE INTO entries SELECT CAST(key AS INTEGER), value FROM json_each(?)",
                [encode_json(pairs).decode()],
            )

    def fetch_entries(self, keys: list[int]) -> list[tuple[int, int]]:
        key_array = np.array(keys, np.int64)
        candidates = key_array[self._bloom_filter.contains(key_array.view(np.uint64))].tolist()
        if not candidates:
            return []
        query = "SELECT key, value FROM entries WHERE key IN (SELECT value FROM json_each(?))"
        return self._connection.execute(query, [encode_json(candidates).decode()]).fetchall()

    def close(self) -> None:
        self._connection.close()
