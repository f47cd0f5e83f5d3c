"""Draws the twelve example documents: `draw_documents.py FOLDER`. Every name and number is fictional."""

import io
import sys
from pathlib import Path

import pypdfium2
from PIL import Image, ImageFilter
from reportlab.pdfgen.canvas import Canvas

CLIENT = "Sample Taxpayer"
WIDTH, HEIGHT = 612, 420


def page(draw) -> bytes:
    buffer = io.BytesIO()
    canvas = Canvas(buffer, (WIDTH, HEIGHT), invariant=True)
    draw(canvas)
    canvas.setFont("Helvetica-Oblique", 8)
    canvas.drawString(36, 20, "Fictional example")
    canvas.save()
    return buffer.getvalue()


def tax_form(title: str, parties: list[tuple[str, str]], boxes: list[tuple[str, str]]) -> bytes:
    def draw(canvas: Canvas) -> None:
        canvas.setFont("Helvetica-Bold", 15)
        canvas.drawString(36, 375, title)
        canvas.drawRightString(576, 375, "2025")
        for left, cells in ((36, parties), (306, boxes)):
            for row, (label, value) in enumerate(cells):
                top = 355 - 48 * row
                canvas.rect(left, top - 48, 270, 48)
                canvas.setFont("Helvetica", 9)
                canvas.drawString(left + 6, top - 13, label)
                canvas.setFont("Courier-Bold", 12)
                canvas.drawString(left + 12, top - 31, value)

    return page(draw)


def w2(employer: str, wages: str, withheld: str) -> bytes:
    parties = [("a Employee's social security number", "000-12-3456"), ("c Employer's name", employer)]
    boxes = [("1 Wages, tips, other compensation", wages), ("2 Federal income tax withheld", withheld)]
    return tax_form("Form W-2 Wage and Tax Statement", [*parties, ("e Employee's name", CLIENT)], boxes)


def form_1099(title: str, payer: str, *boxes: tuple[str, str]) -> bytes:
    parties = [("PAYER'S name", payer), ("RECIPIENT'S TIN", "000-12-3456"), ("RECIPIENT'S name", CLIENT)]
    return tax_form(title, parties, list(boxes))


def bill(heading: list[str], rows: list[tuple[str, str]], closing: str = "") -> bytes:
    def draw(canvas: Canvas) -> None:
        for row, text in enumerate(heading):
            canvas.setFont(*(("Helvetica-Bold", 16) if row == 0 else ("Helvetica", 11)))
            canvas.drawString(48, 370 - 22 * row, text)
        top = 350 - 22 * len(heading)
        canvas.line(48, top + 18, 564, top + 18)
        for row, (text, amount) in enumerate(rows):
            canvas.drawString(48, top - 22 * row, text)
            canvas.drawRightString(564, top - 22 * row, amount)
        canvas.drawString(48, top - 22 * len(rows) - 16, closing)

    return page(draw)


def scanned(pdf: bytes, blur: float) -> bytes:
    image = pypdfium2.PdfDocument(pdf)[0].render(2.2).to_pil().convert("L")
    image = image.rotate(0.7, Image.Resampling.BICUBIC, fillcolor=255).filter(ImageFilter.GaussianBlur(blur))
    buffer = io.BytesIO()
    image.point(lambda shade: 25 + shade * 0.85).save(buffer, "JPEG", quality=55)
    return buffer.getvalue()


def documents() -> dict[str, bytes]:
    withheld, to = "4 Federal income tax withheld", f"Bill to: {CLIENT}"
    return {
        "w2-orchard.pdf": w2("Example Orchard Co.", "$48,250.00", "$5,790.00"),
        "w2-bakery-scan.jpg": scanned(w2("Example Bakery LLC", "$12,480.50", "$998.44"), 0.7),
        "1099-int-bank.pdf": form_1099(
            "Form 1099-INT", "Example Savings Bank", ("1 Interest income", "$412.37"), (withheld, "$0.00")
        ),
        "1099-int-credit-union.pdf": form_1099(
            "Form 1099-INT", "Example Credit Union", ("1 Interest income", "$1,20.4.18"), (withheld, "$0.00")
        ),
        "1099-div-fund.pdf": form_1099(
            "Form 1099-DIV",
            "Example Index Fund",
            ("1a Total ordinary dividends", "$1,204.18"),
            ("1b Qualified dividends", "$980.02"),
            (withheld, "$0.00"),
        ),
        "1099-nec-studio.pdf": form_1099(
            "Form 1099-NEC", "Example Studio", ("1 Nonemployee compensation", "$7,500.00"), (withheld, "$150.00")
        ),
        "invoice-printer.pdf": bill(
            ["Invoice 1187", "Example Print Shop", to, "14 March 2025"],
            [("Brochures", "$310.00"), ("Business cards", "$45.50"), ("Total", "$355.50")],
        ),
        "receipt-hardware.pdf": bill(
            ["Receipt", "Example Hardware", f"Customer: {CLIENT}", "2 June 2025"],
            [("Shelf brackets", "$18.40"), ("Wood screws", "$6.25"), ("Total", "$24.65")],
            "Paid by card",
        ),
        "receipt-smudged.jpg": scanned(
            bill(["Receipt", "Example Taxis"], [("Fare", "$31.00"), ("Total", "$31.00")]), 14
        ),
        # These three have no title, or no label on the total, so they need the model.
        "letter-from-designer.pdf": bill(
            ["Example Design Works", to, "30 September 2025"],
            [("Logo design", "$600.00"), ("Two revisions", "$140.00")],
            "That comes to $740.00 altogether. Please pay within 30 days.",
        ),
        "cafe-slip.pdf": bill(
            ["Example Cafe", f"Customer: {CLIENT}", "9 May 2025"],
            [("Soup", "$8.50"), ("Coffee", "$3.75"), ("Total", "$12.25")],
            "Paid in cash. Thank you, come again!",
        ),
        "hosting-statement.pdf": bill(
            ["Example Hosting", to, "1 November 2025"],
            [("Web hosting, one year", "$96.00"), ("Domain name", "$14.00"), ("Amount due", "$110.00")],
            "Please pay by bank transfer before the end of the month.",
        ),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in documents().items():
        (folder / name).write_bytes(data)
