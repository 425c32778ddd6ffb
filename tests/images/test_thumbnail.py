import io

import pytest
from PIL import ExifTags, Image

from esdupe.errors import InputError
from esdupe.images import decoding
from esdupe.images.thumbnail import render_thumbnail
from tests.support.drawing import draw_scene, encode_image


def open_thumbnail(data):
    return Image.open(io.BytesIO(render_thumbnail(data)))


@pytest.mark.parametrize(
    ("size", "expected_size"), [((960, 320), (480, 160)), ((320, 960), (160, 480)), ((64, 48), (64, 48))]
)
def test_thumbnail_is_jpeg_within_size_limit(size, expected_size):
    thumbnail = open_thumbnail(encode_image(draw_scene(1, size), "PNG"))
    assert (thumbnail.format, thumbnail.size) == ("JPEG", expected_size)


def test_exif_orientation_is_applied():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert open_thumbnail(encode_image(draw_scene(1, (960, 320)), exif=exif)).size == (160, 480)


def test_metadata_and_trailing_bytes_are_dropped():
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "private"
    data = encode_image(draw_scene(1), exif=exif, comment="private") + b"private"
    assert data.count(b"private") == 3
    assert b"private" not in render_thumbnail(data)


@pytest.mark.parametrize("size", [(16, 16), (2000, 2000)])
def test_16_bit_gray_levels_are_scaled(size):
    thumbnail = open_thumbnail(encode_image(Image.new("I;16", size, 100 * 257), "PNG"))
    assert [color for _, color in thumbnail.getcolors()] == [(100, 100, 100)]


def test_transparent_pixels_become_white():
    thumbnail = open_thumbnail(encode_image(Image.new("RGBA", (16, 16), (255, 0, 0, 0)), "PNG"))
    assert thumbnail.getcolors() == [(16 * 16, (255, 255, 255))]


@pytest.mark.parametrize(
    ("data", "message"),
    [(encode_image(draw_scene(1), "EPS"), "not an image"), (encode_image(draw_scene(1))[:2000], "truncated")],
    ids=["eps", "truncated"],
)
def test_invalid_image_is_rejected(data, message):
    with pytest.raises(InputError, match=message):
        render_thumbnail(data)


def test_pixel_limit_is_enforced(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="more than 1,000 pixels"):
        render_thumbnail(encode_image(draw_scene(1)))
