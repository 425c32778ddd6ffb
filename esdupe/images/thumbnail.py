"""JPEG thumbnails of untrusted images."""

import io
import threading

from PIL import Image, ImageOps

from esdupe.images.decoding import open_image, reduce_bit_depth

_MAX_SIZE = (480, 480)
_decode_semaphore = threading.Semaphore(2)  # bounds the memory that decoded images use


def render_thumbnail(data: bytes) -> bytes:
    """Render an image as a JPEG of at most 480 by 480 pixels.

    The pixels are copied to a new white canvas, so no metadata or other bytes of `data` reach the result.

    Args:
        data: The content of a JPEG, PNG, GIF, WebP, BMP, TIFF or AVIF file.

    Returns:
        The content of a JPEG file, with the aspect ratio kept and the EXIF orientation applied.

    Raises:
        InputError: `data` is in another format, is corrupt, or has more than 64 million pixels.
    """
    with _decode_semaphore, open_image(data) as original:
        image = reduce_bit_depth(original)
        image.thumbnail(_MAX_SIZE)
        rgba = ImageOps.exif_transpose(image).convert("RGBA")
    canvas = Image.new("RGB", rgba.size, "white")
    canvas.paste(rgba, mask=rgba)
    output = io.BytesIO()
    canvas.save(output, "JPEG", quality=85)
    return output.getvalue()
