"""The result types of `compare`, in a separate module so that importing them does not load numba."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A substring of a raw text. Concatenating the spans of a text reproduces it.

    Attributes:
        text: The substring.
        differs: Whether it contains a cleaned word or a link that the other text lacks.
    """

    text: str
    differs: bool


@dataclass(frozen=True)
class Comparison:
    """Every measure for two texts, `a` and `b`, and the words in which they differ.

    Attributes:
        similarity: The score by which texts are clustered, from 0 to 1, rounded to three decimals.
        hamming: The number of bits in which the SimHashes differ, from 0 to 64.
        levenshtein: The edit distance of the raw texts.
        levenshtein_similarity: 1 - `levenshtein` / the length of the longer raw text.
        ncd: The normalised compression distance of the raw texts, from 0 to 1.
        same_key: Whether the texts have the same non-empty set of cleaned words.
        same_ngram_key: Whether the cleaned texts have the same non-empty set of character bigrams.
        threshold: The threshold of the profile that was used.
        near_duplicates: Whether `similarity` >= `threshold`. To join one cluster, the texts must also
            share a band and stay within the drift limit.
        cleaned_a: The cleaned form of `a`. A tab marks a truncation.
        cleaned_b: The cleaned form of `b`.
        only_a: The distinct cleaned words of `a` that `b` lacks, in order.
        only_b: The distinct cleaned words of `b` that `a` lacks, in order.
        spans_a: The raw text `a`, split so that the words of `only_a` can be highlighted.
        spans_b: The raw text `b`, split so that the words of `only_b` can be highlighted.
    """

    similarity: float
    hamming: int
    levenshtein: int
    levenshtein_similarity: float
    ncd: float
    same_key: bool
    same_ngram_key: bool
    threshold: float
    near_duplicates: bool
    cleaned_a: str
    cleaned_b: str
    only_a: list[str]
    only_b: list[str]
    spans_a: list[Span]
    spans_b: list[Span]
