import itertools
import multiprocessing
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import esdupe
from esdupe import Fields
from esdupe.clusters.kernels import BUCKET_SIZE
from esdupe.clusters.modality import TextModality, build_text_items
from esdupe.text.signatures import compute_row_similarity, compute_signatures
from tests.support.generator import generate_posts, generate_text
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT


def count_clusters(texts):
    return len(set(esdupe.cluster(texts)))


def test_near_duplicates_form_one_cluster_in_any_order():
    unaccented_text = (
        "Mesto od pondeli uzavre stary most pres reku, ridici musi pocitat s objizdkou pres prumyslovou zonu"
    )
    duplicates = [
        ORIGINAL_TEXT,
        f"#most {ORIGINAL_TEXT} http:",
        f"RT @ucet: {ORIGINAL_TEXT}",
        EDITED_TEXT,
        unaccented_text,
        ORIGINAL_TEXT[:70] + "…",
    ]
    assert {count_clusters(list(order)) for order in itertools.permutations(duplicates)} == {1}


def test_quotes_and_manual_retweets_form_one_cluster():
    duplicates = [
        ORIGINAL_TEXT,
        f"RT ucet: {ORIGINAL_TEXT}",
        f"“@ucet: {ORIGINAL_TEXT}” no tohle",
        ORIGINAL_TEXT[:80] + "... https://example.org/a #zpravy",
    ]
    assert {count_clusters(list(order)) for order in itertools.permutations(duplicates)} == {1}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["ano", "ne", "ano"], 2),
        (["", None, "!!!", "???", "", "!!!"], 6),
        (["https://example.org/a", "https://example.org/b", "http://www.example.org/a 👍"], 2),
        (["😀", "😡", "@ucet 😀"], 2),
        (["Sparta porazila Slavii 2:1", "Sparta porazila Slavii 3:0"], 2),
        (["Tak nevím...", "Tak nevím, co si o tom mám myslet"], 2),
    ],
)
def test_short_texts_give_expected_cluster_count(texts, expected):
    assert count_clusters(texts) == expected


def test_shared_footer_or_quotation_does_not_merge_texts():
    first, second = (
        " ".join(generate_text(number) for number in range(start, start + 4)) for start in (0, 10)
    )
    assert (
        count_clusters(
            [
                f"{first} {UNRELATED_TEXT}",
                f"{second} {UNRELATED_TEXT}",
                f"{ORIGINAL_TEXT} {first[::-1]}",
                f"{ORIGINAL_TEXT} {second[::-1]}",
            ]
        )
        == 4
    )


def test_truncated_post_does_not_merge_texts_with_common_prefix():
    first, second = (
        f"{ORIGINAL_TEXT} {generate_text(1)} {generate_text(2)}",
        f"{ORIGINAL_TEXT} {generate_text(3)} {generate_text(4)}",
    )
    for order in itertools.permutations([ORIGINAL_TEXT + " a…", first, second]):
        cluster_ids = dict(zip(order, esdupe.cluster(list(order)), strict=True))
        assert cluster_ids[first] != cluster_ids[second]
        assert len(set(cluster_ids.values())) == 2


def test_drift_is_bounded_in_any_order():
    words = [f"slovo{number}" for number in range(49)]
    chain = [" ".join(words[start : start + 20]) for start in range(30)]
    orders = [chain, chain[::-1], chain[15:] + chain[14::-1]]
    for order in orders + [random.Random(seed).sample(chain, 30) for seed in range(20)]:
        cluster_ids = dict(zip(order, esdupe.cluster(order), strict=True))
        assert cluster_ids[chain[0]] != cluster_ids[chain[-1]]


def test_threshold_controls_cluster_membership():
    assert len(set(esdupe.cluster([ORIGINAL_TEXT, EDITED_TEXT], threshold=0.9))) == 1
    assert len(set(esdupe.cluster([ORIGINAL_TEXT, EDITED_TEXT], threshold=0.95))) == 2


