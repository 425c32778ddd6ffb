"""Generated posts for the query tests, and helpers that write them."""

import random
import string

import msgspec

from esdupe.client import Index
from esdupe.config import DEFAULT_PROFILE, Fields
from esdupe.engine import Request, path
from esdupe.ingest.image_enricher import ImageAccess
from esdupe.ingest.offline import enrich_batches
from esdupe.ingest.report import raise_failure
from esdupe.records import Extractor
from esdupe.schema.dupe import append_dupe

FIELDS = Fields(text=("text",), id="id", time="created_at", author="author")
START = 1_714_521_600_000  # 2024-05-01
HOUR = 3_600_000


def generate_sentence(seed, word_count=14):
    rng = random.Random(seed)
    return " ".join(
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 8))) for _ in range(word_count)
    )


def build_corpus_posts(*texts, prefix="", **fields):
    """Build a post for each text, one hour apart and each with its own author."""
    return [
        {"id": f"{prefix}{n}", "text": text, "created_at": START + n * HOUR, "author": f"ucet_{n}", **fields}
        for n, text in enumerate(texts)
    ]


def generate_random_posts(seed, count):
    """Generate a few frequent texts and many rare ones, with small edits, links and missing fields."""
    rng = random.Random(seed)
    posts = []
    for n in range(count):
        words = generate_sentence(int(rng.paretovariate(0.35)) % 5000, 30).split()
        if rng.random() < 0.4:
            words[rng.randrange(30)] = rng.choice(["ano", "ne", "snad"])
        words += [f"https://example.org/{int(rng.paretovariate(0.5))}" for _ in range(rng.randrange(3))]
        post = {
            "id": f"{seed}-{n}",
            "text": "!!!" if rng.random() < 0.05 else " ".join(words),
            "created_at": START + rng.randrange(96) * HOUR,
            "author": f"ucet_{int(rng.paretovariate(0.7))}",
            "source": rng.choice(["web", "forum", "tv"]),
            "likes": int(rng.paretovariate(1)) - 1,
            "shares": int(rng.paretovariate(1)) - 1,
            "mood": rng.randint(-5, 5),
        }
        posts.append(
            {key: value for key, value in post.items() if key in ("id", "text") or rng.random() < 0.95}
        )
    return posts


def generate_short_posts(seed, count):
    """Generate texts of one to six words, whose prefixes share clusters, and placeholders."""
    rng = random.Random(seed)
    posts = generate_random_posts(seed, count)
    for post in posts:
        text_number = rng.randrange(12)
        word_count = max(1, text_number % 6 + rng.randrange(2))
        post["text"] = generate_sentence(f"short {text_number}", word_count)
        if rng.random() < 0.1:
            post["text"] = rng.choice(["[deleted]", "(Post with no description)", "👍"])
        if text_number % 5 == 0:
            post["author"] = "ucet_bot"
        if rng.random() < 0.2:
            post["text"] += " https://example.org/short"
    return posts


def create_index(engine, name, posts, shards=3, fields=FIELDS):
    index = Index(engine, name, shards=shards, fields=fields)
    assert index.ingest(posts).failures == []
    return index


def enrich_posts(posts):
    batches = [Extractor(FIELDS).extract_documents(posts)]
    [enriched] = enrich_batches(batches, DEFAULT_PROFILE, ImageAccess(), raise_failure)
    return [(enriched.batch, enriched.to_dupes())]


def write_bulk_lines(engine, name, lines):
    response = engine.send(Request("POST", path(name, "_bulk"), lines, {"refresh": True}, ndjson=True))
    assert not response["errors"], response


def write_enriched_posts(engine, name, posts):
    """Write as an isolated writer does: each cluster gets its own founder, and no post has an arrival."""
    [(batch, dupes)] = enrich_posts(posts)
    lines = []
    for post, encoded, dupe in zip(posts, batch.encoded, dupes, strict=True):
        routing = {"routing": post["route"]} if "route" in post else {}
        lines += [{"index": {"_id": post["id"], **routing}}, msgspec.Raw(append_dupe(encoded, dupe))]
    write_bulk_lines(engine, name, lines)


def write_unenriched_posts(engine, name, posts):
    write_bulk_lines(
        engine, name, [line for post in posts for line in ({"index": {"_id": post["id"]}}, post)]
    )


def add_alias(engine, index, alias, **options):
    engine.send(Request("PUT", path(index, "_alias", alias), options))


def fetch_stored_posts(engine, name):
    hits = engine.send(Request("POST", path(name, "_search"), {"size": 10_000}))["hits"]["hits"]
    return [hit["_source"] for hit in hits]
