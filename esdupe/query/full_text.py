"""Conversion of a filter's search text to a query."""

import re

from esdupe.config import Profile
from esdupe.errors import InputError
from esdupe.indices.metadata import IndexConfig
from esdupe.query.clauses import Json, match_all_of, match_any_of, match_exists, match_none_of
from esdupe.schema.fields import HASHTAGS, TEXT, TOKENS
from esdupe.schema.tokens import TOKEN_PREFIX, split_tokens
lazy from esdupe.text.char_folding import fold_word
lazy from esdupe.text.hashtags import extract_hashtags
lazy from esdupe.text.token_filters import load_token_replacements

MAX_SEARCH_CHARACTERS = 500  # each may become a clause, and servers allow 1,024 clauses

# The lexemes of Lucene's query syntax that hold text, and the parentheses.
_LEXEME = re.compile(
    r"""
    (?P<field> (?:\\.|[^\s\\()\[{"/:!+-]) (?:\\.|[^\s\\()\[{"/:!])* \s*:\s* )?
    (?: (?P<open>\() | (?P<close>\))
      | [\[{] [^\]}]* [\]}] | /(?:\\.|[^\\/])*/ | \^[\d.]+
      | (?: "(?P<phrase>(?:\\.|[^\\"])*)"
          | (?P<term> (?:\\.|[^\s\\()\[\]{}"/:^~!+-]) (?:\\.|[^\s\\()\[\]{}"/:^~!])* )
        ) (?P<distance>~[\d.]*)?
    )""",
    re.VERBOSE,
)
_OPERATORS = frozenset({"AND", "OR", "NOT", "&&", "||"})
_TYPOGRAPHIC_QUOTES = re.compile("[“”„«»]")  # phones insert them in place of straight ones
_WILDCARDS = re.compile(r"((?<!\\)[*?]+)")


def build_words_query(text: str, config: IndexConfig) -> Json:
    """Require each word in the normalised text or in the original, which alone has mentions and links."""
    if len(text) > MAX_SEARCH_CHARACTERS:
        raise InputError(
            f"the search text has {len(text):,} characters, and the limit is {MAX_SEARCH_CHARACTERS}: "
            "shorten it, or search for similar posts"
        )
    return match_all_of(*(_build_word_query(word, config) for word in dict.fromkeys(text.split())))


def build_query_string_query(text: str, config: IndexConfig) -> Json:
    """Search the original text, and the normalised text for each term or phrase that names no other field."""
    if '"' not in text and len(_TYPOGRAPHIC_QUOTES.findall(text)) % 2 == 0:
        text = _TYPOGRAPHIC_QUOTES.sub('"', text)
    has_other_field = [False]  # for each open parenthesis

    def expand_lexeme(match: re.Match[str]) -> str:
        # The normalised text joins all text fields, so it can stand in only for the single one.
        field = (match["field"] or "").rstrip().removesuffix(":").rstrip()
        is_other_field = (field,) != tuple(config.fields.text) if field else has_other_field[-1]
        if match["open"]:
            has_other_field.append(is_other_field)
        elif match["close"] and len(has_other_field) > 1:
            has_other_field.pop()
        elif not is_other_field and (clause := _build_hashtag_clause(match)):
            return f"({clause} OR ({match[0]} AND NOT _exists_:{TOKENS}))"
        elif not is_other_field and (clause := _build_token_clause(match, config.profile)):
            return f"({match[0]} OR {TOKENS}:{clause}{match['distance'] or ''})"
        return match[0]

    if config.format > 1:
        query, fields = _LEXEME.sub(expand_lexeme, text), [*config.fields.text] or [TOKENS]
    else:  # `TEXT` is indexed without positions, and a phrase query fails on such a field
        query, fields = text, [*config.fields.text] if '"' in text else [*config.fields.text, TEXT]
    return {"query_string": {"query": query, "fields": fields, "default_operator": "and"}}


def _build_hashtag_clause(lexeme: re.Match[str]) -> str:
    """Return the clause for a term or a one-word phrase that is a hashtag, or else ""."""
    word = (lexeme["term"] or lexeme["phrase"] or "").removeprefix("\\")
    hashtags = extract_hashtags(word) if word.startswith("#") and " " not in word else []
    if len(hashtags) != 1:
        return ""
    if lexeme["phrase"]:
        return f"{HASHTAGS}:{hashtags[0]}"
    if len(parts := _WILDCARDS.split(word)) > 1:
        parts[::2] = ["_".join(map(fold_word, part.split("_"))).replace(" ", "") for part in parts[::2]]
        return f"{HASHTAGS}:#{''.join(parts)}"
    return f"{HASHTAGS}:{hashtags[0]}{lexeme['distance'] or ''}"


def _build_token_clause(lexeme: re.Match[str], profile: Profile) -> str:
    """Return the term or phrase of `lexeme` in the form of `dupe.tokens`, or "" if it has none."""
    term = lexeme["term"] or ""
    if term in _OPERATORS:
        return ""
    if len(parts := _WILDCARDS.split(term)) > 1:
        parts[::2] = [_normalize_word(part, Profile()) for part in parts[::2]]  # a part has no lemma
        pattern = "".join(parts)
        return TOKEN_PREFIX + pattern if pattern.strip("*?") and " " not in pattern else ""
    tokens = split_tokens(_normalize_word(term or lexeme["phrase"] or "", profile))
    return tokens[0] if term and len(tokens) == 1 else f'"{" ".join(tokens)}"' if tokens else ""


def _build_word_query(word: str, config: IndexConfig) -> Json:
    normalized_word = _normalize_word(word, config.profile)
    # A word of punctuation alone has no terms, and must not restrict the result.
    options = {"operator": "and", "lenient": True, "zero_terms_query": "none" if normalized_word else "all"}
    word_by_field = {
        TOKENS: " ".join(split_tokens(normalized_word or word)),
        TEXT: normalized_word or word,
    } | dict.fromkeys(config.fields.text, word)
    word_query = match_any_of(
        {"match": {field: {"query": value, **options}}} for field, value in word_by_field.items()
    )
    if not (hashtags := extract_hashtags(word)):
        return word_query
    # Unenriched posts and those in stored format 1 have no hashtags, and match by the plain word.
    fallback_query = match_all_of(word_query, match_none_of(match_exists(TOKENS)))
    return match_any_of([match_all_of(*({"term": {HASHTAGS: tag}} for tag in hashtags)), fallback_query])


def _normalize_word(word: str, profile: Profile) -> str:
    """Apply only the folding table: the normalisation kernel drops mentions, and takes a second to load."""
    tokens = fold_word(word).split()
    if profile.lemmas or profile.stopwords:
        replacements = load_token_replacements(profile.languages, profile.stopwords, profile.lemmas)
        tokens = [replacements.get(token) or token for token in tokens]
    return " ".join(tokens)
