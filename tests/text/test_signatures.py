import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import esdupe
from esdupe import Profile
from esdupe.errors import InputError
from esdupe.text.signatures import compute_checksum, compute_simhash_bands
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT

UINT64_MASK = 2**64 - 1


@given(st.integers(0, UINT64_MASK), st.sets(st.integers(0, 63), max_size=3))
def test_simhashes_within_three_bits_share_a_band(value, flipped_bits):
    other = value ^ sum(1 << bit for bit in flipped_bits)
    bands, other_bands = compute_simhash_bands(np.array([value, other], np.uint64)).tolist()
    assert set(bands) & set(other_bands)


def test_signatures_accept_iterables_and_missing_values():
    texts = [ORIGINAL_TEXT, None, EDITED_TEXT, float("nan")] * 3000
    signatures = esdupe.signatures(iter(texts))
    assert (
        signatures.key.tolist() == esdupe.signatures([ORIGINAL_TEXT, "", EDITED_TEXT, ""]).key.tolist() * 3000
    )
    assert len(esdupe.signatures([])) == 0
    with pytest.raises(InputError, match="must be strings"):
        esdupe.signatures([1])
    with pytest.raises(InputError, match="not one string"):
        esdupe.cluster(ORIGINAL_TEXT)


def test_stored_keys_are_unchanged():
    """These are stored in users' indices. A change here needs a new format version and a migration."""
    [document] = esdupe.ingest.enrich([{"text": ORIGINAL_TEXT + " https://example.org/a"}])
    assert document["dupe"] == {
        "cluster": "f9288afd2c5e7610",
        "key": "CAtmtlJcnqz",
        "ngram_key": "MEHK5oRxpAr",
        "simhash": "379c95c3872a495a",
        "simhash_bands": ["0379c", "195c3", "2872a", "3495a"],
        "links": ["example.org/a"],
        "words": 15,
        "tokens": "_mesto _od _pondeli _uzavre _stary _most _pres _reku _ridici _musi _pocitat "
        "_s _objizdkou _pres _prumyslovou _zonu",
        "bands": "+SiK/Sx hOfwvoI NJrZ5LS puFtUMW oXSw3H8 MLNvj+Y 5Cru0B9 vPJzUAs "
        "/sL7mjO TKyZ5km b6T4HWu m5zGAJ8 oVu+vE7",
        "variant": 5081398772640714,
    }
    assert compute_checksum(Profile()) == "93a5cf8758cc03e3"
