"""Draws one page of a document or an image as `page.jpg` in the working folder.

Its arguments are the file, the page's number and, for an Office file, the path of LibreOffice. It prints how many
pages there are, and then a line about an image that it scaled down.
"""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pypdfium2
from PIL import Image, ImageOps  # type: ignore[import-not-found]

_LONGEST_SIDE = 1500  # Models see no more pixels than about this.
_QUALITIES = (88, 70, 40)
_MOST_BYTES = 600_000
# Pillow goes by a file's content, and would hand some other formats to programs such as Ghostscript.
_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def main() -> None:
    document, number = Path(sys.argv[1]), int(sys.argv[2])
    if len(sys.argv) > 3:
        document = _as_pdf(document, soffice=sys.argv[3])
    try:
        image = _page_of_pdf(document, number) if document.suffix == ".pdf" else _page_of_image(document, number)
    except pypdfium2.PdfiumError as error:
        sys.exit(f"It is damaged, or needs a password: {error}")
    except Image.DecompressionBombError:
        sys.exit("It has too many pixels. Scale it down with a script.")
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        sys.exit(f"It is damaged, or is not what its name says: {error}")
    for quality in _QUALITIES:
        image.save("page.jpg", quality=quality)
        if Path("page.jpg").stat().st_size <= _MOST_BYTES:
            break


def _page_of_pdf(document: Path, number: int) -> Image.Image:
    pdf = pypdfium2.PdfDocument(document)
    pdf.init_forms()  # Otherwise the values of a filled form would not show.
    _report_pages(len(pdf), wanted=number)
    page = pdf[number - 1]
    return page.render(scale=_LONGEST_SIDE / max(page.get_size())).to_pil().convert("RGB")


def _page_of_image(document: Path, number: int) -> Image.Image:
    formats = list(_IMAGE_FORMATS)
    with suppress(ImportError):  # It is installed only for the files that need it.
        import pillow_heif  # type: ignore[import-not-found]  # noqa: PLC0415

        pillow_heif.register_heif_opener()
        formats.append("HEIF")
    file = Image.open(document, formats=formats)
    _report_pages(getattr(file, "n_frames", 1), wanted=number)
    file.seek(number - 1)

    image = _with_eight_bits(ImageOps.exif_transpose(file)).convert("RGBA")
    if max(image.size) > _LONGEST_SIDE:
        print(f"It is scaled down from {image.width} x {image.height} pixels.")
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    paper = Image.new("RGB", image.size, "white")  # JPEG has no transparency, and a plot's lines are often black.
    paper.paste(image, mask=image)
    return paper


def _with_eight_bits(image: Image.Image) -> Image.Image:
    """Spreads a deeper image's values from black to white. Pillow would make all above 255 white."""
    if not image.mode.startswith(("I", "F")):
        return image
    image = image.convert("F")
    low, high = image.getextrema()
    scale = 255 / (high - low or 1)
    return image.point(lambda value: (value - low) * scale).convert("L")


def _report_pages(count: int, *, wanted: int) -> None:
    if wanted > count:
        sys.exit(f"Its last page is {count}.")
    print(count)


def _as_pdf(document: Path, *, soffice: str) -> Path:
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    command = [soffice, profile, "--headless", "--convert-to", "pdf", document.name]
    done = subprocess.run(command, capture_output=True, check=False)
    pdf = document.with_suffix(".pdf")
    if not pdf.exists():
        sys.exit(f"LibreOffice could not open it. {done.stderr.decode(errors='replace').strip()}")
    return pdf


if __name__ == "__main__":
    main()
