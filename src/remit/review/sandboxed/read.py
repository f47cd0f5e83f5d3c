"""The parsers. Each turns a file into pages: lines of text, ruled lines, stray marks and ticked boxes."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps, ImageSequence, UnidentifiedImageError

from remit.review.limits import MAX_LINES_ON_A_PAGE, MAX_PAGES, MAX_PIXELS
from remit.review.sandboxed import WORK, UnreadableError, ink, ocr, page_image, pdf

Lines = list[dict[str, Any]]
Sheet = tuple[Image.Image, Lines | None]  # No lines means that the image needs OCR.
_LINES_ON_A_TEXT_PAGE = 80


def run(sha256: str, parser: str) -> list[dict[str, Any]]:
    Image.MAX_IMAGE_PIXELS = None  # `_frames` holds the limit, and names it.
    sheets = {"text": _text_layer, "ocr": _pictures, "salvage": _salvaged}[parser](WORK / sha256)
    pages = []
    for number, (image, lines) in enumerate(sheets, 1):
        scanned = lines is None
        if lines is None:
            image, lines = ocr.recognize(image)
        if len(lines) > MAX_LINES_ON_A_PAGE:
            raise UnreadableError(f"a page has over {MAX_LINES_ON_A_PAGE:,} pieces of text, which is past the limit")
        drawn = ink.survey(image, lines)
        ink.mask(image, lines)
        image.save(page_image(sha256, number), quality=80)
        pages.append({"number": number, "scanned": scanned, "lines": lines, **drawn})
    return pages


def _is_pdf(path: Path) -> bool:
    with path.open("rb") as file:
        return b"%PDF-" in file.read(1024)


def _text_layer(path: Path) -> Iterator[Sheet]:
    return pdf.sheets(path, use_text=True) if _is_pdf(path) else _plain_text(path)


def _pictures(path: Path) -> Iterator[Sheet]:
    return pdf.sheets(path, use_text=False) if _is_pdf(path) else _frames(path)


def _salvaged(path: Path) -> Iterator[Sheet]:
    """OpenCV's decoders open some damaged images that Pillow's refuse."""
    import cv2

    with Image.open(path) as header:
        _check_size(header)
    pixels = cv2.imread(str(path))
    if pixels is None:
        raise UnreadableError("the image is damaged")
    yield Image.fromarray(pixels[:, :, ::-1]), None


def _frames(path: Path) -> Iterator[Sheet]:
    import pi_heif

    pi_heif.register_heif_opener()
    try:
        opened = Image.open(path)
    except UnidentifiedImageError:
        raise UnreadableError("it is not a PDF, an image or plain text") from None
    # Only in a TIFF are further frames pages. A phone's photo has previews and depth maps there.
    for number, frame in enumerate(ImageSequence.Iterator(opened) if opened.format == "TIFF" else [opened], 1):
        if number == 1 and opened.format == "TIFF":
            pdf.check_pages(getattr(opened, "n_frames", 1))
        _check_size(frame)
        frame.draft("RGB", (2400, 2400))
        yield _opaque(ImageOps.exif_transpose(frame)), None


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError(f"it has over {MAX_PIXELS // 10**6} megapixels, which is past the limit")


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda shade: shade * (1 / 256)).convert("L")
    if not image.has_transparency_data:
        return image.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def _plain_text(path: Path) -> Iterator[Sheet]:
    """Set on a page, so that its values have crops like any other's."""
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    rows = [row.expandtabs().rstrip()[:200] for row in text.splitlines()[: MAX_PAGES * _LINES_ON_A_TEXT_PAGE + 1]]
    if "\0" in text or not all("".join(row.split()).isprintable() for row in rows):
        raise UnreadableError("it has no text layer")
    pdf.check_pages(-(-len(rows) // _LINES_ON_A_TEXT_PAGE))
    for start in range(0, len(rows), _LINES_ON_A_TEXT_PAGE):
        yield _typeset(rows[start : start + _LINES_ON_A_TEXT_PAGE])


def _typeset(rows: list[str]) -> Sheet:
    image = Image.new("RGB", (80 + 14 * max(map(len, rows)), 80 + 32 * len(rows)), "white")
    draw, font, lines = ImageDraw.Draw(image), ImageFont.load_default(22), []
    for row, text in enumerate(rows):
        column = 0
        for piece in text.split("  "):
            left, top = 40 + 14 * column, 40 + 32 * row
            column += len(piece) + 2
            for place, letter in enumerate(piece):
                draw.text((left + 14 * place + 7, top), letter, "black", font, anchor="ma")
            if piece.strip():
                lines.append({"text": piece.strip(), "box": [left, top, left + 14 * len(piece), top + 26]})
    return image, lines