def test_candidate_count_is_bounded_for_repeats_and_templates():
    """The number of candidates of a post does not grow with the number of earlier posts."""
    clusterer = TextModality(0.75).create_clusterer()
    for texts in ([ORIGINAL_TEXT] * 100_000, [f"{UNRELATED_TEXT} #x{number}" for number in range(100_000)]):
        items = build_text_items(compute_signatures(texts).hashes)
        assert len(set(clusterer.assign_clusters(items).clusters.tolist())) == 1
        assert len(clusterer.find_candidates(items, 99_999)) <= BUCKET_SIZE * np.count_nonzero(
            items.bands[-1]
        )


@given(
    st.lists(st.lists(st.integers(0, 7), min_size=5, max_size=8), max_size=BUCKET_SIZE),
    st.sampled_from([600, 750]),
)
def test_lsh_index_equals_brute_force_over_shared_bands(posts, threshold):
    texts = [" ".join(f"slovo{word}" for word in sorted(post)) for post in posts]
    hashes, expected = compute_signatures(texts).hashes, []
    bands = [set(row) - {0} for row in hashes.bands.tolist()]
    for row, text in enumerate(texts):
        candidates = []
        for earlier_row, (cluster, drift) in enumerate(expected):
            score = int(compute_row_similarity(hashes, row, hashes, earlier_row) * 1000 + 0.5)
            if (
                bands[row] & bands[earlier_row]
                and score >= threshold
                and drift + 1000 - score <= 2 * (1000 - threshold)
            ):
                candidates.append((-score, drift + 1000 - score, cluster))
        if text in texts[:row]:
            expected.append(expected[texts.index(text)])
        elif candidates:
            best_cluster = min(candidates)[2]
            expected.append(
                (best_cluster, min(drift for _, drift, cluster in candidates if cluster == best_cluster))
            )
        else:
            expected.append((int(hashes.bands[row, 0].astype(np.int64)), 0))
    assignment = TextModality(threshold / 1000).create_clusterer().assign_clusters(build_text_items(hashes))
    assert list(zip(assignment.clusters.tolist(), assignment.drifts.tolist(), strict=True)) == expected


def test_expected_count_changes_no_cluster():
    texts = [post["text"] for post in generate_posts(3000)]
    batches = [
        build_text_items(compute_signatures(texts[start : start + 100]).hashes)
        for start in range(0, 3000, 100)
    ]
    results = []
    for expected_count in (0, 500, 3000, 10**12):
        clusterer = TextModality(0.75).create_clusterer(expected_count)
        results.append([clusterer.assign_clusters(items).clusters.tolist() for items in batches])
        assert clusterer.size_in_bytes < 50 * 2**20
    assert results == [results[0]] * 4


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_process_does_not_wait_for_parent_threads():
    texts = [generate_text(number) for number in range(3000)]
    expected = esdupe.cluster(texts)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(esdupe.cluster, (texts,)).get(60) == expected


def test_multiple_text_fields_give_distinct_keys():
    pairs = [("Požár", "Více zde"), ("Povodeň", "Více zde"), ("ab", "c"), ("a", "bc")]
    documents = [{"title": title, "body": body} for title, body in pairs]
    dupes = [
        document["dupe"] for document in esdupe.ingest.enrich(documents, fields=Fields(("title", "body")))
    ]
    for field in ("key", "ngram_key", "cluster"):
        assert len({dupe[field] for dupe in dupes}) == 4


def test_documents_without_content_get_singleton_clusters_and_no_keys():
    documents = [{"text": ""}, {"text": ""}, {}, {"text": None}, {"text": "!!!"}, {"text": ORIGINAL_TEXT}]
    dupes = [document["dupe"] for document in esdupe.ingest.enrich(documents)]
    assert len({dupe["cluster"] for dupe in dupes}) == 6
    assert [list(dupe) for dupe in dupes[:5]] == [["cluster", "words"]] * 5
    assert dupes[5]["cluster"] == esdupe.cluster([ORIGINAL_TEXT])[0]
