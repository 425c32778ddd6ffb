"""Holders that give each process, and each event loop, its own connection pool."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable
lazy import asyncio


class ProcessLocal[T]:
    """A value that each process creates on first use. It holds no lock, which a fork could copy while held.

    A child keeps the values that it inherits, unused: their finalizers would take the parent's locks.
    """

    def __init__(self, create: Callable[[], T]) -> None:
        self._create = create
        self._values: dict[int, T] = {}

    def get_value(self) -> T:
        value = self._values.get(os.getpid())
        return self._values.setdefault(os.getpid(), self._create()) if value is None else value

    def pop_value(self) -> T | None:
        return self._values.pop(os.getpid(), None)


class LoopLocal[T]:
    """A value that each event loop of each process creates on first use, and closes when it shuts down."""

    def __init__(self, create: Callable[[], T], close: Callable[[T], Awaitable[None]]) -> None:
        self._create = create
        self._close = close
        self._entries = ProcessLocal[dict[asyncio.AbstractEventLoop, tuple[T, AsyncGenerator[None]]]](dict)

    async def get_value(self) -> T:
        entries, loop = self._entries.get_value(), asyncio.get_running_loop()
        if loop not in entries:
            for other_loop in entries.copy():
                if other_loop.is_closed():
                    entries.pop(other_loop, None)
            value = self._create()
            finalizer = self._close_at_shutdown(loop, value)
            entries[loop] = value, finalizer
            await anext(finalizer)
        return entries[loop][0]

    async def close_value(self) -> None:
        """Close the value of the running loop. No loop can close the connections of another."""
        if entry := self._entries.get_value().pop(asyncio.get_running_loop(), None):
            await entry[1].aclose()

    async def _close_at_shutdown(self, loop: asyncio.AbstractEventLoop, value: T) -> AsyncGenerator[None]:
        """Close `value` when the loop closes its suspended generators, which is asyncio's only exit hook."""
        try:
            yield
        finally:
            if not loop.is_closed():
                await self._close(value)
