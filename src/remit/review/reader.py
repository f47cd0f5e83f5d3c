"""Prints a document's lines of text, with their boxes, as JSON. It runs in the sandbox: `reader.py FILE`."""

import json
import sys
from typing import Any

import pypdfium2
from PIL import Image

SCALE = 200 / 72
MAX_PAGES = 50


def read_pdf(path: str) -> list[dict[str, Any]]:
    pdf = pypdfium2.PdfDocument(path)
    if len(pdf) > MAX_PAGES:
        raise ValueError(f"it has {len(pdf)} pages, and the limit is {MAX_PAGES}")
    lines = []
    for number, page in enumerate(pdf, 1):
        text, height, found = page.get_textpage(), page.get_height(), []
        for left, bottom, right, top in map(text.get_rect, range(text.count_rects())):
            box = [round(side * SCALE) for side in (left, height - top, right, height - bottom)]
            found.append({"text": text.get_text_bounded(left, bottom, right, top).strip(), "page": number, "box": box})
        lines += found or recognize(page.render(SCALE).to_pil(), number)
    return lines


def recognize(image: Image.Image, page: int) -> list[dict[str, Any]]:
    from rapidocr import RapidOCR

    result = RapidOCR(params={"Global.log_level": "error"})(image.convert("RGB"))
    boxes = (
        ([int(side) for side in (*corners.min(0), *corners.max(0))] for corners in result.boxes) if result.txts else ()
    )
    return [{"text": text, "page": page, "box": box} for text, box in zip(result.txts or (), boxes, strict=True)]


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        is_pdf = b"%PDF" in file.read(1024)
    json.dump(read_pdf(sys.argv[1]) if is_pdf else recognize(Image.open(sys.argv[1]), 1), sys.stdout)
