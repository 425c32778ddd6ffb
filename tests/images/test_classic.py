import pytest
from PIL import Image

from esdupe.errors import InputError
from esdupe.images import classic
from tests.support.drawing import draw_scene, encode_image


def test_fingerprint_sets_one_bit_per_light_cell():
    image = Image.new("L", (320, 240))
    image.paste(255, (0, 0, 160, 240))
    assert classic.fingerprint(encode_image(image, "PNG")) == b"\xff\x00" * 16


def test_fingerprint_matches_only_copies():
    original, copy, unrelated = (
        classic.fingerprint(encode_image(image, quality=50))
        for image in (draw_scene(1), draw_scene(1).resize((200, 150)), draw_scene(2))
    )
    assert classic.similarity(original, copy) >= classic.THRESHOLD > classic.similarity(original, unrelated)
    assert classic.similarity(bytes(32), b"\xff" * 8 + bytes(24)) == 0.75
    with pytest.raises(InputError):
        classic.similarity(original, b"")
