"""Loading and hashing of the images that untrusted documents refer to."""

import base64
import os
import re
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from esdupe.errors import InputError
from esdupe.images.download import MAX_BYTES, SIZE_LIMIT_MESSAGE, HostAllowlist, open_downloader
from esdupe.images.hashing import picture_hash

_DECODE_THREADS = min(os.cpu_count() or 1, 8)
_DOWNLOAD_THREADS = 16
_MAX_PATH_LENGTH = 4096
_INVALID_VALUE_MESSAGE = "an image must be a path, base64 data or a URL"
_EXTENSIONS = {".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}

_URL = re.compile(r"\s*[a-z][a-z0-9+.-]{1,20}://", re.IGNORECASE)
_DATA_URI = re.compile(r"\s*data:[^,]{0,200};base64,", re.IGNORECASE)
# A path can be valid base64, and the base64 of a JPEG starts with a slash, so match the magic bytes.
_BASE64 = re.compile(
    r"\s*(/9j/|_9j_|iVBORw0KGg|R0lGOD|UklGR|Qk...[AQgw]AAAA|SUkqA|TU0AK|AAAA.GZ0eXB)[^.]{20}"
)


class ImageLoader:
    """A loader for the values of an image field: paths, base64 text, data URIs, URLs and bytes.

    Args:
        root: The directory that relative paths start from and that no path may leave. With None, no
            path is read.
        allowed_hosts: The hosts that URLs may name, as `host`, `host:port` or `*.domain`.

    Raises:
        InputError: An entry of `allowed_hosts` is malformed.
    """

    def __init__(self, root: Path | None, allowed_hosts: Sequence[str] = ()) -> None:
        self._root = None if root is None else Path(os.path.realpath(root))
        self._allowlist = HostAllowlist(allowed_hosts)
        self._decode_semaphore = threading.Semaphore(_DECODE_THREADS)  # bounds the memory of decoded images

    def load_image(self, value: object) -> bytes:
        """Return the encoded image that `value` refers to, or raise `InputError`."""
        with self._open_reader(_is_url(value)) as read_image:
            return read_image(value)

    def hash_images(self, values: Sequence[object]) -> list[str | InputError | None]:
        """Return, for each value, its hash, None if the image has too little detail, or the error."""
        keys = [value if isinstance(value, str | bytes) else None for value in values]
        distinct_keys = list(dict.fromkeys(keys))
        has_urls = any(map(_is_url, distinct_keys))

        def hash_image(value: object) -> str | InputError | None:
            try:
                data = read_image(value)
                with self._decode_semaphore:
                    return picture_hash(data)
            except InputError as error:
                return InputError(str(error))  # drop the traceback, which keeps the image in memory

        thread_count = _DOWNLOAD_THREADS if has_urls else _DECODE_THREADS
        with self._open_reader(has_urls) as read_image, ThreadPoolExecutor(thread_count) as pool:
            results = dict(zip(distinct_keys, pool.map(hash_image, distinct_keys), strict=True))
        return [results[key] for key in keys]

    @contextmanager
    def _open_reader(self, has_urls: bool) -> Iterator[Callable[[object], bytes]]:
        if not has_urls:
            yield self._read_local_image
            return
        with open_downloader(self._allowlist) as download_image:
            yield (
                lambda value: (
                    download_image(str(value).strip()) if _is_url(value) else self._read_local_image(value)
                )
            )

    def _read_local_image(self, value: object) -> bytes:
        if isinstance(value, bytes):  # from a binary column
            return _check_size(value)
        if not isinstance(value, str):
            raise InputError(_INVALID_VALUE_MESSAGE)
        if prefix := _DATA_URI.match(value):
            return _decode_base64(value[prefix.end() :])
        return _decode_base64(value) if _BASE64.match(value) else self._read_file(value)

    def _read_file(self, name: str) -> bytes:
        # Quote only what looks like a file name: anything else may be base64 or a URL with credentials.
        label = f"the image {name!r}" if re.fullmatch(r"[^:@?]{1,200}\.\w{2,5}", name) else "the image"
        if self._root is None:
            raise InputError(f"{label} is a path; set `image_root` to the directory that contains the images")
        if len(name) > _MAX_PATH_LENGTH or "\0" in name:
            raise InputError(_INVALID_VALUE_MESSAGE)
        try:
            path = Path(os.path.realpath(self._root / name))
            # At a symlink loop, non-strict realpath() stops and may leave later symlinks unresolved.
            if not path.is_relative_to(self._root) or Path(os.path.realpath(path, strict=True)) != path:
                raise InputError(f"{label} is outside the image root; move it or change `image_root`")
            file_stat = path.stat()
            if not stat.S_ISREG(file_stat.st_mode):
                raise InputError(f"{label} is not a regular file")
            if file_stat.st_size > MAX_BYTES:
                raise InputError(SIZE_LIMIT_MESSAGE)
            with path.open("rb") as file:
                return file.read(file_stat.st_size)
        except OSError as error:
            raise InputError(f"{label} cannot be read: {error.strerror}") from None
        except UnicodeError:
            raise InputError(_INVALID_VALUE_MESSAGE) from None


def iter_image_files(directory: Path) -> Iterator[Path]:
    """Yield the files with an image extension under `directory`, in a fixed order, except hidden ones."""

    def raise_input_error(error: OSError) -> None:
        raise InputError(f"the directory {error.filename!r} cannot be read: {error.strerror}")

    for parent, subdirectories, file_names in os.walk(directory, onerror=raise_input_error):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        for name in sorted(file_names):
            if not name.startswith(".") and Path(name).suffix.lower() in _EXTENSIONS:
                yield Path(parent, name)


def _is_url(value: object) -> bool:
    return isinstance(value, str) and _URL.match(value) is not None


def _decode_base64(text: str) -> bytes:
    if len(text) > 2 * MAX_BYTES:
        raise InputError(SIZE_LIMIT_MESSAGE)
    try:
        # Accept the standard and URL-safe alphabets, line breaks and missing padding.
        data = base64.b64decode(text.replace("-", "+").replace("_", "/") + "==")
    except ValueError:
        raise InputError("the image's base64 data is truncated or corrupt") from None
    return _check_size(data)


def _check_size(data: bytes) -> bytes:
    if len(data) > MAX_BYTES:
        raise InputError(SIZE_LIMIT_MESSAGE)
    return data
