"""Deterministic synthetic images for tests."""

import io
import random
import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

_VOCABULARY = (
    "the only way to do great work is love what you never give up on a dream because time will pass anyway "
    "success comes from courage and patience every morning brings new hope nothing worth having was easy"
)


def encode_image(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def draw_scene(seed, size=(480, 360)):
    """Draw a substitute for a photograph: random shapes on smooth color noise."""
    rng = np.random.default_rng(seed)

    def draw_noise(cell_count):
        return Image.fromarray(rng.integers(0, 256, (cell_count, cell_count, 3), np.uint8)).resize(size)

    image = draw_noise(4)
    draw = ImageDraw.Draw(image)
    for _ in range(25):
        center, radii = rng.random(2) * size, rng.uniform(0.02, 0.15, 2) * size
        draw_shape = draw.ellipse if rng.random() < 0.6 else draw.rectangle
        draw_shape([*(center - radii), *(center + radii)], fill=tuple(rng.integers(0, 256, 3).tolist()))
    return Image.blend(image, draw_noise(30), 0.25).filter(ImageFilter.GaussianBlur(1))


def generate_sentence(seed, word_count=12):
    return " ".join(random.Random(seed).choices(_VOCABULARY.split(), k=word_count))


def draw_quote_card(text, background=None, font_size=40):
    """Draw `text` inside a fixed frame, with a logo and a footer."""
    card = background.resize((800, 800)) if background else Image.new("RGB", (800, 800), (24, 48, 96))
    draw = ImageDraw.Draw(card)
    draw.rectangle((30, 30, 770, 770), outline="gold", width=8)
    draw.ellipse((340, 70, 460, 190), fill="gold")
    draw.rectangle((30, 680, 770, 770), fill="gold")
    draw.text((400, 725), "DAILY WISDOM", fill="black", font_size=44, anchor="mm")
    lines = textwrap.fill(text, 1100 // font_size)
    draw.text((400, 420), lines, fill="white", font_size=font_size, anchor="mm", align="center")
    return card


def draw_banner(text):
    """Draw one line of text on a solid background."""
    image = Image.new("RGB", (1200, 630), "ivory")
    ImageDraw.Draw(image).text((100, 220), text, fill="black", font_size=56)
    return image


def draw_screenshot(text):
    """Draw a screenshot of a post in a mobile app."""
    image = Image.new("RGB", (640, 360), "white")
    draw = ImageDraw.Draw(image)
    draw.ellipse((20, 20, 84, 84), fill="steelblue")
    draw.text((100, 36), "ucet_12", fill="black", font_size=26)
    draw.text((20, 110), textwrap.fill(text, 50), fill="black", font_size=24, spacing=10)
    draw.line((20, 300, 620, 300), fill="silver", width=2)
    draw.text((20, 315), "12 replies     48 shares     310 likes", fill="grey", font_size=20)
    return image


def draw_meme(background, top_caption, bottom_caption):
    """Draw two outlined captions on a copy of `background`."""
    image = background.convert("RGB")
    draw = ImageDraw.Draw(image)
    style = {"font_size": image.width // 13, "stroke_width": 2, "stroke_fill": "black", "anchor": "mm"}
    for text, relative_y in ((top_caption, 0.1), (bottom_caption, 0.9)):
        draw.text((image.width / 2, image.height * relative_y), text.upper(), fill="white", **style)
    return image
