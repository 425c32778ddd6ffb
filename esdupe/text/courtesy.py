"""Recognises a cleaned text that only says thank you. Many authors write one without copying it."""

MAX_COURTESY_WORDS = 16
_MAX_OTHER_WORDS = 1  # such as the name of the person who is thanked

THANKS_WORDS = frozenset(
    """
    dekuji dekuju dekujeme dekujem dik diky vazim vazime cenim cenime
    dakujem dakujeme vdaka
    thank thanks thx
    """.split()  # noqa: SIM905
)
_COURTESY_WORDS = THANKS_WORDS | frozenset(
    """
    a i za si se to toho je pro nas me mne vam ti tobe vsem vasi vas vase tvou tvoji ze
    moc mockrat velmi velice nesmirne srdecne opravdu predem jeste jednou take taky dobry den
    podporu duveru prizen pochvalu prani zpravu odpoved upozorneni informaci zpetnou vazbu mila slova dulezite
    sa pre mna vsetkym vasu tvoju velke pekne krasne naozaj vopred este raz tiez doveru priazen spravu
    you u so very much many for your the all a lot again and it i we really kind words
    support sharing feedback
    """.split()  # noqa: SIM905
)


def is_courtesy_text(text: str) -> bool:
    words = text.split()
    return not THANKS_WORDS.isdisjoint(words) and len(set(words) - _COURTESY_WORDS) <= _MAX_OTHER_WORDS
