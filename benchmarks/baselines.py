"""The scripts that a capable user would write without esdupe.

python -m benchmarks.baselines JOB ARGUMENT..., where JOB is a key of JOBS. Imports inside functions keep a
job from paying the start-up time of libraries that it does not use.
"""

import hashlib
import importlib
import json
import os
import string
import sys
from functools import cache, partial
from itertools import batched

import orjson
from rensa import RMinHash, RMinHashLSH

BATCH_SIZE = 2000
OPENSEARCH_VARIABLE = "BENCHMARK_OPENSEARCH"  # set if the server needs the client of OpenSearch
PUNCTUATION_TABLE = str.maketrans("", "", string.punctuation)


class RensaClusterer:
    """An in-memory MinHash LSH index that verifies each candidate and stores only founders."""

    def __init__(self):
        self.lsh, self.founders = RMinHashLSH(0.8, 128, 8), []

    def assign_clusters(self, texts):
        for minhash in RMinHash.from_token_sets([text.lower().split() for text in texts], 128, 42):
            for cluster in self.lsh.query(minhash):
                if self.founders[cluster].jaccard(minhash) >= 0.8:
                    break
            else:
                cluster = len(self.founders)
                self.lsh.insert(cluster, minhash)
                self.founders.append(minhash)
            yield cluster


def compute_dupes(documents, get_text):
    """Yield each document with an object that holds its cluster and fingerprint key."""
    from unidecode import unidecode

    clusterer = RensaClusterer()
    for batch in batched(documents, BATCH_SIZE):
        texts = list(map(get_text, batch))
        for document, text, cluster in zip(batch, texts, clusterer.assign_clusters(texts), strict=True):
            words = " ".join(sorted(set(unidecode(text).lower().translate(PUNCTUATION_TABLE).split())))
            yield document, {"cluster": str(cluster), "key": hashlib.md5(words.encode()).hexdigest()[:16]}


@cache
def get_client(url):
    if os.environ.get(OPENSEARCH_VARIABLE):
        return import_client_package().OpenSearch(url, timeout=900)
    return import_client_package().Elasticsearch(url, request_timeout=900)


def import_client_package():
    name = "opensearchpy" if os.environ.get(OPENSEARCH_VARIABLE) else "elasticsearch"
    importlib.import_module(f"{name}.helpers")
    return importlib.import_module(name)


def send_actions(url, index_name, actions):
    client = get_client(url)
    for _ in import_client_package().helpers.streaming_bulk(
        client, actions, chunk_size=BATCH_SIZE, yield_ok=False
    ):
        pass
    client.indices.refresh(index=index_name)


def enrich_file(input_path):
    clusterer = RensaClusterer()
    with open(input_path, "rb") as file:
        for batch in batched(map(orjson.loads, file), BATCH_SIZE):
            clusters = clusterer.assign_clusters([document["text"] for document in batch])
            for document, cluster in zip(batch, clusters, strict=True):
                document["dupe"] = {"cluster": cluster}
            sys.stdout.buffer.write(b"\n".join(map(orjson.dumps, batch)) + b"\n")


def index_file(input_path, url, index_name, *, enrich):
    encode = bytes.decode if os.environ.get(OPENSEARCH_VARIABLE) else bytes  # its helper takes no bytes
    with open(input_path, "rb") as file:
        documents = map(orjson.loads, file)
        if enrich:
            pairs = compute_dupes(documents, lambda document: document["text"])
            documents = (document | {"dupe": dupe} for document, dupe in pairs)
        actions = (
            {"_index": index_name, "_id": document["id"], "_source": encode(orjson.dumps(document))}
            for document in documents
        )
        send_actions(url, index_name, actions)


def backfill_index(url, index_name):
    helpers = import_client_package().helpers
    hits = helpers.scan(get_client(url), index=index_name, size=BATCH_SIZE, _source=["text"])
    actions = (
        {"_op_type": "update", "_index": index_name, "_id": hit["_id"], "doc": {"dupe": dupe}}
        for hit, dupe in compute_dupes(hits, lambda hit: hit["_source"]["text"])
    )
    send_actions(url, index_name, actions)


def print_top_clusters(url, index_name):
    """Aggregate esdupe's index with the same details. Unlike in `queries`, global ordinals are cached."""
    details = {
        "authors": {"cardinality": {"field": "dupe.author"}},
        "times": {"stats": {"field": "dupe.time"}},
        "timeline": {"date_histogram": {"field": "dupe.time", "fixed_interval": "12h", "min_doc_count": 1}},
        "first": {"top_hits": {"size": 9, "sort": "dupe.time"}},
    }
    aggs = {"top": {"terms": {"field": "dupe.cluster", "size": 20}, "aggs": details}}
    print(get_client(url).search(index=index_name, size=0, aggs=aggs))


def print_similar_posts(url, index_name, text):
    options = {"fields": ["text"], "like": text, "min_term_freq": 1, "min_doc_freq": 1}
    print(get_client(url).search(index=index_name, size=20, query={"more_like_this": options}))


def export_index(url, index_name, output_path):
    helpers = import_client_package().helpers
    with open(output_path, "w", encoding="utf-8") as file:
        for hit in helpers.scan(get_client(url), index=index_name):
            file.write(json.dumps(hit["_source"]) + "\n")


JOBS = {
    "enrich": enrich_file,
    "plain": partial(index_file, enrich=False),
    "index": partial(index_file, enrich=True),
    "backfill": backfill_index,
    "top": print_top_clusters,
    "similar": print_similar_posts,
    "export": export_index,
}


def run_job(name, *arguments):
    JOBS[name](*arguments)


if __name__ == "__main__":
    run_job(*sys.argv[1:])
