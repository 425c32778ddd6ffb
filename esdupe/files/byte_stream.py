"""An input as a stream of byte blocks: reading, decompression and line splitting."""

import select
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import suppress
from io import BufferedIOBase, BytesIO
from itertools import chain
from typing import Any

from esdupe.errors import InputError
from esdupe.records.limits import MAX_RECORD_BYTES, TOO_LARGE_REASON

type Blocks = Iterator[bytes]

BLOCK_BYTES = 2**20
# A line over the record limit is skipped and reported. Over this limit, the input is not line-based at all.
MAX_SKIPPED_LINE_BYTES = 256 * 2**20
# The sentinel that replaces a line over the record limit.
OVERSIZED_LINE = b"\0oversized"

_SELECT_TIMEOUT_SECONDS = 0.01
_BLOCK_FILL_TIMEOUT_SECONDS = 0.1
_STOP_POLL_SECONDS = 0.1
_LINE_END_TIMEOUT_SECONDS = 1


def is_ready(file: BufferedIOBase) -> bool:
    """Return whether a read would not block. That includes the end of the input."""
    if file.seekable():
        return True
    try:
        return bool(select.select([file], [], [], _SELECT_TIMEOUT_SECONDS)[0])
    except OSError, ValueError:  # on Windows, `select` does not support pipes
        return False


def read_blocks(
    file: BufferedIOBase, progress: Callable[[int], None], stop: threading.Event | None = None
) -> Blocks:
    """Yield blocks of about `BLOCK_BYTES`, or shorter ones if a pipe is slow.

    Once `stop` is set, a pipe ends after its current line.
    """
    stop, last_block = None if file.seekable() else stop, b"\n"
    while (not stop or _wait_for_data(file, stop)) and (block := file.read1(BLOCK_BYTES)):
        deadline = time.monotonic() + _BLOCK_FILL_TIMEOUT_SECONDS
        while len(block) < BLOCK_BYTES and time.monotonic() < deadline and is_ready(file):
            if not (data := file.read1(BLOCK_BYTES)):
                break
            block += data
        progress(len(block))
        yield (last_block := block)
    if stop and stop.is_set() and not last_block.endswith(b"\n") and (line_end := _read_line_end(file)):
        yield line_end


def _wait_for_data(file: BufferedIOBase, stop: threading.Event) -> bool:
    """Return False once `stop` is set."""
    with suppress(OSError, ValueError):  # on Windows, `select` does not support pipes
        while not stop.is_set() and not select.select([file], [], [], _STOP_POLL_SECONDS)[0]:
            pass
    return not stop.is_set()


def _read_line_end(file: BufferedIOBase) -> bytes:
    """Read a byte at a time, so that the next line stays in the pipe."""
    data, deadline = bytearray(), time.monotonic() + _LINE_END_TIMEOUT_SECONDS
    while not data.endswith(b"\n") and time.monotonic() < deadline:
        if is_ready(file):
            if not (byte := file.read1(1)):
                break
            data += byte
    return bytes(data)


def peek_head(blocks: Blocks, is_sufficient: Callable[[bytes], bool]) -> tuple[bytes, Blocks]:
    """Read blocks until `is_sufficient(head)`. Return the head, and an iterator over the entire input."""
    head = b""
    for block in blocks:
        head += block
        if is_sufficient(head):
            break
    return head, prepend_block(head, blocks)


def peek_signature(blocks: Blocks) -> tuple[bytes, Blocks]:
    """Peek far enough for a magic number or a byte order mark, but never wait beyond a complete line."""
    return peek_head(blocks, lambda head: len(head) >= 4 or head.endswith(b"\n"))


def prepend_block(block: bytes, blocks: Blocks) -> Blocks:
    return chain(iter([block]), blocks)  # an exhausted iterator releases the block; a list would not


def decompress_blocks(blocks: Blocks, origin: str) -> Blocks:
    """Decompress gzip or zstd, and pass anything else through."""
    head, blocks = peek_signature(blocks)
    # The slice size bounds the output of one `decompress` call to 8 MB.
    if head.startswith(b"\x1f\x8b"):
        return _decompress_frames(blocks, lambda: zlib.decompressobj(31), 4096, zlib.error, origin)
    if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
        # Pushshift's dumps need the largest window.
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
        return _decompress_frames(
            blocks, lambda: zstd.ZstdDecompressor(options=options), 256, zstd.ZstdError, origin
        )
    return blocks


def _decompress_frames(
    blocks: Blocks,
    create_decompressor: Callable[[], Any],
    slice_bytes: int,
    error_type: type[Exception],
    origin: str,
) -> Blocks:
    """Decompress concatenated frames, which may be padded with zeros."""
    decompressor, output = create_decompressor(), bytearray()
    try:
        for block in blocks:
            for offset in range(0, len(block), slice_bytes):
                data = block[offset : offset + slice_bytes]
                while data := data.lstrip(b"\0") if decompressor.eof else data:
                    decompressor = create_decompressor() if decompressor.eof else decompressor
                    output += decompressor.decompress(data)
                    data = decompressor.unused_data if decompressor.eof else b""
                if len(output) >= BLOCK_BYTES or (output and offset + slice_bytes >= len(block)):
                    yield bytes(output)
                    output.clear()
    except error_type as error:
        raise InputError(f"{origin}: the compressed data is corrupt ({error}); copy the file again") from None
    if not decompressor.eof:
        raise InputError(f"{origin}: the compressed data is truncated; copy the file again")


def split_lines(blocks: Blocks, origin: str) -> Iterator[list[bytes]]:
    """Yield the lines that each block completes, with their terminators: LF, CRLF or CR."""
    partial_line: list[bytes] = []
    partial_bytes = line_count = 0
    for block in blocks:
        # A CR at the end of the block may be the start of a CRLF.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if end:
            data = b"".join([*partial_line, block[:end]])
            lines = data.splitlines(keepends=True) if b"\r" in data else BytesIO(data).readlines()
            if partial_bytes > MAX_RECORD_BYTES:
                lines[0] = OVERSIZED_LINE
            line_count += len(lines)
            yield lines
            partial_line, partial_bytes = [], 0
        partial_line.append(block[end:])
        partial_bytes += len(block) - end
        if partial_bytes > MAX_SKIPPED_LINE_BYTES:
            raise InputError(
                f"{origin}:{line_count + 1}: {TOO_LARGE_REASON}, and has no line break within "
                f"{MAX_SKIPPED_LINE_BYTES // 2**20} MB; the rest of the file was not read"
            )
        if partial_bytes > MAX_RECORD_BYTES:
            partial_line.clear()
    if partial_bytes > MAX_RECORD_BYTES:
        yield [OVERSIZED_LINE]
    elif partial_bytes:
        yield b"".join(partial_line).splitlines(keepends=True)
