import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image, ImageOps

from esdupe.images.hashing import HASH_WORDS, compute_checksum, picture_hash
from tests.support.drawing import draw_scene, encode_image


def test_hash_format_is_pinned():
    assert len(compute_checksum()) == 8 * HASH_WORDS
    assert hashlib.sha256(compute_checksum().encode()).hexdigest()[:16] == "6575de8d2afd551e"


@pytest.mark.parametrize(
    "image",
    [
        Image.new("RGB", (300, 200), "red"),
        Image.new("RGB", (300, 200), "green"),
        Image.new("RGB", (1, 1), "blue"),
        Image.new("RGB", (60_000, 1), "blue"),
        Image.linear_gradient("L"),
        ImageOps.expand(Image.new("RGB", (300, 200), "red"), 40, "white"),
    ],
)
@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_image_without_detail_has_no_hash(image, format):
    assert picture_hash(encode_image(image, format)) is None


def test_hashing_is_thread_safe():
    files = [encode_image(draw_scene(seed)) for seed in range(8)] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(picture_hash, files)) == list(map(picture_hash, files))
