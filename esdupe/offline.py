"""The operations on files that need no server."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, islice
from pathlib import Path

from esdupe.config import UNSET_FIELDS, Fields, ProfileArgument, resolve_profile
from esdupe.errors import InputError
from esdupe.files import ReadOptions, get_total_bytes, read
from esdupe.files.format_detection import get_format_by_name
from esdupe.files.input_paths import list_input_files
from esdupe.ingest.report import FailureCallback, raise_failure
from esdupe.query.results import DEFAULT_MIN_WORDS, By, Rank, Ranking
from esdupe.query.story_results import DEFAULT_STORY_DEPTH
from esdupe.records import Batch, Extractor
from esdupe.records.extractor import convert_to_text
from esdupe.records.field_paths import flatten_values, get_column
from esdupe.records.id_collisions import resolve_collisions_offline
from esdupe.records.stream import ignore_notice
lazy from esdupe.images.loader import iter_image_files
lazy from esdupe.ingest.image_enricher import ImageAccess
lazy from esdupe.ingest.offline import enrich_batches
lazy from esdupe.ingest.serializer import EnrichedBatch
lazy from esdupe.query.ranking.offline import rank_batches

_IMAGES_PER_BATCH = 200
_IMAGE_DIRECTORY_FIELDS = Fields(id="id", image="image")


def enrich_files(
    paths: Sequence[str | Path],
    *,
    fields: Fields = UNSET_FIELDS,
    profile: ProfileArgument = None,
    options: ReadOptions | None = None,
    image_root: str | Path | None = None,
    image_hosts: Sequence[str] = (),
    on_failure: FailureCallback = raise_failure,
    on_bytes_read: Callable[[int], None] | None = None,
    notify: Callable[[str], None] = ignore_notice,
) -> Iterator[EnrichedBatch]:
    """Add `dupe` to the records of files, lazily. Clusters span this one call, and are kept in memory.

    Args:
        paths: Files, directories, or "-" for standard input. A directory of images gives a record
            `{"id", "image"}` for each image.
        fields: The fields to read. Unset ones are detected in each file.
        profile: How texts are cleaned and compared.
        options: The format, encoding and sheet, if they are not to be detected.
        image_root: The directory that image paths must stay inside. The default is each file's directory.
        image_hosts: The hosts that image URLs may name.
        on_failure: Called for each invalid record or unreadable image. The default raises `InputError`.
        on_bytes_read: Called with the number of bytes read since the last call.
        notify: Called with each notice, such as the fields that were detected.

    Yields:
        The valid records in batches, in order.

    Raises:
        InputError: A file cannot be read, or its fields cannot be resolved.
    """
    batches = _read_batches(paths, fields, options, on_bytes_read, notify, ids=False)
    yield from _enrich_file_batches(batches, paths, fields, profile, image_root, image_hosts, on_failure)


def rank_files(
    paths: Sequence[str | Path],
    size: int = 20,
    *,
    by: By | None = None,
    rank: Rank = "posts",
    engagement: str | Sequence[str] | None = None,
    min_count: int = 2,
    min_words: int = DEFAULT_MIN_WORDS,
    min_authors: int = 1,
    depth: int = DEFAULT_STORY_DEPTH,
    fields: Fields = UNSET_FIELDS,
    profile: ProfileArgument = None,
    options: ReadOptions | None = None,
    image_root: str | Path | None = None,
    image_hosts: Sequence[str] = (),
    on_failure: FailureCallback = raise_failure,
    on_bytes_read: Callable[[int], None] | None = None,
    notify: Callable[[str], None] = ignore_notice,
) -> Ranking:
    """Rank the most shared content of files. Posts count as in an index, and author counts are exact.

    Args:
        paths: Files, directories, or "-" for standard input.
        size: The maximum number of rows.
        by: What the posts of a row share. The default is "cluster", or "image" for directories of images.
        rank: What orders the rows: "posts", "authors" or "engagement".
        engagement: A numeric field, or several, to sum in each row.
        min_count: The minimum number of posts in a row.
        min_words: As for `Index.most_shared`.
        min_authors: As for `Index.most_shared`.
        depth: As for `Index.most_shared`.
        fields: As for `enrich_files`.
        profile: As for `enrich_files`.
        options: As for `enrich_files`.
        image_root: As for `enrich_files`.
        image_hosts: As for `enrich_files`.
        on_failure: As for `enrich_files`.
        on_bytes_read: As for `enrich_files`.
        notify: As for `enrich_files`.

    Returns:
        The ranking, as from `Index.most_shared`.

    Raises:
        InputError: An argument is invalid, a file cannot be read, or its fields cannot be resolved.
    """
    has_only_images = _are_image_directories(paths, fields)
    if by == "image" and not (has_only_images or fields.image):
        raise InputError("`by` is image, which needs `fields.image` or a directory of images")
    batches = _read_batches(paths, fields, options, on_bytes_read, notify, ids=True)
    if not has_only_images and len(list_input_files(paths, ignore_notice)) > 1:
        batches = resolve_collisions_offline(batches, notify)
    enriched_batches = _enrich_file_batches(
        batches, paths, fields, profile, image_root, image_hosts, on_failure
    )
    return rank_batches(
        ((enriched.batch, enriched.to_dupes()) for enriched in enriched_batches),
        size,
        by=by or ("image" if has_only_images else "cluster"),
        rank=rank,
        engagement=engagement,
        min_count=min_count,
        min_words=min_words,
        min_authors=min_authors,
        depth=depth,
        profile=resolve_profile(profile),
    )


def count_file_values(
    paths: Sequence[str | Path],
    field: str,
    *,
    options: ReadOptions | None = None,
    on_failure: FailureCallback = raise_failure,
) -> Counter[str]:
    """Count the values of one field in files, as input for `group_values`.

    Args:
        paths: Files, directories, or "-" for standard input.
        field: The dotted name. Each element of a list counts as a value.
        options: The format, encoding and sheet, if they are not to be detected.
        on_failure: Called for each invalid record. The default raises `InputError`.

    Returns:
        The number of occurrences of each non-empty value.

    Raises:
        InputError: A file cannot be read, or none of its records has `field`.
    """
    counts: Counter[str] = Counter()
    try:
        # As the text field, it also identifies a table's header row and a workbook's sheet.
        for batch in read(paths, Fields(text=field), options=options or ReadOptions(), details=False):
            counts.update(
                filter(None, map(convert_to_text, flatten_values(get_column(batch.documents, field))))
            )
            for failure in batch.failures:
                on_failure(failure)
    except InputError as error:
        raise InputError(str(error).replace("`fields.text`", "`field`")) from None
    return counts


def _read_batches(
    paths: Sequence[str | Path],
    fields: Fields,
    options: ReadOptions | None,
    on_bytes_read: Callable[[int], None] | None,
    notify: Callable[[str], None],
    ids: bool,
) -> Iterator[Batch]:
    if _are_image_directories(paths, fields):
        return _read_image_directories(paths)
    return read(
        paths, fields, options=options or ReadOptions(), ids=ids, notify=notify, progress=on_bytes_read
    )


def _enrich_file_batches(
    batches: Iterator[Batch],
    paths: Sequence[str | Path],
    fields: Fields,
    profile: ProfileArgument,
    image_root: str | Path | None,
    image_hosts: Sequence[str],
    on_failure: FailureCallback,
) -> Iterator[EnrichedBatch]:
    # Reading ahead on a pipe would hold back the results of what has arrived.
    is_on_disk = all(Path(path).is_file() or Path(path).is_dir() for path in paths)
    yield from enrich_batches(
        batches,
        profile,
        ImageAccess(image_root, image_hosts, defaults_to_input_directory=True),
        on_failure,
        read_ahead=is_on_disk,
        input_bytes=0 if _are_image_directories(paths, fields) else get_total_bytes(paths) or 0,
    )


def _are_image_directories(paths: Sequence[str | Path], fields: Fields) -> bool:
    return bool(paths) and not (fields.text or fields.image) and all(map(_is_image_directory, paths))


def _is_image_directory(path: str | Path) -> bool:
    """Return whether most of the readable files below `path` are images."""
    if str(path) == "-" or not Path(path).is_dir():
        return False
    record_file_count = sum(bool(get_format_by_name(child.name)) for child in Path(path).rglob("*"))
    return len(list(islice(iter_image_files(Path(path)), record_file_count + 1))) > record_file_count


def _read_image_directories(directories: Sequence[str | Path]) -> Iterator[Batch]:
    for directory in map(Path, directories):
        for group in batched(enumerate(iter_image_files(directory), 1), _IMAGES_PER_BATCH):
            yield Extractor(_IMAGE_DIRECTORY_FIELDS).extract_documents(
                [{"id": str(path), "image": str(path.relative_to(directory))} for _, path in group],
                origin=str(directory),
                positions=[position for position, _ in group],
            )
