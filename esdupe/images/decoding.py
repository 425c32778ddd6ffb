"""Safe decoding of untrusted image data."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import ExifTags, Image, UnidentifiedImageError

from esdupe.errors import InputError

MAX_PIXELS = 64_000_000
# Raster formats that Pillow decodes itself. Others, such as EPS, would run an external program.
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")

_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def open_image(data: bytes) -> Iterator[Image.Image]:
    """Open an image after checking its format and pixel count.

    Pillow decodes lazily, so load the pixels inside the `with` block, where any exception becomes an
    `InputError`.
    """
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image
    except UnidentifiedImageError:
        raise InputError(f"not an image in a supported format; use one of {', '.join(FORMATS)}") from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise InputError(f"the image has more than {MAX_PIXELS:,} pixels; scale it down") from None
    except Exception as error:  # Pillow's decoders raise many exception types for corrupt input
        raise InputError("the image is truncated or corrupt") from error


def decode_grayscale(
    data: bytes, min_width: int | None = None, apply_orientation: bool = True
) -> Image.Image:
    """Decode the first frame to 8-bit grayscale.

    With `min_width`, a large image is downscaled by integer factors, but not below that width.
    `apply_orientation` rotates or flips the image as its EXIF orientation specifies.
    """
    with open_image(data) as image:
        # In draft mode the JPEG decoder skips the chroma planes and most of the inverse DCT.
        if image.format in ("JPEG", "MPO"):
            min_size = (min_width, min_width // 3) if min_width else image.size
            image.draft("L", min_size[::-1] if _get_orientation(image) in (5, 6, 7, 8) else min_size)
        image.load()
        gray = _convert_to_grayscale(image)
        transpose = _TRANSPOSE_BY_ORIENTATION.get(_get_orientation(image)) if apply_orientation else None
    if min_width:
        # The aspect ratio is kept, unless it is so extreme that the longer side would waste memory.
        x_factor, y_factor = (
            max(min(gray.size) // (2 * min_width), side // (16 * min_width), 1) for side in gray.size
        )
        gray = gray.reduce((x_factor, y_factor)) if x_factor * y_factor > 1 else gray
    return gray if transpose is None else gray.transpose(transpose)


def reduce_bit_depth(image: Image.Image) -> Image.Image:
    """Scale a 16-bit grayscale image to 8 bits, because `convert` would clip it. Return others unchanged."""
    if not image.mode.startswith("I"):
        return image
    gray = image.convert("I").point(lambda level: level / 257).convert("L")
    gray.info.pop("transparency", None)  # a 16-bit level
    return gray


def _get_orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # image viewers ignore corrupt metadata too
        return 1


def _convert_to_grayscale(image: Image.Image) -> Image.Image:
    image = reduce_bit_depth(image)
    if image.has_transparency_data:
        rgba = image.convert("RGBA")
        canvas = Image.new("L", image.size, "white")
        canvas.paste(rgba.convert("L"), mask=rgba)
        return canvas
    return image if image.mode == "L" else image.convert("L")
