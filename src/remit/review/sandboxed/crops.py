"""Cuts each value out of its page, with its label, and highlights it."""

import base64
import io
from typing import Any

from PIL import Image, ImageDraw

from remit.review.sandboxed import page_image

_MAX_WIDTH = 720


def run(sha256: str, places: list[dict[str, Any]]) -> list[str]:
    crops = []
    for place in places:
        with Image.open(page_image(sha256, place["page"])) as page:
            crops.append(_crop(page.convert("RGB"), place["box"], place["label_box"] or place["box"]))
    return crops


def _crop(page: Image.Image, box: list[int], label: list[int]) -> str:
    left, top, right, bottom = box
    margin = min(max(bottom - top, 16), 40)
    highlight = (left - 5, top - 3, right + 5, bottom + 3)
    ImageDraw.Draw(page, "RGBA").rounded_rectangle(highlight, 4, (255, 214, 0, 60), (217, 119, 6, 255), 3)
    left, top, right, bottom = min(left, label[0]), min(top, label[1]), max(right, label[2]), max(bottom, label[3])
    across = max(margin, (460 - (right - left)) // 2)
    left, top = min(max(left - across, 0), page.width - 1), min(max(top - margin, 0), page.height - 1)
    right, bottom = max(min(right + across, page.width), left + 1), max(min(bottom + margin, page.height), top + 1)
    crop = page.crop((left, top, right, bottom))
    crop.thumbnail((_MAX_WIDTH * (2 if crop.width > 8 * crop.height else 1), _MAX_WIDTH), Image.Resampling.LANCZOS)
    buffer = io.BytesIO()
    crop.save(buffer, "WEBP", quality=70)
    return base64.b64encode(buffer.getvalue()).decode()
