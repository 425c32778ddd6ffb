import random

import pytest

import esdupe
from tests.query.corpus import generate_sentence
from tests.support.posts import ORIGINAL_TEXT

FOOTER = (
    "Subscribe to our channel for the fastest local updates, send us your photos and tips, "
    "and support independent reporting with a small monthly donation."
)
POLL = "Podle nového průzkumu by naše strana ve volbách získala {} % hlasů. Děkujeme všem za podporu!"
ARTICLE = generate_sentence(1, 80)


def count_clusters(texts):
    return len(set(esdupe.cluster(texts)))


@pytest.mark.parametrize(
    "texts",
    [
        (
            "Město od pondělí uzavře starý most přes řeku",
            "RT @ucet: mesto od stredy uzavre stary most pres reku 😡",
        ),
        ("Dnešní přehled zpráv z kraje", "Dnešní přehled zpráv z kraje 4. 1."),
        ("Most se zavře 4. 1. kvůli opravě", "Most se zavře 4. 1. 2027 kvůli opravě"),
        (f"{ARTICLE} 10,3 %", f"{ARTICLE} 16,5 %"),
        (f"{ORIGINAL_TEXT} do roku 2028, tedy 14 měsíců", f"{ORIGINAL_TEXT} do roku 20…"),
        (f"Wow, look: {ORIGINAL_TEXT}", f"So sad: {ORIGINAL_TEXT}"),
        (f"Bridge closed after crash. {ARTICLE}", f"Zoo welcomes baby otter. {ARTICLE}"),
    ],
)
def test_copies_form_one_cluster(texts):
    assert esdupe.compare(*texts).near_duplicates
    assert count_clusters(texts) == count_clusters(texts[::-1]) == 1


@pytest.mark.parametrize(
    "texts",
    [
        ("Dnešní přehled zpráv z kraje 4. 1. 2027", "Dnešní přehled zpráv z kraje 8. 3. 2027"),
        ("Dnešní přehled zpráv z kraje 4. 1. 2027", "Dnešní přehled zpráv z kraje 1. 1. 2027"),
        ("Sparta dnes doma hrála se Slavií 2:1", "Sparta dnes doma hrála se Slavií 1:2"),
        (POLL.format("10,3"), POLL.format("16,5")),
        ("市政府宣布今天新增15例确诊病例，请大家注意防护", "市政府宣布今天新增27例确诊病例，请大家注意防护"),
        (f"Bridge closed after crash. {FOOTER}", f"Zoo welcomes baby otter. {FOOTER}"),
        (f"Fire in the old mill. {FOOTER}", f"Otters born in city zoo. {FOOTER}"),
        ("#flood thoughts are with you and yours…", "Our thoughts are with you and the crew in Glasgow"),
    ],
)
def test_different_facts_form_two_clusters(texts):
    assert esdupe.similarity(*texts) == esdupe.similarity(*texts[::-1]) < 0.75
    assert count_clusters(texts) == count_clusters(texts[::-1]) == 2


@pytest.mark.parametrize("word_count", range(4, 13))
def test_short_post_joins_original_after_one_replacement(word_count):
    texts = []
    for seed in range(200):
        *words, replacement = generate_sentence(seed, word_count + 1).split()
        texts.append(" ".join(words))
        words[seed % word_count] = replacement
        texts.append(" ".join(words))
    clusters = esdupe.cluster(texts)
    assert clusters[::2] == clusters[1::2]


def test_headline_with_own_hashtags_of_each_account_forms_one_cluster():
    headline = "Council Quietly Sells Old River Bridge"
    templates = ["#{0} {headline} #{1}", "#{0} {headline}", "{headline} #{0}", "{headline} #{0} #{1}"]
    texts = [
        templates[account % 4].format(*generate_sentence(account, 2).split(), headline=headline)
        for account in range(33)
    ]
    assert {count_clusters(random.Random(seed).sample(texts, 33)) for seed in range(20)} == {1}


def test_copies_with_different_introductions_join_through_original():
    texts = [ORIGINAL_TEXT, f"Look at this: {ORIGINAL_TEXT}", f"What bad news: {ORIGINAL_TEXT}"]
    assert count_clusters(texts) == 1


def test_post_without_date_does_not_merge_dated_posts():
    undated = "Tisková konference městské rady živě z radnice"
    dated = [f"{undated} {day}. 3. 2027" for day in range(1, 30)]
    for position in (0, 1, 10):
        assert count_clusters([*dated[:position], undated, *dated[position:]]) == len(dated)


def test_truncated_retweets_join_originals_that_share_opening():
    opening = "Important notice from the regional office for all residents of the northern district: "
    originals = [f"{opening}{generate_sentence(seed, 25)}" for seed in range(200)]
    clusters = esdupe.cluster([*originals, *(f"RT @ucet: {text}"[:139] + "…" for text in originals)])
    assert len(set(clusters[:200])) == 200
    assert clusters[200:] == clusters[:200]


def test_copies_join_originals_among_numbered_posts_of_one_template():
    originals = [POLL.format(number) for number in range(500)]
    clusters = esdupe.cluster([*originals, *(f"{text} #volby" for text in originals)])
    assert len(set(clusters)) == 500
    assert clusters[500:] == clusters[:500]
