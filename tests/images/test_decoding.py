import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from esdupe.errors import InputError
from esdupe.images.hashing import picture_hash
from tests.support.drawing import draw_scene, encode_image


def build_png_with_declared_size(width, height):
    data = encode_image(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def test_fully_transparent_pixels_are_ignored():
    mask = draw_scene(9).convert("L").point(lambda level: 255 * (level > 120))
    layers = [Image.composite(draw_scene(1), draw_scene(hidden_seed), mask) for hidden_seed in (2, 3)]
    for layer in layers:
        layer.putalpha(mask)
    first, second = (encode_image(layer, "PNG") for layer in layers)
    assert first != second
    assert picture_hash(first) == picture_hash(second) is not None


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_exif_orientation_is_applied(orientation, format):
    image = draw_scene(1)
    exif = image.getexif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encode_image(image, format, exif=exif)
    assert picture_hash(data) == picture_hash(encode_image(ImageOps.exif_transpose(image), "BMP"))


def test_corrupt_metadata_is_ignored():
    assert picture_hash(encode_image(draw_scene(1), exif=b"Exif\0\0nonsense")) == picture_hash(
        encode_image(draw_scene(1))
    )


def test_16_bit_grayscale_is_not_clipped():
    gray = draw_scene(1).convert("L")
    gray_16_bit = Image.fromarray(np.asarray(gray).astype(np.uint16) * 257 + 1)
    assert picture_hash(encode_image(gray_16_bit, "PNG")) == picture_hash(encode_image(gray, "PNG"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "BMP"])
def test_truncated_image_is_rejected(format):
    data = encode_image(draw_scene(1), format)
    with pytest.raises(InputError, match="truncated"):
        picture_hash(data[: len(data) // 2])


@pytest.mark.parametrize("side", [8_001, 10_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_pixel_limit_is_checked_before_decoding(side):
    with pytest.raises(InputError, match="pixels"):
        picture_hash(build_png_with_declared_size(side, side))


@pytest.mark.parametrize(
    "data", [b"", b"<html>", encode_image(draw_scene(1), "EPS")], ids=["empty", "html", "eps"]
)
def test_unsupported_format_is_rejected(data):
    with pytest.raises(InputError, match="not an image"):
        picture_hash(data)
