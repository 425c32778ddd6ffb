import hashlib
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageOps

from esdupe.errors import InputError
from esdupe.images.hashing import HASH_WORDS, compute_checksum, picture_hash
from esdupe.images.matching import THRESHOLD, compute_bands, features, picture_similarity
from tests.support.drawing import (
    draw_banner,
    draw_meme,
    draw_quote_card,
    draw_scene,
    draw_screenshot,
    encode_image,
    generate_sentence,
)


def compute_features(image, format="JPEG", **options):
    return features([picture_hash(encode_image(image, format, **options))])[0]


def is_match(a, b):
    bands_a, bands_b = compute_bands(np.array([a, b]))
    return (bands_a == bands_b).any() and picture_similarity(a, b) >= THRESHOLD


def scale_image(image, factor):
    return image.resize((round(image.width * factor), round(image.height * factor)))


def add_watermark(image):
    out = image.copy()
    ImageDraw.Draw(out).text((20, out.height - 40), "example.org", font_size=24, fill="white")
    return out


EDITS = {
    "recompressed": lambda image: image,
    "downscaled": lambda image: scale_image(image, 0.3),
    "upscaled": lambda image: scale_image(image, 3.3),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "lower contrast": lambda image: ImageEnhance.Contrast(image).enhance(0.6),
    "grayscale": lambda image: image.convert("L"),
    "cmyk": lambda image: image.convert("CMYK"),
    "watermarked": add_watermark,
    "letterboxed": lambda image: ImageOps.expand(image, (0, 90), "black"),
    "framed twice": lambda image: ImageOps.expand(ImageOps.expand(image, 20, "teal"), 30, "white"),
    "with one bar": lambda image: ImageOps.expand(image, (0, 70, 0, 0), "white"),
    "wide margins": lambda image: ImageOps.expand(image, 700, "white"),
    "cropped": lambda image: ImageOps.crop(image, (14, 4, 5, 10)),
    "mirrored": ImageOps.mirror,
}

TEMPLATES = {
    "quote card": lambda seed: draw_quote_card(generate_sentence(seed)),
    "short quote": lambda seed: draw_quote_card(generate_sentence(seed, 4)),
    "small print": lambda seed: draw_quote_card(generate_sentence(seed, 8), font_size=28),
    "quote on a dimmed image": lambda seed: draw_quote_card(
        generate_sentence(seed), draw_scene(1).point(lambda v: v * 0.6)
    ),
    "banner": lambda seed: draw_banner(generate_sentence(seed, 5)),
    "screenshot": lambda seed: draw_screenshot(generate_sentence(seed, 28)),
    "meme": lambda seed: draw_meme(
        draw_scene(1), generate_sentence(seed, 4), generate_sentence(seed + 50, 4)
    ),
    "meme with one line changed": lambda seed: draw_meme(
        draw_scene(1), "when you see it", generate_sentence(seed, 4)
    ),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("seed", range(3))
def test_edited_copy_matches(edit, seed):
    assert is_match(
        compute_features(draw_scene(seed), "PNG"), compute_features(EDITS[edit](draw_scene(seed)), quality=40)
    )


def test_rotated_jpeg_matches_upright_half_size_copy():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotated = compute_features(draw_scene(1).transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert is_match(rotated, compute_features(scale_image(draw_scene(1), 0.5)))


@pytest.mark.parametrize("template", TEMPLATES)
def test_template_matches_only_with_same_caption(template):
    cards = [TEMPLATES[template](seed) for seed in range(5)]
    originals = [compute_features(card, "PNG") for card in cards]
    assert max(picture_similarity(a, b) for a, b in combinations(originals, 2)) < THRESHOLD
    for card, original in zip(cards, originals, strict=True):
        assert is_match(original, compute_features(card, quality=40))
        assert is_match(original, compute_features(scale_image(card, 0.5)))


def test_unrelated_images_do_not_match_and_rarely_share_bands():
    vectors = np.array([compute_features(draw_scene(seed, (200, 150))) for seed in range(60)])
    assert max(picture_similarity(a, b) for a, b in combinations(vectors, 2)) < THRESHOLD
    bands = compute_bands(vectors) % 2**42
    assert len(np.unique(bands)) >= bands.size - 2


def test_mirroring_preserves_bands():
    vectors = [compute_features(image, "PNG") for image in (draw_scene(1), ImageOps.mirror(draw_scene(1)))]
    bands_a, bands_b = compute_bands(np.array(vectors))
    assert (bands_a == bands_b).mean() > 0.9


def test_bands_are_pinned_and_independent_of_batch():
    bands = compute_bands(features([compute_checksum()] * 1500))
    assert (bands == bands[0]).all()
    assert hashlib.sha256(bands[0].astype("<u8").tobytes()).hexdigest()[:16] == "d38f239d79db968a"
    assert compute_bands(features([])).shape == (0, bands.shape[1])


@given(st.integers(0, 2**32), st.floats(0, 1))
def test_similarity_is_symmetric_and_bounded(seed, change_probability):
    rng = np.random.default_rng(seed)
    a, noise = rng.integers(0, 2**32, (2, HASH_WORDS), np.uint32)
    b = np.where(rng.random(HASH_WORDS) < change_probability, noise, a)
    assert picture_similarity(a, a.copy()) == 1
    assert 0 <= picture_similarity(a, b) == picture_similarity(b, a) <= 1


@pytest.mark.parametrize("image_hash", ["", "00", "zz" * 4 * HASH_WORDS], ids=["empty", "short", "not hex"])
def test_corrupt_hash_is_rejected(image_hash):
    with pytest.raises(InputError):
        features([image_hash])
