"""The sessions of signed-in browsers. They are kept in memory, so a restart ends them."""

import hashlib
import secrets
import time

SESSION_SECONDS = 12 * 3600
MAX_SESSIONS = 10_000


class SessionStore:
    """Session ids with their expiry times. Not thread-safe: only the event loop uses it."""

    def __init__(self) -> None:
        # The keys are digests, so that the time of a lookup reveals nothing about an id.
        self._expiry_times: dict[bytes, float] = {}

    def create_session(self) -> str:
        """Return the id of a new session. Beyond `MAX_SESSIONS`, the oldest one ends."""
        if len(self._expiry_times) >= MAX_SESSIONS:
            del self._expiry_times[next(iter(self._expiry_times))]
        session_id = secrets.token_urlsafe()
        self._expiry_times[_hash_id(session_id)] = time.time() + SESSION_SECONDS
        return session_id

    def is_valid(self, session_id: str) -> bool:
        return time.time() < self._expiry_times.get(_hash_id(session_id), 0)

    def delete_session(self, session_id: str) -> None:
        self._expiry_times.pop(_hash_id(session_id), None)


def _hash_id(session_id: str) -> bytes:
    return hashlib.sha256(session_id.encode()).digest()
