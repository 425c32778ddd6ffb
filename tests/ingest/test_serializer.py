import base64
import hashlib
import json

import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

import esdupe
from esdupe.config import DEFAULT_PROFILE, Fields
from esdupe.ingest.image_enricher import ImageAccess
from esdupe.ingest.offline import enrich_batches
from esdupe.ingest.report import raise_failure
from esdupe.records import Extractor
from esdupe.schema.dupe import Dupe
from esdupe.schema.tokens import encode_tokens
from esdupe.text.hashtags import extract_hashtags
from esdupe.text.signatures import compute_signatures
from esdupe.text.word_counts import count_words
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT

TEXTS = [
    ORIGINAL_TEXT,
    EDITED_TEXT,
    "",
    "!",
    f'{ORIGINAL_TEXT} https://example.org/"a"',
    "https://example.org/b",
]
EPOCH_MILLIS = {"1970-01-01T00:00:00Z": 0, "1960-05-05T10:00:00Z": -304_783_200_000, None: None}
POSTS = st.fixed_dictionaries(
    {},
    optional={
        "text": st.sampled_from(TEXTS) | st.text(),
        "author": st.text(),
        "time": st.sampled_from(list(EPOCH_MILLIS)),
    },
)


def encode_key(key):
    return base64.urlsafe_b64encode(int(key).to_bytes(9)).decode()[1:]


def encode_bands(bands):
    return " ".join(base64.b64encode(int(band).to_bytes(8)).decode()[:7] for band in bands if band)


def compute_variant_id(identity_band, truncation_offset, cluster):
    multiplier = 0x9E3779B97F4A7C15
    content_hash = (int(identity_band) + int(truncation_offset)) * multiplier
    return (content_hash + int(cluster, 16)) * multiplier % 2**64 >> 11


def compute_singleton_cluster(position, post):
    identity = msgspec.json.encode([position, post], order="sorted")
    return hashlib.blake2b(identity, digest_size=8).hexdigest()


def build_expected_dupes(posts, batch):
    """Build the `dupe` of each post without `esdupe.ingest.serializer` or `esdupe.schema.terms`."""
    texts = batch.texts
    signatures, clusters = esdupe.signatures(texts), esdupe.cluster(texts)
    cleaned, links, hashes = compute_signatures(texts)
    dupes = []
    for row, (post, cluster) in enumerate(zip(posts, clusters, strict=True)):
        metadata = {"time": EPOCH_MILLIS[post.get("time")], "author": batch.authors[row]}
        bands = signatures.bands[row]
        if not bands[0]:
            dupes.append(Dupe(compute_singleton_cluster(batch.positions[row], post), words=0, **metadata))
            continue
        drifts = [
            earlier.drift + 1000 - int(esdupe.similarity(texts[row], earlier_text) * 1000 + 0.5)
            for earlier, earlier_text in zip(dupes, texts, strict=False)
            if earlier.cluster == cluster
        ]
        dupes.append(
            Dupe(
                cluster,
                key=encode_key(signatures.key[row]),
                ngram_key=encode_key(signatures.ngram_key[row]),
                simhash=f"{signatures.simhash[row]:016x}",
                simhash_bands=[f"{band:05x}" for band in signatures.simhash_bands[row]],
                links=links.get_row(row),
                hashtags=extract_hashtags(batch.texts[row]),
                words=int(count_words(cleaned.to_strings(), hashes)[row]),
                tokens=encode_tokens(cleaned.to_strings()[row]),
                bands=encode_bands(bands),
                variant=compute_variant_id(bands[0], hashes.truncation_offsets[row], cluster),
                drift=min(drifts, default=0),
                **metadata,
            )
        )
    return dupes


@given(st.lists(POSTS, max_size=12))
@example([{"text": text, "author": 'a "b"', "time": "1960-05-05T10:00:00Z"} for text in TEXTS] + [{}])
def test_serialized_batch_equals_dupes_encoded_by_msgspec(posts):
    batch = Extractor(Fields(("text",), time="time", author="author")).extract_documents(posts)
    expected_dupes = build_expected_dupes(posts, batch)
    expected_lines = [
        msgspec.json.encode(post | {"dupe": dupe}) + b"\n"
        for post, dupe in zip(posts, expected_dupes, strict=True)
    ]

    [enriched] = enrich_batches([batch], DEFAULT_PROFILE, ImageAccess(), raise_failure)
    assert enriched.to_dupes() == expected_dupes
    assert enriched.to_cluster_ids() == [dupe.cluster for dupe in expected_dupes]
    assert enriched.to_word_counts() == [dupe.words for dupe in expected_dupes]
    assert enriched.to_json_lines() == b"".join(expected_lines)
    assert enriched.to_documents() == [json.loads(line) for line in expected_lines]
