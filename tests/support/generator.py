"""Synthetic posts at any scale: `python -m tests.support.generator COUNT > posts.jsonl`.

Word frequencies follow Zipf's law. A third of the posts are copies, mostly of recent posts and partly of a
few viral ones. `group` is the number of the original post.
"""

import random
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import accumulate

import msgspec

from esdupe.text.common_words import COMMON_WORDS

START_TIMESTAMP = 1_767_225_600  # 2026-01-01
BLOCK_SIZE = 20_000
LATIN_LETTERS = "abcdehijklmnoprstuvyzčřšžáéíě"
GREEK_LETTERS = "αβξδεχιγκλμνοπρστυφωζψθςώάέίή"
SOURCES = ["microblog"] * 5 + ["social"] * 3 + ["forum", "news"]


@cache
def _build_word_table() -> list[str]:
    """Return 2**20 words with repeats, so that a uniform sample of them follows Zipf's law."""
    rng = random.Random(0)
    onsets = [*"bcdhjklmnprstvzčřšž", "st", "pr", "kr", "ch"]
    syllables = [onset + vowel for onset in onsets for vowel in "aeiouyáéíě"]
    words = rng.sample(COMMON_WORDS["cs"].split(), 100)
    words += ["".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(200_000)]
    cumulative_weights = list(accumulate(1 / (rank + 3) for rank in range(len(words))))
    return rng.choices(words, cum_weights=cumulative_weights, k=2**20)


def generate_text(number: int, seed: int = 0) -> str:
    rng, words = random.Random(number << 16 | seed), _build_word_table()
    return " ".join([words[rng.getrandbits(20)] for _ in range(rng.randint(9, 26))]).capitalize() + "."


def _generate_copy(text: str, rng: random.Random) -> str:
    """Return `text` unchanged, as a retweet, with one word replaced, or with a hashtag appended."""
    sample = rng.random()
    if sample < 0.3:
        return text
    if sample < 0.7:
        retweet = f"RT @ucet_{rng.randrange(9999)}: {text}"
        return retweet if len(retweet) <= 140 else retweet[:139] + "…"
    words = text.split()
    if sample < 0.85:
        words[rng.randrange(len(words))] = rng.choice(_build_word_table())
    else:
        words.append("#" + rng.choice(_build_word_table()))
    return " ".join(words)


def _choose_popular_original(number: int, rng: random.Random) -> int:
    """The most copied post of the first block gets about 100 copies, and those of later blocks fewer."""
    block = number // BLOCK_SIZE
    return block * BLOCK_SIZE + 2 * int(rng.random() ** 2 * min(260 + 10 * block, BLOCK_SIZE // 2))


def generate_posts(count: int, seed: int = 0, start: int = 0, is_viral: bool = True) -> Iterator[dict]:
    """Yield posts numbered from `start`. Their times are a second apart, with up to 10 minutes of jitter.

    With `is_viral`, the largest clusters grow with the number of posts. Without it they stay near 100.
    """
    rng = random.Random(start << 16 | seed)
    for number in range(start, start + count):
        group, sample = number, rng.random()
        if number % 2 and sample < 0.66:  # copies have odd numbers, and their originals even numbers
            original = int(rng.paretovariate(0.3)) if sample < 0.16 else number - int(rng.paretovariate(0.15))
            group = original % number // 2 * 2
            if sample < 0.16 and not is_viral:
                group = _choose_popular_original(number, rng)
        text = generate_text(group, seed)
        if group != number:
            text = _generate_copy(text, rng)
        if rng.random() < 0.4:
            text += f" https://example.org/{group:x}"
        time = datetime.fromtimestamp(START_TIMESTAMP + number - rng.randrange(600), UTC)
        yield {
            "id": f"{seed}-{number}",
            "text": text,
            "created_at": time.isoformat().replace("+00:00", "Z"),
            "author": f"ucet_{int(rng.paretovariate(0.2)) % 200_000}",
            "source": rng.choice(SOURCES),
            "likes": int(rng.paretovariate(1.2)) - 1,
            "group": group,
        }


def generate_articles(count: int, seed: int = 0) -> Iterator[dict]:
    """Yield texts of about 4,000 characters: a post, then 30 sentences that depend only on its group."""
    for post in generate_posts(count, seed):
        sentences = (generate_text(post["group"] * 30 + number, seed + 1) for number in range(30))
        yield post | {"text": " ".join([post["text"].partition(" https:")[0], *sentences])}


def transliterate_to_greek(posts: Iterable[dict]) -> Iterator[dict]:
    """Replace Latin letters with Greek ones, except in links, mentions and `RT`."""
    table = str.maketrans(LATIN_LETTERS + LATIN_LETTERS.upper(), GREEK_LETTERS + GREEK_LETTERS.upper())
    for post in posts:
        words = (
            word if word == "RT" or ":" in word else word.translate(table) for word in post["text"].split()
        )
        yield post | {"text": " ".join(words)}


def write_documents(path, documents: Iterable[dict]) -> None:
    """Stream `documents` to a JSON Lines file. `path` may be a file descriptor."""
    with open(path, "wb") as file:
        file.writelines(msgspec.json.encode(document) + b"\n" for document in documents)


if __name__ == "__main__":
    write_documents(sys.stdout.fileno(), generate_posts(int(sys.argv[1])))
