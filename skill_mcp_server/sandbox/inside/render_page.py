"""Draws one page of a document as `page.jpg` in the working folder, and prints how many pages there are.

Its arguments are the document, the page's number and, for an Office file, the path of LibreOffice.
"""

import subprocess
import sys
from pathlib import Path

import pypdfium2

_LONGEST_SIDE = 1500  # Models see no more pixels than about this.
_QUALITIES = (88, 70, 40)
_MOST_BYTES = 600_000


def main() -> None:
    document, number = Path(sys.argv[1]), int(sys.argv[2])
    if len(sys.argv) > 3:
        document = _as_pdf(document, soffice=sys.argv[3])
    try:
        pdf = pypdfium2.PdfDocument(document)
    except pypdfium2.PdfiumError as error:
        sys.exit(f"It is damaged, or needs a password: {error}")
    pdf.init_forms()  # Otherwise the values of a filled form would not show.
    if number > len(pdf):
        sys.exit(f"Its last page is {len(pdf)}.")

    page = pdf[number - 1]
    image = page.render(scale=_LONGEST_SIDE / max(page.get_size())).to_pil().convert("RGB")
    for quality in _QUALITIES:
        image.save("page.jpg", quality=quality)
        if Path("page.jpg").stat().st_size <= _MOST_BYTES:
            break
    print(len(pdf))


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
