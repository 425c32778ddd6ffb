"""The path from raw texts to signatures: normalise, apply token filters, hash."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from esdupe.common.arrow_input import ArrowData, read_text_column
from esdupe.common.concurrency import map_in_order
from esdupe.config import DEFAULT_PROFILE, Profile
from esdupe.errors import InputError
from esdupe.text.bands import BAND_COUNT
from esdupe.text.dice import compute_text_similarity
from esdupe.text.hash_kernels import SIMHASH_BITS, HashArrays, Hashes, compute_hashes
from esdupe.text.normalization import CleanedTexts, Links, clean_texts
from esdupe.text.token_filters import apply_token_filters, load_token_replacements

SIMHASH_BAND_COUNT = 4  # SimHashes that differ in at most 3 bits are equal in at least one band
_SIMHASH_BAND_BITS = SIMHASH_BITS // SIMHASH_BAND_COUNT
_SIMHASH_BAND_MASK = (1 << _SIMHASH_BAND_BITS) - 1

_WORKER_COUNT = min(os.cpu_count() or 1, 4)  # more threads would wait for the GIL
_TARGET_CHUNK_COUNT = 8  # so that a small input also uses all workers
_MIN_CHUNK_CHARACTERS = 50_000
_MAX_CHUNK_CHARACTERS = 200_000  # a chunk's arrays fit in the CPU cache
_MAX_CHUNK_ROWS = 4096
_LENGTH_SAMPLE_SIZE = 64

_CHECKSUM_TEXT = (
    "RT @ucet: Příliš ŽLUŤOUČKÝ kůň &amp; ľadové mosty were closed; Straße 2:1 𝐛𝐨𝐥𝐝 Київ 東京の空 "
    "ภาษาไทย 한국어 😀 #zprávy a další slo… https://example.org/a?utm_source=x"
)


class SignatureBatch(NamedTuple):
    """Everything that is computed from a batch of texts."""

    cleaned: CleanedTexts
    links: Links
    hashes: HashArrays


@dataclass(frozen=True)
class Signatures:
    """The result of `signatures`: arrays of `uint64` with one row per text. `len()` is the row count.

    A text with no content has 0 in `key`, `ngram_key`, `simhash` and `bands`.

    Attributes:
        key: The hash of the set of cleaned words. Word order and repetition do not affect it.
        ngram_key: The hash of the set of character bigrams of the cleaned text without its spaces.
        simhash: The 64-bit weighted SimHash of the distinct words.
        bands: The locality-sensitive hashes, of shape (texts, 18); texts that share one are candidates
            for a cluster. Column 0 is the exact-match band, and the others are the word, prefix,
            number and shingle bands, in no fixed position. 0 means no band.
    """

    key: Hashes
    ngram_key: Hashes
    simhash: Hashes
    bands: Hashes

    def __len__(self) -> int:
        return len(self.key)

    @property
    def simhash_bands(self) -> Hashes:
        """The four 16-bit bands of each SimHash, as `band_number << 16 | bits`, of shape (texts, 4)."""
        return compute_simhash_bands(self.simhash)


def signatures(texts: Iterable[str | None] | ArrowData, profile: Profile = DEFAULT_PROFILE) -> Signatures:
    """Compute the keys, SimHash and bands of many texts, on several threads.

    Args:
        texts: The raw texts, or a table with a column `text`. None and NaN count as empty texts.
        profile: The stop-word and lemma settings.

    Returns:
        Arrays with one row per text, in input order.

    Raises:
        InputError: `texts` is a single string or has an item of another type, or `profile` needs stop
            words or lemmas of an unsupported language.
    """
    texts = to_text_list(texts)
    arrays = *np.empty((3, len(texts)), np.uint64), np.empty((len(texts), BAND_COUNT), np.uint64)

    def store_chunk(start: int, hashes: HashArrays) -> None:
        for array, rows in zip(arrays, hashes[: len(arrays)], strict=True):
            array[start : start + len(rows)] = rows

    deque(map_signature_chunks(texts, profile, store_chunk), maxlen=0)
    return Signatures(*arrays)


def simhash(text: str, profile: Profile = DEFAULT_PROFILE) -> int:
    """Compute the 64-bit SimHash of the distinct words of a text, after cleaning it.

    Common words such as "the" have weight 1, and all others weight 3. Compare two results with `hamming`.

    Args:
        text: The raw text.
        profile: The stop-word and lemma settings.

    Returns:
        The unsigned integer that an enriched document stores in hexadecimal; 0 if the text has no content.

    Raises:
        InputError: `text` is not a string, or `profile` needs stop words or lemmas of an unsupported
            language.
    """
    return int(compute_signatures([text], profile).hashes.simhash[0])


def similarity(a: str, b: str, profile: Profile = DEFAULT_PROFILE) -> float:
    """Compute the similarity by which texts are clustered.

    It is the Dice coefficient of the distinct cleaned words, with a penalty of a quarter of a word for each
    break in their order. A truncated text is also compared with a prefix of the other. Short texts that
    have a substituted number, or that share only a footer, get 0.7 of their score.

    Args:
        a: One raw text.
        b: The other raw text.
        profile: The stop-word and lemma settings.

    Returns:
        A score from 0 to 1. One changed word in ten scores 0.9. A text with no content always scores 0.

    Raises:
        InputError: `a` or `b` is not a string, or `profile` needs stop words or lemmas of an unsupported
            language.
    """
    hashes = compute_signatures([a, b], profile).hashes
    return compute_row_similarity(hashes, 0, hashes, 1)


def compute_signatures(texts: Sequence[str], profile: Profile = DEFAULT_PROFILE) -> SignatureBatch:
    cleaned, links = clean_texts(texts)
    cleaned = apply_token_filters(cleaned, profile)
    return SignatureBatch(cleaned, links, compute_hashes(cleaned))


def compute_simhash_bands(simhashes: Hashes) -> Hashes:
    """Split each SimHash into `band_number << 16 | bits` values. The stored term is their 5 hex digits."""
    band_numbers = np.arange(SIMHASH_BAND_COUNT, dtype=np.uint64)
    shifts = SIMHASH_BITS - _SIMHASH_BAND_BITS - _SIMHASH_BAND_BITS * band_numbers
    band_bits = simhashes[:, None] >> shifts & _SIMHASH_BAND_MASK
    return np.asarray(band_numbers << _SIMHASH_BAND_BITS | band_bits, np.uint64)


def compute_row_similarity(a: HashArrays, a_row: int, b: HashArrays, b_row: int) -> float:
    if a.bands[a_row, 0] == b.bands[b_row, 0] != 0:  # equal exact-match bands
        return 1.0
    return compute_text_similarity(
        a.features[a.feature_offsets[a_row] : a.feature_offsets[a_row + 1]],
        a.truncation_offsets[a_row],
        b.features[b.feature_offsets[b_row] : b.feature_offsets[b_row + 1]],
        b.truncation_offsets[b_row],
    )


@cache
def compute_checksum(profile: Profile) -> str:
    """Digest the hashes of a fixed text and the word lists of `profile`, to detect a change of keys."""
    hashes = compute_signatures([_CHECKSUM_TEXT], profile).hashes
    digest = hashlib.blake2b(b"".join(array.tobytes() for array in hashes), digest_size=8)
    if profile.stopwords or profile.lemmas:
        replacements = load_token_replacements(profile.languages, profile.stopwords, profile.lemmas)
        digest.update("\n".join(sorted(map("=".join, replacements.items()))).encode())
    return digest.hexdigest()


def to_text_list(texts: Iterable[str | None] | ArrowData) -> list[str | None]:
    if isinstance(texts, str):
        raise InputError("`texts` must be an iterable of strings, not one string; wrap it in a list")
    return texts if isinstance(texts, list) else list(read_text_column(texts))


def map_signature_chunks[Result](
    texts: Sequence[str | None], profile: Profile, function: Callable[[int, HashArrays], Result]
) -> Iterator[Result]:
    """Hash `texts` in chunks on a thread pool, and yield `function(first_row, hashes)` in chunk order."""
    chunk_size = _choose_chunk_size(texts)

    def process_chunk(start: int) -> Result:
        chunk = texts[start : start + chunk_size]
        try:
            batch = compute_signatures(chunk, profile)  # type: ignore[arg-type]
        except InputError:  # the chunk may have None, or NaN, which is pandas' missing value
            batch = compute_signatures(
                ["" if text is None or text != text else text for text in chunk], profile
            )
        return function(start, batch.hashes)

    if len(texts) <= chunk_size:
        yield process_chunk(0)
        return
    compute_signatures([""], profile)  # loads the tables once, not in every thread
    starts = range(0, len(texts), chunk_size)
    yield from map_in_order(
        _get_thread_pool(os.getpid()), process_chunk, starts, max_pending=2 * _WORKER_COUNT
    )


def _choose_chunk_size(texts: Sequence[str | None]) -> int:
    """Return the number of texts per chunk, estimated from the lengths of a sample."""
    sample = texts[:: len(texts) // _LENGTH_SAMPLE_SIZE + 1]
    sample_characters = sum(len(text) for text in sample if isinstance(text, str)) + len(sample) + 1
    total_characters = sample_characters * len(texts) // max(len(sample), 1)
    chunk_characters = min(
        max(total_characters // _TARGET_CHUNK_COUNT, _MIN_CHUNK_CHARACTERS), _MAX_CHUNK_CHARACTERS
    )
    return min(_MAX_CHUNK_ROWS, chunk_characters * len(sample) // sample_characters + 1)


@cache
def _get_thread_pool(_process_id: int) -> ThreadPoolExecutor:
    """Reuse one pool, as starting it costs as much as hashing 500 posts. A forked process needs its own."""
    return ThreadPoolExecutor(_WORKER_COUNT, "esdupe")
