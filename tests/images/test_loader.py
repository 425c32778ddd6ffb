import base64
import os

import pytest
from PIL import Image

from esdupe.errors import InputError
from esdupe.images import download
from esdupe.images.hashing import picture_hash
from esdupe.images.loader import ImageLoader, iter_image_files
from tests.support.drawing import draw_scene, encode_image

JPEG = encode_image(draw_scene(1))


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "a.jpg").write_bytes(JPEG)
    (tmp_path / "root-private.jpg").write_bytes(JPEG)
    return tmp_path / "root"


def test_paths_inside_root_are_read(root):
    (root / "link.jpg").symlink_to("a.jpg")
    (root / ("abcd" * 16)).write_bytes(JPEG)
    for name in ("a.jpg", "./a.jpg", str(root / "a.jpg"), "link.jpg", "abcd" * 16):
        assert ImageLoader(root).load_image(name) == JPEG


def test_paths_outside_root_are_rejected(root):
    outside_path = root.parent / "root-private.jpg"
    (root / "link.jpg").symlink_to(outside_path)
    (root / "up").symlink_to(root.parent)
    (root / "loop").symlink_to("loop")
    for name in (
        f"../{outside_path.name}",
        str(outside_path),
        "link.jpg",
        f"up/{outside_path.name}",
        "loop/../link.jpg",
    ):
        with pytest.raises(InputError, match="outside the image root"):
            ImageLoader(root).load_image(name)


def test_special_oversized_and_missing_files_are_rejected(root):
    os.mkfifo(root / "pipe.jpg")
    with (root / "large.jpg").open("wb") as file:
        file.truncate(download.MAX_BYTES + 1)
    for name, message in [
        ("pipe.jpg", "regular"),
        (".", "regular"),
        ("large.jpg", "bytes"),
        ("no.jpg", "no.jpg"),
    ]:
        with pytest.raises(InputError, match=message):
            ImageLoader(root).load_image(name)


def test_paths_are_rejected_without_root(root):
    with pytest.raises(InputError, match="`image_root`"):
        ImageLoader(None).load_image(str(root / "a.jpg"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF"])
def test_base64_variants_are_decoded(format):
    data = encode_image(draw_scene(2, (64, 48)), format)
    text = base64.b64encode(data).decode()
    wrapped, url_safe = base64.encodebytes(data).decode(), base64.urlsafe_b64encode(data).decode()
    for value in (text, wrapped, url_safe.rstrip("="), f"data:image/x;base64,{text}", data):
        assert ImageLoader(None).load_image(value) == data


def test_hash_images_returns_one_result_per_value(root):
    solid_color = encode_image(Image.new("RGB", (50, 50), "red"))
    truncated = base64.b64encode(JPEG).decode()[:2001]
    invalid_values = [
        "no.jpg",
        7,
        {"url": "a.jpg"},
        None,
        "",
        "a\0.jpg",
        "\ud800.jpg",
        "QUJD" * 500,
        "QUJD" * 5000,
        truncated,
    ]
    results = ImageLoader(root).hash_images(["a.jpg", solid_color, *invalid_values, "a.jpg"])
    assert results[:2] == [picture_hash(JPEG), None]
    assert results[-1] == results[0]
    assert all(isinstance(error, InputError) and len(str(error)) < 100 for error in results[2:-1])


def test_file_urls_are_rejected(root):
    with pytest.raises(InputError, match="http"):
        ImageLoader(root).load_image((root / "a.jpg").as_uri())


def test_iter_image_files_yields_only_visible_images(root):
    for name in ("sub/B.PNG", "sub/notes.txt", ".cache/c.jpg", "._a.jpg"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    (root / "again").symlink_to(root)
    assert list(iter_image_files(root)) == [root / "a.jpg", root / "sub/B.PNG"]
    with pytest.raises(InputError, match="cannot be read"):
        list(iter_image_files(root / "missing"))
