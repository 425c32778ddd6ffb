"""`read`, the entry point for all file input."""

import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

from esdupe.config import UNSET_FIELDS, Fields
from esdupe.errors import InputError
from esdupe.files.byte_stream import Blocks, decompress_blocks, is_ready, peek_head, read_blocks
from esdupe.files.encoding import convert_legacy_to_utf8, convert_to_utf8
from esdupe.files.format_detection import (
    FORMATS,
    check_signature,
    detect_binary_format,
    detect_text_format,
    has_first_line,
)
from esdupe.files.input_paths import build_read_error, list_input_files
from esdupe.files.readers.context import ReaderContext
from esdupe.files.readers.csv import DELIMITERS, read_csv
from esdupe.files.readers.feed import read_feed
from esdupe.files.readers.json_array import read_json_array
from esdupe.files.readers.jsonl import read_json_lines
from esdupe.files.readers.parquet import read_parquet
from esdupe.files.readers.text import read_plain_text
from esdupe.files.readers.whatsapp import read_whatsapp_chat
from esdupe.files.readers.xlsx import MAX_UNCOMPRESSED_BYTES, read_xlsx
from esdupe.records.batch import MAX_BATCH_RECORDS, Batch, Chunk
from esdupe.records.batching import check_batch_size
from esdupe.records.document_ids import IdAssigner
from esdupe.records.stream import ChunkSource, ExtractionOptions, extract_batches, ignore_notice


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for what `read` otherwise detects in each file.

    Attributes:
        encoding: The Python name of the character encoding, such as "cp1250". By default UTF-8, UTF-16,
            Windows-1250, 1251 and 1252, and ISO-8859-2 are detected. It does not apply to xlsx or Parquet.
        format: "jsonl", "json", "csv", "tsv", "xlsx", "parquet", "feed", "whatsapp" or "text". By default
            the content and the extension decide. Compression with gzip or zstd is always detected.
        sheet: The name of the xlsx sheet to read. By default it is the visible sheet whose header best
            matches a table of posts.
    """

    encoding: str | None = None
    format: str | None = None
    sheet: str | None = None


_DEFAULT_OPTIONS = ReadOptions()


def read(
    paths: Sequence[str | Path],
    fields: Fields = UNSET_FIELDS,
    *,
    options: ReadOptions = _DEFAULT_OPTIONS,
    stored: Fields = UNSET_FIELDS,
    ids: bool = False,
    require_text: bool = True,
    details: bool = True,
    notify: Callable[[str], None] = ignore_notice,
    progress: Callable[[int], None] | None = None,
    batch_size: int = MAX_BATCH_RECORDS,
    stop: threading.Event | None = None,
) -> Iterator[Batch]:
    """Stream the records of files as batches.

    The format, encoding and field names are detected separately for each file. An invalid record does not
    raise: it is listed in `Batch.failures`, and reading continues.

    Args:
        paths: Files, directories, or "-" for standard input. A directory is searched recursively for
            supported extensions, in name order. A file that is named twice is read once.
        fields: Explicit field names and time settings. Each name must occur in every file.
        options: Overrides for the format, encoding and sheet.
        stored: The fields of an index, used where `fields` is unset. A name applies to the files that have
            it, and `day_first` applies to the files whose dates are all ambiguous.
        ids: Whether to fill `Batch.ids`. A record without a usable id gets one from its content.
        require_text: Whether a file without a text or image field is an error.
        details: Whether to fill `Batch.times` and `Batch.authors`.
        notify: Called with one-line notices, such as the detected fields or a skipped row.
        progress: Called with the number of bytes read since its previous call. See `get_total_bytes`.
        batch_size: The maximum number of records in a batch. Batches are also limited in bytes, and a slow
            pipe yields them early. Detection relies on a file's first batch, so a very small value makes it
            less reliable.
        stop: Set it to end early. Every record that was already taken from a pipe is still yielded.

    Yields:
        The batches, in input order. Each comes from one file, and may hold only failures.

    Raises:
        InputError: During iteration, if an argument is invalid; a file is missing, corrupt or in an
            unsupported format; a required field is missing; or the order of day and month is ambiguous.
    """
    if options.format not in (None, *FORMATS):
        raise InputError(
            f"unknown format {options.format!r}; set `options.format` to one of {', '.join(FORMATS)}"
        )
    check_batch_size(batch_size)
    extraction = ExtractionOptions(
        fields,
        stored,
        require_text=require_text,
        ids=ids,
        details=details,
        notify=notify,
        skip_non_posts=True,
    )
    for path in list_input_files(paths, notify):
        if stop and stop.is_set():
            return
        try:
            yield from _read_file(path, extraction, options, batch_size, progress or _ignore_progress, stop)
        except OSError as error:
            raise build_read_error(path or "stdin", error) from None


def get_total_bytes(paths: Sequence[str | Path]) -> int | None:
    """Return the total that the `progress` calls of `read` will add up to.

    Args:
        paths: The same paths as for `read`.

    Returns:
        The size of the files on disk, or None if an input is a pipe or standard input.

    Raises:
        InputError: A path does not exist, or a directory has no supported file.
    """
    files = list_input_files(paths, ignore_notice)
    sizes = [path.stat().st_size for path in files if path and path.is_file()]
    return sum(sizes) if len(sizes) == len(files) else None


def _ignore_progress(byte_count: int) -> None:
    pass


def _read_file(
    path: Path | None,
    extraction: ExtractionOptions,
    options: ReadOptions,
    batch_size: int,
    progress: Callable[[int], None],
    stop: threading.Event | None,
) -> Iterator[Batch]:
    origin = str(path or "stdin").encode(errors="replace").decode()
    context = ReaderContext(origin, extraction.explicit, extraction.notify, batch_size)
    reported_bytes = 0

    def report_progress(byte_count: int) -> None:
        nonlocal reported_bytes
        reported_bytes += byte_count
        progress(byte_count)

    def reopen_chunks() -> Iterator[Chunk]:
        with open(cast(Path, path), "rb") as file:
            _, chunks = _open_chunks(file, replace(context, notify=ignore_notice), options, _ignore_progress)
            yield from chunks

    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb")) if path else cast(BufferedIOBase, sys.stdin.buffer)
        seekable_path = path if file.seekable() else None
        format, chunks = _open_chunks(file, context, options, report_progress, stop)
        is_stream = format == "jsonl" and not path and not file.seekable()
        id_assigner = IdAssigner(is_stream, context.notify)
        stack.callback(id_assigner.close)
        source = ChunkSource(origin, chunks, reopen_chunks if seekable_path else None, lambda: is_ready(file))
        for batch in extract_batches(source, extraction):
            if extraction.ids:
                id_assigner.assign_ids(batch)
            yield batch
            if stop and stop.is_set() and file.seekable():
                return
        if seekable_path and (unreported_bytes := seekable_path.stat().st_size - reported_bytes) > 0:
            progress(unreported_bytes)


def _open_chunks(
    file: BufferedIOBase,
    context: ReaderContext,
    options: ReadOptions,
    progress: Callable[[int], None],
    stop: threading.Event | None = None,
) -> tuple[str, Iterator[Chunk]]:
    """Detect the format of `file`. Return it, and the chunks from that format's reader."""
    origin = context.origin
    raw_head, raw_blocks = peek_head(read_blocks(file, progress, stop), bool)
    head, blocks = peek_head(decompress_blocks(raw_blocks, origin), bool)
    check_signature(head, origin)
    format = options.format or detect_binary_format(head, origin)
    if format in ("xlsx", "parquet"):
        is_compressed = head[:4] != raw_head[:4]
        seekable_file = file if file.seekable() and not is_compressed else None
        return format, _read_binary(seekable_file, blocks, format, context, options.sheet)

    head, blocks = peek_head(convert_to_utf8(blocks, options.encoding, origin), has_first_line)
    format = options.format or detect_text_format(head, origin, context.fields)
    if format == "feed":  # XML declares its own encoding
        return format, read_feed(blocks, context)
    if not options.encoding:
        blocks = convert_legacy_to_utf8(blocks, origin, context.notify, is_json=format in ("json", "jsonl"))
    if format == "jsonl":
        return format, read_json_lines(blocks, context)
    if format == "json":
        return format, read_json_array(blocks, context)
    if format == "whatsapp":
        return format, read_whatsapp_chat(blocks, context)
    if format == "text":
        if not options.format:
            context.notify(
                f"{origin}: read as plain text with one post per line; override with `options.format`"
            )
        return format, read_plain_text(blocks, context)
    return format, read_csv(blocks, context, "\t" + DELIMITERS if format == "tsv" else DELIMITERS)


def _read_binary(
    seekable_file: BufferedIOBase | None,
    blocks: Blocks,
    format: str,
    context: ReaderContext,
    sheet: str | None,
) -> Iterator[Chunk]:
    """Read xlsx or Parquet. Both need random access, so without `seekable_file`, copy `blocks` to disk."""
    with ExitStack() as stack:
        file = cast(IO[bytes], seekable_file or stack.enter_context(tempfile.TemporaryFile()))
        for block in () if seekable_file else blocks:
            file.write(block)
            if file.tell() > MAX_UNCOMPRESSED_BYTES:
                raise InputError(
                    f"{context.origin}: compressed or piped {format} is limited to "
                    f"{MAX_UNCOMPRESSED_BYTES // 2**30} GB; pass the path of the uncompressed file"
                )
        file.seek(0)
        yield from read_xlsx(file, context, sheet) if format == "xlsx" else read_parquet(file, context)
