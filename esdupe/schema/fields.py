"""The names under which esdupe stores its data. Changing one changes the stored format."""

from typing import NamedTuple

FORMAT_VERSION = 2

ROOT = "dupe"
SOURCE_PATTERNS = frozenset({"*", "dupe", "dupe.*"})  # the `_source.includes` that keep all of `dupe`

CLUSTER = "dupe.cluster"
KEY = "dupe.key"
NGRAM_KEY = "dupe.ngram_key"
SIMHASH = "dupe.simhash"
SIMHASH_BANDS = "dupe.simhash_bands"
LINKS = "dupe.links"
HASHTAGS = "dupe.hashtags"
WORD_COUNT = "dupe.words"
TEXT = "dupe.text"  # only in format 1
TOKENS = "dupe.tokens"
BANDS = "dupe.bands"
VARIANT = "dupe.variant"
DRIFT = "dupe.drift"
TIME = "dupe.time"
AUTHOR = "dupe.author"
ARRIVAL = "dupe.arrival"  # indexed only if esdupe enriched the document for an index that has the mapping
IMAGE_HASH = "dupe.image_hash"
IMAGE_CLUSTER = "dupe.image_cluster"
IMAGE_DRIFT = "dupe.image_drift"
IMAGE_BANDS = "dupe.image_bands"
IMAGE_VARIANT = "dupe.image_variant"


class ModalityFields(NamedTuple):
    """The fields that hold the clustering of texts, or that of images."""

    content: str
    cluster: str
    bands: str
    variant: str
    drift: str


TEXT_FIELDS = ModalityFields(TOKENS, CLUSTER, BANDS, VARIANT, DRIFT)
IMAGE_FIELDS = ModalityFields(IMAGE_HASH, IMAGE_CLUSTER, IMAGE_BANDS, IMAGE_VARIANT, IMAGE_DRIFT)

# Keys in the `_meta` of a mapping.
CONFIG_KEY = "esdupe"
PROGRESS_KEY = "esdupe_progress"

RECONCILE_JOB = "reconciled"


def format_backfill_job(slice_number: int, slice_count: int, fields_crc: int) -> str:
    return f"enriched {slice_number}/{slice_count} {fields_crc:08x}"


def format_reindex_job(slice_number: int, slice_count: int, source_uuid: str) -> str:
    return f"copied {slice_number}/{slice_count} {source_uuid}"


def is_dupe_field(name: str) -> bool:
    """Return whether the dotted `name` is `dupe` or a field inside it."""
    return name.partition(".")[0] == ROOT
